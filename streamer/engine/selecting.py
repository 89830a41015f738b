"""Which runs a backfill stands for: the ticks of a range, the periods of a range, or listed partitions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Any

from streamer import limits, times
from streamer.definitions.mappers.targets import KeyRefused
from streamer.definitions.plan import Plan
from streamer.definitions.timelines import Timeline, declared_keys
from streamer.definitions.values import shown
from streamer.engine.inputs.ticks import targets_of
from streamer.engine.trigger import Draft
from streamer.errors import InputError
from streamer.messages.records import CommandRecord, Instruction
from streamer.messages.stored import BackfillRecord

_BY_PARTITION = "--from-partition and --to-partition, or --partition"
_Line = tuple[str, ...]
"""The segments of a key, other than its time."""


def read_time(plan: Plan, value: object, what: str) -> int:
    """Without an offset, a time is local to the trigger's schedule."""
    return times.parse_instant(value, what, plan.schedule.timezone.info if plan.schedule else UTC)


def backfill_range(plan: Plan, first: object, last: object) -> tuple[int, int]:
    """A last date without a time stands for that whole day."""
    if plan.schedule is None:
        instead = f"Select by partition: {_BY_PARTITION}." if plan.partitioned else "Use `triggers fire`."
        raise InputError(f"{plan.name} has no schedule, so no ticks to backfill. {instead}")
    start = read_time(plan, first, "from")
    end = read_time(plan, last, "to")
    with suppress(ValueError):
        day = date.fromisoformat(str(last))
        end = read_time(plan, datetime.combine(day, time.max), "to")
    if end < start:
        raise InputError("The backfill ends before it starts.")
    return start, end


def select_keys(plan: Plan, keys: Sequence[str]) -> dict[str, Any]:
    """The arguments of the command that backfills these partitions."""
    _check_partitioned(plan)
    for key in keys:
        if plan.is_before_first(key):
            raise InputError(f"{shown(key)} is before the first partition of {plan.name}, {plan.first_partition}.")
    listed = list(dict.fromkeys(keys))
    if plan.builds_on and (timeline := plan.timeline):
        listed.sort(key=lambda key: timeline.start_of(key) or 0)
    return {"selects": "key", "partition_keys": listed}


def select_range(plan: Plan, first: str, last: str, known: Callable[[], Iterable[str]] = tuple) -> dict[str, Any]:
    """The arguments of the command that backfills from one partition to another. Each end is a key, or only a time.

    `known` lists the trigger's partitions, whose segments stand in where none are declared.
    """
    _check_partitioned(plan)
    timeline = plan.timeline
    if timeline is None:
        return select_keys(plan, _declared_between(plan, first, last))
    (start, line), (end, last_line) = _place(plan, timeline, first, False), _place(plan, timeline, last, True)
    if line == last_line and (line or timeline.is_declared):
        lines = [line] if line else []
    elif not (lines := _lines_between(timeline, start, line, last_line, known)):
        if line or last_line:
            raise InputError(f"{shown(first)} and {shown(last)} differ in more than their time. Give a range for each.")
        raise InputError(
            f"The segments of {plan.name} are not declared, and it has no partitions to take them from. "
            f"Give whole keys: {timeline.keys_at(start)[0]} with a value for each *."
        )
    if len(lines) > limits.BACKFILL_KEYS:
        raise InputError(
            f"That range has {len(lines):,} segments, and the limit is {limits.BACKFILL_KEYS:,}. "
            f"Backfill it in parts, each from one whole key to another, such as {timeline.key_in(lines[0], start)}."
        )
    if end < start:
        raise InputError("The backfill ends before it starts.")
    if plan.first_start is not None and end < plan.first_start:
        raise InputError(f"The range ends before the first partition of {plan.name}, {plan.first_partition}.")
    start = start if plan.first_start is None else max(start, plan.first_start)
    span = {"start": start * times.SECOND, "end": end * times.SECOND}
    return {"selects": "period", "partition_keys": [timeline.key_in(each, start) for each in lines], **span}


def _lines_between(
    timeline: Timeline, start: int, first: _Line, last: _Line, known: Callable[[], Iterable[str]]
) -> list[_Line]:
    """In the order of a calendar's rows. An end that is only a time leaves that side open."""
    keys = timeline.keys_at(start) if timeline.is_declared else known()
    lines = {timeline.line_of(key) for key in keys if timeline.start_of(key) is not None}
    if first and last:
        first, last = sorted((first, last))
    within = {each for each in lines if first <= each and (not last or each <= last)}
    return sorted(within.union(filter(None, (first, last)))) if lines else []


def _check_partitioned(plan: Plan) -> None:
    if not plan.partitioned:
        instead = "Select its ticks with --from and --to" if plan.schedule else "Use `triggers fire`"
        raise InputError(f"{plan.name} is not partitioned. {instead}.")


def _declared_between(plan: Plan, first: str, last: str) -> Sequence[str]:
    mappers = filter(None, [plan.partition_by, *(each.mapper for each in plan.operands.values())])
    declared = next(filter(None, map(declared_keys, mappers)), None)
    if declared is None:
        raise InputError(
            f"The partitions of {plan.name} are neither periods nor declared, so they have no range. "
            "List them with --partition."
        )
    if unknown := [key for key in (first, last) if key not in declared]:
        raise InputError(f"{shown(unknown[0])} is no partition of {plan.name}, whose keys look like {declared[0]}.")
    if declared.index(last) < declared.index(first):
        raise InputError("The backfill ends before it starts.")
    return declared[declared.index(first) : declared.index(last) + 1]


def _place(plan: Plan, timeline: Timeline, text: str, is_last: bool) -> tuple[int, _Line]:
    """The period, and the other segments if the text has them. A date stands for all the periods of its day."""
    if (start := timeline.start_of(text)) is not None:
        return start, timeline.line_of(text)
    if (start := timeline.periods.meant_by(text, is_last=is_last)) is None:
        example = timeline.keys_at(timeline.periods.containing(times.now() // times.SECOND) or 0)[0]
        raise InputError(f"{shown(text)} is no partition of {plan.name}, whose keys look like {example}.")
    return start, ()


def new_backfill(command: CommandRecord | Instruction) -> BackfillRecord:
    return {
        "id": command["id"],
        "start": command["start"] or 0,
        "end": command["end"] or 0,
        "selects": command["selects"],
        "newest_first": command["newest_first"],
        "partition_keys": command["partition_keys"],
        "total": command["total"],
        "by": command["by"],
        "reason": command["reason"],
        "only_missing": command["only_missing"],
        "after": None,
        "position": 0,
        "last_key": None,
        "fired": 0,
        "done": 0,
        "last_run": 0,
    }


def stops(plan: Plan, backfill: BackfillRecord) -> Iterator[int]:
    """The ticks or periods that are still to do. Listed partitions are all at one stop."""
    start, end, after = backfill["start"], backfill["end"], backfill["after"]
    if backfill["selects"] == "key":
        yield from [0] if after is None else []
    elif backfill["selects"] == "tick":
        assert plan.schedule is not None
        yield from (plan.schedule.backwards if backfill["newest_first"] else plan.schedule.between)(start, end, after)
    else:
        assert plan.timeline is not None
        first, direction = (end, -1) if backfill["newest_first"] else (start, 1)
        before = first // times.SECOND - direction if after is None else after // times.SECOND
        at = plan.timeline.periods.step(before, direction)
        while at is not None and start <= at * times.SECOND <= end:
            yield at * times.SECOND
            at = plan.timeline.periods.step(at, direction)


def keys_at(plan: Plan, backfill: BackfillRecord, stop: int) -> list[str]:
    """Raises KeyRefused."""
    listed = backfill["partition_keys"]
    if backfill["selects"] == "tick":
        assert plan.schedule is not None
        # Ticks that roll up into one key are backfilled as one run.
        targets = targets_of(plan, plan.schedule.tick(stop))
        return [target.key for target in targets if target.period is None or target.key != backfill["last_key"]]
    if backfill["selects"] == "key":
        return list(reversed(listed) if backfill["newest_first"] else listed)
    assert plan.timeline is not None
    start = stop // times.SECOND
    keys = [plan.timeline.moved(each, start) for each in listed] or plan.timeline.keys_at(start)
    return [key for key in keys if not plan.is_before_first(key)]


def draft_for(plan: Plan, backfill: BackfillRecord, stop: int, key: str) -> Draft:
    if backfill["selects"] == "tick" and plan.schedule:
        tick = plan.schedule.tick(stop)
        return Draft("backfill", key, [], tick.logical_date, tick)
    return Draft("backfill", key, [], plan.logical_date_of(key))


def planned_partitions(plan: Plan, command: CommandRecord) -> Iterator[Draft]:
    """What a backfill would fire, one for each partition or tick."""
    backfill = new_backfill(command)
    for stop in stops(plan, backfill):
        with suppress(KeyRefused):
            for key in keys_at(plan, backfill, stop):
                backfill["last_key"] = key
                yield draft_for(plan, backfill, stop, key)
