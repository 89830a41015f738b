"""`backfill --missing`: the partitions that have all they need, and have not been built."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from streamer import limits, times
from streamer.definitions.conditions import SCHEDULE
from streamer.engine import readiness
from streamer.engine.partition.waking import peek
from streamer.engine.selecting import planned_partitions, select_keys
from streamer.engine.state import Partition
from streamer.engine.trigger import TriggerState
from streamer.errors import InputError
from streamer.messages.control import new_note


def is_missing(trigger: TriggerState, key: str) -> bool:
    """One that is ready, or has an unfinished run, is on its way already."""
    partition = peek(trigger, key) or Partition(key)
    history = partition.history
    if partition.ready_order or (history and (history.succeeded or history.unfinished or history.status == "skipped")):
        return False
    met = readiness.met(trigger, partition)
    # A tick from before the trigger never came, but its time has.
    timeline = trigger.plan.timeline
    ticks = timeline and (start := timeline.start_of(key)) is not None and trigger.plan.ticks_of(start)
    has_tick = bool(ticks and ticks.last is not None and ticks.last_fires_at <= trigger.context.now)
    return trigger.plan.condition.holds(
        {name for name in trigger.inputs if name in met or (name == SCHEDULE and has_tick)}
    )


def select_missing(trigger: TriggerState, selection: Mapping[str, Any]) -> tuple[list[dict[str, Any]], list[str]]:
    """The arguments of the commands that backfill them, and their keys, oldest first.

    `selection` has the arguments of a plain backfill, or nothing to look at all that the trigger knows of. The engine
    looks at each partition again just before it fires it.
    """
    plan = trigger.plan
    if not plan.partitioned:
        raise InputError(f"{plan.name} is not partitioned, so it has no missing partitions. Use `triggers fire`.")
    if selection:
        planned = planned_partitions(plan, new_note("backfill", plan.name, id="", **selection))
        keys = [each.key for each in planned if each.key and is_missing(trigger, each.key)]
        return [{**selection, "only_missing": True}] if keys else [], keys
    known = (*trigger.waiting, *trigger.idle, *trigger.settled)
    keys = sorted((key for key in known if is_missing(trigger, key)), key=lambda key: (plan.time_of(key) or 0, key))
    return [{**each, "only_missing": True} for each in _selections(trigger, keys)], keys


def _selections(trigger: TriggerState, keys: list[str]) -> list[dict[str, Any]]:
    """Where keys are periods, a range says in a few bytes what a list of them could not."""
    timeline, lines, listed = trigger.plan.timeline, dict[tuple[str, ...], list[str]](), []
    for key in keys:
        if len(keys) > limits.BACKFILL_KEYS and timeline and timeline.start_of(key) is not None:
            lines.setdefault(() if timeline.is_declared else timeline.line_of(key), []).append(key)
        else:
            listed.append(key)
    selections = []
    for line, each in lines.items():
        assert timeline is not None
        start, end = ((timeline.start_of(key) or 0) * times.SECOND for key in (each[0], each[-1]))
        selections.append({"selects": "period", "partition_keys": each[:1] if line else [], "start": start, "end": end})
    step = limits.BACKFILL_KEYS
    return selections + [select_keys(trigger.plan, listed[at : at + step]) for at in range(0, len(listed), step)]
