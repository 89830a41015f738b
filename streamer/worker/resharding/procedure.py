"""The steps of a reshard. Each starts from what is stored, so that it can be run again after a kill at any point.

1. Mark: a `reshard` record goes to each partition of the state. Whoever restores one meets it, and waits.
2. Drain: the router is fenced, and every shard evaluates the rest of its signals, up to the router's clock.
3. The marks say `is_moving`. From here on no shard may be restored, not even to drain it.
4. The signals topic, of which nothing is needed any more, gets one partition for each new shard.
5. Move: each record goes to its trigger's new shard, in the transaction that deletes it from the old one.
6. Finish: one transaction gives the shards and the router their new checkpoints, and deletes the marks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import NamedTuple

from streamer import times
from streamer.errors import StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Offsets
from streamer.kafka.restoring import high_watermarks, read_state, wait_until_stable
from streamer.kafka.shards import mark_key
from streamer.kafka.topics import Topics
from streamer.kafka.transactions import Outgoing, TransactionFailed, Transactor
from streamer.kafka.trimming import Trimmer
from streamer.messages import keys, signals
from streamer.messages.stored import ReshardRecord, RouteCheckpoint
from streamer.worker.resharding.draining import SignalsEnd, await_no_drainer, await_no_workers, drain
from streamer.worker.resharding.moving import Mover, new_checkpoints

_TIMEOUT_MS = 30_000


class Resharded(NamedTuple):
    before: int
    shards: int
    moved_records: int


def reshard(connection: Connection, shards: int, patience: float, say: Callable[[str], None]) -> Resharded:
    """`patience` is how many seconds the workers have to leave their group."""
    with closing(Transactor(connection, f"{connection.names.prefix}.reshard", _TIMEOUT_MS)) as transactor:
        return _Procedure(connection, transactor, shards, say).run(patience)


class _Procedure:
    def __init__(self, connection: Connection, transactor: Transactor, shards: int, say: Callable[[str], None]) -> None:
        self._connection = connection
        self._names = connection.names
        self._transactor = transactor
        self._shards = shards
        self._say = say
        self._is_fenced = False
        self._state_partitions = 0

    def run(self, patience: float) -> Resharded:
        names, shards = self._names, self._shards
        with closing(Offsets(self._connection)) as offsets:
            offsets.partitions(names.definitions, names.conditions, names.partitions, names.assets)  # or it says why
        self._transactor.open()  # An earlier reshard, dead or alive, can commit no more.
        mark, route = self._stored()
        topics = Topics(self._connection)
        before = len(route["sent"]) if route else topics.shards()
        if not mark and before == shards == topics.count(names.signals):
            return Resharded(before, shards, 0)

        if mark and mark["is_moving"]:
            self._say("Going on with a reshard that was interrupted.")
            mark["shards"] = shards
            self._grow_state(topics)
        else:
            await_no_workers(self._connection, patience, self._say)
            if topics.count(names.signals) < before:
                raise StreamerError(
                    f"The topic {names.signals} is missing, or has fewer partitions than the {before} shards. "
                    "Make it again, and let the workers catch up first."
                )
            replicas, settings = topics.make_of(names.signals)
            if shards < topics.count(names.signals):
                topics.check_remaking(names.signals, shards, replicas, settings)
            self._grow_state(topics)
            mark = ReshardRecord(shards=shards, is_moving=False, replicas=replicas, settings=settings)
            self._drain(mark)
            mark["is_moving"] = True
        self._commit(self._marks(mark))
        try:
            return Resharded(before, shards, self._move(mark))
        except StreamerError as error:
            raise StreamerError(
                f"{error} Nothing is lost, but workers wait until a reshard finishes. Run it again, or go back with "
                f"--shards {before}."
            ) from None

    def _stored(self) -> tuple[ReshardRecord | None, RouteCheckpoint | None]:
        trimmer = Trimmer(self._connection, f"{keys.ACTIVITY}/")
        stored = read_state(self._connection, [(self._names.assets, 0)], lambda remaining: None, trimmer)[0]
        mark, route = stored.get(keys.RESHARD), stored.get(keys.ROUTE)
        return keys.RESHARD.decode(mark) if mark else None, keys.ROUTE.decode(route) if route else None

    def _grow_state(self, topics: Topics) -> None:
        """Also to match signals that someone has added partitions to, since a worker restores each of those."""
        wanted = max(self._shards, topics.count(self._names.signals))
        for topic in (self._names.partitions, self._names.conditions):
            topics.grow(topic, wanted)
        self._state_partitions = topics.count(self._names.conditions)
        self._transactor.prepare(self._names.partitions, self._names.conditions, self._names.assets)

    def _marks(self, mark: ReshardRecord | None) -> list[Outgoing]:
        """The router's first. Each partition has its own, since a reader may be further in one than in another."""
        value, topics = keys.encode(keys.RESHARD, mark), (self._names.conditions, self._names.partitions)
        shards = [(topic, value, mark_key(topic), each) for topic in topics for each in range(self._state_partitions)]
        return [(self._names.assets, value, keys.RESHARD, 0), *shards]

    def _commit(self, records: Iterable[Outgoing]) -> None:
        try:
            self._transactor.commit(records)
        except TransactionFailed as failure:
            self._is_fenced = True  # Opening the id again would fence a reshard that has taken over.
            raise StreamerError(f"{failure} Unless another reshard has taken over, run this one again.") from None

    def _drain(self, mark: ReshardRecord) -> None:
        connection, names = self._connection, self._names
        self._say("Evaluating what has been routed.")
        self._commit(self._marks(mark))
        try:
            with closing(Transactor(connection, f"{names.prefix}.route")) as router:
                router.open()
            route = self._stored()[1]
            ends = self._send_last_clock(route) if route else {}
            drain(connection, ends, still_in_charge=lambda: self._commit(self._marks(mark)[:1]))
        except BaseException:
            if not self._is_fenced:  # Nothing has moved, so the workers may go on as before.
                with suppress(StreamerError):
                    self._commit(self._marks(None))
            raise

    def _send_last_clock(self, route: RouteCheckpoint) -> dict[int, SignalsEnd]:
        """Shards that merge must agree on the time, and each has heard it only as late as its own last signals."""
        topic, clock, sent = self._names.signals, route["clock"], dict(enumerate(route["sent"]))
        offsets = high_watermarks(self._connection, [(topic, shard) for shard in sent])
        self._transactor.prepare(topic)
        self._commit([(topic, signals.pack(sent[shard], (), clock, times.now()), None, shard) for shard in sent])
        return {shard: SignalsEnd(offsets[topic, shard], sent[shard], clock) for shard in sent}

    def _move(self, mark: ReshardRecord) -> int:
        connection, names, shards = self._connection, self._names, self._shards
        await_no_drainer(connection)
        topics = Topics(connection)
        if 0 < topics.count(names.signals) <= shards:
            topics.grow(names.signals, shards)
        else:
            self._say(f"Making {names.signals} again, with fewer partitions.")
            self._commit(self._marks(mark)[:1])  # Kafka fences no deletion, so make sure of the id just before.
            topics.remake(names.signals, shards, mark["replicas"], mark["settings"])

        mover = Mover(connection, shards, self._commit)
        for source in range(self._state_partitions):
            if moved := mover.move_from(source):
                self._say(f"Moved {moved:,} records out of shard {source}.")
        checkpoints = new_checkpoints(connection, shards, self._stored()[1], mover.checkpoints)
        self._commit([*checkpoints, *self._marks(None)])
        wait_until_stable(connection, *((each[0], each[3]) for each in self._marks(None)))
        return mover.moved
