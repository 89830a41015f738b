"""Signals, joined from inputs that are encoded once, however many shards get them."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_writer
from fastavro.types import Schema

from streamer.messages import keys
from streamer.messages.formats import SIGNALS, Record

# An Avro union starts with the number of its branch.
EVENT_BRANCH = b"\x00"
_INSTRUCTION_BRANCH = b"\x02"


def encode_event(event: Record) -> bytes:
    return _datum(_branches()[0], event)


def encode_instruction(instruction: Record) -> bytes:
    return _INSTRUCTION_BRANCH + _datum(_branches()[1], instruction)


def pack(sequence: int, inputs: Collection[bytes], clock: int, routed_at: int) -> bytes:
    return b"".join((SIGNALS.header, _long(sequence), _array(inputs), _long(clock), _long(routed_at)))


def encode_activity(count: int, updated_at: int, events: Collection[bytes]) -> bytes:
    return b"".join((keys.FORMATS[keys.ACTIVITY].header, _long(count), _long(updated_at), _array(events)))


@cache
def _branches() -> list[Schema]:
    schema: Any = SIGNALS.schema
    return [parse_schema(branch) for branch in schema["fields"][1]["type"]["items"]]


def _datum(schema: Schema, value: object) -> bytes:
    buffer = BytesIO()
    schemaless_writer(buffer, schema, value)
    return buffer.getvalue()


def _long(number: int) -> bytes:
    return _datum("long", number)


def _array(items: Collection[bytes]) -> bytes:
    return b"".join((_long(len(items)), *items, b"\0")) if items else b"\0"
