"""A copy of the stored state, read from the topics. It needs no worker."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

from confluent_kafka import Message

from streamer import times
from streamer.engine import storage
from streamer.engine.catalogue import Catalogue, shard_of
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
from streamer.messages.stored import SlotRecord, TriggerDefinition, TriggerStatus

Key = TypeVar("Key")

_RESHARD_KEY = keys.RESHARD.encode()
STALE_AFTER = 20 * times.SECOND
"""A worker saves even an idle shard well within this."""


@dataclass(slots=True)
class StoredTrigger:
    """Records stay encoded until they are asked for: there may be millions."""

    own: dict[str, bytes] = field(default_factory=dict)
    """Its definition, status, and active and parked runs, by their whole keys."""
    readiness: dict[str, bytes] = field(default_factory=dict)
    arrivals: dict[str, dict[int, bytes]] = field(default_factory=dict)
    """By partition key and sequence. A partition is here exactly while it waits."""


class View(Closing):
    """Not thread-safe. `partitions_of` names the triggers whose partitions are read; None reads them all.

    An unpartitioned trigger's state is always read. During a reshard it raises `Resharding`, and is of no use after.
    """

    def __init__(self, connection: Connection, *, partitions_of: Iterable[str] | None = ()) -> None:
        self._names = names = connection.names
        self._wanted = None if partitions_of is None else set(partitions_of)
        self.catalogue = Catalogue()
        self.stored: defaultdict[str, StoredTrigger] = defaultdict(StoredTrigger)
        self.activity: dict[str, bytes] = {}
        self._checkpoints: dict[int, bytes] = {}
        self._slots: dict[str, bytes] = {}
        self._route: bytes | None = None
        self._open_transaction: bytes | None = None
        self._ahead: list[Message] = []
        self._trimmer: Trimmer | None = Trimmer(connection)
        self._marks: dict[tuple[str | None, int | None], bytes | None] = {}
        self._is_loaded = False
        self._reader = Reader(connection)
        try:
            offsets = self._reader.offsets
            self._partitions = offsets.partitions(names.definitions, names.assets)
            self.shards = count_shards(offsets, names)
            self._partitions += [(names.conditions, shard) for shard in range(self.shards)]
            shards = (
                range(self.shards) if self._wanted is None else {shard_of(each, self.shards) for each in self._wanted}
            )
            self._partitions += [(names.partitions, shard) for shard in shards]
            self._reader.add(offsets.starts(self._partitions))
            self._load()
            self._trimmer = None  # What follows, the router keeps within bounds.
        except BaseException:
            self.close()
            raise

    def _load(self) -> None:
        """Read partitions from their starts, where the marks of past reshards may still be."""
        self._is_loaded = False
        self.refresh()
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
        added = [(self._names.partitions, shard) for shard in {shard_of(each, self.shards) for each in self._wanted}]
        if added:
            self._partitions += added
            self._reader.add(self._reader.offsets.starts(added))
            self._load()

    def refresh(self) -> None:
        self.take(self.fetch())

    def take(self, messages: Iterable[Message]) -> None:
        definitions = []
        try:
            for message in messages:
                if message.topic() == self._names.definitions:
                    definitions.append(message)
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
        wanted = {name.encode() for name in (*self._wanted, topic)}  # A reshard's mark has the topic in that place.
        return [
            each
            for each in messages
            if each.topic() != topic or (each.key() or b"").partition(b"/")[2].partition(b"/")[0] in wanted
        ]

    def as_of(self, trigger: str | None = None) -> int | None:
        """The time up to which a trigger's state, or all of it, has taken the inputs in. None before any worker ran."""
        shards = range(self.shards) if trigger is None else [shard_of(trigger, self.shards)]
        if not all(shard in self._checkpoints for shard in shards):
            return None
        return min(keys.SHARD.decode(self._checkpoints[shard])["clock"] for shard in shards)

    def routed_until(self) -> int | None:
        return None if self._route is None else keys.ROUTE.decode(self._route)["clock"]

    def holdup(self) -> str | None:
        """A warning while a producer's open transaction hides input."""
        transaction = self._open_transaction and keys.OPEN_TRANSACTION.decode(self._open_transaction)
        # A worker that has stopped leaves the record behind.
        return describe(transaction) if transaction and times.now() - transaction["seen_at"] <= STALE_AFTER else None

    def warning(self, as_of: int | None) -> str | None:
        """Why the state of that time may not be the whole truth."""
        return self.holdup() or staleness(as_of)

    def status(self, name: str) -> TriggerStatus | None:
        """None until a worker has taken the trigger up."""
        key = f"{keys.STATUS}/{name}"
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
        """By ticket: those that hold a slot and those that wait for one, in the order they asked."""
        slots = ((ticket, keys.SLOT.decode(value)) for ticket, value in self._slots.items())
        return dict(sorted((each for each in slots if each[1]["pool"] == pool), key=lambda each: each[1]["order"]))

    def trigger_state(self, name: str, partition_keys: Iterable[str] = ()) -> TriggerState:
        """The trigger as its worker has it, with only these partitions."""
        applied, stored = self.catalogue.trigger(name), self.stored[name]
        definition = f"{keys.DEFINITION}/{name}"
        records = dict(stored.own)
        if definition not in records:
            fresh: TriggerDefinition = {
                **self.catalogue.definition_of(applied),
                "incarnation": "",
                "first_names": {},
                "former_names": [],
            }
            records = {definition: keys.DEFINITION.codec.encode(fresh)}
        if checkpoint := self._checkpoints.get(shard_of(name, self.shards)):
            records[keys.SHARD] = checkpoint
        partitions = {}
        for key in stored.readiness.keys() & set(partition_keys):
            partitions[f"{keys.READINESS}/{name}/{key}"] = stored.readiness[key]
            for sequence, value in stored.arrivals.get(key, {}).items():
                partitions[f"{keys.ARRIVAL}/{name}/{sequence}/{key}"] = value
        try:
            return storage.restore(records | partitions)[0].triggers[name]
        except keys.CorruptState:
            # A definition and its partitions are in two topics, which show a transaction a moment apart.
            return storage.restore(records)[0].triggers[name]

    def _take(self, message: Message) -> None:
        key, value = text_key(message) or "", message.value()
        kind, _, rest = key.partition("/")
        name, _, place = rest.partition("/")
        if kind in (keys.READINESS, keys.ARRIVAL):
            is_wanted = self._wanted is None or name in self._wanted or message.topic() == self._names.conditions
            if is_wanted and self._is_at_home(name, message):
                self._take_partition(self.stored[name], kind, place, value)
        elif kind == keys.ACTIVITY:
            _put(self.activity, rest, value)
            if self._trimmer:
                self._trimmer.after(self.activity, rest)
        elif kind == keys.SLOT:
            _put(self._slots, rest, value)
        elif kind == keys.ROUTE:
            self._route = value
        elif kind == keys.OPEN_TRANSACTION:
            self._open_transaction = value
        elif kind == keys.SHARD:
            _put(self._checkpoints, message.partition() or 0, value)
        elif kind == keys.RESHARD:
            self._marks[message.topic(), message.partition()] = value
        elif kind not in (
            keys.RECEIPT,
            keys.EMITTED,
            keys.SEEN_IDS,
            keys.SETTLED,
            keys.LEDGER,
            keys.LEDGER_ASSET,
            keys.RECALL,
        ):
            keys.format_of(key)  # raises if a newer release wrote it
            if self._is_at_home(name, message):
                _put(self.stored[name].own, key, value)

    def _is_mark(self, message: Message) -> bool:
        return (message.key() or b"").startswith(_RESHARD_KEY) and message.topic() != self._names.definitions

    def _is_at_home(self, trigger: str, message: Message) -> bool:
        """A shard that it has left holds its old records and their deletions, until they are compacted away."""
        return message.partition() == shard_of(trigger, self.shards)

    def _take_partition(self, stored: StoredTrigger, kind: str, place: str, value: bytes | None) -> None:
        if kind == keys.READINESS:
            _put(stored.readiness, place, value)
            return
        sequence, _, key = place.partition("/")
        if not sequence.isdecimal():
            return  # No worker wrote it.
        _put(stored.arrivals.setdefault(key, {}), int(sequence), value)
        if not stored.arrivals[key]:
            del stored.arrivals[key]


def staleness(as_of: int | None) -> str | None:
    """A warning if what is shown is not recent."""
    if as_of is None:
        return "No worker has run yet, so nothing has been evaluated. Start one: streamer worker"
    behind = times.now() - as_of
    if behind <= STALE_AFTER:
        return clock_ahead(as_of)
    return f"This is the state of {times.format_duration(behind - behind % times.SECOND)} ago. Is a worker running?"


def _put(records: dict[Key, bytes], key: Key, value: bytes | None) -> None:
    if value is None:
        records.pop(key, None)
    else:
        records[key] = value
