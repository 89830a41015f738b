"""A shard that this worker owns: its engine, its place in the signals, and what it has to write."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping

from confluent_kafka import Message

from streamer.engine import storage
from streamer.engine.journal import BYTES_A_WEIGHT, Journal
from streamer.engine.shard import NO_TURNS, SignalsLost
from streamer.kafka.connection import Connection
from streamer.kafka.dead_letters import dead_letter
from streamer.messages import keys
from streamer.messages.formats import COMMAND, EVENT, MAGIC, NOTICE, RUN, RUN_STATUS, SIGNALS, UnknownFormat
from streamer.messages.records import Signals
from streamer.messages.stored import Emitted
from streamer.worker import write_behind
from streamer.worker.batch import Batch
from streamer.worker.parking import ParkedRuns
from streamer.worker.tolerance import Tolerance

_IDLE_CHECKPOINT_SECONDS = 5
_LITTLE_WEIGHT = 100
_SHARE_WEIGHT = 2_000  # That is about 30 ms of work. A trigger that does more in a second of signals lags.
_log = logging.getLogger("streamer.evaluate")


class OwnedShard:
    def __init__(
        self,
        connection: Connection,
        number: int,
        stored: dict[str, bytes],
        skipped: Mapping[Hashable, str],
        pulse: Callable[[], None],
    ) -> None:
        self._connection = connection
        self._names = connection.names
        self.number = number
        self._input = f"Input on {self._names.signals} [{number}]"
        self.parked = ParkedRuns(connection, number, stored)
        self._to_replay = keys.EMITTED.decode(stored[keys.EMITTED]) if keys.EMITTED in stored else None
        self.engine, self.offset = storage.restore(stored, skipped, pulse, uses_up=True)
        self.saved_offset = self.offset
        self.batch = Batch(connection)
        self.is_behind = False
        """Whether its next owner would have to replay."""
        self._signals: Signals | None = None
        self._checkpoint_at = 0.0
        self._saved_weight = 0
        self._has_overtaken = False
        """The batch in hand has an output or an answer that came about while another trigger lagged."""
        self._emitted = write_behind.NOTHING
        """Since the last checkpoint, with the batch in hand."""

    @property
    def weight(self) -> int:
        """That of the batch in hand."""
        return self.engine.context.journal.weight - self._saved_weight

    @property
    def is_lagging(self) -> bool:
        """Whether any trigger has work left from signals that were read."""
        return bool(self.engine.turns.lagging)

    @property
    def expects_little(self) -> bool:
        """With no signals left: whether it has triggers that have little to do, and so are quick to answer."""
        if self.is_lagging:
            return len(self.engine.turns.lagging) < len(self.engine.triggers)
        return self.weight < _LITTLE_WEIGHT

    @property
    def is_awaited(self) -> bool:
        """With no signals left: whether those triggers have something to say."""
        if self.is_lagging:
            return self._has_overtaken
        return bool(self.batch.records or _count_answers(self.engine.context.journal)) and self.expects_little

    def work(self, queue: deque[Message], weight: int, tolerance: Tolerance) -> None:
        """So much on the signals, and as much for a trigger that lags. The caller then calls `gather`."""
        journal, lagging = self.engine.context.journal, self.engine.turns.lagging
        before, said = len(lagging), _count_said(journal)
        self._feed(queue, journal.weight + weight, tolerance)
        self._has_overtaken |= bool(before) and _count_said(journal) > said
        # One that has only just begun to lag would catch up at once, and hold the shard up with its next input.
        if len(lagging) <= before:
            self.engine.give_turn(journal.weight + weight)

    def _feed(self, queue: deque[Message], budget: int, tolerance: Tolerance) -> None:
        while queue:
            if self._signals is None:
                if self._to_replay and (queue[0].offset() or 0) >= self._to_replay["offset"]:
                    self._end_replay(self._to_replay, tolerance)
                self._signals = self._read(queue[0])
                self.offset = queue[0].offset() or 0
                self.engine.context.journal.weight += len(queue[0]) // BYTES_A_WEIGHT
            # No trigger lagged in what is replayed, since that brings a checkpoint.
            share = NO_TURNS if self._to_replay else _SHARE_WEIGHT
            try:
                if self._signals is not None and not self.engine.feed(self._signals, budget, share):
                    return
            except SignalsLost as loss:
                tolerance.meet_deletion(f"{self._input} ({loss})")
                assert self._signals is not None
                self.engine.inputs, self.engine.delivered = self._signals["sequence"], 0
                self._checkpoint_at = 0.0  # The next owner may not accept it.
                continue
            queue.popleft()
            self._signals = None
            self.offset += 1
            if self._to_replay and self.offset == self._to_replay["offset"]:
                self._end_replay(self._to_replay, tolerance)

    def _end_replay(self, emitted: Emitted, tolerance: Tolerance) -> None:
        journal = self.engine.context.journal
        journal.take_outcomes()  # They were counted the first time.
        if write_behind.tally(self._emitted, journal.take_outputs(), self.offset) == emitted:
            _log.info("Shard %d has replayed the signals of %d runs.", self.number, emitted["runs"])
        elif self.offset < emitted["offset"]:
            tolerance.meet_deletion(f"{self._input} (the end of what the last worker left to replay)")
            write_behind.pass_used_ids(self.engine, emitted)
        elif tolerance.accept_data_loss:
            _log.error("Shard %d cannot be replayed. Going on, as --accept-data-loss allows.", self.number)
            write_behind.pass_used_ids(self.engine, emitted)
        else:
            raise write_behind.replay_differs(self.number, emitted)
        self.is_behind, self._to_replay = True, None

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
        self.batch.records.append(dead_letter(self._names, value, "only workers may write to this topic", **origin))
        self._checkpoint_at = 0.0  # A replay would dead-letter it again.
        return None

    def gather(self, is_writable: Callable[[str], bool]) -> None:
        """Move new runs and notices into the batch. If this raises, throw the shard away."""
        if self.engine.context.journal.outputs and not self._to_replay:
            outputs = self.engine.context.journal.take_outputs()
            self._emitted = write_behind.tally(self._emitted, outputs, self.offset)
            self.batch.add_outputs(outputs, self.parked, is_writable)

    def needs_saving(self, is_busy: bool) -> bool:
        """A shard that has only heard the clock is saved now and then, so that readers can tell it is alive."""
        journal = self.engine.context.journal
        if self._to_replay:
            return False
        if self.batch.records or (is_busy and self._state_can_wait()):
            return bool(self.batch.records)
        if _count_answers(journal) or _has_changes(journal) or self.is_behind:
            return True
        if self._signals is not None:  # In mid-signals, the budget is spent.
            return True
        return self.offset != self.saved_offset and time.monotonic() - self._checkpoint_at > _IDLE_CHECKPOINT_SECONDS

    def _state_can_wait(self) -> bool:
        is_recent = time.monotonic() - self._checkpoint_at < write_behind.BEHIND_SECONDS
        # An offset cannot say where in its signals a batch ended.
        is_at_offset = self._signals is None and not self.is_lagging
        return is_recent and is_at_offset and write_behind.can_wait(self.engine.context.journal)

    def take_batch(self, is_busy: bool) -> Batch:
        """The caller commits it, or else throws this shard away."""
        batch, self.batch, names = self.batch, Batch(self._connection), self._names
        batch.outcomes = self.engine.context.journal.take_outcomes()
        was_behind, self.is_behind = self.is_behind, is_busy and self._state_can_wait()
        if was_behind or self.is_behind:
            key, value = keys.EMITTED.entry(self._emitted | {"offset": self.offset} if self.is_behind else None)
            batch.records.append((names.conditions, value, key, self.number))
        if not self.is_behind:
            journal = self.engine.take_journal()
            batch.add_notes_and_failures(journal)
            batch.records += [
                (names.partitions if is_partition else names.conditions, value, key, self.number)
                for key, value, is_partition in storage.changes(self.engine, journal, self.offset)
            ]
            self._emitted, self._checkpoint_at = write_behind.NOTHING, time.monotonic()
        self.saved_offset, self._saved_weight = self.offset, self.engine.context.journal.weight
        self._has_overtaken = False
        return batch


def _count_answers(journal: Journal) -> int:
    """Somebody waits for these."""
    return len(journal.receipts) + len(journal.notes) + len(journal.statuses)


def _count_said(journal: Journal) -> int:
    return len(journal.outputs) + _count_answers(journal)


def _has_changes(journal: Journal) -> bool:
    of_triggers = journal.triggers or journal.definitions or journal.active or journal.shelved or journal.failures
    of_partitions = journal.partitions or journal.arrivals or journal.blocks or journal.ids
    return bool(of_triggers or of_partitions or journal.lags or journal.deferred)
