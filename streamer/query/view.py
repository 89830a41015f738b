"""A copy of the stored state, read from the topics. It needs no worker."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from confluent_kafka import Message

from streamer import times
from streamer.engine import storage
from streamer.engine.catalogue import Catalogue, shard_of
from streamer.engine.partition_records import own_record
from streamer.engine.pools import place_in_queue
from streamer.engine.trigger import TriggerState
from streamer.kafka.applied import take_definitions, text_key
from streamer.kafka.clocks import clock_ahead
from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.kafka.open_transactions import describe
from streamer.kafka.reading import Reader
from streamer.kafka.shards import count_shards, resharded, under_way
from streamer.kafka.trimming import Trimmer
from streamer.messages import keys
from streamer.messages.stored import CompletenessRecord, LedgerStatus, SlotRecord, TriggerDefinition, TriggerStatus
from streamer.query.renames import Renames
from streamer.query.stored_triggers import StoredTriggers, put

_RESHARD_KEY = keys.RESHARD.encode()
_OF_PARTITIONS = (keys.READINESS, keys.ARRIVAL, keys.SHARED, keys.SETTLED)
STALE_AFTER = 20 * times.SECOND
"""A worker saves even an idle shard well within this."""


class View(Closing):
    """Not thread-safe. `partitions_of` names the triggers whose partitions are read; None reads them all.

    An unpartitioned trigger's state is always read. During a reshard it raises `Resharding`, and is of no use after.
    Callers give triggers' names, though state is stored under their ids.
    """

    def __init__(self, connection: Connection, *, partitions_of: Iterable[str] | None = ()) -> None:
        self._names = names = connection.names
        self._wanted = None if partitions_of is None else set(partitions_of)
        self._wanted_ids: set[str] = set()
        self.catalogue = Catalogue()
        self.renames = Renames()
        self.stored = StoredTriggers(self.catalogue)
        self.activity: dict[str, bytes] = {}
        self._checkpoints: dict[int, bytes] = {}
        self._lags: dict[str, bytes] = {}
        self._slots: dict[str, bytes] = {}
        self._ledger: bytes | None = None
        self._ledger_assets: dict[str, bytes] = {}
        self._completeness: dict[str, bytes] = {}
        self._route: bytes | None = None
        self._open_transaction: bytes | None = None
        self._ahead: list[Message] = []
        self._trimmer: Trimmer | None = Trimmer(connection)
        self._marks: dict[tuple[str | None, int | None], bytes | None] = {}
        self._is_loaded = False
        # Adding partitions waits for the fetch in hand. A view of them all adds none, and stays open for long.
        self._reader = Reader(connection, wait_ms=100 if partitions_of is None else 10)
        try:
            offsets = self._reader.offsets
            self._partitions = offsets.partitions(names.definitions, names.assets)
            self.shards = count_shards(offsets, names)
            self._partitions += [(names.conditions, shard) for shard in range(self.shards)]
            if self._wanted is None:
                self._partitions += [(names.partitions, shard) for shard in range(self.shards)]
            self._reader.add(offsets.starts(self._partitions))
            self._load()
            self._trimmer = None  # What follows, the router keeps within bounds.
        except BaseException:
            self.close()
            raise

    def _load(self) -> None:
        """Read partitions from their starts, where the marks of past reshards may still be."""
        self._is_loaded = False
        self.take(self.fetch())
        while self._add_wanted():
            self.take(self.fetch())
        if mark := next(filter(None, self._marks.values()), None):
            raise under_way(keys.RESHARD.decode(mark))
        if self._marks and count_shards(self._reader.offsets, self._names) != self.shards:
            raise resharded()
        self._is_loaded = True

    def close(self) -> None:
        self._reader.close()

    def read_partitions_of(self, names: Iterable[str]) -> None:
        """For a view that was made with none, once its catalogue has shown which are needed."""
        assert self._wanted == set()
        self._wanted = set(names)
        if self._add_wanted():
            self._load()

    def _add_wanted(self) -> bool:
        """Only the catalogue tells which id a name has, and an `apply` may give it another. Returns whether it did."""
        ids = set(map(self.catalogue.id_of, self._wanted or ())) - self._wanted_ids
        self._wanted_ids |= ids
        if added := {(self._names.partitions, shard_of(id, self.shards)) for id in ids}:
            self._partitions += added.difference(self._partitions)
            self._ahead = [each for each in self._ahead if (each.topic(), each.partition()) not in added]
            self._reader.remove(added)
            self._reader.add(self._reader.offsets.starts(added))
        return bool(added)

    def refresh(self) -> None:
        self.take(self.fetch())
        if self._add_wanted():
            self._load()

    def take(self, messages: Iterable[Message]) -> None:
        definitions = []
        try:
            for message in messages:
                if message.topic() == self._names.definitions:
                    definitions.append(message)
                    self.renames = self.renames.after(message)
                else:
                    self._take(message)
        finally:
            take_definitions(self.catalogue, definitions)

    def fetch(self) -> Iterator[Message]:
        """What is new. Records past the end offsets wait for the next time, so no transaction is seen in part.

        It changes nothing that is shown, so other threads may use the view while this waits for Kafka.
        """
        ends = self._reader.offsets.ends(self._partitions)
        ahead, self._ahead = self._ahead, []
        for messages in chain([ahead], map(self._without_unwanted, self._reader.batches(ends))):
            for message in messages:
                if self._is_loaded and self._is_mark(message):
                    raise under_way(keys.RESHARD.decode(mark)) if (mark := message.value()) else resharded()
                if message.offset() < ends[message.topic(), message.partition()]:  # type: ignore[index,operator]
                    yield message
                else:
                    self._ahead.append(message)

    def _without_unwanted(self, messages: list[Message]) -> list[Message]:
        """Other triggers' partitions may be millions of records, so they are passed over first, and undecoded."""
        if not self._wanted:
            return messages
        topic = self._names.partitions
        wanted = {id.encode() for id in (*self._wanted_ids, topic)}  # A reshard's mark has the topic in that place.
        return [
            each
            for each in messages
            if each.topic() != topic or (each.key() or b"").partition(b"/")[2].partition(b"/")[0] in wanted
        ]

    def shard_of(self, name: str) -> int:
        return shard_of(self.catalogue.id_of(name), self.shards)

    def as_of(self, trigger: str | None = None) -> int | None:
        """The time up to which a trigger's state, or all of it, has taken the inputs in. None before any worker ran."""
        shards = range(self.shards) if trigger is None else [self.shard_of(trigger)]
        if not all(shard in self._checkpoints for shard in shards):
            return None
        ids = self._lags.keys() if trigger is None else self._lags.keys() & {self.catalogue.id_of(trigger)}
        return min([*map(self._clock_of_shard, shards), *map(self._clock_of_lagging, ids)])

    def _clock_of_shard(self, shard: int) -> int:
        return keys.SHARD.decode(self._checkpoints[shard])["clock"] if shard in self._checkpoints else 0

    def _clock_of_lagging(self, id: str) -> int:
        return keys.LAG.decode(self._lags[id])["clock"]

    def routed_until(self) -> int | None:
        return None if self._route is None else keys.ROUTE.decode(self._route)["clock"]

    def ledger_status(self) -> LedgerStatus | None:
        """None until a worker that keeps a ledger has run. Its topic may not exist before that."""
        return None if self._ledger is None else keys.LEDGER.decode(self._ledger)

    def ledger_assets(self) -> dict[str, Mapping[str, int]]:
        """The assets that the ledger has records of, each with its former names, as `Fold` takes them."""
        return {name: keys.LEDGER_ASSET.decode(value)["former_names"] for name, value in self._ledger_assets.items()}

    def completeness(self, asset: str) -> CompletenessRecord | None:
        """None if nobody has said how far the asset is complete. It goes by its canonical name."""
        record = keys.COMPLETENESS.decode(self._completeness[asset]) if asset in self._completeness else None
        return record if record and record["through"] is not None else None

    def holdup(self) -> str | None:
        """A warning while a producer's open transaction hides input, or a busy trigger is far behind its shard."""
        now, transaction = times.now(), self._open_transaction and keys.OPEN_TRANSACTION.decode(self._open_transaction)
        # A worker that has stopped leaves these records behind.
        if transaction and now - transaction["seen_at"] <= STALE_AFTER:
            return describe(transaction)
        for id in sorted(self._lags, key=self._clock_of_lagging):
            behind = now - self._clock_of_lagging(id)
            if now - self._clock_of_shard(shard_of(id, self.shards)) <= STALE_AFTER < behind:
                name = self.catalogue.name_of(id)
                return f"The trigger {name} is working through a burst, and is {_in_seconds(behind)} behind."
        return None

    def warning(self, as_of: int | None) -> str | None:
        """Why the state of that time may not be the whole truth."""
        return self.holdup() or staleness(as_of)

    def status(self, name: str) -> TriggerStatus | None:
        """None until a worker has taken the trigger up."""
        key = f"{keys.STATUS}/{self.catalogue.id_of(name)}"
        value = self.stored[name].own.get(key) if name in self.stored else None
        return None if value is None else keys.STATUS.decode(value, key)

    def waiting(self, name: str) -> Mapping[str, Mapping[int, bytes]]:
        """The arrivals of each partition that is shown as waiting."""
        arrivals, status = self.stored[name].arrivals, self.status(name)
        if not (status and status["ahead"] and (timeline := self.catalogue.plan(name).timeline)):
            return arrivals
        now = (self.as_of(name) or 0) // times.SECOND
        ahead = self.trigger_state(name, [key for key in arrivals if (timeline.end_of(key) or 0) > now]).ahead
        return {key: each for key, each in arrivals.items() if key not in ahead}

    def slots(self, pool: str) -> dict[str, SlotRecord]:
        """By ticket: those that hold a slot, and then those that wait for one, the next first."""

        def place(each: tuple[str, SlotRecord]) -> tuple[object, ...]:
            trigger = self.catalogue.triggers.get(self.catalogue.name_of(each[1]["trigger"]))
            priority = trigger["priority"] if trigger else 0
            return (0, each[1]["order"]) if each[1]["granted"] else (1, *place_in_queue(*each, priority))

        slots = ((ticket, keys.SLOT.decode(value)) for ticket, value in self._slots.items())
        return dict(sorted((each for each in slots if each[1]["pool"] == pool), key=place))

    def trigger_state(self, name: str, partition_keys: Iterable[str] = ()) -> TriggerState:
        """The trigger as its worker has it, with only these partitions. Those that are settled come unpacked."""
        applied, stored, id = self.catalogue.trigger(name), self.stored[name], self.catalogue.id_of(name)
        definition = f"{keys.DEFINITION}/{id}"
        records = dict(stored.own)
        if definition not in records:
            fresh: TriggerDefinition = {
                **self.catalogue.definition_of(applied),
                "incarnation": "",
                "first_names": {},
                "former_names": [],
            }
            records = {definition: keys.DEFINITION.codec.encode(fresh)}
        if checkpoint := self._checkpoints.get(self.shard_of(name)):
            clock = self.as_of(name) or 0
            records[keys.SHARD] = keys.SHARD.codec.encode({**keys.SHARD.decode(checkpoint), "clock": clock})
        partitions = {}
        for key in filter(stored.readiness.__contains__, partition_keys):
            partitions[f"{keys.READINESS}/{id}/{key}"] = stored.readiness[key]
            for sequence, value in stored.arrivals.get(key, {}).items():
                partitions[f"{keys.ARRIVAL}/{id}/{sequence}/{key}"] = own_record(value, key)
        try:
            return storage.restore(records | partitions)[0].triggers[id]
        except keys.CorruptState:
            # A definition and its partitions are in two topics, which show a transaction a moment apart.
            return storage.restore(records)[0].triggers[id]

    def _take(self, message: Message) -> None:
        key, value = text_key(message) or "", message.value()
        kind, _, rest = key.partition("/")
        id, _, place = rest.partition("/")
        if kind in _OF_PARTITIONS:
            is_wanted = self._wanted is None or id in self._wanted_ids or message.topic() == self._names.conditions
            if is_wanted and self._is_at_home(id, message):
                self.stored.by_id[id].take_partition(kind, place, value)
        elif kind == keys.ACTIVITY:
            put(self.activity, rest, value)
            if self._trimmer:
                self._trimmer.after(self.activity, rest)
        elif kind == keys.SLOT:
            put(self._slots, rest, value)
        elif kind == keys.ROUTE:
            self._route = value
        elif kind == keys.OPEN_TRANSACTION:
            self._open_transaction = value
        elif kind == keys.SHARD:
            put(self._checkpoints, message.partition() or 0, value)
        elif kind == keys.LAG:
            if self._is_at_home(id, message):
                put(self._lags, id, value)
        elif kind == keys.RESHARD:
            self._marks[message.topic(), message.partition()] = value
        elif kind == keys.LEDGER:
            self._ledger = value
        elif kind == keys.LEDGER_ASSET:
            put(self._ledger_assets, rest, value)
        elif kind == keys.COMPLETENESS:
            put(self._completeness, rest, value)
        elif kind not in (keys.RECEIPT, keys.EMITTED, keys.SEEN_IDS, keys.RECALL, keys.DEFERRED):
            keys.format_of(key)  # raises if a newer release wrote it
            if self._is_at_home(id, message):
                put(self.stored.by_id[id].own, key, value)

    def _is_mark(self, message: Message) -> bool:
        return (message.key() or b"").startswith(_RESHARD_KEY) and message.topic() != self._names.definitions

    def _is_at_home(self, id: str, message: Message) -> bool:
        """A shard that it has left holds its old records and their deletions, until they are compacted away."""
        return message.partition() == shard_of(id, self.shards)


def staleness(as_of: int | None) -> str | None:
    """A warning if what is shown is not recent."""
    if as_of is None:
        return "No worker has run yet, so nothing has been evaluated. Start one: streamer worker"
    behind = times.now() - as_of
    if behind <= STALE_AFTER:
        return clock_ahead(as_of)
    return f"This is the state of {_in_seconds(behind)} ago. Is a worker running?"


def _in_seconds(duration: int) -> str:
    return times.format_duration(duration - duration % times.SECOND)
