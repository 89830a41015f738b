"""Markers: the marks, skips and completeness that producers send among their events.

A marker has no field `asset`. So no event can be taken for one, and an older release cannot take one for an event.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from typing import Any, Literal, cast, get_args

from streamer import limits, times
from streamer.errors import InputError
from streamer.messages.event import check_instant, check_plausible
from streamer.messages.fields import check_text
from streamer.messages.records import MarkerRecord
from streamer.redact import without_secrets

Kind = Literal["mark", "skip", "complete"]
KINDS: tuple[Kind, ...] = get_args(Kind)


def new_marker(
    kind: Kind,
    asset: str,
    *,
    partition_key: str | None = None,
    through: int | date | str | None = None,
    id: str | None = None,
    source: str | None = None,
) -> MarkerRecord:
    fields = {"partition_key": partition_key, "through": through, "id": id, "source": source}
    return marker_from_fields({kind: asset, **fields})


def is_marker(fields: Mapping[str, Any]) -> bool:
    return fields.get("asset") is None and any(fields.get(kind) is not None for kind in KINDS)


def marker_from_fields(fields: Mapping[str, Any]) -> MarkerRecord:
    """A checked record, with no secret in its asset or source. Other fields are ignored."""
    record = {name: fields.get(name) for name in MarkerRecord.__annotations__}
    kinds = [kind for kind in KINDS if record[kind] is not None]
    if len(kinds) != 1:
        raise InputError("a marker names its asset in exactly one of 'mark', 'skip' and 'complete'")
    for name in (kinds[0], "id", "partition_key"):
        if type(record[name]) is int:
            record[name] = str(record[name])
    record[kinds[0]] = without_secrets(check_text(record[kinds[0]], "the asset", limits.NAME_LENGTH))
    for name in ("id", "partition_key"):
        if record[name] is not None:
            check_text(record[name], name, limits.KEY_LENGTH)
    if record["source"] not in (None, ""):
        record["source"] = without_secrets(check_text(record["source"], "source", limits.NAME_LENGTH))
    if kinds[0] != "complete":
        if record["through"] is not None:
            raise InputError(f"'through' is for 'complete'; a {kinds[0]} takes a 'partition_key'")
    elif record["partition_key"] is not None:
        raise InputError("completeness is of the whole asset, so it takes no 'partition_key'")
    else:
        record["through"] = read_through(record["through"])
    return cast(MarkerRecord, record)


def kind_and_asset(marker: MarkerRecord) -> tuple[Kind, str]:
    return next((kind, asset) for kind in KINDS if (asset := marker[kind]) is not None)


def read_through(value: object) -> int:
    if value is None:
        raise InputError("completeness needs a time in 'through'")
    if type(value) is not int:
        return times.parse_instant(value, "through")
    check_plausible(value, "through")
    check_instant(value, "through")
    return value


def check_past(through: int, now: int) -> None:
    """Completeness never moves back, so a time in the future could not be undone."""
    if through > now:
        raise InputError(f"an asset cannot be complete through {times.iso(through)}, which is in the future")
