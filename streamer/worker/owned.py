"""A shard that this worker owns: its engine, its place in the signals, and what it has to write."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple, cast

from confluent_kafka import Message

from streamer.engine import storage
from streamer.engine.journal import BYTES_A_WEIGHT, Failure, Journal, is_notice
from streamer.engine.shard import SignalsLost
from streamer.kafka.connection import Connection
from streamer.kafka.dead_letters import dead_letter
from streamer.kafka.topics import own_topics
from streamer.kafka.transactions import BY_KEY, Outgoing
from streamer.messages import keys
from streamer.messages.formats import COMMAND, EVENT, MAGIC, NOTICE, RUN, RUN_STATUS, SIGNALS, UnknownFormat
from streamer.messages.outputs import run_key
from streamer.messages.records import CommandRecord, EventRecord, Signals, own_asset_of
from streamer.messages.stored import Emitted
from streamer.worker import write_behind
from streamer.worker.errors import data_lost
from streamer.worker.parking import ParkedRuns

_IDLE_CHECKPOINT_SECONDS = 5
_LITTLE_WEIGHT = 100
_log = logging.getLogger("streamer.evaluate")


class Batch(NamedTuple):
    journal: Journal
    is_checkpoint: bool
    """Otherwise it has only runs and notices, and the state is written behind."""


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
        self._checkpoint_at = 0.0
        self._emitted: Emitted | None = None
        """What is committed beyond the stored state."""
        self._to_replay = keys.EMITTED.decode(stored[keys.EMITTED]) if keys.EMITTED in stored else None
        self._saved_weight = 0
        self._signals: Signals | None = None
        self._strays: list[Outgoing] = []
        self._own_topics = own_topics(self._names)

    @property
    def weight(self) -> int:
        """That of the batch in hand."""
        return self.engine.context.journal.weight - self._saved_weight

    @property
    def has_done_little(self) -> bool:
        return self.weight < _LITTLE_WEIGHT

    @property
    def has_little_to_say(self) -> bool:
        journal = self.engine.context.journal
        return bool(journal.outputs or journal.receipts or journal.notes) and self.has_done_little

    @property
    def is_behind(self) -> bool:
        """Whether its next owner would have to replay."""
        return self._emitted is not None

    def work(self, queue: deque[Message], weight: int, accept_data_loss: bool) -> None:
        """Until the queue is empty, or the journal weighs so much more."""
        budget = self.engine.context.journal.weight + weight
        while queue:
            if self._signals is None:
                if self._to_replay and (queue[0].offset() or 0) >= self._to_replay["offset"]:
                    self._end_replay(self._to_replay, accept_data_loss)  # Kafka has deleted the rest.
                self._signals = self._read(queue[0])
                self.offset = queue[0].offset() or 0
                self.engine.context.journal.weight += len(queue[0]) // BYTES_A_WEIGHT
            try:
                if self._signals is not None and not self.engine.feed(self._signals, budget):
                    return
            except SignalsLost as loss:
                what = f"Input on {self._names.signals} [{self.number}] ({loss}) was deleted"
                if not accept_data_loss:
                    raise data_lost(what) from None
                _log.error("%s. Going on, as --accept-data-loss allows.", what)
                assert self._signals is not None
                self.engine.inputs, self.engine.delivered = self._signals["sequence"], 0
                self._checkpoint_at = 0.0  # The next owner may not accept it.
                continue
            queue.popleft()
            self._signals = None
            self.offset += 1
            if self._to_replay and self.offset == self._to_replay["offset"]:
                self._end_replay(self._to_replay, accept_data_loss)

    def _end_replay(self, emitted: Emitted, accept_data_loss: bool) -> None:
        replayed = self.engine.context.journal.take_outputs()
        if write_behind.tally(write_behind.NOTHING, replayed, self.offset) == emitted:
            _log.info("Shard %d has replayed the signals of %d runs.", self.number, emitted["runs"])
        elif accept_data_loss:
            _log.error("Shard %d cannot be replayed. Going on, as --accept-data-loss allows.", self.number)
            write_behind.pass_used_ids(self.engine, emitted)
        else:
            raise write_behind.replay_differs(self.number, emitted)
        self._emitted, self._to_replay = emitted, None

    def _read(self, message: Message) -> Signals | None:
        """None for what no router wrote. Passing over it is safe: the signals' numbering shows any loss."""
        value = message.value() or b""
        try:
            return SIGNALS.decode(value)
        except Exception as error:  # fastavro raises whatever the bytes lead it into
            is_misplaced = any(each.wrote(value) for each in (EVENT, RUN, RUN_STATUS, NOTICE, COMMAND))
            if isinstance(error, UnknownFormat) and value.startswith(MAGIC) and not is_misplaced:
                raise
        origin = {"topic": self._names.signals, "partition": self.number, "offset": message.offset()}
        self._strays.append(dead_letter(self._names, value, "only workers may write to this topic", **origin))
        return None

    def take_batch(self, is_busy: bool) -> Batch | None:
        """What to commit now, if anything. The caller commits it, or else throws this shard away."""
        journal = self.engine.context.journal
        if self._to_replay:
            return None
        if is_busy and self._state_can_wait():
            return Batch(journal.take_outputs(), is_checkpoint=False) if journal.outputs else None
        return Batch(self.engine.take_journal(), is_checkpoint=True) if self._needs_checkpoint() else None

    def _state_can_wait(self) -> bool:
        # An offset cannot say where in its signals a batch ended.
        if self._signals is not None or self._strays:
            return False
        is_recent = time.monotonic() - self._checkpoint_at < write_behind.BEHIND_SECONDS
        return is_recent and write_behind.can_wait(self.engine.context.journal)

    def _needs_checkpoint(self) -> bool:
        """A shard that has only heard the clock is saved now and then, so that readers can tell it is alive."""
        journal = self.engine.context.journal
        if journal.triggers or journal.outputs or journal.receipts or journal.failures or journal.active:
            return True
        if journal.partitions or journal.notes or self._strays or self.is_behind:
            return True
        if self._signals is not None:  # In mid-signals, the budget is spent.
            return True
        return self.offset != self.saved_offset and time.monotonic() - self._checkpoint_at > _IDLE_CHECKPOINT_SECONDS

    def records(self, batch: Batch, is_writable: Callable[[str], bool]) -> Iterator[Outgoing]:
        yield from self._outputs(batch.journal, is_writable)
        names, was_behind = self._names, self.is_behind
        if batch.is_checkpoint:
            self._emitted = None
            for key, value, is_partition in storage.changes(self.engine, batch.journal, self.offset):
                yield names.partitions if is_partition else names.conditions, value, key, self.number
        else:
            self._emitted = write_behind.tally(self._emitted or write_behind.NOTHING, batch.journal, self.offset)
        if was_behind or self.is_behind:
            key, value = keys.EMITTED.entry(self._emitted)
            yield names.conditions, value, key, self.number

    def _outputs(self, journal: Journal, is_writable: Callable[[str], bool]) -> Iterator[Outgoing]:
        names, wire = self._names, self._connection.wire
        for topic, output in journal.outputs:
            if is_notice(output):
                yield names.notices, wire.encode(names.notices, NOTICE, output), output["trigger"], BY_KEY
                continue
            key = output["trigger"] if output["trigger"] in journal.batching else run_key(output)
            if topic is None or topic in self._own_topics:  # `apply` allows only the shared trigger topic.
                yield names.triggers, wire.encode(names.triggers, RUN, output), key, BY_KEY
            elif topic not in self.parked.topics and is_writable(topic):
                yield topic, wire.encode(topic, RUN, output), key, BY_KEY
            else:
                yield self.parked.park(topic, output, key)
        for note in journal.notes:  # Never through a registry: only the router reads them.
            yield names.control, COMMAND.encode(note), note["trigger"], 0
        yield from self._strays
        for failure in journal.failures:
            yield dead_letter(names, _as_published(failure), failure.reason, trigger=failure.trigger)

    def note_saved(self, batch: Batch) -> None:
        self.saved_offset, self._saved_weight = self.offset, self.engine.context.journal.weight
        self._strays = []
        if batch.is_checkpoint:
            self._checkpoint_at = time.monotonic()


def _as_published(failure: Failure) -> bytes | None:
    """A routed input has every field of the one that was published."""
    if failure.input is None:
        return None
    if "action" in failure.input:
        return COMMAND.encode(cast(CommandRecord, failure.input))
    asset = own_asset_of(failure.input) or failure.input["asset"]
    return EVENT.encode(cast(EventRecord, {**failure.input, "asset": asset}))
