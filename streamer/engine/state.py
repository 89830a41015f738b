"""What one partition is waiting with and remembers. Only `partition` changes it."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from streamer.definitions.conditions import SCHEDULE
from streamer.engine.rollups import Progress
from streamer.engine.seen_ids import EarlierIds
from streamer.engine.timers import Timer
from streamer.messages.records import RoutedEvent
from streamer.messages.stored import Doubt

UNPARTITIONED = ""
"""The key of an unpartitioned trigger's only partition."""

_NOTHING: Mapping[int, Any] = {}

State = Literal["idle", "waiting", "ready", "queued"]


@dataclass(slots=True, eq=False)
class Arrival:
    """A waiting event or tick. An event too old for a run to list has no `id`, and stands for `count` of them."""

    sequence: int
    operand: str
    at: int
    id: str
    time: int
    partition_key: str | None
    source: str | None
    extra: str
    last_at: int
    count: int = 1
    anchor: int = 0
    members: tuple[int, ...] = ()
    stored: bool = False
    """It has a record of its own."""
    shared: SharedArrival | None = None
    asset = ""


class MatchedArrival(Arrival):
    """Under `match`, it has its event's own asset. The others save the room."""

    __slots__ = ("asset",)


@dataclass(slots=True, eq=False)
class SharedArrival:
    """One event's arrivals in several partitions. They differ only in numbers and anchors, so they have one record.

    An arrival leaves when it stops waiting, or when anything else about it changes. `journal` sees to that.
    """

    sequence: int
    """That of the first."""
    members: tuple[int, ...]
    arrivals: dict[Arrival, str] = field(default_factory=dict)
    """Each with its partition's key."""
    stored: bool = False
    listed: RoutedEvent | None = None
    """The event as runs list it, once one has."""


class Known(NamedTuple):
    """History: an operand or member is met by data that is no news."""

    is_skipped: bool
    at: int
    """When it came about, or 0 if it does not expire."""


PRESENT, SKIPPED = Known(False, 0), Known(True, 0)
NO_MEMBERS = (0,)
"""What stands for the members of an operand that has none."""


class EarlierRun(NamedTuple):
    run: int
    fired_at: int
    status: str
    message: str


@dataclass(slots=True, eq=False)
class Outputs:
    """The assets that a partition makes. Only `doubts` and `outputs` change it."""

    published: tuple[str, ...] = ()
    """Those that have had an event since its latest run fired."""
    doubted: tuple[str, ...] = ()
    doubted_by: int = 0
    underway: tuple[str, ...] = ()
    """Those of the doubted whose doubts the router has yet to send round."""


@dataclass(slots=True, eq=False)
class ByHand:
    """What people have done in place of the condition."""

    fired: int = 0
    """The number of its last run from `fire`."""
    excused_at: int = 0
    """What had arrived by then starts no deadline."""
    is_done: bool = False
    is_reopened: bool = False


@dataclass(slots=True, eq=False)
class PastRuns:
    """What became of a partition's runs. Only `history` changes it."""

    run: int = 0
    """The latest run's number."""
    fired_at: int = 0
    status: str = ""
    message: str = ""
    unfinished: bytes = b""
    succeeded: bool = False
    """Whether any of its runs has succeeded."""
    late: bool = False
    retracted: bool = False
    """Whether something that it used was taken back since its latest run."""
    reported_at: int = 0
    earlier: EarlierRun | None = None
    """While the latest is pending, the last run that was heard of. It is the latest again if that one never starts."""
    outputs: Outputs | None = None
    by_hand: ByHand | None = None


@dataclass(slots=True, eq=False)
class Partition:
    key: str
    waiting: dict[str, list[Arrival] | deque[Arrival]] = field(default_factory=dict)
    """By operand, oldest first. None is empty. A list is smaller, so it stays one until only its oldest are taken."""
    seen: bytes = b""
    """Like `ids`, of the events that 0.2.0 or earlier counted. These digests leave the key out."""
    last_event_at: int = 0
    touched_at: int = 0
    revision: int = 0
    fired_at: int = 0
    logical_date: int | None = None
    consumed: tuple[str, ...] = ()
    rollups: dict[tuple[str, int], Progress] | None = None
    """By operand and the period's anchor."""
    ready_at: int = 0
    ready_order: int = 0
    """Its place in the queue, or 0 while it is not ready."""
    overdue: bool = False
    versions: dict[int, int] | None = None
    """Digests of the values that `changed` compares with, and of what was retracted."""
    history: PastRuns | None = None
    ids: bytes = b""
    """Digests of the latest events' ids and keys, end to end."""
    known: dict[str, dict[int, Known]] | None = None
    """By operand and member. As in `doubts`, none of the dicts is empty."""
    doubts: dict[str, dict[int, tuple[Doubt, ...]]] | None = None
    earlier_ids: EarlierIds | None = None
    state: State = "idle"
    timer: Timer | None = None

    def known_of(self, operand: str) -> Mapping[int, Known]:
        return self.known.get(operand, _NOTHING) if self.known else _NOTHING

    def doubts_of(self, operand: str) -> Mapping[int, tuple[Doubt, ...]]:
        return self.doubts.get(operand, _NOTHING) if self.doubts else _NOTHING

    def has_seen(self, digest: bytes) -> bool:
        return digest in self.ids or (self.earlier_ids is not None and digest in self.earlier_ids)

    @property
    def has_run(self) -> bool:
        """Or was done by hand."""
        history = self.history
        return bool(self.revision or self.fired_at or (history and (history.run or history.succeeded)))

    def waiting_since(self) -> int:
        return min(arrivals[0].at for arrivals in self.waiting.values())

    def opened(self) -> int:
        """Its place among those that wait."""
        return min(arrivals[0].sequence for arrivals in self.waiting.values())

    def waiting_events(self) -> int:
        return sum(each.count for operand, arrivals in self.waiting.items() if operand != SCHEDULE for each in arrivals)
