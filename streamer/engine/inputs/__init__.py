"""The kinds of input, one to a file. Each is an `Input`."""

from __future__ import annotations

from streamer.engine.inputs.complete import (
    CompleteCountedInput,
    CompleteInput,
    CompleteMemberInput,
    CompleteOffsetInput,
)
from streamer.engine.inputs.counted import CountedInput
from streamer.engine.inputs.events import EventInput
from streamer.engine.inputs.latest import LatestInput
from streamer.engine.inputs.members import MemberInput
from streamer.engine.inputs.offsets import OffsetInput
from streamer.engine.inputs.ticks import TickInput, TickMemberInput
from streamer.engine.trigger import Input, TriggerState

KINDS: tuple[type[EventInput], ...] = (
    *(TickMemberInput, TickInput),
    *(CompleteOffsetInput, CompleteMemberInput, CompleteCountedInput, CompleteInput),
    *(LatestInput, OffsetInput, MemberInput, CountedInput, EventInput),
)
"""An operand is of the first kind that fits it. They consume in this order, too."""


def inputs_of(trigger: TriggerState) -> dict[str, Input]:
    inputs: dict[str, Input] = {}
    for kind in KINDS:
        fitting = (each for name, each in trigger.plan.operands.items() if name not in inputs and kind.fits(each))
        inputs |= {each.name: kind(each, trigger) for each in fitting}
    return inputs
