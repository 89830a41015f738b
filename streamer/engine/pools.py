"""Who holds the slots of each pool, and who is next. The router keeps this, since it sees the notes of every shard."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Mapping

from streamer.messages import keys
from streamer.messages.stored import SlotRecord

Place = tuple[int, int, int, str]


def place_in_queue(ticket: str, slot: SlotRecord, priority: int) -> Place:
    """Higher priority goes first; then live data, reruns and backfills; then whoever asked first."""
    return -priority, slot["rank"], slot["order"], ticket


class Pools:
    def __init__(self) -> None:
        self.slots: dict[str, SlotRecord] = {}
        """By ticket."""
        self.held: Counter[str] = Counter()
        self.held_by: Counter[str] = Counter()
        """By the trigger's id, in whatever pool."""
        self.queues: dict[str, list[Place]] = {}
        self._priorities: Mapping[str, int] = {}
        self._order = 0
        self._changed: dict[str, SlotRecord | None] = {}

    def load(self, key: str, value: bytes) -> None:
        self._add(key.partition("/")[2], keys.SLOT.decode(value, key))

    def set_priorities(self, priorities: Mapping[str, int]) -> None:
        """By the triggers' ids. They hold for the tickets that wait already, too."""
        self._priorities = priorities
        self.queues = {pool: sorted(self._place(each[-1]) for each in queue) for pool, queue in self.queues.items()}

    def ask(self, ticket: str, trigger: str, pool: str, rank: int = 0) -> None:
        """A ticket that waits for another kind of run now goes to the back of that kind's queue."""
        if (slot := self.slots.get(ticket)) is None or not (slot["granted"] or slot["rank"] == rank):
            self.free(ticket)
            self._add(
                ticket, {"order": self._order + 1, "pool": pool, "trigger": trigger, "granted": False, "rank": rank}
            )
            self._changed[ticket] = self.slots[ticket]

    def free(self, ticket: str) -> str | None:
        """Returns its pool."""
        if (slot := self.slots.get(ticket)) is None:
            return None
        if slot["granted"]:
            self._count(slot, -1)
        else:
            self._unqueue(ticket)
        del self.slots[ticket]
        self._changed[ticket] = None
        return slot["pool"]

    def first_in_queue(self, pool: str, can_start: Callable[[str], bool]) -> Place | None:
        """The ticket of a trigger that could not start a run is passed over, and keeps its place."""
        passed_over = set[str]()
        for place in self.queues.get(pool, ()):
            if (trigger := self.slots[place[-1]]["trigger"]) not in passed_over:
                if can_start(trigger):
                    return place
                passed_over.add(trigger)
        return None

    def grant(self, ticket: str) -> str:
        """Returns its trigger."""
        self._unqueue(ticket)
        slot = self._changed[ticket] = self.slots[ticket]
        slot["granted"] = True
        self._count(slot, 1)
        return slot["trigger"]

    def holders(self, pool: str) -> Counter[str]:
        return Counter(slot["trigger"] for slot in self.slots.values() if slot["granted"] and slot["pool"] == pool)

    def take_changes(self) -> list[tuple[str, bytes | None]]:
        changed, self._changed = self._changed, {}
        return [keys.SLOT.entry(slot, ticket) for ticket, slot in changed.items()]

    def _add(self, ticket: str, slot: SlotRecord) -> None:
        self.slots[ticket], self._order = slot, max(self._order, slot["order"])
        if slot["granted"]:
            self._count(slot, 1)
        else:
            insort(self.queues.setdefault(slot["pool"], []), self._place(ticket))

    def _unqueue(self, ticket: str) -> None:
        queue = self.queues[self.slots[ticket]["pool"]]
        del queue[bisect_left(queue, self._place(ticket))]

    def _count(self, slot: SlotRecord, change: int) -> None:
        self.held[slot["pool"]] += change
        self.held_by[slot["trigger"]] += change

    def _place(self, ticket: str) -> Place:
        slot = self.slots[ticket]
        return place_in_queue(ticket, slot, self._priorities.get(slot["trigger"], 0))
