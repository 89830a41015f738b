"""What one partition, or an unpartitioned trigger, is waiting with and remembers."""

from __future__ import annotations

from collections import deque
from collections.abc import Container
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from streamer.definitions.plan import SCHEDULE, Plan

if TYPE_CHECKING:
    from streamer.definitions.mappers.base import Period
    from streamer.engine.timers import Timer

UNPARTITIONED = ""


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


@dataclass(slots=True, eq=False)
class Progress:
    """How far one rollup has got in one period."""

    consumed: set[int] = field(default_factory=set)
    waiting: dict[int, int] = field(default_factory=dict)
    """How many arrivals count for each member."""
    present: set[int] = field(default_factory=set)
    """The period's members that count now."""
    period: Period | None = None

    def add(self, members: tuple[int, ...]) -> None:
        assert self.period is not None
        for member in members:
            self.waiting[member] = self.waiting.get(member, 0) + 1
            if member in self.period.members:
                self.present.add(member)

    def remove(self, members: tuple[int, ...], refires: bool) -> None:
        for member in members:
            self.waiting[member] -= 1
            if not self.waiting[member]:
                del self.waiting[member]
                if not (refires and member in self.consumed):
                    self.present.discard(member)

    @property
    def complete(self) -> bool:
        return self.period is not None and len(self.present) >= self.period.needed


@dataclass(slots=True, eq=False)
class Readiness:
    key: str
    waiting: dict[str, list[Arrival] | deque[Arrival]] = field(default_factory=dict)
    """By operand, oldest first. None is empty. A list is smaller, so it stays one until only its oldest are taken."""
    seen: bytes = b""
    last_event_at: int = 0
    touched_at: int = 0
    revision: int = 0
    fired_at: int = 0
    logical_date: int | None = None
    consumed: tuple[str, ...] = ()
    rollups: dict[tuple[str, int], Progress] | None = None
    """By operand and anchor."""
    ready_at: int = 0
    ready_order: int = 0
    overdue: bool = False
    queued: bool = False
    timer: Timer | None = None

    def met(self, plan: Plan) -> Container[str]:
        remembered = self.consumed if plan.on_repeat == "refire" else ()
        if not (remembered or self.rollups):
            return self.waiting
        met = {*self.waiting, *remembered}
        if self.rollups:
            met -= {operand for operand, _ in self.rollups}
            met |= {operand for (operand, _), progress in self.rollups.items() if progress.complete}
        return met

    def missing(self, plan: Plan) -> list[str]:
        met = self.met(plan)
        return sorted(operand for operand in plan.operands if operand not in met)

    def progress(self, operand: str, anchor: int) -> Progress:
        if self.rollups is None:
            self.rollups = {}
        if (operand, anchor) not in self.rollups:
            self.rollups[operand, anchor] = Progress()
        return self.rollups[operand, anchor]

    def recount(self, plan: Plan) -> None:
        """Work the rollups out afresh from what waits and what was consumed."""
        if not self.rollups:
            return
        for (operand, anchor), progress in self.rollups.items():
            mapper = plan.operands[operand].mapper
            assert mapper is not None
            progress.period = mapper.period_at(anchor)
            progress.waiting = {}
            progress.present = progress.consumed & progress.period.members if plan.on_repeat == "refire" else set()
        for operand, arrivals in self.waiting.items():
            for arrival in arrivals:
                if arrival.members:
                    self.rollups[operand, arrival.anchor].add(arrival.members)

    def waiting_since(self) -> int:
        return min(arrivals[0].at for arrivals in self.waiting.values())

    def waiting_events(self) -> int:
        return sum(each.count for operand, arrivals in self.waiting.items() if operand != SCHEDULE for each in arrivals)

    def quiet_at(self, plan: Plan) -> int:
        """When `debounce` lets it go. A deadline does not wait for quiet, which might never come."""
        if plan.debounce is None or self.overdue:
            return self.ready_at
        quiet_at = self.last_event_at + plan.debounce
        return quiet_at if plan.max_wait is None else min(quiet_at, self.ready_at + plan.max_wait)

    def deadline_at(self, plan: Plan, resumed_at: int) -> int | None:
        if plan.deadline_after is None or not self.waiting:
            return None
        if plan.schedule is None or self.revision:
            start = self.waiting_since()
        elif SCHEDULE in self.waiting:
            start = self.waiting[SCHEDULE][0].at
        else:
            return None
        return max(start, resumed_at) + plan.deadline_after

    def next_expiry(self, plan: Plan) -> tuple[int, str] | None:
        """When, and for which operand."""
        soonest = None
        for operand, arrivals in self.waiting.items():
            lifetime = plan.operands[operand].expire_after
            if lifetime is not None:
                expiry = (arrivals[0].last_at + lifetime, operand)
                soonest = expiry if soonest is None else min(soonest, expiry)
        return soonest
