"""A trigger's settings, each declared once. A plan has them checked and ready for the engine.

Durations are microseconds. Readers that take `assets` turn each mention of an asset into its declared name.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Any, Literal

from streamer import limits, times
from streamer.definitions import forms
from streamer.definitions.completion import Completion
from streamer.definitions.conditions import SCHEDULE, Condition
from streamer.definitions.deadlines import DEADLINE, SLA, Deadline, Sla
from streamer.definitions.json_values import canonical_json, read_json_object
from streamer.definitions.localtime import Zone
from streamer.definitions.mappers import MAPPER, PartitionMapper, ProductMapper, RollupMapper
from streamer.definitions.mappers.windows import TimeWindow
from streamer.definitions.offsets import OFFSETS, ShiftedMapper
from streamer.definitions.period_ticks import PeriodTicks, ticks_of
from streamer.definitions.problems import Invalid, Problems
from streamer.definitions.project_assets import ASSET_NAME, ProjectAssets
from streamer.definitions.schedules import SCHEDULE_FORM, CronPartitionTimetable, Schedule
from streamer.definitions.settings import Form, setting, settings_of
from streamer.definitions.time_keys import read_time_key
from streamer.definitions.timelines import Timeline
from streamer.definitions.values import read_list, read_mapping, read_text, shown
from streamer.definitions.when import WHEN, resolve_operand
from streamer.definitions.where import WHERE, Where

NAME_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}"
FOREVER = 2**62
"""A `retention` that never ends."""

_FIELD = forms.text(limits.NAME_LENGTH)
_PERIOD = Form(
    lambda value, what: value.isoformat() if isinstance(value, date) else read_text(value, what, limits.KEY_LENGTH),
    forms.text(limits.KEY_LENGTH).schema,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Operand:
    """What `inputs` says of one asset, or of the schedule's tick."""

    name: str
    mapper: PartitionMapper | None = setting(MAPPER, "Overrides `partition_by` for this operand.")
    """In a plan, None exactly when the trigger is unpartitioned or the operand is `latest`."""
    where: Where | None = setting(WHERE, "Tests of the event's `extra`. An event that fails one is ignored.")
    expire_after: int | None = setting(forms.DURATION, "The age at which a waiting event stops counting.")
    offsets: tuple[int, ...] | None = setting(OFFSETS, "Wait for these periods, counted from the partition's own.")
    latest: bool = setting(forms.FLAG, "Its newest event meets it for every partition, and is never consumed.", False)
    key_from: str | None = setting(_FIELD, "The field of `extra` that holds the event's key.")
    count: int | None = setting(forms.whole_number(1, limits.COUNTED_EVENTS), "It is met when so many events wait.")
    changed: str | None = setting(_FIELD, "Ignore an event in which this field of `extra` is as it was in the last.")
    first_partition: str | None = setting(_PERIOD, "Its first period, in place of the trigger's.")
    use_after_failure: bool = setting(forms.FLAG, "Count its data even while a failed run leaves that in doubt.", False)
    complete: bool = setting(forms.FLAG, "It is met only once its asset is complete through the period's end.", False)
    shifted: ShiftedMapper | None = None
    """In a plan, the mapper and the offsets together."""
    completion: Completion | None = None
    """In a plan, what `complete` needs to know of the periods."""

    @property
    def keys(self) -> ShiftedMapper | PartitionMapper | None:
        """What says which partitions an event counts for."""
        return self.shifted or self.mapper

    @property
    def time_windows(self) -> list[TimeWindow]:
        """Those that it rolls up."""
        parts = self.mapper.mappers if isinstance(self.mapper, ProductMapper) else (self.mapper,)
        return [part.window for part in parts if isinstance(part, RollupMapper) and isinstance(part.window, TimeWindow)]

    @property
    def identity(self) -> object:
        """Equal for two operands if what waits under one may go on waiting under the other."""
        return self.mapper and self.mapper.identity, self.offsets or None, self.latest, self.key_from


EVENT_SETTINGS = tuple(key for key in settings_of(Operand).keys if key not in ("mapper", "expire_after"))
"""The settings of an input that are for an asset's events, and mean nothing for ticks."""


def written(value: object) -> dict[str, Any]:
    return settings_of(type(value)).write(partial(getattr, value))


def _read_inputs(value: object, what: str, assets: ProjectAssets) -> dict[str, Operand]:
    operands: dict[str, Operand] = {}
    with Problems() as problems:
        for mention, settings in read_mapping(value, what, None).items():
            with problems.part(mention):
                name = resolve_operand(mention, assets)
                if name in operands:
                    raise Invalid(f"`inputs` has {shown(name)} twice, by name and by URI; keep one")
                values = settings_of(Operand).read_mapping(
                    {} if settings is None else settings, f"the input {shown(name)}"
                )
                operands[name] = Operand(name=name, **values)
    return operands


def _read_assets(value: object, what: str, assets: ProjectAssets) -> tuple[str, ...]:
    names = {}
    with Problems() as problems:
        for position, mention in enumerate(read_list(value, what)):
            with problems.part(position):
                names[assets.resolve(mention)] = position
    return tuple(names)


def read_name(value: object, kind: str) -> str:
    name = read_text(value, f"a {kind}'s name")
    if not re.fullmatch(NAME_PATTERN, name):
        raise Invalid(
            f"{shown(name)} cannot be a {kind}'s name; use up to 200 letters, digits, _ . and -, "
            "and do not start with . or -"
        )
    return name


def _read_outlets(value: object, what: str, assets: ProjectAssets) -> tuple[str, ...]:
    names = _read_assets(value, what, assets)
    if patterns := [name for name in names if name in assets.assets and assets.assets[name].match]:
        raise Invalid(f"{shown(patterns[0])} has `match`, so it stands for many assets and cannot be in {what}")
    return names


_INPUTS = Form(
    _read_inputs,
    {"type": "object", "additionalProperties": forms.reference("trigger_input")},
    lambda operands: {name: settings for name, each in operands.items() if (settings := written(each))},
    given="assets",
)
_ASSETS = Form(_read_outlets, forms.list_schema(ASSET_NAME.schema, 0), list, given="assets")
NAME = forms.text().schema | {"pattern": f"^{NAME_PATTERN}$"}
POOL_SLOTS = forms.whole_number(1, limits.POOL_SLOTS)
_TRIGGER = Form(lambda value, _: read_name(value, "trigger"), NAME)
_POOL = Form(lambda value, _: read_name(value, "pool"), NAME)
_RETENTION = Form(
    lambda value, what: FOREVER if value == "forever" else forms.DURATION.read(value, what),
    {"anyOf": [forms.DURATION.schema, {"const": "forever"}]},
    lambda retention: "forever" if retention == FOREVER else times.format_duration(retention),
)
_TAGS = Form(
    lambda value, what: tuple(sorted({_FIELD.read(tag, "a tag") for tag in read_list(value, what)})),
    forms.list_schema(_FIELD.schema, 0),
    list,
)
_PARAMS = Form(lambda value, what: canonical_json(read_json_object(value, what)), {"type": "object"}, json.loads)


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    name: str
    project: str
    document: str
    """The settings as canonical JSON, from which `build_plan` makes this plan again."""

    condition: Condition = setting(
        WHEN,
        "Assets joined by &, | and `2 of (a, b, c)`. A list means AND. `schedule` is the schedule's tick.",
        key="when",
    )
    schedule: Schedule | None = setting(SCHEDULE_FORM, "A cron, or a schedule with a `kind`.")
    manual: bool = setting(forms.FLAG, "It has no condition: only `fire` and `backfill` start it.", False)
    partition_by: PartitionMapper | None = setting(
        MAPPER, "Wait and fire separately for each key that this mapper gives."
    )
    first_partition: str | None = setting(_PERIOD, "The first period. Earlier ones are neither run nor waited for.")
    operands: Mapping[str, Operand] = setting(_INPUTS, "Settings by operand.", key="inputs")
    """In a plan, one for each operand of the condition."""
    on_repeat: Literal["refire", "rearm", "ignore"] = setting(
        forms.one_of("refire", "rearm", "ignore"), "What later events do to a partition that has fired."
    )
    debounce: int | None = setting(forms.DURATION_OR_OFF, "Fire only once no event has been counted for so long.")
    max_wait: int | None = setting(
        forms.DURATION,
        "The longest that `debounce` may hold a run back.",
        needs=("debounce", "only bounds `debounce`; add that, or use `deadline` to stop waiting"),
    )
    cooldown: int | None = setting(forms.DURATION_OR_OFF, "The least time between two runs.")
    deadline: Deadline | None = setting(DEADLINE, "What to do if the condition does not hold in time.")
    max_active_runs: int | None = setting(forms.whole_number(1, 2**31 - 1), "No new run while so many are unfinished.")
    pool: str | None = setting(_POOL, "Each unfinished run takes one of this pool's slots.")
    priority: int = setting(
        forms.whole_number(-limits.PRIORITY, limits.PRIORITY),
        "In a pool's queue and at a runner, higher goes first.",
        0,
    )
    order: Literal["oldest_first", "newest_first"] | None = setting(
        forms.one_of("oldest_first", "newest_first"), "Held partitions go by their keys, not by when they became ready."
    )
    wait_for_upstream: bool = setting(forms.FLAG, "Hold a run while a partition that leads to it is at work.", False)
    run_timeout: int = setting(forms.DURATION, "When an unfinished run, or one upstream, stops holding others.", "24h")
    max_events: int | None = setting(forms.whole_number(1, limits.RUN_EVENTS), "The most events that a run consumes.")
    max_partitions: int | None = setting(
        forms.whole_number(1, limits.RUN_PARTITIONS), "So many partitions that are released together share a run."
    )
    sla: Sla | None = setting(SLA, "Give a `late` notice unless a run succeeds within so long, or by a time of day.")
    outlets: tuple[str, ...] = setting(_ASSETS, "Assets that a successful run updates.", ())
    produces: tuple[str, ...] = setting(_ASSETS, "Assets that the job publishes itself.", ())
    failure_outlets: tuple[str, ...] = setting(_ASSETS, "Assets that get an event when a run fails or times out.", ())
    topic: str | None = setting(forms.TOPIC, "Where runs go, instead of the shared topic.")
    params: str = setting(_PARAMS, "JSON that is copied into each run.", {})
    description: str | None = setting(forms.text(may_be_empty=True), "Text for people.")
    tags: tuple[str, ...] = setting(_TAGS, "Labels for people.", ())
    retention: int | None = setting(_RETENTION, "How long a fired partition is remembered. By default, for ever.")
    formerly: str | None = setting(_TRIGGER, "Its earlier name. It is renamed with all that it has.")
    timeline: Timeline | None = None
    """If its partitions are periods of time."""
    first_start: int | None = None
    """The second at which `first_partition` starts."""
    has_run_timeout: bool = False
    """It gives `run_timeout` for its `failure_outlets`. By default a run that holds nothing back may take any time."""
    partitioned: bool = field(init=False)
    builds_on: tuple[str, ...] = field(init=False)
    """The assets that it makes, and of which it waits for earlier periods."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "partitioned", self.partition_by is not None)  # The engine asks at every event.
        earlier = [name for name, each in self.operands.items() if each.offsets and each.offsets[-1] < 0]
        object.__setattr__(self, "builds_on", tuple(name for name in earlier if name in self.made))

    @property
    def made(self) -> tuple[str, ...]:
        return (*self.outlets, *self.produces)

    @property
    def waits_for_runs(self) -> bool:
        """A run that is never reported finished times out with a notice, mostly since it would hold others back."""
        return bool(self.max_active_runs or self.pool or self.builds_on or self.has_run_timeout)

    @property
    def zone(self) -> Zone | None:
        return self.schedule.timezone if self.schedule else None

    @property
    def needs_tick(self) -> bool:
        return self.schedule is not None and not self.condition.holds(self.operands.keys() - {SCHEDULE})

    @property
    def deadline_fires(self) -> bool:
        return self.deadline is not None and self.deadline.then == "fire"

    def is_before_first(self, key: str) -> bool:
        first, timeline = self.first_start, self.timeline
        return first is not None and timeline is not None and timeline.is_before(key, first)

    def time_of(self, key: str) -> int | None:
        """In seconds. Without a timeline, as under `identity`, a key is a time if it is written as one."""
        if self.timeline and (start := self.timeline.start_of(key)) is not None:
            return start
        time = read_time_key(key)
        return time and time.wall

    def place_of(self, key: str) -> tuple[int, ...]:
        """Under `order`, a held partition with a lower place goes first. Without it, all have the same."""
        if self.order is None:
            return ()
        time = self.time_of(key)
        place = (time is None, time or 0, *key.encode(), -1)  # The last keeps a shorter key's place when reversed.
        return place if self.order == "oldest_first" else tuple(-each for each in place)

    def ticks_of(self, start: int) -> PeriodTicks | None:
        """Those of the period that starts at this second."""
        if self.timeline is None or not isinstance(self.schedule, CronPartitionTimetable):
            return None
        return ticks_of(self.schedule, self.timeline.periods, start)

    def logical_date_of(self, key: str) -> int | None:
        """That of a tick for this partition, if it has one."""
        start = self.timeline.start_of(key) if self.timeline else None
        ticks = None if start is None else self.ticks_of(start)
        return ticks.first if ticks and ticks.last is not None else None
