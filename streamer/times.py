"""Instants and durations as whole microseconds, the unit of the engine and of every stored record."""

from __future__ import annotations

import time
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Annotated, Any

from streamer.errors import InputError

if TYPE_CHECKING:
    import pendulum

MILLISECOND = 1_000
SECOND = 1_000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
CLOCK_MARGIN = HOUR
"""How far the clocks of workers, runners and brokers are taken to differ, at most."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

# What `datetime` can hold, so what can be shown.
EARLIEST = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
LATEST = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND


class _DateTimeFormat:
    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return handler(schema) | {"format": "date-time"}


Time = Annotated[str, _DateTimeFormat()]
"""An instant in JSON. The API's description says so, without pydantic being imported here."""


def now() -> int:
    return time.time_ns() // 1_000


def to_instant(moment: datetime) -> int:
    """Microseconds since 1970. A time without an offset is UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    # Not `aware - _EPOCH`: pendulum overrides subtraction, and rounds through floats.
    return datetime.__sub__(aware, _EPOCH) // _MICROSECOND


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(microseconds=instant)


def to_pendulum(instant: int) -> pendulum.DateTime:
    import pendulum  # slow to import, and a job that only publishes never gets here

    return pendulum.instance(to_datetime(instant)).in_timezone("UTC")


def parse_instant(value: object, what: str, zone: tzinfo = UTC) -> int:
    """Read an ISO 8601 text, a date or a datetime. Without an offset it is local to `zone`."""
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
        if not isinstance(moment, date):
            raise ValueError
        if not isinstance(moment, datetime):
            moment = datetime(moment.year, moment.month, moment.day)
        if moment.tzinfo:
            instant = to_instant(moment)
        else:
            # The later reading: a skipped time moves forward, and a repeated one is its second pass.
            instant = max(to_instant(moment.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
        if not EARLIEST <= instant <= LATEST:
            raise ValueError
    except (ValueError, OverflowError):
        raise InputError(
            f"{what} must be an ISO 8601 time such as 2026-04-23 or 2026-04-23T06:00:00Z, not {value!r:.80}"
        ) from None
    return instant


def iso(instant: int) -> Time:
    return to_datetime(min(instant, LATEST)).isoformat()


def iso_or_none(instant: int | None) -> Time | None:
    return None if instant is None else iso(instant)


def format_duration(duration: int) -> str:
    """The way definitions spell it: `1h30m`."""
    parts = []
    for unit, size in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        count, duration = divmod(duration, size)
        if count:
            parts.append(f"{count}{unit}")
    if duration or not parts:
        parts.append(f"{duration / SECOND:.6f}".rstrip("0").rstrip(".") + "s")
    return "".join(parts)
