"""The producer's side of a doubt: a run that fails may have spoilt what its partition had published before.

A doubt is known by the run that failed and by the key. The producer casts it and lifts it, both through notes.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from streamer.engine.state import Outputs, PastRuns
from streamer.engine.trigger import TriggerState
from streamer.messages.signals import new_fact


def cast_doubts(trigger: TriggerState, key: str, history: PastRuns) -> None:
    """Its latest run has failed."""
    outputs = history.outputs or Outputs()
    if not trigger.makes or outputs.doubted_by == history.run:
        return
    run_id, now = trigger.run_id(history.run), trigger.context.now
    assets = tuple(name for name in trigger.makes if name not in outputs.published)
    for name in assets:
        trigger.note("doubt", run_id, asset=name, partition_key=key or None)
        # Its own next partition is released by this very report, so it cannot wait for the note to come round.
        for operand, source in trigger.sources.items():
            if source == trigger.makes[name]:
                trigger.inputs[operand].take_fact(trigger, new_fact("doubt", source, "", key, now, id=run_id))
    # The new doubts go first, so that no reader is ever without one.
    note_lifted(trigger, key, outputs.doubted, outputs.doubted_by)
    history.outputs = Outputs(outputs.published, assets, history.run, underway=assets)


def lift_doubts(trigger: TriggerState, key: str, history: PastRuns) -> None:
    if outputs := history.outputs:
        note_lifted(trigger, key, outputs.doubted, outputs.doubted_by)
        history.outputs = Outputs(outputs.published) if outputs.published and history.unfinished else None


def expect_outputs(history: PastRuns) -> None:
    """What has been published so far is not the work of its latest run."""
    outputs = history.outputs
    history.outputs = replace(outputs, published=()) if outputs and outputs.doubted_by else None


def note_lifted(trigger: TriggerState, key: str, assets: Iterable[str], number: int) -> None:
    for name in assets:
        trigger.note("lift", trigger.run_id(number), asset=name, partition_key=key or None)
