"""Triggers written in Python, with Airflow's names. They are checked when they are loaded, as YAML is."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from inspect import Parameter, Signature
from typing import Any

from streamer.definitions.assets import Asset, AssetAll, AssetAny, AssetCombination, AssetExpression, AssetRef
from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.model import DEFAULT_PROJECT
from streamer.definitions.plan import Plan
from streamer.definitions.problems import Invalid
from streamer.definitions.settings import settings_of
from streamer.definitions.values import read_mapping

TRIGGER_KEYS = (*settings_of(Plan).keys, "job")

Assets = AssetExpression | str | Collection[AssetExpression | str]

_SCHEDULE_KEYS = ("start_date", "end_date", "catchup", "timezone")
_collected: ContextVar[list[Trigger] | None] = ContextVar("collected_triggers", default=None)


@dataclass(frozen=True)
class AssetTriggeredTimetable:
    """Fire when the assets are ready. `batch_asset_events=False` is `max_events: 1`."""

    assets: Assets
    batch_asset_events: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class PartitionedAssetTimetable:
    """Fire once for each mapped key that meets the condition."""

    assets: Assets
    partition_mapper_config: Mapping[Any, object] = field(default_factory=dict)
    default_partition_mapper: object = "identity"
    batch_asset_events: bool = field(default=True, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class AssetOrTimeSchedule:
    """Fire when the assets are ready, and at each tick anyway: `schedule | assets`."""

    timetable: object
    assets: Assets


@dataclass(frozen=True, kw_only=True)
class AssetAndTimeSchedule:
    """Fire at each tick, once the assets are ready: `schedule & assets`."""

    timetable: object
    assets: Assets


class Trigger:
    """A condition over assets and time. The keywords are a trigger's keys in YAML, with `pools` and `project`.

    As in Airflow, `schedule` also takes assets, or one of the timetables above.
    """

    # What `help` and notebooks show.
    __signature__ = Signature(
        [
            Parameter("name", Parameter.POSITIONAL_OR_KEYWORD),
            *(Parameter(key, Parameter.KEYWORD_ONLY, default=None) for key in TRIGGER_KEYS),
            Parameter("pools", Parameter.KEYWORD_ONLY, default=None),
            Parameter("project", Parameter.KEYWORD_ONLY, default=DEFAULT_PROJECT),
            Parameter("unknown", Parameter.VAR_KEYWORD),
        ]
    )

    def __init__(self, name: str, *, project: str = DEFAULT_PROJECT, **settings: object) -> None:
        if misplaced := [key for key in _SCHEDULE_KEYS if key in settings]:
            raise Invalid(
                f"{misplaced[0]} belongs to the schedule, as in CronTriggerTimetable(..., {misplaced[0]}=...)"
            )
        read_mapping(settings, "Trigger(...)", (*TRIGGER_KEYS, "pools", "project"))
        self.name = name
        self.project = project
        self.pools = _snapshot(settings.get("pools"))
        # Copied now: a loop may go on to change the list or dict that it passed.
        self.settings = _in_yaml_terms({key: _snapshot(settings.get(key)) for key in TRIGGER_KEYS})
        caller = sys._getframe(1)
        self.origin = f"{caller.f_code.co_filename}:{caller.f_lineno}"
        if (collected := _collected.get()) is not None:
            collected.append(self)

    def job(self, function: Callable[..., object] | None = None, /, **settings: object) -> Any:
        """A decorator for the function that does this trigger's work: `@report.job`, or `@report.job(retries=2)`."""
        if function is None:
            return partial(self.job, **settings)
        if self.settings["job"] is not None:
            raise Invalid(f"the trigger {self.name} has a job already; keep one")
        self.settings["job"] = {"python": function, **settings}
        return function

    def assets(self) -> Iterator[Asset]:
        """The `Asset` objects that it mentions, which thereby are declared."""
        inputs = self.settings["inputs"]
        pending = [list(inputs) if isinstance(inputs, dict) else None]
        pending += (self.settings[key] for key in ("failure_outlets", "produces", "outlets", "when"))
        seen = set()
        while pending:
            item = pending.pop()
            if isinstance(item, Asset):
                yield item
            elif isinstance(item, AssetCombination | list | tuple) and id(item) not in seen:
                seen.add(id(item))
                pending += reversed(item.objects if isinstance(item, AssetCombination) else item)

    def __repr__(self) -> str:
        return f"Trigger({self.name!r})"


@contextmanager
def collecting_triggers() -> Iterator[list[Trigger]]:
    """Gather every `Trigger` that is made meanwhile."""
    collected: list[Trigger] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def _snapshot(value: object, levels: int = 3) -> Any:
    if not levels:
        return value
    if isinstance(value, Mapping):
        return {key: _snapshot(item, levels - 1) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)  # a set's order changes from run to run, and the document must not
    if isinstance(value, Collection) and not isinstance(value, str | bytes):
        return [_snapshot(item, levels - 1) for item in value]
    return value


def _in_yaml_terms(settings: dict[str, Any]) -> dict[str, Any]:
    """Move the assets and mappers that Airflow keeps in `schedule` to their own keys."""
    schedule = settings["schedule"]
    if isinstance(schedule, PartitionedAssetTimetable):
        if settings["partition_by"] is not None:
            raise Invalid("give either partition_by or a PartitionedAssetTimetable, not both")
        moved = {
            "when": _snapshot(schedule.assets),
            "partition_by": schedule.default_partition_mapper or "identity",
            "inputs": _with_mappers(settings["inputs"], schedule.partition_mapper_config),
        }
    elif isinstance(schedule, AssetOrTimeSchedule):
        assets = _snapshot(schedule.assets)
        when = AssetAny(SCHEDULE, AssetAll(*assets) if isinstance(assets, list) else assets)
        moved = {"when": when, "schedule": schedule.timetable}
    elif isinstance(schedule, AssetAndTimeSchedule):
        moved = {"when": [SCHEDULE, _snapshot(schedule.assets)], "schedule": schedule.timetable}
    elif isinstance(schedule, AssetTriggeredTimetable):
        moved = {"when": _snapshot(schedule.assets)}
    elif any(isinstance(item, AssetExpression) for item in (schedule if isinstance(schedule, list) else [schedule])):
        moved = {"when": schedule}
    else:
        return settings
    if settings["when"] is not None:
        raise Invalid("assets are given both in `schedule` and in `when`; put them all in one")
    if not getattr(schedule, "batch_asset_events", True):
        if settings["max_events"] is not None:
            raise Invalid("batch_asset_events=False means max_events=1; keep one of them")
        moved["max_events"] = 1
    return {**settings, "schedule": None, **moved}


def _with_mappers(inputs: object, mappers: object) -> dict[Any, Any]:
    merged = dict(read_mapping(inputs or {}, "inputs", None))
    for asset, mapper in read_mapping(mappers or {}, "partition_mapper_config", None).items():
        key = asset.name if isinstance(asset, Asset | AssetRef) and asset.name in merged else asset
        settings = read_mapping(merged.get(key, {}), "an input", None)
        if settings.get("mapper") is not None:
            raise Invalid(f"{asset!r} has a mapper both in `inputs` and in `partition_mapper_config`; keep one")
        merged[key] = {**settings, "mapper": mapper}
    return merged
