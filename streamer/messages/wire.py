"""Reading and writing the public topics, where other people's bytes arrive too."""

from __future__ import annotations

import codecs
from functools import lru_cache
from typing import Any, Protocol, TypeVar, cast
from uuid import UUID

from streamer.errors import InputError, StreamerError
from streamer.messages.by_name import NameReader
from streamer.messages.control import check_command
from streamer.messages.event import check_event, check_instant, record_from_fields
from streamer.messages.fields import parse_json
from streamer.messages.formats import COMMAND, EVENT, HEADER_LENGTH, MAGIC, MARKER, RUN_STATUS, Fields, Format
from streamer.messages.headers import SCHEMA_ID, HasHeaders, headers_of
from streamer.messages.markers import KINDS, is_marker, marker_from_fields
from streamer.messages.records import CommandRecord, EventRecord, MarkerRecord, NoticeRecord, RunRecord, RunStatusRecord
from streamer.messages.statuses import check_status
from streamer.messages.writers import Writer, top_record

SchemaId = int | UUID
Output = TypeVar("Output", RunRecord, NoticeRecord)

_CONFLUENT_MAGIC = b"\0"
_CONFLUENT_HEADER_LENGTH = 5
_GUID_MAGIC = b"\1"
_GUID_HEADER_LENGTH = 17
_OUTPUT_TIMES = ("at", "fired_at", "logical_date", "data_interval_start", "data_interval_end")


class Registry(Protocol):
    """A Schema Registry. An outage raises StreamerError, and an id that it does not know raises InputError."""

    def writer(self, schema_id: SchemaId, format: Format[Any]) -> Writer: ...

    def register(self, topic: str, format: Format[Any]) -> int: ...


class Wire:
    """Unreadable bytes raise InputError with the reason, and nothing else.

    Give the `message` too where other tools write, since its headers may hold the schema's id.
    """

    def __init__(self, registry: Registry | None = None) -> None:
        self._registry = registry

    def encode(self, topic: str, format: Format[Fields], record: Fields) -> bytes:
        encoded = format.encode(record)
        return encoded if self._registry is None else self.frame(topic, format, encoded)

    def frame(self, topic: str, format: Format[Any], encoded: bytes) -> bytes:
        """Swap the single-object header for Confluent's when a registry is set."""
        if self._registry is None:
            return encoded
        return _CONFLUENT_MAGIC + self._registry.register(topic, format).to_bytes(4) + encoded[HEADER_LENGTH:]

    def prepare(self, topic: str, format: Format[Any]) -> None:
        """Raise now if `encode` would, because the registry is down or refuses the schema."""
        if self._registry is not None:
            self._registry.register(topic, format)

    def read_event(self, data: bytes | None, message: HasHeaders | None = None) -> EventRecord:
        if "asset" not in (record := self.read_input(data, message)):
            raise InputError("the message is a mark, a skip or completeness, and not an event")
        return record

    def read_input(self, data: bytes | None, message: HasHeaders | None = None) -> EventRecord | MarkerRecord:
        """From an event topic: an event, which has an `asset`, or a marker, which has not."""
        if not data:
            raise InputError("the message is empty")
        if data.startswith(EVENT.header):
            record = self._read(EVENT, data)
        # Confluent's JSON serializer may put its id in a header too, and what it writes needs no schema.
        elif not data.startswith(b"{") and (framed := self._unframe(EVENT, data, message)):
            if _writes_markers(framed[0]):
                return marker_from_fields(_read_by_name(MARKER, *framed))
            record = _read_by_name(EVENT, *framed)
        elif MARKER.wrote(data):
            return marker_from_fields(self._read(MARKER, data))
        elif data.startswith((MAGIC, _CONFLUENT_MAGIC)):
            record = self._read(EVENT, data)
        else:
            return self._read_json_event(data)
        check_event(record)
        return record

    def _read_json_event(self, data: bytes) -> EventRecord | MarkerRecord:
        if data.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
            try:
                text = data.decode("utf-8-sig")
            except UnicodeDecodeError:
                raise InputError("the message looks like JSON, but is not UTF-8") from None
            fields = parse_json(text, "the message")
            return marker_from_fields(fields) if is_marker(fields) else record_from_fields(fields, ignore_unknown=True)
        if _is_bare_event(data):
            raise InputError(
                "the message is a bare Avro datum: put the ten-byte single-object header in front of it "
                f"(hex {EVENT.header.hex()})"
            )
        raise InputError("the message is not Avro single-object encoding, Confluent framing or a JSON object")

    def read_control(self, data: bytes | None, message: HasHeaders | None = None) -> CommandRecord | RunStatusRecord:
        """A command, which has an `action`, or a run status, which has not."""
        data = data or b""
        record: CommandRecord | RunStatusRecord
        if COMMAND.wrote(data):
            record = self._read(COMMAND, data)
        elif not RUN_STATUS.wrote(data) and (framed := self._unframe(RUN_STATUS, data, message)):
            is_command = top_record(framed[0].schema)["name"] == top_record(COMMAND.schema)["name"]
            record = _resolve(COMMAND, *framed) if is_command else _read_by_name(RUN_STATUS, *framed)
        else:
            record = self._read(RUN_STATUS, data)
        if "action" in record:
            check_command(record)
        else:
            check_status(record)
        return record

    def read_output(self, format: Format[Output], data: bytes | None) -> Output:
        """A run or a notice. Newer schemas only append fields, so the current one reads them too."""
        framed = self._unframe(format, data or b"", None) if self._registry else None
        output = _resolve(format, *framed) if framed else self._read(format, data or b"", newer=True)
        if not output["trigger"]:  # A row of zeros reads as one.
            raise InputError("the message names no trigger")
        for name in _OUTPUT_TIMES:
            if isinstance(instant := output.get(name), int):
                check_instant(instant, name)
        return output

    def _unframe(self, format: Format[Any], data: bytes, message: HasHeaders | None) -> tuple[Writer, bytes] | None:
        """The writer's schema and the datum, if a schema's id is given."""
        frame, datum = _frame_of(data, message)
        if frame is None:
            return None
        if self._registry is None:
            described = f"has a {SCHEMA_ID} header" if len(datum) == len(data) else "starts like Confluent framing"
            raise InputError(f"the message {described}, but no Schema Registry is set")
        return self._registry.writer(_schema_id(frame), format), datum

    def _read(self, format: Format[Fields], data: bytes, *, newer: bool = False) -> Fields:
        try:
            if format.wrote(data):
                return format.decode(data)
            if newer and is_framed(data):
                return format.read(data, _CONFLUENT_HEADER_LENGTH)
            if not data.startswith(MAGIC):
                raise InputError("the message is not Avro single-object encoding or Confluent framing")
            if newer:
                return format.read(data, HEADER_LENGTH)
            raise InputError(
                f"the header {data[:HEADER_LENGTH].hex()} is not that of {format.name}.avsc ({format.header.hex()})"
            )
        except Exception as error:
            raise _unreadable(format, error) from None


def leading_text(data: bytes | None) -> bytes:
    """The first field of a record that Streamer wrote, without decoding the rest: a run's or a status's `run_id`."""
    start = _CONFLUENT_HEADER_LENGTH if data and not data[0] else HEADER_LENGTH
    if data is None or len(data) < start + 2:
        return b""
    doubled = data[start]  # Avro writes twice the length, seven bits to a byte.
    if doubled > 127:
        start += 1
        doubled += (data[start] - 1) << 7
    return data[start + 1 : start + 1 + doubled // 2]


def split_frame(data: bytes, message: HasHeaders) -> tuple[SchemaId | None, bytes]:
    """The id of its schema, if it has one, and the datum."""
    frame, datum = _frame_of(data, message)
    return None if frame is None else _schema_id(frame), datum


def _frame_of(data: bytes, message: HasHeaders | None) -> tuple[bytes | None, bytes]:
    """As in Confluent's clients, a header wins."""
    frame = None if message is None else dict(headers_of(message)).get(SCHEMA_ID)
    if frame is None and is_framed(data):
        return data[:_CONFLUENT_HEADER_LENGTH], data[_CONFLUENT_HEADER_LENGTH:]
    return frame, data


def is_framed(data: bytes) -> bool:
    return data.startswith(_CONFLUENT_MAGIC) and len(data) > _CONFLUENT_HEADER_LENGTH


def _schema_id(frame: bytes) -> SchemaId:
    if (frame[:1], len(frame)) == (_CONFLUENT_MAGIC, _CONFLUENT_HEADER_LENGTH):
        return int.from_bytes(frame[1:])
    if (frame[:1], len(frame)) == (_GUID_MAGIC, _GUID_HEADER_LENGTH):
        return UUID(bytes=frame[1:])
    raise InputError(f"the {SCHEMA_ID} header holds neither a schema's id nor its GUID: {frame[:20].hex()}")


def _resolve(format: Format[Any], writer: Writer, datum: bytes) -> Any:
    """For what only Streamer writes."""
    try:
        return format.read(datum, 0, writer.schema)
    except Exception as error:
        raise _unreadable(format, error) from None


_name_reader = lru_cache(maxsize=1_000)(NameReader)


@lru_cache(maxsize=1_000)
def _writes_markers(writer: Writer) -> bool:
    names = {field["name"].lower() for field in top_record(writer.declared)["fields"]}
    return "asset" not in names and not names.isdisjoint(KINDS)


def _read_by_name(format: Format[Fields], writer: Writer, datum: bytes) -> Fields:
    try:
        return cast(Fields, _name_reader(writer, format).read(datum))
    except Exception as error:
        raise _unreadable(format, error) from None


def _unreadable(format: Format[Any], error: Exception) -> StreamerError:
    """fastavro raises whatever the bytes lead it into."""
    if isinstance(error, StreamerError):
        return error
    reason = f"{type(error).__name__}: {error}"
    return InputError(f"the message is not a valid Avro {format.name} ({reason:.200})")


def _is_bare_event(data: bytes) -> bool:
    try:
        return EVENT.encode(EVENT.read(data, 0))[HEADER_LENGTH:] == data
    except Exception:
        return False
