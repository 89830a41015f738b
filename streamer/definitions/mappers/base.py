"""What the engine asks of a mapper."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple


class KeyRefused(Exception):
    """The mapper cannot take a key. The message says why, and becomes a `rejected` notice."""


@dataclass(frozen=True, slots=True)
class Period:
    """The members that one rolled-up key waits for.

    Anchors and members are stored, so their numbering never changes: a time is its start in seconds since 1970, and a
    segment is a 48-bit digest of its name.
    """

    anchor: int
    members: frozenset[int]
    needed: int
    describe: Callable[[Collection[int]], list[str]]
    """Some of the members in words, in order, with neighbours joined into ranges."""


class Target(NamedTuple):
    """A mapped key. For a rollup, also its period and the members that the upstream key counts for."""

    key: str
    period: Period | None = None
    members: tuple[int, ...] = ()


class Mapper(ABC):
    is_rollup = False
    recurs = False
    """A rollup to a fixed key: the same key comes round again, so `on_repeat` defaults to `rearm`."""
    member_limit = 0
    """The most members that one period can have."""
    key_limit = 1
    """The most keys that one key can be mapped to."""

    @abstractmethod
    def map(self, key: str) -> tuple[Target, ...]:
        """Raises KeyRefused. No target means that the key is outside a business calendar, and is ignored."""

    @property
    @abstractmethod
    def document(self) -> dict[str, Any]:
        """The canonical JSON form."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """Equal for two mappers if what waits under one may go on waiting under the other."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """A few words for people."""

    def period_at(self, anchor: int) -> Period:
        """A rollup's period, from its stored anchor."""
        raise TypeError(f"{self.summary} is not a rollup")

    def period_for(self, mapped_key: str) -> Period | None:
        """A rollup's period for a key that nothing has arrived for, if the key tells."""
        return None
