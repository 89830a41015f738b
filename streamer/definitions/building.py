"""From a trigger's written settings to its plan and its canonical document, and back.

Settings that mean the same give the same document: defaults are left out, assets go by their declared names, and
`partition_by` is the mapper that most operands use.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Container
from dataclasses import replace
from functools import lru_cache
from typing import Any

from streamer import limits, times
from streamer.definitions.completion import Completion, shared_completion
from streamer.definitions.conditions import SCHEDULE, AtLeast, Condition, Leaf
from streamer.definitions.json_values import canonical_json
from streamer.definitions.mappers import MAPPERS, PartitionMapper
from streamer.definitions.offsets import ShiftedMapper, shifted_mapper
from streamer.definitions.plan import EVENT_SETTINGS, FOREVER, Operand, Plan
from streamer.definitions.problems import Invalid, Problems
from streamer.definitions.project_assets import AnyNames, ProjectAssets
from streamer.definitions.schedules import SCHEDULES, CronPartitionTimetable, Schedule
from streamer.definitions.settings import settings_of
from streamer.definitions.timelines import Timeline, joined, timeline_of, timeline_of_ticks
from streamer.definitions.values import read_mapping, shown

_SETTINGS = settings_of(Plan)
_KEYS = (*_SETTINGS.keys, "job")  # A job is no part of the plan.
# A chain, which waits for its own outlet, has `first_partition`.
_TIMED_OUT = (
    "max_active_runs",
    "pool",
    "wait_for_upstream",
    "failure_outlets",
    "first_partition",
)
_BY_TIME = (
    "a mapper such as `start_of_day`, a rollup of one, or a product with one such part; "
    "its `output_format` must name the year, and tell one period from the next"
)
_SHAPE = {"condition", "schedule", "manual", "partition_by", "operands"}
"""The settings without which no rule between settings can be checked."""


def read_plan(name: str, project: str, written: object, assets: ProjectAssets, document: str | None = None) -> Plan:
    with Problems() as problems:
        settings = read_mapping({} if written is None else written, "a trigger", _KEYS, (), problems)
        values = _SETTINGS.read(settings, problems, assets=assets)
        inputs = values.get("operands") or ()
        if values.keys() >= _SHAPE and (values["condition"] or values["schedule"] or not problems.found):
            values = _SETTINGS.with_defaults(values)
            values["condition"] = _condition(values["condition"], values["schedule"], values["manual"])
            values |= _partitioning(values, problems)
            values |= _timing(values, problems)
        if settings.get("run_timeout") is not None and not any(map(settings.get, _TIMED_OUT)):
            holds = ", ".join(_TIMED_OUT[:3])
            message = (
                f"run_timeout only ends a hold of {holds}, or fails a run for failure_outlets; "
                "add one of them, or remove it"
            )
            problems.add(Invalid(message, "run_timeout"))
    if not values["debounce"]:
        values["max_wait"] = None
    if values["max_partitions"] == 1:
        values["max_partitions"] = None
    values["has_run_timeout"] = bool(values["failure_outlets"]) and settings.get("run_timeout") is not None
    document = document or _document(values, inputs)
    if values["retention"] == FOREVER:  # The document keeps the word, as it was stored when it was not the default.
        values["retention"] = None
    values["on_repeat"] = values["on_repeat"] or "rearm"  # An unpartitioned trigger's, which is not stored
    return Plan(name=name, project=project, document=document, **values)


@lru_cache(maxsize=64)  # Restoring and replaying read the same documents again.
def build_plan(name: str, project: str, document: str) -> Plan:
    """From a canonical document."""
    written = json.loads(document)
    for settings in (written, *written.get("inputs", {}).values()):
        for key, family in (("schedule", SCHEDULES), ("partition_by", MAPPERS), ("mapper", MAPPERS)):
            if key in settings:
                settings[key] = family.stored(canonical_json(settings[key]))
    return read_plan(name, project, written, AnyNames(project), document)


def _document(values: dict[str, Any], inputs: Container[str]) -> str:
    """`inputs` are the operands for which something was written."""
    usual = values["partition_by"]
    own = {
        name: replace(each, mapper=None) if each.mapper is usual else each
        for name, each in values["operands"].items()
        if name in inputs or each.mapper is not usual
    }
    written = _SETTINGS.write((values | {"operands": own}).get)
    if values["has_run_timeout"]:  # Here the default means something too.
        written["run_timeout"] = times.format_duration(values["run_timeout"])
    document = canonical_json(written)
    if (size := len(document.encode())) > limits.TRIGGER_BYTES:
        raise Invalid(
            f"its definition has {size:,} bytes; the limit is {limits.TRIGGER_BYTES // limits.KIB} KiB, "
            "so shorten it or split the trigger"
        )
    return document


def _condition(condition: Condition | None, schedule: Schedule | None, manual: bool) -> Condition:
    if manual:
        if condition is not None or schedule is not None:
            raise Invalid(
                "a manual trigger has no `when` and no `schedule`; any trigger can be fired by hand", "manual"
            )
        return AtLeast(1, ())
    if condition is None:
        if schedule is None:
            raise Invalid("it needs `when`, `schedule` or both; or `manual: true`, to be started only by hand")
        return Leaf(SCHEDULE)
    names_schedule = SCHEDULE in condition.operands()
    if names_schedule and schedule is None:
        raise Invalid("`when` names schedule, but the trigger has no `schedule`; add one", "when")
    if schedule is not None and not names_schedule:
        raise Invalid(
            "`when` does not say what the schedule is for; write `schedule & (...)` to wait for both, "
            "or `schedule | ...` to fire on either",
            "when",
        )
    return condition


def _partitioning(values: dict[str, Any], problems: Problems) -> dict[str, Any]:
    """Every operand with its mapper, and what follows from those."""
    default = _default_mapper(values["partition_by"], values["schedule"])
    operands = {name: Operand(name=name, mapper=default) for name in values["condition"].operands()}
    for name, operand in (values["operands"] or {}).items():
        with problems.part("inputs", name):
            if name not in operands:
                raise Invalid(f"`inputs` has {shown(name)}, which is not in `when`; add it there, or remove it here")
            if operand.mapper and not default:
                raise Invalid("a mapper needs a partitioned trigger; add `partition_by: identity`", "mapper")
            if operand.where and name == SCHEDULE:
                raise Invalid("where tests an event's extra, and a tick has none; remove it", "where")
            if name == SCHEDULE and (misplaced := [key for key in EVENT_SETTINGS if getattr(operand, key)]):
                raise Invalid(f"{misplaced[0]} is for the events of an asset, not for ticks; remove it", misplaced[0])
            if operand.latest and operand.mapper:
                raise Invalid("`latest` data counts for every partition, so it takes no mapper; keep one", "mapper")
            if operand.latest and operand.complete:
                raise Invalid("`latest` data is of no period, so it cannot wait to be `complete`; keep one", "complete")
            mapper = None if operand.latest else operand.mapper or default
            operands[name] = replace(operand, mapper=mapper, count=None if operand.count == 1 else operand.count)
    mappers = [each.mapper for each in operands.values() if each.mapper] or list(filter(None, [default]))
    if not mappers:
        if values["on_repeat"] not in (None, "refire"):
            raise Invalid(
                f"on_repeat: {values['on_repeat']} is for partitioned triggers; add `partition_by`, or remove it",
                "on_repeat",
            )
        return {"operands": operands}
    on_repeat = values["on_repeat"] or ("rearm" if any(mapper.recurs for mapper in mappers) else "refire")
    usual = mappers[0] if not values["operands"] else Counter(mappers).most_common(1)[0][0]
    return {"operands": operands, "partition_by": usual, "on_repeat": on_repeat}


def _timing(values: dict[str, Any], problems: Problems) -> dict[str, Any]:
    """Where the partitions are in time, and the settings that depend on that."""
    operands, schedule, first = values["operands"], values["schedule"], values["first_partition"]
    mappers = dict.fromkeys([values["partition_by"], *(each.mapper for each in operands.values())])
    by_ticks = isinstance(schedule, CronPartitionTimetable) and operands[SCHEDULE].mapper.kind == "identity"
    ticks = timeline_of_ticks(schedule) if by_ticks else None
    timeline = joined([ticks, *map(timeline_of, filter(None, mappers))])
    for name, operand in operands.items():
        if (operand.offsets or operand.first_partition) and not operand.latest:
            with problems.part("inputs", name, "offsets" if operand.offsets else "first_partition"):
                operands[name] = replace(operand, shifted=_shifted(operand, ticks, first))
        if operand.complete:
            with problems.part("inputs", name, "complete"):
                operands[name] = replace(operands[name], completion=_completion(operands[name], ticks, first))
    if first is None:
        return {"timeline": timeline}
    with problems.part("first_partition"):
        if timeline is None:
            raise Invalid(f"first_partition is a period, so the trigger needs {_BY_TIME}")
        return {"timeline": timeline, "first_start": _first_start(timeline, first)}
    return {}


def _shifted(operand: Operand, ticks: Timeline | None, first: str | None) -> ShiftedMapper:
    what = "offsets count periods" if operand.offsets else "first_partition is a period"
    mapper, timeline, start = _periods_of(operand, ticks, first, what)
    return shifted_mapper(mapper, timeline, operand.offsets or (0,), start)


def _completion(operand: Operand, ticks: Timeline | None, first: str | None) -> Completion:
    mapper, timeline, start = _periods_of(operand, ticks, first, "`complete` waits for the end of a period")
    return shared_completion(mapper, operand.shifted, timeline, start)


def _periods_of(
    operand: Operand, ticks: Timeline | None, first: str | None, what: str
) -> tuple[PartitionMapper, Timeline, int | None]:
    """With the start of its first one. `what` says which setting needs them."""
    mapper = operand.mapper
    timeline = None if mapper is None or mapper.kind == "fan_out" else timeline_of(mapper)
    if mapper and mapper.kind == "identity":  # The keys are the ticks' own, so it steps over weekends and holidays.
        timeline = ticks
    if mapper is None or timeline is None:
        raise Invalid(f"{what}, so this input needs {_BY_TIME}")
    if operand.first_partition:
        return mapper, timeline, _first_start(timeline, operand.first_partition)
    return mapper, timeline, None if first is None else timeline.periods.meant_by(first)


def _first_start(timeline: Timeline, first: str) -> int:
    if (start := timeline.periods.meant_by(first)) is None:
        raise Invalid(f"first_partition must be a date such as 2026-03-01, or the time in a key, not {shown(first)}")
    return start


def _default_mapper(mapper: PartitionMapper | None, schedule: Schedule | None) -> PartitionMapper | None:
    if schedule is not None and schedule.partitioned:
        return mapper or MAPPERS.build("identity")
    if schedule is not None and mapper is not None:
        raise Invalid(
            "partition_by cannot work with this schedule, whose ticks have no partition key; "
            "use a schedule of kind cron_partition",
            "partition_by",
        )
    return mapper
