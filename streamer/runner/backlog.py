"""The runs that have been read and are not finished, and which of them may start."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter, deque
from dataclasses import dataclass

from streamer.kafka.names import Partition
from streamer.messages.outputs import keys_of
from streamer.messages.records import RunRecord
from streamer.query.renames import Naming
from streamer.query.selection import FiringOrder, firing_order

_Key = tuple[str, str | None]


@dataclass(eq=False, slots=True)
class Delivery:
    """`member` is the member of the group that is working on it, if one is."""

    run: RunRecord
    partition: Partition
    offset: int
    size: int
    naming: Naming
    member: str | None = None

    @property
    def run_id(self) -> str:
        return self.run["run_id"]

    @property
    def trigger(self) -> str:
        return self.run["trigger"]

    @property
    def is_of_former_name(self) -> bool:
        return self.naming.name != self.trigger

    @property
    def keys(self) -> set[_Key]:
        return {(self.trigger, key) for key in keys_of(self.run) or [None]}


class Backlog:
    """Each key is a queue, and a run may start when it heads all of its own.

    Triggers take turns, and within a trigger the oldest goes first. `counts` and `sizes` are by trigger.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.sizes: Counter[str] = Counter()
        self._by_id: dict[str, Delivery] = {}
        self._queues: dict[_Key, deque[Delivery]] = {}
        self._offers: dict[str, list[tuple[FiringOrder, int, Delivery]]] = {}
        self._last_turns: dict[str, int] = {}
        self._numbers = itertools.count()

    def get(self, run_id: str) -> Delivery | None:
        return self._by_id.get(run_id)

    def add(self, delivery: Delivery) -> None:
        self._by_id[delivery.run_id] = delivery
        self.counts[delivery.trigger] += 1
        self.sizes[delivery.trigger] += delivery.size
        for key in delivery.keys:
            self._queues.setdefault(key, deque()).append(delivery)
        self.offer(delivery)

    def offer(self, delivery: Delivery) -> None:
        """Let it start, if it is first in its queues and nobody is working on it."""
        if delivery.member is None and all(self._queues[key][0] is delivery for key in delivery.keys):
            offers = self._offers.setdefault(delivery.trigger, [])
            heapq.heappush(offers, (firing_order(delivery.run), next(self._numbers), delivery))

    @property
    def has_offers(self) -> bool:
        return bool(self._offers)

    def take(self) -> Delivery:
        """Only after `has_offers`. It stays at the head of its queues until it is removed."""
        trigger = min(self._offers, key=lambda name: (self._last_turns.get(name, -1), self._offers[name][0]))
        self._last_turns[trigger] = next(self._numbers)
        delivery = heapq.heappop(self._offers[trigger])[2]
        if not self._offers[trigger]:
            del self._offers[trigger]
        return delivery

    def remove(self, delivery: Delivery) -> None:
        """One that was taken, or that had a member from the start."""
        del self._by_id[delivery.run_id]
        self.counts[delivery.trigger] -= 1
        self.sizes[delivery.trigger] -= delivery.size
        if not self.counts[delivery.trigger]:
            del self.counts[delivery.trigger], self.sizes[delivery.trigger]
        new_heads = {}
        for key in delivery.keys:
            queue = self._queues[key]
            was_first = queue[0] is delivery
            queue.remove(delivery)
            if not queue:
                del self._queues[key]
            elif was_first:
                new_heads[queue[0].run_id] = queue[0]
        for head in new_heads.values():
            self.offer(head)
