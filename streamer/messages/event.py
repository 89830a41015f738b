"""Events: what producers publish."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, cast

from streamer import limits, times
from streamer.definitions.suggestions import closest
from streamer.errors import InputError
from streamer.messages.fields import NO_EXTRA, check_extra, check_text, extra_text, parse_json
from streamer.messages.records import EventRecord, RoutedEvent, Row
from streamer.redact import without_secrets

FIELDS = ("asset", "id", "time", "partition_key", "source", "extra")
_FIRST_PLAUSIBLE_TIME = 10**14  # In microseconds this is 1973. A time in milliseconds would be far less.


@dataclass(frozen=True, slots=True)
class Event:
    """An asset was updated. `arrived_at` is set on the events of a run."""

    asset: str
    id: str | None = field(default=None, kw_only=True)
    time: datetime | None = field(default=None, kw_only=True)
    partition_key: str | None = field(default=None, kw_only=True)
    source: str | None = field(default=None, kw_only=True)
    extra: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    arrived_at: datetime | None = field(default=None, kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        return dict(as_json(self))


def as_json(value: Any) -> Any:
    """An event, a run or a notice as JSON data, or one of their fields."""
    if isinstance(value, datetime):
        return times.iso(times.to_instant(value))
    if isinstance(value, tuple):
        return [as_json(item) for item in value]
    if names := getattr(value, "__dataclass_fields__", None):
        return {name: as_json(getattr(value, name)) for name in names}
    return dict(value) if isinstance(value, Mapping) else value


def event_from_record(
    record: EventRecord | RoutedEvent, to_time: Callable[[int], datetime] = times.to_pendulum
) -> Event:
    fields: Row = {**record, "extra": parse_json(record["extra"] or NO_EXTRA, "extra")}
    fields |= {name: to_time(fields[name]) for name in ("time", "arrived_at") if fields.get(name) is not None}
    return Event(**fields)


def record_from_fields(fields: Mapping[str, Any], *, ignore_unknown: bool = False) -> EventRecord:
    """A checked Avro record from an event as people write it: in JSON, or as arguments."""
    if not ignore_unknown:
        # `arrived_at` is let through so that printed events can be published again.
        for name in fields.keys() - {*FIELDS, "arrived_at"}:
            meant = closest(str(name), FIELDS)
            hint = f"did you mean {meant!r}?" if meant else f"the fields are {', '.join(FIELDS)}"
            raise InputError(f"an event has no field {name!r:.80}; {hint}")
    if fields.get("asset") is None:
        raise InputError("an event needs an 'asset'")
    record = {name: fields.get(name) for name in FIELDS}
    for name in ("asset", "id", "partition_key"):
        if type(record[name]) is int:
            record[name] = str(record[name])
    if record["time"] is not None and type(record["time"]) is not int:
        record["time"] = times.parse_instant(record["time"], "time")
    if record["extra"] is not None and not isinstance(record["extra"], str):
        record["extra"] = extra_text(record["extra"])
    check_event(event := cast(EventRecord, record))
    return event


def positional_id(topic: str, partition: int, offset: int, arrived_at: int) -> str:
    """For an event that has no id. The time sets it apart from one in an earlier topic of this name."""
    return f"{topic[-180:]}-{partition}-{offset}-{arrived_at // times.MILLISECOND}"


def check_event(record: EventRecord) -> None:
    """Whoever wrote it, its asset and source also lose their secrets here, so that nothing can copy those."""
    record["asset"] = without_secrets(check_text(record["asset"], "asset", limits.NAME_LENGTH))
    if record["id"] is not None:
        check_text(record["id"], "id", limits.KEY_LENGTH)
    if record["partition_key"] is not None:
        check_text(record["partition_key"], "partition_key", limits.KEY_LENGTH)
    if record["source"] not in (None, ""):
        record["source"] = without_secrets(check_text(record["source"], "source", limits.NAME_LENGTH))
    if record["time"] is not None:
        check_instant(record["time"], "time")
    if record["extra"] and record["extra"] != NO_EXTRA:
        check_extra(record["extra"])


def check_plausible(instant: int, what: str) -> None:
    if 0 < instant < _FIRST_PLAUSIBLE_TIME:
        raise InputError(
            f"{what} is {instant}, which looks like seconds or milliseconds, but a number counts microseconds since "
            "1970; write an ISO 8601 time such as 2026-04-23T06:00:00Z"
        )


def check_instant(instant: int, what: str) -> None:
    if not times.EARLIEST <= instant <= times.LATEST:
        raise InputError(f"{what} is outside the years 1 to 9999; it is counted in microseconds since 1970")
