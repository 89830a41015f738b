"""Readers of the plain values in a document. Each raises `Invalid`, and calls the value `what`."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any, TypeVar

from streamer.definitions.problems import Invalid, Problems, inside
from streamer.definitions.suggestions import closest
from streamer.errors import InputError
from streamer.redact import Secrets
from streamer.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, now, parse_instant
from streamer.wording import shortened

Value = TypeVar("Value")

# Templating tools put quotes around every value.
QUOTED_INT = r"[-+]?[0-9]{1,20}"
QUOTED_BOOLS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}

_SEARCHED_LENGTH = 16_000  # for a secret that starts in the part that is shown
_LONGEST_DURATION = 36_525 * DAY
_AMOUNT = r"(\d{1,20}(?:\.\d{1,20})?)"
_SHORT_DURATION = re.compile("".join(rf"(?:{_AMOUNT}{unit} ?)?" for unit in ("w", "d", "h", "m", "s", "ms")))
_ISO_DURATION = re.compile(rf"P(?:{_AMOUNT}W)?(?:{_AMOUNT}D)?(?:T(?=.)(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?")
_UNIT_SIZES = (7 * DAY, DAY, HOUR, MINUTE, SECOND, MILLISECOND)


class WrittenInt(int):
    """A number from YAML that remembers its spelling, for places that want text: `007`."""

    text: str


class WrittenFloat(float):
    """Likewise: `1.10`."""

    text: str


_WrittenNumber = WrittenInt | WrittenFloat


def shown(value: object) -> str:
    """A value as an error may quote it: short, and with no secret."""
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    if value is None or isinstance(value, bool):
        return "nothing" if value is None else str(value).lower()
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge number"
    text = Secrets({}).masked((value if isinstance(value, str) else repr(value))[:_SEARCHED_LENGTH])
    if isinstance(value, str):
        text = repr(text)
    return shortened(text, 80)


def did_you_mean(word: object, candidates: Collection[str]) -> str:
    match = closest(word, candidates) if isinstance(word, str) else None
    return f"; did you mean {shown(match)}?" if match else ""


def read_mapping(
    value: object,
    what: str,
    allowed_keys: Collection[str] | None,
    required: Collection[str] = (),
    problems: Problems | None = None,
) -> Mapping[str, Any]:
    """With `allowed_keys` None, any key will do. Unknown keys go to `problems`, if the caller can go on past them."""
    if not isinstance(value, Mapping):
        raise Invalid(f"{what} must be a mapping of keys to values, not {shown(value)}")
    if allowed_keys is not None and (unknown := [key for key in value if key not in allowed_keys]):
        with Problems() as own:
            for key in unknown:
                hint = did_you_mean(key, allowed_keys) or f"; it takes {', '.join(allowed_keys) or 'no keys'}"
                if value[key] is None and not str(key).isidentifier():
                    hint = "; inside { }, put a value that holds a comma in quotes, and a space after each colon"
                (problems or own).add(Invalid(f"unknown key {shown(key)} in {what}{hint}", key))
    for key in required:
        if value.get(key) is None:
            raise Invalid(f"{what} needs `{key}`")
    return value


def read_text(value: object, what: str, longest: int | None = None) -> str:
    """Text that is not empty. What YAML took for a number is the text as it was typed."""
    if isinstance(value, _WrittenNumber):
        value = value.text
    if not isinstance(value, str):
        hint = "; put it in quotes" if isinstance(value, int | float) else ""
        raise Invalid(f"{what} must be text, not {shown(value)}{hint}")
    if not value:
        raise Invalid(f"{what} is empty")
    if longest is not None and len(value) > longest:
        raise Invalid(f"{what} has {len(value):,} characters; the limit is {longest:,}")
    if "\0" in value:
        raise Invalid(f"{what} holds a NUL character")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise Invalid(f"{what} is not valid Unicode: it holds a lone surrogate") from None
    return value


def read_int(value: object, what: str, least: int | None = None, most: int | None = None) -> int:
    if isinstance(value, str) and re.fullmatch(QUOTED_INT, value):
        value = int(value)
    if not isinstance(value, int) or isinstance(value, bool):
        raise Invalid(f"{what} must be a whole number, not {shown(value)}")
    if least is not None and value < least:
        raise Invalid(f"{what} must be at least {least:,}, not {shown(value)}")
    if most is not None and value > most:
        raise Invalid(f"{what} must be at most {most:,}, not {shown(value)}")
    return int(value)


def read_bool(value: object, what: str) -> bool:
    if isinstance(value, str) and value in QUOTED_BOOLS:
        return QUOTED_BOOLS[value]
    if not isinstance(value, bool):
        raise Invalid(f"{what} must be true or false, not {shown(value)}")
    return value


def read_list(value: object, what: str) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise Invalid(f"{what} must be a list such as [a, b], not {shown(value)}")
    return list(value)


def read_items(value: object, what: str) -> list[Any]:
    """A list, or in Python a set or any other iterable."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return list(value)
    return read_list(value, what)


def read_each(read: Callable[[Any, str], Value], items: Iterable[object], what: str) -> Iterator[Value]:
    """An error leads to the item's position."""
    for position, item in enumerate(items):
        with inside(position):
            value = read(item, what)
        yield value


def read_duration(value: object, what: str) -> int:
    """Microseconds, zero or more, from `1h30m`, ISO 8601 or a timedelta."""
    duration = _microseconds(value)
    if duration is None:
        varies = isinstance(value, str) and re.match(r"P[^T]*[YM]", value)
        hint = "; months and years vary in length, so count in days" if varies else ""
        raise Invalid(f"{what} must be a duration such as 90s, 5m, 1h30m, 2d or PT5M, not {shown(value)}{hint}")
    if duration < 0:
        raise Invalid(f"{what} must be a duration that is not negative")
    if duration > _LONGEST_DURATION:
        raise Invalid(f"{what} is longer than the limit of 100 years")
    return duration


def _microseconds(value: object) -> int | None:
    if isinstance(value, timedelta):
        # Through the base class: pendulum's Duration gives these fields other meanings.
        return timedelta.__floordiv__(value, timedelta(microseconds=1))
    if value in (0, "0") and not isinstance(value, bool):
        return 0
    if not isinstance(value, str):
        return None
    match = _SHORT_DURATION.fullmatch(value) or _ISO_DURATION.fullmatch(value.replace(",", "."))
    if not match or not any(match.groups()):
        return None
    return int(sum(Decimal(amount) * size for amount, size in zip(match.groups(), _UNIT_SIZES, strict=False) if amount))


def read_moment(value: object, what: str) -> int:
    """A time, or a duration that is counted back from now."""
    with suppress(InputError):
        return parse_instant(value, what)
    with suppress(InputError):
        return now() - read_duration(value, what)
    raise InputError(f"{what} must be a time such as 2026-04-23T06:00 or a duration such as 2d, not {value!r:.80}")
