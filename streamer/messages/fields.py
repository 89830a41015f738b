"""Checks of the text and JSON that users put into messages."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from datetime import date
from typing import Any

from streamer import limits
from streamer.errors import InputError

NO_EXTRA = "{}"


def check_text(value: object, what: str, longest: int) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be text, not {value!r:.80}")
    if not value:
        raise InputError(f"{what} is empty")
    if len(value) > longest:
        raise InputError(f"{what} has {len(value):,} characters; the limit is {longest:,}")
    if "\0" in value:
        raise InputError(f"{what} holds a NUL character, which no command could be given")
    if not value.isascii():
        _utf8(value, what)
    return value


def parse_json(text: str, what: str) -> dict[str, Any]:
    """Read a JSON object, refusing what other JSON readers would: NaN and infinities."""
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise _too_deep(what) from None
    except ValueError as error:
        raise InputError(f"{what} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InputError(f"{what} must be a JSON object, not {text.strip():.80}")
    return value


def check_extra(text: str) -> None:
    size = len(text) if text.isascii() else len(_utf8(text, "extra"))
    if size > limits.JSON_BYTES:
        raise InputError(f"extra has {size:,} bytes; the limit is {limits.JSON_BYTES:,}")
    extra = parse_json(text, "extra")
    if text.count("{") + text.count("[") > limits.NESTING_LEVELS and _depth(extra) > limits.NESTING_LEVELS:
        raise _too_deep("extra")
    if "\\u" in text:
        _utf8(json.dumps(extra, ensure_ascii=False), "extra")


def extra_text(extra: object) -> str:
    """Write a mapping as compact JSON. Dates and times become ISO 8601 text."""
    if not isinstance(extra, Mapping):
        raise InputError(f"extra must be a JSON object, not {extra!r:.80}")
    try:
        return json.dumps(dict(extra), ensure_ascii=False, separators=(",", ":"), allow_nan=False, default=_date_text)
    except RecursionError:
        raise _too_deep("extra") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"extra cannot be written as JSON: {error}") from None


def _date_text(value: object) -> str:
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"it holds a {type(value).__name__}")


def _utf8(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InputError(f"{what} is not valid Unicode: it holds a lone surrogate") from None


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth


def _too_deep(what: str) -> InputError:
    return InputError(f"{what} is nested more than {limits.NESTING_LEVELS} levels deep")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text:.20} is not a finite number")
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
