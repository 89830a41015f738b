"""JSON that users put into definitions."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from datetime import date
from typing import Any

from streamer import limits
from streamer.definitions.problems import Invalid, inside
from streamer.definitions.values import read_mapping, read_text, shown

Scalar = str | int | float | bool | None

_LONGEST_NUMBER_BITS = 1_000

canonical_json = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":"), allow_nan=False).encode


def read_scalar(value: object, what: str) -> Scalar:
    """Dates and times become ISO 8601 text."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return value and read_text(value, what)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int) and value.bit_length() <= _LONGEST_NUMBER_BITS:
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    raise Invalid(f"{what} must be text, a finite number, true, false or null, not {shown(value)}")


def read_json_object(value: object, what: str) -> dict[str, Any]:
    too_big = f"{what} is larger than the limit of {limits.JSON_BYTES // limits.KIB} KiB"
    least_size = 0  # counted on the way, because a value that repeats its parts can be far larger than it looks

    def read(item: object, depth: int) -> Any:
        nonlocal least_size
        least_size += len(item) + 1 if isinstance(item, str) else 1
        if least_size > limits.JSON_BYTES:
            raise Invalid(too_big)
        if not isinstance(item, Mapping | list | tuple):
            return read_scalar(item, f"a value in {what}")
        if depth > limits.NESTING_LEVELS:
            raise Invalid(f"{what} is nested more than {limits.NESTING_LEVELS} levels deep, which is the limit")
        if not isinstance(item, Mapping):
            return [read(child, depth + 1) for child in item]
        members = {}
        for key, child in item.items():
            with inside(key):
                name = "" if key == "" else read_text(key, f"a key in {what}")
                least_size += len(name)
                members[name] = read(child, depth + 1)
        return members

    result: dict[str, Any] = read(read_mapping(value, what, None), 1)
    if len(canonical_json(result).encode()) > limits.JSON_BYTES:
        raise Invalid(too_big)
    return result
