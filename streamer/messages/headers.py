"""Kafka headers, which anybody may have written."""

from __future__ import annotations

from typing import Any, Protocol

Header = tuple[str, bytes | None]

SCHEMA_ID = "__value_schema_id"
DEED = "deed"
"""On a revision: the command that says who applied it."""


class HasHeaders(Protocol):
    def headers(self) -> Any: ...

    def set_headers(self, headers: Any, /) -> None: ...


def headers_of(message: HasHeaders) -> list[Header]:
    try:
        return message.headers() or []
    except (SystemError, UnicodeDecodeError):
        # A name is not UTF-8. The client has kept a half-made list, and reading that would crash the interpreter.
        message.set_headers([])
        return []
