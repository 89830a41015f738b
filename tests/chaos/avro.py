"""The public messages, read and written as an outsider would: with the schema files and an Avro library."""

import json
from io import BytesIO
from pathlib import Path

from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.schema import fingerprint, to_parsing_canonical_form

REPOSITORY = Path(__file__).parents[2]


class Message:
    def __init__(self, name):
        text = (REPOSITORY / "schemas" / f"{name}.avsc").read_text()
        # Without logical types, times stay integers.
        self._schema = parse_schema(json.loads(text, object_hook=lambda o: o["type"] if "logicalType" in o else o))
        self._header = b"\xc3\x01" + bytes.fromhex(fingerprint(to_parsing_canonical_form(self._schema), "CRC-64-AVRO"))

    def encode(self, record):
        buffer = BytesIO()
        schemaless_writer(buffer, self._schema, record)
        return self._header + buffer.getvalue()

    def decode(self, value):
        return schemaless_reader(BytesIO(value.removeprefix(self._header)), self._schema)


EVENT, RUN, NOTICE = Message("event"), Message("run"), Message("notice")
