"""Checking a trigger's settings, and writing them as its canonical document.

Settings that mean the same give the same document: defaults are left out, assets go by their declared names, and
`partition_by` is the mapper that most operands use.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

from streamer import limits
from streamer.definitions.building import DEFAULT_RETENTION, DEFAULT_RUN_TIMEOUT
from streamer.definitions.catalog import Catalog
from streamer.definitions.conditions import Condition
from streamer.definitions.json_values import canonical_json, read_json_object
from streamer.definitions.mappers import build_mapper
from streamer.definitions.mappers.base import Mapper
from streamer.definitions.plan import SCHEDULE
from streamer.definitions.problems import Invalid, inside
from streamer.definitions.schedules import build_schedule
from streamer.definitions.schedules.base import Schedule
from streamer.definitions.triggers import TRIGGER_KEYS
from streamer.definitions.values import did_you_mean, read_duration, read_int, read_list, read_mapping, read_text, shown
from streamer.definitions.when import read_when, resolve_operand
from streamer.definitions.where import build_where
from streamer.times import format_duration

INPUT_KEYS = ("mapper", "where", "expire_after")
REPEAT_RULES = ("refire", "rearm", "ignore")
DEADLINE_ACTIONS = ("alert", "fire")
TOPIC_PATTERN = r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}"
MOST_ACTIVE_RUNS = 2**31 - 1

_T = TypeVar("_T")
_Settings = Mapping[str, Any]


def canonical_document(value: object, catalog: Catalog) -> str:
    settings = read_mapping({} if value is None else value, "a trigger", TRIGGER_KEYS)
    schedule = _optional(settings, "schedule", lambda value, _: build_schedule(value))
    condition = _read_condition(settings, schedule, catalog)
    document = {
        "when": str(condition),
        "schedule": schedule.document if schedule else None,
        **_read_operands(settings, condition, schedule, catalog),
        **_read_holds(settings),
        "deadline": _optional(settings, "deadline", _read_deadline),
        "retention": _duration_text(_optional(settings, "retention", _read_positive), DEFAULT_RETENTION),
        "outlets": _optional(settings, "outlets", lambda value, _: _read_outlets(value, catalog)),
        "topic": _optional(settings, "topic", _read_topic),
        "params": _optional(settings, "params", read_json_object),
        "description": _optional(settings, "description", lambda value, key: value != "" and read_text(value, key)),
    }
    text = canonical_json(_without_blanks(document))
    size = len(text.encode())
    if size > limits.TRIGGER_BYTES:
        raise Invalid(
            f"its definition has {size:,} bytes; the limit is {limits.TRIGGER_BYTES // limits.KIB} KiB, "
            "so shorten it or split the trigger"
        )
    return text


def _optional(settings: _Settings, key: str, read: Callable[[Any, str], _T]) -> _T | None:
    if settings.get(key) is None:
        return None
    with inside(key):
        return read(settings[key], key)


def _without_blanks(settings: _Settings) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value}


def _read_condition(settings: _Settings, schedule: Schedule | None, catalog: Catalog) -> Condition:
    condition = _optional(settings, "when", lambda value, _: read_when(value, catalog))
    if condition is None:
        if schedule is None:
            raise Invalid("it needs `when`, `schedule` or both")
        return Condition(SCHEDULE)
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


def _read_operands(
    settings: _Settings, condition: Condition, schedule: Schedule | None, catalog: Catalog
) -> dict[str, Any]:
    """`partition_by`, `inputs` and `on_repeat`."""
    default_mapper = _read_default_mapper(settings, schedule)
    operands: dict[str, Mapper | None] = dict.fromkeys(condition.operands(), default_mapper)
    inputs: dict[str, dict[str, Any]] = {}
    for reference, value in (_optional(settings, "inputs", _read_any_mapping) or {}).items():
        with inside("inputs", reference):
            name = resolve_operand(reference, catalog)
            if name not in operands:
                raise Invalid(f"`inputs` has {shown(name)}, which is not in `when`; add it there, or remove it here")
            if name in inputs:
                raise Invalid(f"`inputs` has {shown(name)} twice, by name and by URI; keep one")
            own_mapper, inputs[name] = _read_input(name, value, partitioned=default_mapper is not None)
            operands[name] = own_mapper or default_mapper

    on_repeat = _optional(settings, "on_repeat", lambda value, key: _read_choice(value, key, REPEAT_RULES))
    mappers = {name: mapper for name, mapper in operands.items() if mapper is not None}
    if on_repeat and not mappers:
        raise Invalid("on_repeat is for partitioned triggers; add `partition_by`, or remove it", "on_repeat")
    partitioning = {}
    if mappers:
        partitioning["partition_by"], exceptions = _commonest_and_exceptions(mappers)
        partitioning["on_repeat"] = on_repeat or ("rearm" if any(m.recurs for m in mappers.values()) else "refire")
        for name, document in exceptions.items():
            inputs.setdefault(name, {})["mapper"] = document
    return {"inputs": _without_blanks(inputs), **partitioning}


def _read_default_mapper(settings: _Settings, schedule: Schedule | None) -> Mapper | None:
    mapper = _optional(settings, "partition_by", lambda value, _: build_mapper(value))
    if schedule is None:
        return mapper
    if schedule.partitioned:
        return mapper or build_mapper("identity")
    if mapper is not None:
        raise Invalid(
            "partition_by cannot work with this schedule, whose ticks have no partition key; "
            "use a schedule of kind cron_partition",
            "partition_by",
        )
    return None


def _read_input(name: str, value: object, partitioned: bool) -> tuple[Mapper | None, dict[str, Any]]:
    settings = read_mapping({} if value is None else value, f"the input {shown(name)}", INPUT_KEYS)
    mapper = _optional(settings, "mapper", lambda value, _: build_mapper(value))
    if mapper is not None and not partitioned:
        raise Invalid("a mapper needs a partitioned trigger; add `partition_by: identity`", "mapper")
    where = _optional(settings, "where", lambda value, _: build_where(value).document)
    if where and name == SCHEDULE:
        raise Invalid("where tests an event's extra, and a tick has none; remove it", "where")
    expire_after = _duration_text(_optional(settings, "expire_after", _read_positive))
    return mapper, _without_blanks({"where": where, "expire_after": expire_after})


def _commonest_and_exceptions(mappers: Mapping[str, Mapper]) -> tuple[Any, dict[str, Any]]:
    distinct = {id(mapper): mapper for mapper in mappers.values()}
    texts = {key: canonical_json(mapper.document) for key, mapper in distinct.items()}
    commonest = Counter(texts[id(mapper)] for mapper in mappers.values()).most_common(1)[0][0]
    return (
        next(mapper.document for mapper in mappers.values() if texts[id(mapper)] == commonest),
        {name: mapper.document for name, mapper in mappers.items() if texts[id(mapper)] != commonest},
    )


def _read_holds(settings: _Settings) -> dict[str, Any]:
    debounce = _optional(settings, "debounce", read_duration)
    max_wait = _optional(settings, "max_wait", _read_positive)
    if max_wait and debounce is None:
        raise Invalid("max_wait only bounds `debounce`; add that, or use `deadline` to stop waiting", "max_wait")
    most_runs = _optional(settings, "max_active_runs", lambda value, key: read_int(value, key, 1, MOST_ACTIVE_RUNS))
    run_timeout = _optional(settings, "run_timeout", _read_positive)
    if run_timeout and most_runs is None:
        raise Invalid("run_timeout only frees a place under `max_active_runs`; add that, or remove it", "run_timeout")
    return {
        "debounce": _duration_text(debounce),
        "max_wait": _duration_text(max_wait) if debounce else None,
        "cooldown": _duration_text(_optional(settings, "cooldown", read_duration)),
        "max_active_runs": most_runs,
        "run_timeout": _duration_text(run_timeout, DEFAULT_RUN_TIMEOUT),
    }


def _read_deadline(value: object, what: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise Invalid(f"deadline must look like {{after: 6h, then: alert}}, not {shown(value)}")
    deadline = read_mapping(value, what, ("after", "then"), required=("after",))
    return {
        "after": _duration_text(_optional(deadline, "after", _read_positive)),
        "then": _optional(deadline, "then", lambda value, key: _read_choice(value, key, DEADLINE_ACTIONS)) or "alert",
    }


def _read_outlets(value: object, catalog: Catalog) -> list[str]:
    names = []
    for position, reference in enumerate(read_list(value, "outlets")):
        with inside(position):
            names.append(catalog.resolve(reference))
    return list(dict.fromkeys(names))


def _read_topic(value: object, what: str) -> str:
    topic = read_text(value, what)
    if not re.fullmatch(TOPIC_PATTERN, topic):
        raise Invalid(f"{shown(topic)} is not a legal Kafka topic name; use up to 249 letters, digits, . _ and -")
    return topic


def _read_any_mapping(value: object, what: str) -> _Settings:
    return read_mapping(value, what, None)


def _read_choice(value: object, what: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise Invalid(f"{what} must be one of {', '.join(choices)}, not {shown(value)}{did_you_mean(value, choices)}")
    return value


def _read_positive(value: object, what: str) -> int:
    duration = read_duration(value, what)
    if not duration:
        raise Invalid(f"{what} must be longer than zero")
    return duration


def _duration_text(duration: int | None, default: int | None = None) -> str | None:
    return format_duration(duration) if duration and duration != default else None
