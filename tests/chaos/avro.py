"""The public messages and the ledger's records, read and written with the schema files and an Avro library."""

import json
from io import BytesIO
from pathlib import Path

from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.schema import fingerprint, to_parsing_canonical_form

REPOSITORY = Path(__file__).parents[2]
_HEADER_BYTES = 10


class Message:
    def __init__(self, name):
        self._header, self._schema = _load(REPOSITORY / "schemas" / f"{name}.avsc")
        self._versions = dict(map(_load, (REPOSITORY / "schemas").glob(f"{name}.*avsc")))

    def wrote(self, value):
        return value[:_HEADER_BYTES] in self._versions

    def encode(self, record):
        buffer = BytesIO()
        schemaless_writer(buffer, self._schema, record)
        return self._header + buffer.getvalue()

    def decode(self, value):
        return schemaless_reader(BytesIO(value[_HEADER_BYTES:]), self._versions[value[:_HEADER_BYTES]])


def _load(path):
    # Without logical types, times stay integers.
    schema = parse_schema(json.loads(path.read_text(), object_hook=lambda o: o["type"] if "logicalType" in o else o))
    return b"\xc3\x01" + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")), schema


EVENT, MARKER, RUN, NOTICE, STATUS = map(Message, ["event", "marker", "run", "notice", "run_status"])
LEDGER_EVENT, LEDGER_FACT = map(Message, ["internal/ledger_event", "internal/ledger_fact"])
