"""Searching a list, and cutting a page from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from pydantic import Field
from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

Item = TypeVar("Item")
_Item = TypeVar("_Item", bound=Mapping[str, Any])


class PageFacts(TypedDict):
    """A page that says more than `Page` extends this, since pydantic forgets the items' type in a subclass of that."""

    total: Annotated[int, Field(description="How many match, over all pages.")]
    offset: int
    limit: int
    did_you_mean: Annotated[str | None, Field(description="Where a search found nothing.")]


class Page(PageFacts, Generic[Item]):
    items: list[Item]


class PageRange(NamedTuple):
    offset: int = 0
    limit: int = 50

    @property
    def end(self) -> int:
        return self.offset + self.limit

    def of(self, items: Sequence[Item], total: int | None = None, did_you_mean: str | None = None) -> Page[Item]:
        """`total` is for `items` that stop at the window's end."""
        return self.holding(self.cut(items), len(items) if total is None else total, did_you_mean)

    def cut(self, items: Sequence[Item]) -> list[Item]:
        return list(items[self.offset : self.end])

    def holding(self, items: list[Item], total: int, did_you_mean: str | None = None) -> Page[Item]:
        """The page of items that are already cut."""
        return {
            "items": items,
            "total": total,
            "offset": self.offset,
            "limit": self.limit,
            "did_you_mean": did_you_mean,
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
