"""Reading the runs of all of a process's jobs with one reader, and committing how far each group has got.

A group that reports takes from the run history whatever retention has deleted before the group came to it.
"""

from __future__ import annotations

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress

from confluent_kafka import Message

from streamer.errors import InputError, Interrupted, StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingAcl
from streamer.kafka.names import Partition
from streamer.kafka.reading import OffsetGone, Offsets, Reader, origin
from streamer.messages.outputs import keys_of
from streamer.messages.wire import leading_text
from streamer.query.applied_topics import AppliedTopics
from streamer.query.landmarks import Landmark, take_landmark
from streamer.query.selection import log, naming_of, trigger_in_key
from streamer.query.tailing import existing_partitions
from streamer.retries import Backoff
from streamer.runner.admission import Admission
from streamer.runner.backlog import LIVE, RANKS, Backlog, Delivery, order_of
from streamer.runner.checkpoints import Checkpoints
from streamer.runner.expired import expired_runs
from streamer.runner.overflow import Overflow
from streamer.runner.reports import Reports
from streamer.runner.subscription import Subscription, Subscriptions

_DEFINITIONS_SECONDS = 0.5
_CHECKPOINT_SECONDS = 5
_PARTITIONS_SECONDS = 10  # It looks for new partitions this often.


class Intake:
    """After `open`, only `run` and `subscribe` may be called. `lock` guards `backlog`.

    `backlog` is None until all that had been written at the start is read, since the last run may be the most urgent.
    """

    def __init__(
        self,
        connection: Connection,
        applied: AppliedTopics,
        reports: Reports | None,
        lock: threading.Condition,
        on_runs: Callable[[], None],
    ) -> None:
        self.backlog: Backlog | None = None
        self._connection, self._applied, self._reports, self._lock = connection, applied, reports, lock
        self._on_runs = on_runs
        self._wanted: list[Subscription] = []
        self._subscriptions = Subscriptions()
        self._checkpoints = Checkpoints(connection)
        self._offsets = Offsets(connection)
        self._admission = Admission(lock, self._is_finished, self._left_in, on_runs)
        self._positions: dict[Partition, int] = {}
        self._read_before: dict[Partition, int] = {}
        self._layout: object = None
        self._definitions = -1
        self._has_been_ready = False
        self._next_look = self._next_checkpoint = self._next_count = -math.inf
        self._announced: set[Subscription] = set()
        self._unknown: set[str] = set()
        self._stop = threading.Event()

    def subscribe(self, subscriptions: Iterable[Subscription]) -> None:
        self._wanted, self._next_look = list(subscriptions), -math.inf

    def open(self) -> None:
        """Raises what is wrong with the deployment or the groups. Later trouble is waited out."""
        self._look_around(wait=True)

    def run(self, stop: threading.Event) -> None:
        self._stop, backoff = stop, Backoff()
        with closing(self):
            with suppress(Interrupted):
                while not stop.is_set():
                    try:
                        self._follow()
                    except OffsetGone:
                        continue  # Retention has just passed, and the history has what it took.
                    except StreamerError as error:
                        # Once jobs may be running, a refusal is waited out too, since stopping would end them.
                        if isinstance(error, InputError | MissingAcl) and not self._has_been_ready:
                            raise
                        log.warning("%s Trying again.", error)
                        backoff.wait(stop)
            with suppress(StreamerError):
                self._commit(is_last=True)

    def close(self) -> None:
        self._offsets.close()

    def finish(self, run_id: str) -> None:
        """Call it under `lock`."""
        self._admission.backlog.remove(run_id)

    def put_back(self, delivery: Delivery) -> None:
        """Call it under `lock`."""
        self._admission.backlog.put_back(delivery)

    def _follow(self) -> None:
        """Returns when the reading must begin somewhere else."""
        self._look_around()
        if not self._positions:
            self._stop.wait(_DEFINITIONS_SECONDS)
            return
        with Reader(self._connection, strict=True, lean=True) as reader:
            ends = reader.offsets.ends(self._positions)
            if any(at > ends[each] for each, at in self._positions.items()):  # A topic is made anew, or truncated.
                self._layout, self._next_look = None, -math.inf
                return
            reader.add(self._take_expired(reader))
            for batch in reader.batches(ends):
                self._take_batch(reader, batch)
            with self._lock:
                self.backlog, self._has_been_ready = self._admission.backlog, True
            self._on_runs()
            while not self._look_around():
                self._commit()
                self._admission.refill()
                self._take_batch(reader, reader.poll(0.1))

    def _take_batch(self, reader: Reader, batch: list[Message]) -> None:
        for message in batch:
            self._take(message)
        self._positions = reader.positions()
        if batch:
            self._on_runs()
        self._check_stop()

    def _take_expired(self, reader: Reader) -> dict[Partition, int]:
        """Returns where to go on in the topics."""
        held_from = reader.offsets.starts(self._positions)
        gone = {each: range(at, held_from[each]) for each, at in self._positions.items() if at < held_from[each]}
        remedy = " It takes those that the run history holds from there." if self._reports else ""
        for partition, stretch in gone.items():
            if stretch.start:
                log.warning("Kafka deleted runs from %s [%d] before this group had read them.%s", *partition, remedy)
        for message in self._expired(gone):
            self._take(message)
        return {each: max(at, held_from[each]) for each, at in self._positions.items()}

    def _expired(self, stretches: Mapping[Partition, range], since: int = 0) -> Iterator[Message]:
        """Only statuses tell which of the deleted runs were done, so a group that has none does not go back."""
        if stretches and self._reports:
            with closing(expired_runs(self._connection, stretches, since)) as batches:
                for batch in batches:
                    yield from batch
                    self._check_stop()

    def _take(self, message: Message) -> None:
        for delivery in self._deliveries(message):
            with self._lock:
                self._admission.admit(delivery)
        topic, number, offset = origin(message)
        self._positions[topic, number] = offset + 1

    def _left_in(self, partition: Partition, trigger: str, overflow: Overflow) -> Iterator[Delivery]:
        start, end = overflow.starts[partition], self._positions[partition]
        with Reader(self._connection, strict=True, wait_ms=10, lean=True) as reader:
            held_from = max(start, min(end, reader.offsets.starts([partition])[partition]))
            gone = {partition: range(start, held_from)} if start < held_from else {}
            expired = self._expired(gone, overflow.times[partition])
            for message in itertools.chain(expired, reader.between({partition: held_from}, {partition: end})):
                self._check_stop()
                yield from self._deliveries(message, trigger)

    def _deliveries(self, message: Message, only: str | None = None) -> Iterator[Delivery]:
        """There is one at the most."""
        topic, number, offset = origin(message)
        for subscription in self._subscriptions.named(trigger_in_key(message)):
            checkpoint = self._checkpoints.of[subscription].get((topic, number))
            if checkpoint is None or offset < checkpoint.start:
                continue
            value = message.value() or b""
            if only and subscription.selection.trigger_of(message) not in (only, None):
                continue
            if self._is_finished(subscription, leading_text(value).decode(errors="replace")):
                continue
            if (run := subscription.selection.read(message)) is None or only not in (run["trigger"], None):
                continue
            naming = naming_of(message, run)
            if self._reports and offset < self._read_before.get((topic, number), 0):
                self._reports.cover(naming.at, checkpoint.bookmark.statuses_from)
            yield Delivery(
                subscription,
                run["run_id"],
                run["trigger"],
                tuple(dict.fromkeys(keys_of(run))) or (None,),
                RANKS.get(run["reason"], LIVE),
                order_of(run),
                value,
                (topic, number),
                offset,
                naming,
            )

    def _is_finished(self, subscription: Subscription, run_id: str) -> bool:
        return self._reports.is_finished(subscription, run_id) if self._reports else run_id in subscription.finished

    def _look_around(self, wait: bool = False) -> bool:
        """Starts afresh if the jobs, their topics or their triggers' names have changed, and says whether it has."""
        if time.monotonic() < self._next_look:
            return False
        self._next_look, wanted = time.monotonic() + _DEFINITIONS_SECONDS, self._wanted
        for subscription in wanted[:1]:  # They all follow the same definitions.
            subscription.selection.topics(wait=wait)
        is_same = wanted == self._subscriptions.all and self._definitions == self._applied.version
        if is_same and self._layout and time.monotonic() < self._next_count:
            return False
        self._next_count = time.monotonic() + _PARTITIONS_SECONDS
        definitions, topics = self._applied.version, {each: each.selection.topics() for each in wanted}
        existing = existing_partitions(self._offsets, set().union(*topics.values()))
        partitions = {each: [one for one in existing if one[0] in its] for each, its in topics.items()}
        if self._reports:
            self._reports.look()
        layout = partitions, self._applied.renames
        if has_changed := layout != self._layout:
            self._start_afresh(partitions)
        self._definitions, self._layout = definitions, layout
        self._warn_of_unknown()
        return has_changed

    def _start_afresh(self, partitions: Mapping[Subscription, list[Partition]]) -> None:
        with self._lock:
            self.backlog = None
            self._admission.start_afresh()
        self._layout, self._positions, self._checkpoints.of = None, {}, {}
        self._checkpoints.load(self._offsets, partitions)
        self._subscriptions = Subscriptions(partitions)
        if self._reports:
            self._reports.start_over(self._subscriptions)
        starts: dict[Partition, int] = {}
        for checkpoints in self._checkpoints.of.values():
            for partition, checkpoint in checkpoints.items():
                starts[partition] = min(checkpoint.start, starts.get(partition, checkpoint.start))
        # The statuses of any later run come after this, so they are heard as they are written.
        self._read_before = ends = self._offsets.ends(starts)
        self._positions = {each: min(start, ends[each]) for each, start in starts.items()}
        self._next_checkpoint = -math.inf
        self._commit()

    def _commit(self, is_last: bool = False) -> None:
        if not self._positions or not (is_last or time.monotonic() >= self._next_checkpoint):
            return
        landmark = self._landmark(is_last)
        firsts: dict[tuple[Subscription, Partition], int] = {}
        with self._lock:
            waiting = self._admission.backlog.deliveries.values()
            places = [(each.subscription, each.partition, each.offset) for each in waiting]
        for trigger, overflow in self._admission.overflows.items():
            for subscription in self._subscriptions.named(trigger):
                places += [(subscription, *start) for start in overflow.starts.items()]
        for subscription, partition, offset in places:
            firsts[subscription, partition] = min(offset, firsts.get((subscription, partition), offset))
        self._checkpoints.commit(lambda *place: firsts.get(place, self._positions[place[1]]), landmark, is_last)
        is_settled = all(each.may_start for each in self._subscriptions.all)
        self._next_checkpoint = time.monotonic() + (_CHECKPOINT_SECONDS if is_settled else _DEFINITIONS_SECONDS)
        for each in self._subscriptions.all:
            if each.may_start and each not in self._announced:
                self._announced.add(each)
                log.info("Listening for runs of %s, in the group %s.", each.selection, each.group)

    def _landmark(self, is_last: bool) -> Landmark:
        """A stop does not wait for one, since Kafka may be down. A group that reports nothing has no use for one."""
        if is_last or not self._reports:
            return Landmark(0, dict.fromkeys(self._positions, 0))
        return take_landmark(self._offsets, self._connection.names, self._positions)

    def _warn_of_unknown(self) -> None:
        before, self._unknown = self._unknown, {text for each in self._wanted for text in each.selection.unknown()}
        for sentence in sorted(self._unknown - before):
            log.warning("%s Waiting for it all the same.", sentence)

    def _check_stop(self) -> None:
        if self._stop.is_set():
            raise Interrupted
