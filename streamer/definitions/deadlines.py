"""When a wait has gone on too long, and when a success is due: after so long, or at a time of day."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import time
from functools import partial

from streamer import times
from streamer.definitions import forms
from streamer.definitions.localtime import DAY_SECONDS, ZONE, Zone, read_zone
from streamer.definitions.problems import Invalid
from streamer.definitions.settings import REQUIRED, Form, setting, settings_of
from streamer.definitions.values import shown

_TIME_OF_DAY = r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?"


def _read_time_of_day(value: object, what: str) -> time:
    text = value.isoformat() if isinstance(value, time) else value
    if not isinstance(text, str) or not (match := re.fullmatch(_TIME_OF_DAY, text)):
        raise Invalid(f'{what} must be a time of day such as "09:00" or "17:30", not {shown(value)}')
    hour, minute, second = map(int, match.groups("0"))
    return time(hour, minute, second)


_AT = Form(
    _read_time_of_day,
    {"type": "string", "pattern": f"^{_TIME_OF_DAY}$"},
    lambda at: at.isoformat("seconds" if at.second else "minutes"),
)
_ZONE_HELP = "The clock that `at` is read on. By default the schedule's, or else UTC."
_NEEDS_AT = "at", "is the zone of `at`; add that, or remove it"
_MARGIN = 4 * times.DAY


class _TimeLimit:
    """It has `after` or `at`."""

    __slots__ = ()
    after: int | None
    at: time | None
    timezone: Zone | None

    def passes_at(self, start: int, schedule_zone: Zone | None) -> int:
        if self.at is None:
            return start + (self.after or 0)
        start = min(max(start, times.EARLIEST + _MARGIN), times.LATEST - _MARGIN)  # A key may name any year.
        zone, second = self._zone(schedule_zone), start // times.SECOND
        midnight = (second + zone.offset_at(second)) // DAY_SECONDS * DAY_SECONDS
        wall = midnight + self.at.hour * 3600 + self.at.minute * 60 + self.at.second
        # As for a cron: a skipped time moves forward, and a repeated one is its second pass.
        readings = (max(zone.readings(wall + day * DAY_SECONDS)) * times.SECOND for day in range(-1, 3))
        return next(each for each in readings if each > start)

    def describe(self, schedule_zone: Zone | None) -> str:
        if self.at is None:
            return f"after {times.format_duration(self.after or 0)}"
        return f"at {_AT.write(self.at)} {self._zone(schedule_zone).name}"

    def _zone(self, schedule_zone: Zone | None) -> Zone:
        return self.timezone or schedule_zone or read_zone(None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Deadline(_TimeLimit):
    after: int | None = setting(forms.DURATION, "Counted from the tick, or else from the oldest waiting event.")
    at: time | None = setting(_AT, "Instead of `after`: the first such local time from then on.")
    timezone: Zone | None = setting(ZONE, _ZONE_HELP, needs=_NEEDS_AT)
    then: str = setting(forms.one_of("alert", "fire"), "Give an `overdue` notice, or fire anyway.", "alert")


@dataclass(frozen=True, slots=True, kw_only=True)
class Sla(_TimeLimit):
    after: int | None = None
    """It is written as a bare duration."""
    at: time | None = setting(_AT, "The first such local time after the tick, or else the period's end.", REQUIRED)
    timezone: Zone | None = setting(ZONE, _ZONE_HELP, needs=_NEEDS_AT)


def _read_deadline(value: object, what: str) -> Deadline:
    if not isinstance(value, Mapping):
        raise Invalid(f"deadline must look like {{after: 6h, then: alert}}, not {shown(value)}")
    deadline = Deadline(**settings_of(Deadline).read_mapping(value, what))
    if deadline.after is None and deadline.at is None:
        raise Invalid(f"{what} needs `after`, a duration, or `at`, a time of day")
    if deadline.after is not None and deadline.at is not None:
        raise Invalid(f"{what} has both `after` and `at`; keep one")
    return deadline


def _read_sla(value: object, what: str) -> Sla:
    if isinstance(value, time) or (isinstance(value, str) and re.fullmatch(_TIME_OF_DAY, value)):
        raise Invalid(f'{what} is a duration such as 9h; for a time of day, write {{at: "{value}"}}')
    if not isinstance(value, Mapping):
        return Sla(after=forms.DURATION.read(value, what), at=None)
    if "after" in value:
        raise Invalid(f"{what} takes a duration as it is, with no `after`; write `sla: 9h`", "after")
    return Sla(**settings_of(Sla).read_mapping(value, what))


SLA = Form(
    _read_sla,
    {"anyOf": [forms.DURATION.schema, settings_of(Sla).schema()]},
    lambda each: forms.DURATION.write(each.after) if each.after else settings_of(Sla).write(partial(getattr, each)),
)
DEADLINE = Form(
    _read_deadline,
    settings_of(Deadline).schema() | {"oneOf": [{"required": ["after"]}, {"required": ["at"]}]},
    lambda each: settings_of(Deadline).write(partial(getattr, each)) | {"then": each.then},
)
