"""Which members of its periods a partition has."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from streamer.definitions.mappers.targets import Period


@dataclass(slots=True, eq=False)
class Progress:
    """How far one operand has got in one period."""

    consumed: set[int] = field(default_factory=set)
    waiting: dict[int, int] = field(default_factory=dict)
    """How many arrivals count for each member."""
    present: set[int] = field(default_factory=set)
    """The period's members that count now."""
    period: Period | None = None

    def restart(self, period: Period) -> None:
        self.period, self.waiting, self.present = period, {}, set()

    def refresh(self, members: Iterable[int], remembers: bool, known: Container[int], doubted: Container[int]) -> None:
        """Work out again whether these count."""
        assert self.period is not None
        for member in members:
            is_there = member in self.waiting or member in known or (remembers and member in self.consumed)
            if is_there and member in self.period.members and member not in doubted:
                self.present.add(member)
            else:
                self.present.discard(member)

    def add(self, members: tuple[int, ...]) -> None:
        assert self.period is not None
        for member in members:
            self.waiting[member] = self.waiting.get(member, 0) + 1
            if member in self.period.members:
                self.present.add(member)

    def remove(self, members: tuple[int, ...]) -> None:
        """The caller calls `refresh`, unless other arrivals wait for each of them."""
        for member in members:
            self.waiting[member] -= 1
            if not self.waiting[member]:
                del self.waiting[member]

    @property
    def complete(self) -> bool:
        period, present = self.period, self.present
        if period is None or len(present) < period.needed:
            return False
        return not period.parts or all(len(present & members) >= needed for members, needed in period.parts)
