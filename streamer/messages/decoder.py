"""Avro decoders that are compiled from a schema, for the records that a worker reads by the million.

They read what Avro's writers usually write, and raise on anything else: damage, or blocks that carry their size. The
caller then asks fastavro, which has the last word. Only Streamer's own schemas are ever compiled.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import count
from typing import Any

Decoder = Callable[[bytes, int], dict[str, Any]]

_LONGEST_NUMBER = 10
_ONE_BYTE_NUMBERS = [(byte >> 1) ^ -(byte & 1) for byte in range(128)]
_SHORT_SPANS = [0 if byte & 0x81 else 1 + byte // 2 for byte in range(256)]
"""By its first byte, how many a string takes in all, if that byte is its whole size. Otherwise 0."""


@lru_cache(maxsize=4_096)  # A batch repeats a few times over and over.
def _number(window: bytes) -> tuple[int, int]:
    """The number that `window` starts with, and its length."""
    zigzag = 0
    for position, byte in enumerate(window):
        zigzag |= (byte & 0x7F) << 7 * position
        if byte < 0x80 and not zigzag >> 64:
            return (zigzag >> 1) ^ -(zigzag & 1), position + 1
    raise ValueError("not an Avro long")


def compile_decoder(schema: Any) -> Decoder:
    """`schema` is a parsed record. The decoder takes the bytes and the position to start at."""
    body = [*_Writer().read(schema, "record"), "if at > len(data): raise EOFError", "return record"]
    names: dict[str, Any] = {"number": _number, "small": _ONE_BYTE_NUMBERS, "spans": _SHORT_SPANS}
    exec("\n".join(["def decode(data, at):", *_indented(body)]), names)
    decoder: Decoder = names["decode"]
    return decoder


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class _Writer:
    def __init__(self) -> None:
        self._names = (f"value{number}" for number in count())

    def read(self, schema: Any, name: str) -> Iterator[str]:
        """Python that reads a value from `data` into `name`, and moves `at` past it."""
        match schema:
            case "null":
                yield f"{name} = None"
            case "boolean":
                yield f"{name} = data[at] != 0; at += 1"
            case "long" | "int":
                yield f"if (byte := data[at]) < 128: {name} = small[byte]; at += 1"
                yield f"else: {name}, length = number(data[at : at + {_LONGEST_NUMBER}]); at += length"
            case "string" | "bytes":
                text = ".decode()" if schema == "string" else ""
                yield f"if size := spans[data[at]]: {name} = data[at + 1 : (at := at + size)]{text}"
                yield "else:"
                yield from _indented([*self._size("size"), f"{name} = data[at : (at := at + size)]{text}"])
            case list(branches):
                for number, branch in enumerate(branches):
                    yield f"{'elif' if number else 'if'} data[at] == {2 * number}:"
                    yield from _indented(["at += 1", *self.read(branch, name)])
                yield "else: raise ValueError"
            case {"type": "record", "fields": fields}:
                values = {field["name"]: next(self._names) for field in fields}
                for field in fields:
                    yield from self.read(field["type"], values[field["name"]])
                yield f"{name} = {{{', '.join(f'{key!r}: {value}' for key, value in values.items())}}}"
            case {"type": "array", "items": items}:
                item = next(self._names)
                yield f"{name} = []"
                yield from self._blocks([*self.read(items, item), f"{name}.append({item})"])
            case {"type": "map", "values": items}:
                key, item = next(self._names), next(self._names)
                yield f"{name} = {{}}"
                yield from self._blocks([*self.read("string", key), *self.read(items, item), f"{name}[{key}] = {item}"])
            case _:
                raise NotImplementedError(f"There is no decoder for the Avro type {schema!r}.")

    def _size(self, name: str) -> Iterator[str]:
        yield from self.read("long", name)
        yield f"if {name} < 0: raise ValueError"

    def _blocks(self, read_item: list[str]) -> Iterator[str]:
        # Every item takes a byte or more, so a count that claims too many soon runs off the end.
        items = next(self._names)
        loop = [*self._size(items), f"if not {items}: break", f"for _ in range({items}):", *_indented(read_item)]
        yield "while True:"
        yield from _indented(loop)
