"""Trying a plan's commands on a copy of the triggers, so that a preview foresees refusals by the workers' own rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import cast

from streamer.control.plans import Step
from streamer.engine.steering import obey
from streamer.messages.records import Instruction
from streamer.query.partition_queries import with_partitions
from streamer.query.view import View


def expect_refusals(view: View, steps: Iterable[Step], partitions: Mapping[str, Iterable[str]]) -> None:
    for step, why in refusals(view, steps, partitions):
        step.expected |= {"status": "refused", "message": why}


def refusals(view: View, steps: Iterable[Step], partitions: Mapping[str, Iterable[str]]) -> Iterator[tuple[Step, str]]:
    """Each step whose commands would all be refused, and why.

    `partitions` has, for each trigger, the keys of the partitions that its commands look at.
    """
    by_trigger = defaultdict[str, list[Step]](list)
    for step in steps:
        if step.commands and (name := step.expected["trigger"]):
            by_trigger[name].append(step)
    for name, own in by_trigger.items():
        if name not in view.catalogue.triggers:
            yield from ((step, f"The trigger {name} has been removed.") for step in own)
            continue
        trigger = with_partitions(view, name, partitions.get(name, ()))
        if trigger.sweep or trigger.faults.set_aside:
            continue  # Its partitions may not fit its definition, so only the worker can tell.
        for command in (command for step in own for command in step.commands):
            obey(trigger, cast(Instruction, {**command, "definition": None, "arrived_at": trigger.context.now}))
        refused = {each["id"]: each["message"] for each in trigger.context.journal.receipts if not each["done"]}
        for step in own:
            if all(command["id"] in refused for command in step.commands):
                yield step, refused[step.commands[-1]["id"]]
