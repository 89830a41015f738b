"""The evaluate stage: from the signals of this worker's shards to runs, notices and stored state.

A shard in memory has emitted what was last committed, or is ahead of that by the batch in hand. Whenever that is in
doubt it is thrown away and restored.
"""

from __future__ import annotations

import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from confluent_kafka import Message, TopicPartition

from streamer.engine.faults import Fault
from streamer.errors import KafkaTrouble
from streamer.kafka.connection import Connection
from streamer.kafka.read_ahead import ReadAhead
from streamer.kafka.reading import Reader
from streamer.kafka.transactions import GenerationEnded, Outgoing, TransactionFailed, Transactor
from streamer.messages.stored import ShardCheckpoint
from streamer.worker import write_behind
from streamer.worker.batch import Batch
from streamer.worker.membership import ShardMembership
from streamer.worker.memory import collect_garbage, return_freed_memory, spare_survivors
from streamer.worker.metrics import Metrics
from streamer.worker.owned import OwnedShard
from streamer.worker.parking import CustomTopics
from streamer.worker.takeover import Takeover
from streamer.worker.tolerance import Tolerance

# In a backlog, a large batch writes each trigger's records once for many events. Time bounds what weight misjudges.
_BATCH_WEIGHT = 150_000
_BATCH_SECONDS = 3
_LOPSIDED_SECONDS = 0.15  # A commit holds all up, so a burst beside quiet triggers goes in small ones.
_TURN_WEIGHT = 1_000
_WAIT_SECONDS = 0.1
_SIGNALS_A_READ = 100
_BURST_RECORDS = 1_000
_SETBACKS_OF_A_LOOP = 2
_REBALANCE_SECONDS = 3
_log = logging.getLogger("streamer.evaluate")


class _CalledOff(Exception):
    pass


class Evaluating:
    def __init__(
        self,
        connection: Connection,
        name: str,
        metrics: Metrics,
        tolerance: Tolerance,
        keep_going: Callable[[], bool],
        on_given_up: Callable[[Collection[int]], None] = lambda shards: None,
    ) -> None:
        """`keep_going` is asked often during a restore."""
        self._connection = connection
        self._names = connection.names
        self._id = f"{self._names.prefix}.evaluate.{name}"
        self._metrics = metrics
        self._tolerance = tolerance
        self._keep_going = keep_going
        self._on_given_up = on_given_up
        self._shards: dict[int, OwnedShard] = {}
        self._restoring: set[int] = set()
        self._remaining = 0
        self._setbacks: Counter[int] = Counter()
        self._watched: set[int] = set()
        self._skipped: defaultdict[int, dict[Hashable, str]] = defaultdict(dict)
        self._transactor = Transactor(connection, self._id)
        self._is_open = False
        self._is_saving = self._is_spare = False
        self._had_burst = self._has_dropped = False
        self._quiet_at = time.monotonic()
        self._custom_topics = CustomTopics(connection, self._transactor)
        # A lost offset needs no error here: the signals' own numbering shows whether any input went with it.
        self._reader = Reader(connection, wait_ms=250)
        self._ahead = ReadAhead(self._reader)
        self.membership = ShardMembership(connection, self._id, self._hand_over, self._give_up)
        metrics.watch_shards(self._shards)

    def close(self) -> None:
        self.membership.close()
        self._transactor.close()
        self._reader.close()

    def finish(self) -> None:
        """Before a clean stop."""
        self._hand_over(self._shards.keys())

    def _hand_over(self, shards: Collection[int]) -> None:
        """A checkpoint spares the next owner a replay, which another release may not be able to make."""
        behind = [shard for number, shard in self._shards.items() if number in shards and shard.is_behind]
        if behind and not self._is_saving and self.membership.generation is not None:
            try:
                self._open()
                self._save(behind, is_busy=False, patience=0)
            except KafkaTrouble as trouble:
                _log.warning("%s The next owner will replay what is not stored.", trouble)

    def checkpoints(self) -> dict[int, ShardCheckpoint]:
        """Between steps: of the shards whose state is stored as far as they have read."""
        stored = (each for each in self._shards.values() if each.saved_offset == each.offset and not each.is_behind)
        return {each.number: each.engine.checkpoint(each.offset) for each in stored if not each.is_lagging}

    def _open(self) -> None:
        if not self._is_open:
            self._transactor.open()
            names = self._names
            self._transactor.prepare(names.triggers, names.notices, names.conditions, names.partitions, names.control)
            self._is_open = True

    def step(self) -> None:
        self._open()
        self._transactor.rest()
        if not self._shards:
            self.membership.poll(_WAIT_SECONDS)
        elif self._busy_shards():
            self._ahead.fill(0, _SIGNALS_A_READ)
        elif not self._ahead.fill(_WAIT_SECONDS, _SIGNALS_A_READ):
            self._quiet_at = time.monotonic()
            if self._had_burst:
                self._had_burst = False
                return_freed_memory()
        self.membership.poll()
        if self._has_dropped:
            self._has_dropped = False
            collect_garbage()
        if unrestored := self.membership.owned - self._shards.keys():
            self._restore(unrestored)
        elif self.membership.generation is not None:
            self._process()
            self._release_parked()
        self._metrics.ready = self.membership.joined and self.membership.owned <= self._shards.keys()
        if self._metrics.ready and not self._shards:
            self._metrics.pulse("evaluate")  # A spare worker has nothing to commit.
            self._is_spare = True

    def _give_up(self, shards: Collection[int]) -> None:
        self._on_given_up(shards)
        self._drop(shards)
        self._watched.difference_update(shards)
        for shard in shards:
            self._metrics.retire(f"shard {shard}")
            del self._setbacks[shard]

    def _pulse(self, shards: Collection[int]) -> None:
        """Each shard has a pulse of its own, or the others' commits would hide one that is stuck."""
        self._watched.update(shards)
        for shard in shards:
            self._metrics.pulse(f"shard {shard}")

    def _pulse_for_restore(self) -> None:
        """Restoring is progress, unless it is only one half of a loop of failing and restoring."""
        self._metrics.pulse("evaluate")
        self._pulse([shard for shard in self.membership.owned if self._setbacks[shard] < _SETBACKS_OF_A_LOOP])

    def _drop(self, shards: Collection[int]) -> None:
        self._restoring.difference_update(shards)
        for shard in shards:
            self._has_dropped |= self._shards.pop(shard, None) is not None
        self._ahead.remove([(self._names.signals, shard) for shard in shards])

    def _restore(self, shards: set[int]) -> None:
        self._restoring = set(shards)
        self._pulse(self._restoring - self._watched)
        self._metrics.ready = False
        try:
            if self._is_spare:
                # Kafka forgets an idle transactional id. To learn that from a commit would cost a second restore.
                self._transactor.close()
                self._is_open = self._is_spare = False
                self._open()
            states = Takeover(self._connection, self.membership, self._id, self._note_reading).read(shards)
            for number in sorted(shards):
                owned = OwnedShard(self._connection, number, states.pop(number), self._skipped[number], self._note_work)
                # It may have been taken away and even given back meanwhile, and then what was read is stale.
                if number in self._restoring:
                    self._shards[number] = owned
                    self._ahead.add({(self._names.signals, number): owned.offset})
            return_freed_memory()
            _log.info("This worker owns shards %s.", ", ".join(map(str, sorted(self._shards))))
        except _CalledOff:
            pass
        except KafkaTrouble:
            self._setbacks.update(self._restoring)
            raise
        finally:
            self._restoring = set()
            self._metrics.restoring(0, 0)

    def _note_reading(self, remaining: int) -> None:
        if remaining != self._remaining:
            self._pulse_for_restore()
        self._remaining = remaining
        self._metrics.restoring(len(self._restoring), max(0, remaining))
        self.membership.poll()
        if not (self._keep_going() and self._restoring):
            raise _CalledOff

    def _note_work(self) -> None:
        self._pulse_for_restore()
        self._note_reading(0)

    def _process(self) -> None:
        started = time.monotonic()
        while self._take_turns() and not self._is_batch_full(time.monotonic() - started):
            spare_survivors()
            self._ahead.fill(0, _SIGNALS_A_READ)
        is_busy = time.monotonic() - self._quiet_at > write_behind.STEADY_SECONDS
        self._save(self._shards.values(), is_busy=is_busy, patience=_REBALANCE_SECONDS)

    def _busy_shards(self) -> list[tuple[int, deque[Message]]]:
        queues = self._ahead.queues.items()
        return [(number, queue) for (_, number), queue in queues if queue or self._shards[number].is_lagging]

    def _take_turns(self) -> bool:
        """Each shard that has work does it for a moment. Returns whether any has more."""
        for number, queue in self._busy_shards():
            try:
                self._shards[number].work(queue, min(_TURN_WEIGHT, _BATCH_WEIGHT), self._tolerance)
            except Fault as fault:
                _log.error("A step of shard %d failed, and is dead-lettered: %s", number, fault, exc_info=True)
                self._skipped[number][fault.step] = f"The engine failed on it. {fault}"
                self._drop([number])
            else:
                with self._dropping_on_failure([self._shards[number]]):
                    self._shards[number].gather(self._custom_topics.is_writable)
        return bool(self._busy_shards())

    def _is_batch_full(self, seconds: float) -> bool:
        if seconds >= _BATCH_SECONDS or sum(each.weight for each in self._shards.values()) >= _BATCH_WEIGHT:
            return True
        # A trigger with little to do should not wait for another's burst to fill the batch.
        done = [self._shards[number] for (_, number), queue in self._ahead.queues.items() if not queue]
        is_lopsided = any(each.expects_little for each in done)
        return (is_lopsided and seconds >= _LOPSIDED_SECONDS) or any(each.is_awaited for each in done)

    def _save(self, shards: Iterable[OwnedShard], *, is_busy: bool, patience: float) -> None:
        changed = [shard for shard in shards if shard.needs_saving(is_busy)]
        custom_topics = {topic for shard in changed for topic in shard.batch.custom_topics}
        self._is_saving = True
        try:
            with self._dropping_on_failure(changed):
                batches = {shard: shard.take_batch(is_busy) for shard in changed}
                self._commit_while_owned(batches, patience)
        except KafkaTrouble:
            self._custom_topics.suspect(custom_topics)
            raise
        finally:
            self._is_saving = False
        self._pulse([shard.number for shard in batches])
        for shard, batch in batches.items():
            del self._setbacks[shard.number]
            self._metrics.evaluated(batch)

    @contextmanager
    def _dropping_on_failure(self, shards: list[OwnedShard]) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._setbacks.update(shard.number for shard in shards)
            self._drop([shard.number for shard in shards])
            raise

    def _commit_while_owned(self, batches: dict[OwnedShard, Batch], patience: float) -> None:
        """Any rebalance fails the commit in hand. Shards that stay need no restore; the others leave the batch."""
        while batches:
            try:
                records = list(chain.from_iterable(batch.records for batch in batches.values()))
                self._commit(records, {shard.number: shard.offset for shard in batches})
                return
            except GenerationEnded:
                if not self.membership.await_next_generation(patience):
                    raise
            self._open()
            for shard in [shard for shard in batches if self._shards.get(shard.number) is not shard]:
                del batches[shard]

    def _release_parked(self) -> None:
        for shard in self._shards.values():
            for topic in [topic for topic in shard.parked.topics if self._custom_topics.may_try(topic)]:
                records = shard.parked.release(topic)
                try:
                    self._commit(records, {shard.number: shard.saved_offset})
                except TransactionFailed as failure:
                    self._custom_topics.refuse(topic, failure)
                    if not failure.aborted:
                        self._drop([shard.number])
                    return
                shard.parked.note_released(topic, records)
                self._custom_topics.trust(topic)

    def _commit(self, records: Sequence[Outgoing], offsets: dict[int, int]) -> None:
        # An offset for every shard that is written, even if it has not moved: that is what fences a former owner.
        positions = [TopicPartition(self._names.signals, shard, offset, self._id) for shard, offset in offsets.items()]
        started = time.monotonic()
        self._is_open = False
        with self._metrics.counting_aborts("evaluate"):
            self._transactor.commit(records, positions, self.membership.generation)
        self._is_open = True
        self._had_burst |= len(records) >= _BURST_RECORDS
        self._metrics.committed("evaluate", time.monotonic() - started)
