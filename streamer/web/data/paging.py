"""Searching a list, and cutting a page from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from streamer.messages.records import Row

_Item = TypeVar("_Item", bound=Mapping[str, Any])


class PageRange(NamedTuple):
    offset: int = 0
    limit: int = 50

    @property
    def end(self) -> int:
        return self.offset + self.limit

    def of(self, items: Sequence[Any], total: int | None = None) -> Row:
        """`total` is for `items` that stop at the window's end."""
        return {
            "items": list(items[self.offset : self.end]),
            "total": len(items) if total is None else total,
            "offset": self.offset,
            "limit": self.limit,
        }


def matching(rows: Sequence[_Item], search: str, *fields: str) -> Sequence[_Item]:
    """The rows with this text, in either case, in one of these fields. A field may hold a list of texts."""
    if not (wanted := search.strip().casefold()):
        return rows
    return [row for row in rows if any(wanted in _text(row[field]).casefold() for field in fields)]


def _text(value: str | list[str] | None) -> str:
    return "\n".join(value) if isinstance(value, list) else value or ""


def having(rows: Sequence[_Item], **values: object) -> Sequence[_Item]:
    """None stands for any value."""
    for field, value in values.items():
        if value is not None:
            rows = [row for row in rows if row[field] == value]
    return rows
