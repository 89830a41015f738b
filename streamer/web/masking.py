"""Keeping secrets off the pages. Streamer's own publishers leave them out, but any program can write to a topic."""

from __future__ import annotations

from typing import Any

from fastapi.responses import JSONResponse

from streamer.redact import masked, masked_data

_IDENTIFIERS = frozenset(
    (
        "partition_key",
        "partition_keys",
        "runs_key",
        "from_partition",
        "to_partition",
        "run_id",
        "rerun_of",
        "request_id",
        "position",
    )
)
_USERS_JSON = ("extra", "params")  # A field's name means nothing in these.


class Verbatim(str):
    """An identifier or an address. A link or a form needs it whole, however much it resembles a secret."""

    __slots__ = ()


def for_readers(value: Any, field: object = None) -> Any:
    """Text, or JSON data at any depth, masked but for its identifiers."""
    if field in _USERS_JSON:
        return masked_data(value)
    if type(value) is str:
        return Verbatim(value) if field in _IDENTIFIERS else masked(value)
    if type(value) is dict:
        return {for_readers(name): for_readers(each, name) for name, each in value.items()}
    return [for_readers(each, field) for each in value] if type(value) is list else value


class MaskedResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return super().render(for_readers(content))
