"""A shard that this worker owns: its engine, its place in the signals, and what it has to write."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping

from confluent_kafka import Message

from streamer.engine import storage
from streamer.engine.journal import Failure, Journal, is_notice
from streamer.engine.shard import SignalsLost
from streamer.kafka.connection import Connection
from streamer.kafka.dead_letters import dead_letter
from streamer.kafka.transactions import BY_KEY, Outgoing
from streamer.messages.formats import COMMAND, EVENT, NOTICE, RUN, SIGNALS, Record
from streamer.messages.outputs import run_key
from streamer.worker.errors import data_lost
from streamer.worker.parking import ParkedRuns

_IDLE_CHECKPOINT_SECONDS = 5
_log = logging.getLogger("streamer.evaluate")


class OwnedShard:
    def __init__(
        self,
        connection: Connection,
        number: int,
        stored: Mapping[str, bytes],
        skipped: Mapping[Hashable, str],
        pulse: Callable[[], None],
    ) -> None:
        self._connection = connection
        self._names = connection.names
        self.number = number
        self.engine, self.offset = storage.restore(stored, skipped, pulse)
        self.parked = ParkedRuns(connection, number, stored)
        self.saved_offset = self.offset
        self._saved_at = 0.0
        self._signals: Record | None = None

    def work(self, queue: deque[Message], budget: int, accept_data_loss: bool) -> None:
        while queue:
            if self._signals is None:
                self._signals = SIGNALS.decode(queue[0].value() or b"")
                self.offset = queue[0].offset() or 0
                self.engine.context.journal.weight += len(queue[0]) // 1_000
            try:
                if not self.engine.feed(self._signals, budget):
                    return
            except SignalsLost as loss:
                what = f"Input on {self._names.signals} [{self.number}] ({loss}) was deleted"
                if not accept_data_loss:
                    raise data_lost(what) from None
                _log.error("%s. Going on, as --accept-data-loss allows.", what)
                self.engine.inputs = self._signals["sequence"]
                continue
            queue.popleft()
            self._signals = None
            self.offset += 1

    def needs_saving(self) -> bool:
        """A shard that has only heard the clock is saved now and then, so that readers can tell it is alive."""
        journal = self.engine.context.journal
        if journal.triggers or journal.outputs or journal.receipts or journal.failures or journal.active:
            return True
        if journal.readiness or self._signals is not None:  # In mid-signals, the budget is spent.
            return True
        return self.offset != self.saved_offset and time.monotonic() - self._saved_at > _IDLE_CHECKPOINT_SECONDS

    def records(self, journal: Journal, is_writable: Callable[[str], bool]) -> Iterator[Outgoing]:
        names, wire = self._names, self._connection.wire
        for topic, output in journal.outputs:
            if is_notice(output):
                yield names.notices, wire.encode(names.notices, NOTICE, output), output["trigger"], BY_KEY
            elif topic is None or topic == names.triggers:
                yield names.triggers, wire.encode(names.triggers, RUN, output), run_key(output), BY_KEY
            elif topic not in self.parked.topics and is_writable(topic):
                yield topic, wire.encode(topic, RUN, output), run_key(output), BY_KEY
            else:
                yield self.parked.park(topic, output)
        for failure in journal.failures:
            yield dead_letter(names, _as_published(failure), failure.reason, trigger=failure.trigger)
        for key, value, is_partition in storage.changes(self.engine, journal, self.offset):
            yield names.partitions if is_partition else names.conditions, value, key, self.number

    def note_saved(self) -> None:
        self.saved_offset, self._saved_at = self.offset, time.monotonic()


def _as_published(failure: Failure) -> bytes | None:
    if failure.input is None:
        return None
    return (COMMAND if "action" in failure.input else EVENT).encode(failure.input)
