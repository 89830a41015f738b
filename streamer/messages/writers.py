"""Other people's schemas, and which of them are safe to read messages with."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from fastavro import parse_schema

from streamer.errors import InputError
from streamer.messages.formats import parse

_RECORDS = ("record", "error")


class Writer:
    """The schema that a message was written with. Each of the `references` comes after those that it refers to."""

    def __init__(self, text: str, references: Sequence[str] = ()) -> None:
        text = _self_contained(text, references) if references else text
        self.declared = json.loads(text)
        self.schema = parse(text)
        check_writer(self.schema)


def _self_contained(text: str, references: Sequence[str]) -> str:
    """Avro wants each named type defined where it is first used."""
    undefined: dict[str, Any] = {}
    for each in (*references, text):
        schema = parse_schema(json.loads(each), undefined, _write_hint=False)

    def defined(kind: Any) -> Any:
        if isinstance(kind, list):
            return list(map(defined, kind))
        if isinstance(kind, str):
            return defined(undefined[kind]) if kind in undefined else kind
        if "name" in kind and kind["type"] in (*_RECORDS, "enum", "fixed") and not undefined.pop(kind["name"], None):
            return kind["name"]
        if kind["type"] in _RECORDS:
            return kind | {"fields": [field | {"type": defined(field["type"])} for field in kind["fields"]]}
        return kind | {part: defined(kind[part]) for part in ("items", "values") if part in kind}

    return json.dumps(defined(schema))


def branches(kind: Any) -> list[Any]:
    return [each for each in (kind if isinstance(kind, list) else [kind]) if each != "null"]


def top_record(schema: Any) -> Any:
    """Connect wraps an optional record in a union with null."""
    match branches(schema):
        case [{"type": kind} as record] if kind in _RECORDS:
            return record
    raise InputError("the message's schema is not a record")


def check_writer(schema: Any) -> None:
    """Refuse a parsed schema under which a few bytes could keep the reader busy for ever, or overflow its stack."""
    _takes_bytes(schema, {})


def _takes_bytes(schema: Any, named: dict[str, bool | None]) -> bool:
    """`named` has the answer for each named type, and None for the records that are still being walked."""
    if isinstance(schema, str):
        if (answer := named.get(schema, schema != "null")) is None:
            raise InputError(f"the record {schema} contains itself")
        return answer
    if isinstance(schema, list):
        for branch in schema:
            _takes_bytes(branch, named)
        return True
    kind = schema["type"]
    if kind in _RECORDS:
        named[schema["name"]] = None
        sized_fields = [_takes_bytes(field["type"], named) for field in schema["fields"]]
        answer = named[schema["name"]] = any(sized_fields)
    elif kind == "fixed":
        answer = named[schema["name"]] = schema["size"] > 0
    elif kind == "array":
        if not (answer := _takes_bytes(schema["items"], named)):
            raise InputError("an array's items take no bytes, so nothing bounds their number")
    elif kind == "map":
        _takes_bytes(schema["values"], named)
        answer = True
    else:
        answer = kind == "enum" or _takes_bytes(kind, named)
    return answer
