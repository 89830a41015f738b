"""Avro single-object encoding for every record that Streamer writes.

A record starts with its schema's fingerprint. When a schema changes, the released one stays beside it as
`NAME.vN.avsc`, so that old records still open.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any, Generic, TypeVar

from fastavro import parse_schema, schemaless_reader
from fastavro.schema import fingerprint, to_parsing_canonical_form
from fastavro.types import Schema

from streamer.errors import StreamerError
from streamer.messages.decoder import compile_decoder
from streamer.messages.encoder import compile_encoder
from streamer.messages.records import (
    CommandRecord,
    EventRecord,
    MarkerRecord,
    NoticeRecord,
    RunRecord,
    RunStatusRecord,
    Signals,
)

Fields = TypeVar("Fields", bound=Mapping[str, object])

MAGIC = b"\xc3\x01"
HEADER_LENGTH = 10

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the schemas inside the package; a checkout keeps them beside it.
SCHEMAS = _PACKAGE / "schemas" if (_PACKAGE / "schemas").is_dir() else _PACKAGE.parent / "schemas"


class UnknownFormat(StreamerError):
    """A record was written with a schema that this release does not have."""


def parse(text: str) -> Schema:
    """Parse a schema without its logical types: times stay integers, which is much faster."""
    return parse_schema(json.loads(text, object_hook=_without_logical_type))


def _without_logical_type(node: dict[str, Any]) -> Any:
    if node.pop("logicalType", None) is None:
        return node
    return node["type"] if node.keys() == {"type"} else node


def _header(schema: Schema) -> bytes:
    return MAGIC + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))


class Format(Generic[Fields]):
    """One kind of record. Its files are read on first use."""

    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def text(self) -> str:
        return (SCHEMAS / f"{self.name}.avsc").read_text("utf-8")

    @cached_property
    def declared(self) -> Any:
        """The schema as JSON data, with its logical types."""
        return json.loads(self.text)

    @cached_property
    def schema(self) -> Schema:
        return parse(self.text)

    @cached_property
    def header(self) -> bytes:
        return _header(self.schema)

    @cached_property
    def _earlier(self) -> dict[bytes, Schema]:
        schemas = (parse(path.read_text("utf-8")) for path in SCHEMAS.glob(f"{self.name}.v*.avsc"))
        return {_header(schema): schema for schema in schemas}

    def wrote(self, data: bytes) -> bool:
        return data.startswith(self.header) or data[:HEADER_LENGTH] in self._earlier

    @cached_property
    def encode(self) -> Callable[[Fields], bytes]:
        return compile_encoder(self.schema, self.header)

    def object_encoder(self, **getters: Callable[[Any], object] | str) -> Callable[[Any], bytes]:
        return compile_encoder(self.schema, self.header, getters)

    @cached_property
    def _decoder(self) -> Callable[[bytes, int], Any]:
        return compile_decoder(self.schema)

    def decode(self, data: bytes) -> Fields:
        if data.startswith(self.header):
            try:
                return self._decoder(data, HEADER_LENGTH)  # type: ignore[no-any-return]
            except (ValueError, LookupError, EOFError):
                return self.read(data, HEADER_LENGTH)
        if writer := self._earlier.get(data[:HEADER_LENGTH]):
            return self.read(data, HEADER_LENGTH, writer)
        raise UnknownFormat(
            f"A stored {Path(self.name).name} record has the unknown header {data[:HEADER_LENGTH].hex()}. "
            "A newer release of Streamer probably wrote it: upgrade this one."
        )

    def read(self, data: bytes, start: int, writer: Schema | None = None) -> Fields:
        """Read the datum at `start`, which `writer` wrote (by default, the current schema)."""
        buffer = BytesIO(data)
        buffer.seek(start)
        record: Any = (
            schemaless_reader(buffer, self.schema) if writer is None else schemaless_reader(buffer, writer, self.schema)
        )
        return record  # type: ignore[no-any-return]


EVENT = Format[EventRecord]("event")
MARKER = Format[MarkerRecord]("marker")
RUN = Format[RunRecord]("run")
RUN_STATUS = Format[RunStatusRecord]("run_status")
NOTICE = Format[NoticeRecord]("notice")

COMMAND = Format[CommandRecord]("internal/command")
SIGNALS = Format[Signals]("internal/signals")
