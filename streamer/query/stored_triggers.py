"""Each trigger's stored records. They stay encoded until they are asked for: there may be millions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, filterfalse
from typing import TypeVar

from streamer.engine.catalogue import Catalogue
from streamer.engine.partition_records import encode_partition
from streamer.engine.settled import Settled
from streamer.messages import keys
from streamer.messages.stored import SettledBlock

Key = TypeVar("Key")


class ReadinessRecords(Mapping[str, bytes]):
    """Maps partition keys to their records. A settled partition is unpacked each time that its record is asked for."""

    def __init__(self) -> None:
        self.live: dict[str, bytes] = {}
        """Those that are not packed. All that wait, have failed, are late or have an unfinished run are among them."""
        self.block_changes = 0
        self._blocks: dict[str, SettledBlock] = {}
        self._settled = Settled()
        self._undecoded: dict[str, bytes | None] = {}

    def take_block(self, lowest: str, value: bytes | None) -> None:
        """The topic may hold many versions of a block, and only the last is worth decoding."""
        self._undecoded[lowest] = value
        self.block_changes += 1

    @property
    def blocks(self) -> Mapping[str, SettledBlock]:
        """The settled partitions. A block that changes is replaced by another object."""
        self._decode()
        return self._blocks

    def __getitem__(self, key: str) -> bytes:
        if key in self.live:
            return self.live[key]
        if partition := self._decode().get(key):
            return encode_partition(partition)
        raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        return key in self.live or (isinstance(key, str) and key in self._decode())

    def __iter__(self) -> Iterator[str]:
        return chain(filterfalse(self.live.__contains__, self._decode()), self.live)

    def __len__(self) -> int:
        return len(self.live) + len(self._decode())

    def _decode(self) -> Settled:
        while self._undecoded:
            lowest, value = self._undecoded.popitem()
            block = None if value is None else keys.SETTLED.decode(value)
            self._settled.load(lowest, block)
            if block:
                self._blocks[lowest] = block
            else:
                self._blocks.pop(lowest, None)
        return self._settled


@dataclass(slots=True)
class StoredTrigger:
    own: dict[str, bytes] = field(default_factory=dict)
    """Its definition, status, and active and parked runs, by their whole keys. Those have its id."""
    readiness: ReadinessRecords = field(default_factory=ReadinessRecords)
    arrivals: dict[str, dict[int, bytes]] = field(default_factory=dict)
    """The waiting events, by partition key and sequence. A partition is here exactly while it waits.

    Several partitions may have the same record, from which `own_record` makes that of each.
    """
    shared: dict[str, bytes] = field(default_factory=dict)
    """Those records, by the sequence in their keys."""
    _ready: set[str] | None = None

    def count_ready(self) -> int:
        """How many partitions are only held back. From the first call on, the count follows the records."""
        if self._ready is None:
            self._ready = {key for key in self.arrivals if _is_ready(self.readiness.live.get(key))}
        return len(self._ready)

    def take_partition(self, word: str, place: str, value: bytes | None) -> None:
        """`place` is what follows the trigger in the record's key."""
        if word == keys.READINESS:
            put(self.readiness.live, place, value)
            if self._ready is not None:
                (self._ready.add if _is_ready(value) else self._ready.discard)(place)
        elif word == keys.SETTLED:
            self.readiness.take_block(place, value)
        elif not (sequence := place.partition("/")[0]).isdecimal():
            return  # No worker wrote it.
        elif word == keys.SHARED:
            before, after = self.shared.get(sequence), _places(sequence, value)
            put(self.shared, sequence, value)
            for key, number in _places(sequence, before).items():
                # One that has left may have a record of its own by now.
                if key not in after and self.arrivals.get(key, {}).get(number) is before:
                    self._put_arrival(key, number, None)
            for key, number in after.items():
                self._put_arrival(key, number, value)
        else:
            self._put_arrival(place.partition("/")[2], int(sequence), value)

    def partitions_of(self, word: str, place: str, value: bytes | None) -> list[str]:
        """The keys of the partitions that a record is about to change, unless it is a block of settled ones."""
        if word != keys.SHARED:
            return [place if word == keys.READINESS else place.partition("/")[2]]
        return [*_places(place, self.shared.get(place)), *_places(place, value)] if place.isdecimal() else []

    def _put_arrival(self, key: str, sequence: int, value: bytes | None) -> None:
        put(self.arrivals.setdefault(key, {}), sequence, value)
        if not self.arrivals[key]:
            del self.arrivals[key]


class StoredTriggers(Mapping[str, StoredTrigger]):
    """Maps triggers' present names to their records. A trigger of which nothing is stored has no records."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self.by_id: defaultdict[str, StoredTrigger] = defaultdict(StoredTrigger)

    def __getitem__(self, name: str) -> StoredTrigger:
        return self.by_id[self._catalogue.id_of(name)]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._catalogue.id_of(name) in self.by_id

    def __iter__(self) -> Iterator[str]:
        return iter([self._catalogue.name_of(id) for id in self.by_id])

    def __len__(self) -> int:
        return len(self.by_id)


def _places(sequence: str, shared: bytes | None) -> dict[str, int]:
    """The arrival's own sequence in each partition that shares a record."""
    if shared is None:
        return {}
    record = keys.SHARED.decode(shared)
    return {key: int(sequence) + step for key, step in zip(record["partition_keys"], record["steps"], strict=True)}


def _is_ready(record: bytes | None) -> bool:
    return record is not None and bool(keys.READINESS.decode(record)["ready_order"])


def put(records: dict[Key, bytes], key: Key, value: bytes | None) -> None:
    if value is None:
        records.pop(key, None)
    else:
        records[key] = value
