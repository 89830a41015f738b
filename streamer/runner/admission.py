"""Letting runs into the backlog within a bound on memory, whatever the number of jobs.

The reader never stops for a trigger that has too many runs. Their place is noted, and it reads on for the others and
for that trigger's live runs. They are read again when there is room.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator

from streamer.kafka.names import Partition
from streamer.runner.backlog import LIVE, Backlog, Delivery
from streamer.runner.overflow import Overflow
from streamer.runner.subscription import Subscription

READ_AHEAD_BYTES = 32 * 1024 * 1024  # They are shared out among the triggers that have runs waiting.
_EARLY_SHARE = 0.25
_KEYS_SHARE = 1 / 32
_FEWEST_KEY_BYTES = 32 * 1024
_SEARCH_SHARE = 0.2  # Searching what was left takes at most this share of the time.

ReadAgain = Callable[[Partition, str, Overflow], Iterator[Delivery]]
"""Gives a trigger's runs in a partition, from where they were left to where the reader is."""


class Admission:
    """Only the reader's thread may call it. `lock` guards `backlog`, which other threads take runs from."""

    def __init__(
        self,
        lock: threading.Condition,
        is_finished: Callable[[Subscription, str], bool],
        read_again: ReadAgain,
        on_runs: Callable[[], None],
    ) -> None:
        self.backlog = Backlog()
        self.overflows: dict[str, Overflow] = {}
        self._lock, self._is_finished, self._read_again, self._on_runs = lock, is_finished, read_again, on_runs
        self._next_search = -math.inf

    def start_afresh(self) -> None:
        """Call it under `lock`."""
        self.backlog, self.overflows = Backlog(), {}

    def admit(self, delivery: Delivery) -> None:
        """Call it under `lock`."""
        trigger, overflow = delivery.trigger, self.overflows.get(delivery.trigger)
        if not self._is_wanted(delivery):
            return
        if not overflow and self._has_room(trigger):
            self.backlog.add(delivery)
            return
        overflow = overflow or self._new_overflow()
        if delivery.rank != LIVE or not self._admit_early(delivery, overflow):
            self.overflows.setdefault(trigger, overflow).add(delivery)
            if delivery.rank == LIVE and self._has_early_room(trigger):
                overflow.urgent_keys.update(key for key in delivery.keys if key is not None)

    def _admit_early(self, delivery: Delivery, overflow: Overflow) -> bool:
        delivery.is_early = self._has_early_room(delivery.trigger) and not overflow.may_precede(delivery)
        if delivery.is_early:
            self.backlog.add(delivery)
        return delivery.is_early

    def refill(self) -> None:
        """It waits until half of the room is free, since each return throws fetched records away."""
        for trigger, overflow in list(self.overflows.items()):
            if self._has_room(trigger, share=0.5):
                self._fill_from(trigger, overflow)
            elif overflow.urgent_keys and (began := time.monotonic()) >= self._next_search:
                self._admit_urgent(trigger, overflow)
                self._next_search = began + (time.monotonic() - began) / _SEARCH_SHARE

    def _fill_from(self, trigger: str, overflow: Overflow) -> None:
        try:
            for partition in sorted(overflow.starts, key=overflow.times.__getitem__):
                for delivery in self._read_again(partition, trigger, overflow):
                    overflow.move_to(delivery)
                    with self._lock:
                        if not self._has_room(trigger):
                            return
                        if self._is_wanted(delivery):
                            self.backlog.add(delivery)
                del overflow.starts[partition]
            del self.overflows[trigger]
        finally:
            self._on_runs()

    def _admit_urgent(self, trigger: str, overflow: Overflow) -> None:
        """Lets the live runs in together with the earlier runs of their keys, which they cannot pass."""
        rest = self._new_overflow()
        for partition in overflow.starts:
            for delivery in self._read_again(partition, trigger, overflow):
                is_urgent = not overflow.urgent_keys.isdisjoint(delivery.keys)
                with self._lock:
                    if self._is_wanted(delivery) and not (is_urgent and self._admit_early(delivery, rest)):
                        rest.add(delivery)
        self.overflows[trigger] = rest
        self._on_runs()

    def _is_wanted(self, delivery: Delivery) -> bool:
        run_id = delivery.run_id
        return run_id not in self.backlog.deliveries and not self._is_finished(delivery.subscription, run_id)

    def _allowance(self) -> float:
        return READ_AHEAD_BYTES / max(1, len(self.backlog.sizes))

    def _new_overflow(self) -> Overflow:
        """Hundreds of triggers may each have one, so they share the memory out too."""
        return Overflow(max(_FEWEST_KEY_BYTES, int(self._allowance() * _KEYS_SHARE)))

    def _has_room(self, trigger: str, share: float = 1) -> bool:
        return self.backlog.sizes[trigger] - self.backlog.early_sizes[trigger] < self._allowance() * share

    def _has_early_room(self, trigger: str) -> bool:
        return self.backlog.early_sizes[trigger] < self._allowance() * _EARLY_SHARE
