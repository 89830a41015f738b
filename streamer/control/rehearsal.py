"""Trying a plan's commands on a copy of the triggers, so that a preview foresees refusals by the workers' own rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import cast

from streamer.control.plans import Step
from streamer.engine.steering import obey
from streamer.engine.trigger import TriggerState
from streamer.kafka.connection import Connection
from streamer.messages.records import CommandRecord, Instruction
from streamer.query.partition_queries import with_partitions
from streamer.query.unanswered import unanswered_commands
from streamer.query.view import View

Earlier = Mapping[str, Sequence[CommandRecord]]
"""By trigger, the commands that a worker will take before a plan's own."""

_OF_REQUESTS = ("pause", "resume", "clear", "rerun", "cancel_rerun", "backfill", "cancel_backfill")


def earlier_commands(connection: Connection, view: View, names: Iterable[str]) -> Earlier:
    """Those that decide which reruns and backfills these triggers will have queued."""
    return unanswered_commands(connection, view, view.catalogue.triggers.keys() & names, _OF_REQUESTS)


def rehearse(trigger: TriggerState, commands: Iterable[CommandRecord]) -> TriggerState:
    """No time passes, so nothing that is queued fires."""
    if not (trigger.sweep or trigger.faults.set_aside):  # Or its partitions may not fit its definition.
        for command in commands:
            obey(trigger, cast(Instruction, {**command, "definition": None, "arrived_at": trigger.context.now}))
    return trigger


def expect_refusals(
    view: View, steps: Iterable[Step], partitions: Mapping[str, Iterable[str]], earlier: Earlier | None = None
) -> None:
    for step, why in refusals(view, steps, partitions, earlier):
        step.expected |= {"status": "refused", "message": why}


def refusals(
    view: View, steps: Iterable[Step], partitions: Mapping[str, Iterable[str]], earlier: Earlier | None = None
) -> Iterator[tuple[Step, str]]:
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
        before = earlier.get(name, ()) if earlier else ()
        rehearse(trigger, [*before, *(command for step in own for command in step.commands)])
        refused = {each["id"]: each["message"] for each in trigger.context.journal.receipts if not each["done"]}
        for step in own:
            if all(command["id"] in refused for command in step.commands):
                yield step, refused[step.commands[-1]["id"]]
