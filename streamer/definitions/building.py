"""From a trigger's canonical document to its plan."""

from __future__ import annotations

import json
from functools import lru_cache
from typing import Any

from streamer.definitions.conditions import parse_condition
from streamer.definitions.json_values import canonical_json
from streamer.definitions.mappers import build_mapper
from streamer.definitions.mappers.base import Mapper
from streamer.definitions.plan import Operand, Plan
from streamer.definitions.schedules import build_schedule
from streamer.definitions.schedules.base import Schedule
from streamer.definitions.values import read_duration
from streamer.definitions.where import build_where
from streamer.times import DAY

DEFAULT_RUN_TIMEOUT = DAY
DEFAULT_RETENTION = 30 * DAY


def build_plan(name: str, project: str, document: str) -> Plan:
    """The document was checked when it was loaded. Its operands and outlets are declared names."""
    settings = json.loads(document)
    condition = parse_condition(settings["when"])
    inputs = settings.get("inputs", {})
    deadline = settings.get("deadline", {})
    default_mapper = _mapper(settings.get("partition_by"))
    return Plan(
        name=name,
        project=project,
        description=settings.get("description"),
        condition=condition,
        operands={each: _operand(each, inputs.get(each, {}), default_mapper) for each in condition.operands()},
        schedule=_shared_schedule(canonical_json(settings["schedule"])) if "schedule" in settings else None,
        partitioned=default_mapper is not None,
        on_repeat=settings.get("on_repeat", "rearm"),
        debounce=_duration(settings, "debounce"),
        max_wait=_duration(settings, "max_wait"),
        cooldown=_duration(settings, "cooldown"),
        deadline_after=_duration(deadline, "after"),
        deadline_fires=deadline.get("then") == "fire",
        max_active_runs=settings.get("max_active_runs"),
        run_timeout=_duration(settings, "run_timeout") or DEFAULT_RUN_TIMEOUT,
        retention=_duration(settings, "retention") or DEFAULT_RETENTION,
        outlets=tuple(settings.get("outlets", ())),
        topic=settings.get("topic"),
        params=canonical_json(settings["params"]) if "params" in settings else "{}",
        document=document,
    )


def _operand(name: str, settings: dict[str, Any], default_mapper: Mapper | None) -> Operand:
    return Operand(
        name=name,
        mapper=_mapper(settings.get("mapper")) or default_mapper,
        where=build_where(settings["where"]) if "where" in settings else None,
        expire_after=_duration(settings, "expire_after"),
    )


def _duration(settings: dict[str, Any], key: str) -> int | None:
    return read_duration(settings[key], key) if key in settings else None


def _mapper(document: object) -> Mapper | None:
    return None if document is None else _shared_mapper(canonical_json(document))


# Thousands of triggers use the same few mappers and schedules, which need reading only once.
@lru_cache(maxsize=256)
def _shared_mapper(document: str) -> Mapper:
    return build_mapper(json.loads(document))


@lru_cache(maxsize=256)
def _shared_schedule(document: str) -> Schedule:
    return build_schedule(json.loads(document))
