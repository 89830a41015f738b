"""Avro encoders that are compiled from a schema, as `dataclasses` compiles an `__init__`.

fastavro walks the schema for each record and validates each union, which was half of a worker's time. The tests hold
these encoders to its bytes. Only Streamer's own schemas are ever compiled.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from itertools import count
from typing import Any

Encoder = Callable[[Any], bytes]
Getters = Mapping[str, Callable[[Any], object] | str]


@lru_cache(maxsize=4_096)  # A batch repeats a few times and counts over and over.
def long(number: int) -> bytes:
    rest = (number << 1) ^ (number >> 63)
    if rest >> 64:
        raise OverflowError(f"{number} does not fit an Avro long")
    groups = []
    while rest > 0x7F:
        groups.append(rest & 0x7F | 0x80)
        rest >>= 7
    groups.append(rest)
    return bytes(groups)


_SHORT_SIZES = [long(size) for size in range(1_024)]
"""A record with a longer value is encoded again, with `_AnySize`."""


def array(encoded_items: Collection[bytes]) -> bytes:
    return joined_array(len(encoded_items), b"".join(encoded_items))


def joined_array(count: int, items: bytes | bytearray) -> bytes:
    """`items` has `count` encoded items, end to end."""
    return b"".join((long(count), items, b"\0")) if count else b"\0"


class _AnySize:
    __getitem__ = staticmethod(long)


class Repeated(dict[str, Any]):
    """A record that is a part of many others, and never changes. It is encoded once."""

    __slots__ = ("_encoded", "_encoder")

    def __init__(self, record: Mapping[str, object]) -> None:
        super().__init__(record)
        self._encoder: Encoder | None = None

    def encoded_by(self, encoder: Encoder) -> bytes:
        if self._encoder is not encoder:
            self._encoded, self._encoder = encoder(dict(self)), encoder
        return self._encoded


# One expression gives all of a record's parts, since a call or a statement would cost more than most fields.
_TEMPLATE = """
def encode(record, sizes=short):
    if type(record) is Repeated:
        return record.encoded_by(encode)
    try:
        return join(({parts},))
    except IndexError:
        if sizes is any_size: raise
        return encode(record, any_size)
"""


def compile_encoder(schema: Any, header: bytes = b"", getters: Getters | None = None) -> Encoder:
    """`schema` is parsed. It may use no union but that of null and one other type.

    With `getters` it encodes an object: each field is its attribute of that name, unless a getter gives it: a
    function, or a path such as `runs.count`. A record in an attribute is a mapping,
    unless its field has `"object": true`.
    """
    compiler = _Compiler()
    parts = compiler.parts(schema, "record") if getters is None else compiler.fields(schema, "record", getters)
    exec(_TEMPLATE.format(parts=", ".join([repr(header), *parts] if header else parts)), compiler.names)
    encoder: Encoder = compiler.names["encode"]
    return encoder


class _Compiler:
    """It writes Python expressions, whose bytes are joined in order."""

    def __init__(self) -> None:
        self.names: dict[str, Any] = {"long": long, "short": _SHORT_SIZES, "any_size": _AnySize(), "join": b"".join}
        self.names["Repeated"] = Repeated
        self._unused = (f"value{number}" for number in count())

    def _name_of(self, function: Callable[[Any], object]) -> str:
        self.names[name := next(self._unused)] = function
        return name

    def fields(self, schema: Any, record: str, getters: Getters | None) -> Iterator[str]:
        for field in schema["fields"]:
            name = field["name"]
            if getters is not None:
                getter = getters.get(name, name)
                value = f"{record}.{getter}" if isinstance(getter, str) else f"{self._name_of(getter)}({record})"
            else:
                value = f"{record}.get({name!r}, {field['default']!r})" if "default" in field else f"{record}[{name!r}]"
            yield from self.parts(field["type"], value, getters is not None and field.get("object", False))

    def parts(self, schema: Any, value: str, is_object: bool = False) -> list[str]:
        name = next(self._unused)
        match schema:
            case "string" | "bytes":
                return [f"sizes[len({name} := {value}{'.encode()' if schema == 'string' else ''})]", name]
            case "long" | "int":
                return [f"long({value})"]
            case "boolean":
                return [rf"b'\1' if {value} else b'\0'"]
            case ["null", other]:
                present = ", ".join(self.parts(other, name, is_object))
                return [rf"b'\0' if ({name} := {value}) is None else join((b'\2', {present}))"]
            case {"type": "record"}:
                return list(self.fields(schema, value, {} if is_object else None))
            case {"type": "array", "items": "long" | "int"}:
                return [_block(name, value, f"map(long, {name})")]
            case {"type": "array", "items": items}:
                return [_block(name, value, f"map({self._name_of(compile_encoder(items))}, {name})")]
            case {"type": "map", "values": items}:
                key, item = compile_encoder("string"), compile_encoder(items)
                entry = self._name_of(lambda pair: key(pair[0]) + item(pair[1]))
                return [_block(name, value, f"map({entry}, {name}.items())")]
            case _:
                raise NotImplementedError(f"There is no encoder for the Avro type {schema!r}.")


def _block(name: str, value: str, items: str) -> str:
    return rf"join((sizes[len({name})], *{items}, b'\0')) if ({name} := {value}) else b'\0'"
