"""What a mapper answers."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple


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
    parts: tuple[tuple[frozenset[int], int], ...] = ()
    """Groups of the members, and how many are needed of each."""
    own: frozenset[int] = frozenset()
    """Under `offsets`, the members that are not of earlier periods than the partition's."""


class Target(NamedTuple):
    """A mapped key. For a rollup, also its period and the members that the upstream key counts for."""

    key: str
    period: Period | None = None
    members: tuple[int, ...] = ()
