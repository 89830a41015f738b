"""The keys of an Iceberg table's partitions, under each partition spec that the table has had."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from streamer.watches.tables.commits import NO_KEY, not_a_partition_column, partition_key

Reader = Callable[[Any], object]
"""Gives one column's value from a file's partition."""

_EPOCH = datetime(1970, 1, 1)
# The transforms of time, from the finest, with the length of their keys in an ISO 8601 time.
_GRAINS = {"hour": len("2026-04-23T05"), "day": len("2026-04-23"), "month": len("2026-04"), "year": len("2026")}
_PREFERRED = ("identity", *_GRAINS)
_TYPES: dict[str, Callable[[Any], object]] = {
    "date": lambda days: _EPOCH.date() + timedelta(days),
    "time": lambda count: (_EPOCH + timedelta(microseconds=count)).time(),
    "timestamp": lambda count: _EPOCH + timedelta(microseconds=count),
    "timestamptz": lambda count: _EPOCH.replace(tzinfo=UTC) + timedelta(microseconds=count),
    "timestamp_ns": lambda count: _EPOCH + timedelta(microseconds=count // 1000),
    "timestamptz_ns": lambda count: _EPOCH.replace(tzinfo=UTC) + timedelta(microseconds=count // 1000),
    "uuid": lambda value: UUID(bytes=value) if isinstance(value, bytes) else value,
}


class PartitionKeys:
    """A name in `key` is a partition field's, such as `ts_day`, or that of the column behind it, such as `ts`."""

    def __init__(self, metadata: Any, key: Sequence[str]) -> None:
        self._metadata, self._key = metadata, key
        self._readers: dict[int, list[Reader | None]] = {}
        for name, reader in zip(key, self._of_spec(metadata.default_spec_id), strict=True):
            if reader is None:
                fields = [each for each in metadata.spec().fields if str(each.transform) != "void"]
                raise not_a_partition_column(name, [each.name for each in fields])

    def key_of(self, file: Any) -> str:
        readers = self._of_spec(file.spec_id)
        return partition_key([read(file.partition) for read in readers if read]) if all(readers) else NO_KEY

    def transforms(self, spec_id: int) -> list[str]:
        """How a spec divides the key's columns. Two specs that differ in this give keys of different kinds."""
        found = (self._field(name, spec_id) for name in self._key)
        return [each[2] if each else "nothing" for each in found]

    def _of_spec(self, spec_id: int) -> list[Reader | None]:
        if spec_id not in self._readers:
            found = (self._field(name, spec_id) for name in self._key)
            self._readers[spec_id] = [each and self._reader(*each) for each in found]
        return self._readers[spec_id]

    def _field(self, name: str, spec_id: int) -> tuple[int, Any, str] | None:
        """The place and the field that give this part of the key under a spec, and the transform that the key has."""
        fields = [
            each for each in enumerate(self._metadata.specs()[spec_id].fields) if str(each[1].transform) != "void"
        ]
        schema = self._metadata.schema()
        if of_column := [each for each in fields if schema.find_column_name(each[1].source_id) == name]:
            place, field = min(of_column, key=lambda each: _rank(str(each[1].transform)))
            return place, field, str(field.transform)
        specs = reversed(self._metadata.partition_specs)
        named = next((each for spec in specs for each in spec.fields if _is_called(each, name)), None)
        for place, field in fields:
            if named and field.source_id == named.source_id and _gives(str(field.transform), str(named.transform)):
                return place, field, str(named.transform)
        return None

    def _reader(self, place: int, field: Any, wanted: str) -> Reader:
        transform = str(field.transform)
        kind = str(self._metadata.schema().find_type(field.source_id))
        # Without its zone, a mapper in another time zone would take the hour for one of its own.
        zone = "Z" if wanted == "hour" and kind.startswith("timestamptz") else ""

        def read(partition: Any) -> object:
            if (value := partition[place]) is None:
                return None
            if transform in _GRAINS:
                return _start(value, transform).isoformat()[: _GRAINS[wanted]] + zone
            return _TYPES[kind](value) if transform == "identity" and kind in _TYPES else value

        return read


def _rank(transform: str) -> int:
    return _PREFERRED.index(transform) if transform in _PREFERRED else len(_PREFERRED)


def _is_called(field: Any, name: str) -> bool:
    return bool(field.name == name and str(field.transform) != "void")


def _gives(transform: str, wanted: str) -> bool:
    """An hour tells its day, so a key of days outlives a change of the spec to hours."""
    return transform == wanted or _GRAINS.get(transform, 0) > _GRAINS.get(wanted, _GRAINS["hour"])


def _start(periods: int, grain: str) -> datetime:
    """A transform of time counts its periods since 1970."""
    if grain in ("hour", "day"):
        return _EPOCH + timedelta(hours=periods if grain == "hour" else 24 * periods)
    years, months = divmod(periods, 12) if grain == "month" else (periods, 0)
    return datetime(_EPOCH.year + years, 1 + months, 1)
