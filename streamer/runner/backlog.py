"""The runs that have been read and are not finished, and the order in which they may start."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from streamer.kafka.names import Partition
from streamer.messages.records import RunRecord
from streamer.messages.run_ids import number_of
from streamer.query.renames import Naming
from streamer.query.selection import FiringOrder, firing_order
from streamer.runner.subscription import Subscription

LIVE, RERUN, BACKFILL = range(3)
RANKS = {"rerun": RERUN, "backfill": BACKFILL}
"""By a run's reason. Any other is live."""

_OVERHEAD_BYTES = 900  # A delivery takes about so much memory besides its run.

Order = tuple[int, int, FiringOrder]


def order_of(run: RunRecord) -> Order:
    """Runs that fire at one instant are numbered in the order that their trigger, or their backfill, asks for."""
    return run["fired_at"], number_of(run["run_id"]), firing_order(run)


@dataclass(eq=False, slots=True)
class Delivery:
    """The run stays encoded until it starts, since that takes a tenth of the memory."""

    subscription: Subscription
    run_id: str
    trigger: str
    keys: tuple[str | None, ...]
    """An unpartitioned trigger's runs have the one key None."""
    rank: int
    order: Order
    value: bytes
    partition: Partition
    offset: int
    naming: Naming
    is_early: bool = False
    """It was let in ahead of runs for which there was no room."""
    is_taken: bool = False
    """This runner has it in hand, so `first` need not step over it again and again."""

    @property
    def size(self) -> int:
        return len(self.value) + _OVERHEAD_BYTES * len(self.keys)


class Backlog:
    """Each key is a queue, and a run is ready when it heads all of its own. Sizes are in bytes, by trigger."""

    def __init__(self) -> None:
        self.sizes: Counter[str] = Counter()
        self.early_sizes: Counter[str] = Counter()
        self.deliveries: dict[str, Delivery] = {}
        self._queues: dict[tuple[str, str | None], list[Delivery] | deque[Delivery]] = {}
        self._ready: dict[str, list[tuple[int, Order, int, Delivery]]] = {}
        self._numbers = itertools.count()
        self._removals: Counter[str] = Counter()

    def add(self, delivery: Delivery) -> None:
        self.deliveries[delivery.run_id] = delivery
        self._count(delivery, delivery.size)
        for key in delivery.keys:
            self._enqueue(delivery, key)
        self._offer(delivery)

    def remove(self, run_id: str) -> None:
        if (delivery := self.deliveries.pop(run_id, None)) is None:
            return
        self._count(delivery, -delivery.size)
        for key in delivery.keys:
            queue = self._queues[delivery.trigger, key]
            was_first = queue[0] is delivery
            queue.remove(delivery)
            if not queue:
                del self._queues[delivery.trigger, key]
            elif was_first:
                self._offer(queue[0])
        self._sweep(delivery.trigger)

    def put_back(self, delivery: Delivery) -> None:
        delivery.is_taken = False
        self._offer(delivery)

    def firsts(self) -> Iterable[Delivery]:
        """The best ready run of each trigger."""
        return [delivery for trigger in list(self._ready) if (delivery := self.first(trigger, lambda each: True))]

    def first(self, trigger: str, may_start: Callable[[Delivery], bool]) -> Delivery | None:
        """Of the trigger's ready runs that may start, the oldest of the best rank. It stays until it is removed."""
        ready, passed = self._ready.get(trigger, []), []
        try:
            while ready:
                rank, _, _, delivery = ready[0]
                if rank != delivery.rank or delivery.is_taken or not self._is_ready(delivery):
                    heapq.heappop(ready)
                elif may_start(delivery):
                    return delivery
                else:
                    passed.append(heapq.heappop(ready))
            return None
        finally:
            for entry in passed:
                heapq.heappush(ready, entry)
            if not ready:
                self._ready.pop(trigger, None)

    def _enqueue(self, delivery: Delivery, key: str | None) -> None:
        # Most keys have one run, and an empty deque takes 600 bytes.
        queue = self._queues.setdefault((delivery.trigger, key), [])
        if len(queue) == 16 and isinstance(queue, list):
            queue = self._queues[delivery.trigger, key] = deque(queue)
        # One Kafka partition has a key's runs in order. After a change of name or topic, they are in several.
        place = len(queue)
        while place and queue[place - 1].partition != delivery.partition and queue[place - 1].order > delivery.order:
            place -= 1
        queue.insert(place, delivery)
        self._promote(itertools.islice(reversed(queue), len(queue) - place, None), delivery.rank)

    def _promote(self, earlier_runs: Iterable[Delivery], rank: int) -> None:
        """A run cannot pass the earlier runs of its key, so they become as urgent as it is. They come latest first."""
        stretches = [earlier_runs]
        while stretches:
            for earlier in stretches.pop():
                if earlier.rank <= rank:
                    break
                earlier.rank = rank
                self._offer(earlier)
                if earlier.keys[1:]:
                    stretches += (self._before(earlier, key) for key in earlier.keys)

    def _before(self, delivery: Delivery, key: str | None) -> Iterable[Delivery]:
        queue = self._queues[delivery.trigger, key]
        return itertools.islice(reversed(queue), len(queue) - queue.index(delivery), None)

    def _sweep(self, trigger: str) -> None:
        """A finished run leaves the heap when it comes to the top, which it never does behind a job that goes on."""
        self._removals[trigger] += 1
        if self._removals[trigger] > len(ready := self._ready.get(trigger, [])) / 2:
            del self._removals[trigger]
            ready[:] = (entry for entry in ready if self.deliveries.get(entry[-1].run_id) is entry[-1])
            heapq.heapify(ready)

    def _is_ready(self, delivery: Delivery) -> bool:
        return self.deliveries.get(delivery.run_id) is delivery and all(
            (queue := self._queues.get((delivery.trigger, key))) and queue[0] is delivery for key in delivery.keys
        )

    def _offer(self, delivery: Delivery) -> None:
        if self._is_ready(delivery):
            entry = delivery.rank, delivery.order, next(self._numbers), delivery
            heapq.heappush(self._ready.setdefault(delivery.trigger, []), entry)

    def _count(self, delivery: Delivery, size: int) -> None:
        for sizes in (self.sizes, self.early_sizes)[: 1 + delivery.is_early]:
            sizes[delivery.trigger] += size
            if not sizes[delivery.trigger]:
                del sizes[delivery.trigger]
