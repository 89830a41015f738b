"""When each asset was last updated, and its latest events."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from streamer import limits, times
from streamer.messages import keys, signals

RECENT_EVENTS = 20
# A producer that makes up a name for every event must not fill the memory of the router, or of any reader.
UNDECLARED_ASSETS = 1_000
UNDECLARED_BYTES = 4 * limits.KIB * limits.KIB
_UNDECLARED_WRITES_A_SECOND = 100  # Readers pass through every record that Kafka has yet to compact.
_RECENT_BYTES = 96 * limits.KIB
# No transaction may outlast its time-out. But in a backlog, a smaller round would write each record more often.
ROUND_BYTES = 32 * limits.KIB * limits.KIB
_NEW_NAME_BYTES = 8 * limits.KIB  # Undeclared names are forgotten only between rounds, so a round takes few of them.


@dataclass(slots=True)
class _Asset:
    count: int = 0
    updated_at: int = 0
    recent: bytearray = field(default_factory=bytearray)
    """The latest events, encoded and end to end: among thousands of assets, scattered objects are slow to reach."""
    sizes: list[int] = field(default_factory=list)
    is_stored: bool = False

    def add(self, encoded_event: bytes) -> None:
        self.recent += encoded_event
        self.sizes.append(len(encoded_event))
        while len(self.sizes) > RECENT_EVENTS or (len(self.recent) > _RECENT_BYTES and len(self.sizes) > 1):
            del self.recent[: self.sizes.pop(0)]

    def encode(self) -> bytes:
        return signals.encode_activity(self.count, self.updated_at, len(self.sizes), self.recent)


class Activity:
    def __init__(self) -> None:
        self.room = ROUND_BYTES
        """Once it is below zero, the changes must be taken before more events are noted."""
        self._assets: dict[str, _Asset] = {}
        self._changed: dict[str, _Asset] = {}
        self._loaded: list[str] = []
        self._deleted: list[str] = []
        self._undeclared: OrderedDict[str, int] = OrderedDict()
        """Their sizes, the least recently updated first."""
        self._undeclared_bytes = 0
        self._unwritten: dict[str, _Asset] = {}
        """Undeclared ones that wait for their turn."""
        self._allowance = self._allowance_ends = 0

    def note(self, name: str, encoded_event: bytes, at: int) -> None:
        asset = self._changed.get(name)
        if asset is None:
            asset = self._assets.get(name)
            if asset is None:
                asset = self._assets[name] = _Asset()
                self.room -= _NEW_NAME_BYTES
            self._changed[name] = asset
            # Its further events are not counted, since a round's input has a bound of its own.
            self.room -= len(asset.recent) + len(encoded_event)
        asset.count += 1
        asset.updated_at = at
        asset.add(encoded_event)

    def updated_at(self, name: str) -> int | None:
        return self._assets[name].updated_at if name in self._assets else None

    def load(self, key: str, value: bytes) -> None:
        record = keys.ACTIVITY.decode(value, key)
        self._loaded.append(name := key.partition("/")[2])
        asset = self._assets[name] = _Asset(record["count"], record["updated_at"], is_stored=True)
        for event in record["recent"]:
            asset.add(signals.encode_event(event))

    def delete(self, stored_keys: Iterable[str]) -> None:
        """Of undeclared assets that were too many to load."""
        self._deleted += sorted(stored_keys)

    def take_changes(self, declared: Container[str], now: int) -> Iterator[tuple[str, bytes | None]]:
        """Every declared asset that has changed is among them, so that it is stored with the router's position."""
        deleted, self._deleted = self._deleted, []
        yield from ((key, None) for key in deleted)
        self._set_undeclared_apart(declared)
        yield from self._forget_oldest_undeclared(declared)
        if now >= self._allowance_ends:
            self._allowance, self._allowance_ends = _UNDECLARED_WRITES_A_SECOND, now + times.SECOND
        for name in list(islice(self._unwritten, self._allowance)):
            self._changed[name] = self._unwritten.pop(name)
            self._allowance -= 1
        changed, self._changed, self.room = self._changed, {}, ROUND_BYTES
        for name, asset in changed.items():
            asset.is_stored = True
            yield f"{keys.ACTIVITY}/{name}", asset.encode()

    def _set_undeclared_apart(self, declared: Container[str]) -> None:
        names = {name for name in chain(self._loaded, self._changed) if name not in declared}
        self._loaded.clear()
        for name in sorted(names, key=lambda name: (self._assets[name].updated_at, name)):
            size = len(name) + len(self._assets[name].recent)
            self._undeclared_bytes += size - self._undeclared.pop(name, 0)
            self._undeclared[name] = size
            if name in self._changed:
                self._unwritten[name] = self._changed.pop(name)

    def _forget_oldest_undeclared(self, declared: Container[str]) -> Iterator[tuple[str, None]]:
        while len(self._undeclared) > UNDECLARED_ASSETS or self._undeclared_bytes > UNDECLARED_BYTES:
            name, size = self._undeclared.popitem(last=False)
            self._undeclared_bytes -= size
            if name not in declared:  # It may have been declared since.
                self._unwritten.pop(name, None)
                if self._assets.pop(name).is_stored:
                    yield f"{keys.ACTIVITY}/{name}", None
