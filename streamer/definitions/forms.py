"""The plain types of value that settings have."""

from __future__ import annotations

import re

from streamer.definitions.problems import Invalid
from streamer.definitions.settings import Form, Schema
from streamer.definitions.values import (
    QUOTED_BOOLS,
    QUOTED_INT,
    did_you_mean,
    read_bool,
    read_duration,
    read_each,
    read_int,
    read_text,
    shown,
)
from streamer.times import format_duration

TOPIC_PATTERN = r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}"
_AMOUNT = r"[0-9]+([.,][0-9]+)?"
_DURATION = f"^(0|({_AMOUNT}(w|d|h|m|s|ms) ?)+|P({_AMOUNT}[WD])*(T({_AMOUNT}[HMS])+)?)$"


def text(longest: int | None = None, may_be_empty: bool = False) -> Form:
    # YAML reads `2024` as a number, and Streamer takes it as typed.
    schema: Schema = {"type": ["string", "number"], "minLength": 0 if may_be_empty else 1}
    return Form(
        lambda value, what: None if may_be_empty and value == "" else read_text(value, what, longest),
        schema | ({"maxLength": longest} if longest else {}),
    )


def whole_number(least: int, most: int | None = None) -> Form:
    schema = {"type": ["integer", "string"], "pattern": f"^{QUOTED_INT}$", "minimum": least}
    return Form(lambda value, what: read_int(value, what, least, most), schema | ({"maximum": most} if most else {}))


def one_of(*choices: str) -> Form:
    def read(value: object, what: str) -> str:
        if not isinstance(value, str) or value not in choices:
            hint = did_you_mean(value, choices)
            raise Invalid(f"{what} must be one of {', '.join(choices)}, not {shown(value)}{hint}")
        return value

    return Form(read, {"enum": list(choices)})


def one_or_several(form: Form, most: int, plural: str) -> Form:
    """It gives a tuple either way."""

    def read(value: object, what: str) -> tuple[object, ...]:
        if not isinstance(value, list | tuple):
            return (form.read(value, what),)
        if not 1 <= len(value) <= most:
            raise Invalid(f"{what} must list from 1 to {most} {plural}, not {len(value):,}")
        return tuple(read_each(form.read, value, what))

    schema = {"anyOf": [form.schema, list_schema(form.schema) | {"maxItems": most}]}
    return Form(read, schema, lambda values: list(map(form.write, values)) if values[1:] else form.write(values[0]))


def list_schema(items: Schema, least: int = 1) -> Schema:
    return {"type": "array", "items": items, "minItems": least}


def reference(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _read_positive(value: object, what: str) -> int:
    if duration := read_duration(value, what):
        return duration
    raise Invalid(f"{what} must be longer than zero")


def _read_topic(value: object, what: str) -> str:
    topic = read_text(value, what)
    if not re.fullmatch(TOPIC_PATTERN, topic):
        raise Invalid(f"{shown(topic)} is not a legal Kafka topic name; use up to 249 letters, digits, . _ and -")
    return topic


TOPIC = Form(_read_topic, text().schema | {"pattern": f"^{TOPIC_PATTERN}$"})
FLAG = Form(read_bool, {"type": ["boolean", "string"], "pattern": f"^({'|'.join(QUOTED_BOOLS)})$"})
DURATION = Form(
    _read_positive,
    {"anyOf": [{"type": "string", "pattern": _DURATION}, {"const": 0}], "examples": ["90s", "1h30m", "2d", "PT5M"]},
    format_duration,
)
DURATION_OR_OFF = Form(lambda value, what: read_duration(value, what) or None, DURATION.schema, format_duration)
