"""The partition key and the time in somebody else's record."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from io import BytesIO
from typing import Any, NamedTuple
from uuid import UUID

from confluent_kafka import Message
from fastavro import parse_schema, schemaless_reader

from streamer import times
from streamer.definitions.mappers.iso_keys import read_iso
from streamer.errors import InputError, StreamerError
from streamer.kafka.connection import Connection
from streamer.messages.fields import parse_json
from streamer.messages.wire import SchemaId, split_frame
from streamer.messages.writers import Writer

_EPOCH = datetime(1970, 1, 1)
# Kafka Connect writes these as plain numbers, and only the schema says what they count.
_CONNECT_TIMES: dict[str, Callable[[int], date]] = {
    "io.debezium.time.Date": lambda days: _EPOCH.date() + timedelta(days),
    "io.debezium.time.Timestamp": lambda count: _EPOCH + timedelta(milliseconds=count),
    "io.debezium.time.MicroTimestamp": lambda count: _EPOCH + timedelta(microseconds=count),
    "io.debezium.time.NanoTimestamp": lambda count: _EPOCH + timedelta(microseconds=count // 1000),
    "org.apache.kafka.connect.data.Date": lambda days: _EPOCH.date() + timedelta(days),
    "org.apache.kafka.connect.data.Timestamp": lambda count: _EPOCH.replace(tzinfo=UTC) + timedelta(milliseconds=count),
}
_EARLIEST = 10**8 * times.SECOND  # This is in 1973. An earlier time is a placeholder, such as 0.
# For times from 1973 to 5138, the size of a number tells its unit. Each limit has the nanoseconds of that unit.
_UNITS = ((10**11, 10**9), (10**14, 10**6), (10**17, 10**3), (10**20, 1))
_NUMBER = re.compile(r"\d{9,20}(\.\d+)?", re.ASCII)
_DAY_LENGTH = len("2026-04-23")


class _Schema(NamedTuple):
    """Avro's, a JSON Schema, or the one that Connect's JSON converter puts beside the payload."""

    top: Any
    named: Mapping[str, Any]
    is_avro: bool = False


class Fields:
    """Those of one record. A name may lead through several, as `order.day` does.

    InputError says that the record is at fault. After any other StreamerError, it may yet be read.
    """

    def __init__(self, values: dict[str, Any], schema: Callable[[], _Schema]) -> None:
        self._values, self._schema = values, schema

    def key(self, field: str) -> str:
        if isinstance(value := self._value(field), date):
            return value.isoformat()
        if isinstance(value, bool) or not isinstance(value, str | int | UUID):
            raise InputError(f"it has no text, whole number or time in the field {field}")
        return str(value)

    def time(self, field: str) -> int:
        """Microseconds since 1970. A time without an offset is in UTC."""
        instant = _instant(self._value(field))
        if instant is None:
            raise InputError(
                f"the field {field} holds no date with a time of day, such as 2026-04-23T06:00:00Z or 1776924000"
            )
        if instant < _EARLIEST:
            raise InputError(f"the time in the field {field} is before 1973")
        return instant

    def _value(self, field: str) -> object:
        path = [field] if field in self._values else field.split(".")
        value: object = self._values
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        if type(value) is int and (convert := _connect_time(self._schema(), path)):
            try:
                return convert(value)
            except OverflowError:
                raise InputError(f"the time in the field {field} is out of range") from None
        return value


class FieldReader:
    def __init__(self, connection: Connection, topic: str) -> None:
        self._connection, self._topic = connection, topic
        self._schemas: dict[SchemaId, _Schema] = {}

    def read(self, message: Message) -> Fields:
        """It raises as `Fields` does."""
        schema_id, datum = split_frame(message.value() or b"", message)
        values = self._fields(schema_id, datum)
        return Fields(values, lambda: _beside(values) if schema_id is None else self._schema(schema_id))

    def _fields(self, schema_id: SchemaId | None, datum: bytes) -> dict[str, Any]:
        if schema_id is None:
            return _json(datum)
        if datum.startswith(b"{"):
            with suppress(InputError):  # Avro may start with the same byte.
                return _json(datum)
        if not (schema := self._schema(schema_id)).is_avro:
            return _json(datum)
        try:
            fields = schemaless_reader(BytesIO(datum), schema.top)
        except Exception as error:  # fastavro raises whatever the bytes lead it into.
            raise InputError(f"the message does not fit its Avro schema ({type(error).__name__})") from None
        return fields if isinstance(fields, dict) else {}

    def _schema(self, schema_id: SchemaId) -> _Schema:
        if schema_id not in self._schemas:
            if (registry := self._connection.registry) is None:
                raise StreamerError("Its schema is in a Schema Registry, but none is set. Give --schema-registry.")
            found = registry.foreign_schema(schema_id, self._topic)
            try:
                self._schemas[schema_id] = _parsed(*found)
            except Exception as error:  # Every record of this schema would be lost, so none is passed over.
                raise StreamerError(
                    f"The schema {schema_id} cannot be used: {error!s:.200}. Only `key` and `time` need a schema."
                ) from None
        return self._schemas[schema_id]


def _connect_time(schema: _Schema, path: list[str]) -> Callable[[int], date] | None:
    kinds = list(_alternatives(schema.top, schema.named))
    for name in path:
        members = [member for kind in kinds for member in _members(kind, name)]
        kinds = list(_alternatives(members, schema.named))
    for label in (kind.get(key) for kind in kinds for key in ("connect.name", "title", "name")):
        if isinstance(label, str) and label in _CONNECT_TIMES:
            return _CONNECT_TIMES[label]
    return None


def _instant(value: object) -> int | None:
    match value:
        case datetime():
            return times.to_instant(value)
        case str() if number := _NUMBER.fullmatch(value):
            return _instant(float(value) if number[1] else int(value))
        case str() if len(value) > _DAY_LENGTH:
            with suppress(ValueError, OverflowError):
                return times.to_instant(read_iso(value))
        case int() | float() if not isinstance(value, bool):
            return next((int(value * unit) // 1000 for limit, unit in _UNITS if abs(value) < limit), None)
    return None


def _json(datum: bytes) -> dict[str, Any]:
    return parse_json(datum.decode("utf-8-sig", errors="replace"), "the message")


def _parsed(kind: str, text: str, references: list[str]) -> _Schema:
    named: dict[str, Any] = {}
    if kind == "AVRO":
        return _Schema(parse_schema(Writer(text, references).declared, named), named, is_avro=True)
    if kind != "JSON":
        raise InputError(f"it is {kind}, not Avro or JSON Schema")
    top = json.loads(text)
    for section in ("definitions", "$defs") if isinstance(top, dict) else ():
        named |= {f"#/{section}/{name}": each for name, each in top.get(section, {}).items()}
    return _Schema(top, named)


def _beside(fields: dict[str, Any]) -> _Schema:
    return _Schema({"properties": {"payload": fields.get("schema")}}, {})


def _alternatives(kind: Any, named: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """What a type may be, through unions and names."""
    pending, seen = [kind], set()
    while pending:
        match each := pending.pop():
            case list():
                pending += each
            case str() if each not in seen:
                seen.add(each)
                pending.append(named.get(each))
            case dict():
                yield each
                pending += map(each.get, ("oneOf", "anyOf", "$ref"))


def _members(kind: dict[str, Any], name: str) -> Iterator[Any]:
    if isinstance(properties := kind.get("properties"), dict):
        yield properties.get(name)
    for field in fields if isinstance(fields := kind.get("fields"), list) else ():
        match field:
            case {"field": label} if label == name:
                yield field
            case {"name": label, "type": avro_type} if label == name:
                yield avro_type
