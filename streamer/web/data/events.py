"""The latest events of all assets, beyond the few that the workers remember."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import chain
from operator import itemgetter

from streamer import limits
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingTopic
from streamer.kafka.reading import Reader
from streamer.messages.records import RoutedEvent
from streamer.query.retained import read_event

KEPT_EVENTS = 100_000
_KEPT_BYTES = 64 * limits.KIB * limits.KIB

CountedFor = Callable[[str], tuple[str, ...]]
"""The assets that a written name stands for. Each revision of the definitions has a function of its own."""


class _Spellings:
    """The names written for each asset, so that a page need not look at every name that was ever made up."""

    def __init__(self, counted_for: CountedFor, written: Collection[str]) -> None:
        self.counted_for = counted_for
        self.of: dict[str, set[str]] = {}
        """An asset's own name is left out, which is all that most undeclared ones have."""
        for name in written:
            self.add(name)

    def add(self, written: str) -> None:
        for asset in self.counted_for(written):
            if asset != written:
                self.of.setdefault(asset, set()).add(written)

    def remove(self, written: str) -> None:
        for asset in self.counted_for(written):
            self.of.get(asset, set()).discard(written)
            if not self.of.get(asset, True):
                del self.of[asset]


class EventLog:
    def __init__(
        self,
        connection: Connection,
        event_topics: Callable[[], Collection[str]],
        naming: Callable[[], CountedFor | None],
    ) -> None:
        self._connection, self._event_topics, self._naming = connection, event_topics, naming
        self._index: _Spellings | None = None
        self._reader = Reader(connection)
        self._lock = threading.Lock()
        self._order: deque[str] = deque()
        self._by_asset: dict[str, deque[RoutedEvent]] = {}
        """By the name that their producer wrote, since definitions change what that stands for."""
        self._bytes = 0

    def close(self) -> None:
        self._reader.close()

    def refresh(self) -> None:
        reader, offsets = self._reader, self._reader.offsets
        partitions = offsets.partitions(self._connection.names.events)
        for topic in self._event_topics():
            with suppress(MissingTopic):
                partitions += offsets.partitions(topic)
        # It skips what it would only forget, so that it keeps up with any producer.
        positions, starts = reader.positions(), offsets.latest(partitions, KEPT_EVENTS)
        if behind := {partition: start for partition, start in starts.items() if positions.get(partition, -1) < start}:
            reader.remove(behind)
            reader.add(behind)
        for message in reader.catch_up(offsets.ends(partitions)):
            if event := read_event(self._connection, message):
                with self._lock:
                    self._keep(event)
        counted_for = self._naming()
        if counted_for and not (self._index and self._index.counted_for is counted_for):
            self._index = _Spellings(counted_for, self._by_asset)  # Only this thread changes them.

    def events(self, asset: str, counted_for: CountedFor) -> list[RoutedEvent]:
        """Oldest first."""
        with self._lock:
            index = self._index
            is_indexed = index and index.counted_for is counted_for  # It lags a change of definitions.
            names = [asset, *sorted(index.of.get(asset, ()))] if index and is_indexed else self._by_asset
            found = [list(self._by_asset.get(name, ())) for name in names if asset in counted_for(name)]
        return sorted(chain.from_iterable(found), key=itemgetter("arrived_at"))

    def _keep(self, event: RoutedEvent) -> None:
        self._order.append(event["asset"])
        if self._index and event["asset"] not in self._by_asset:
            self._index.add(event["asset"])
        self._by_asset.setdefault(event["asset"], deque()).append(event)
        self._bytes += _size(event)
        while len(self._order) > KEPT_EVENTS or self._bytes > _KEPT_BYTES:
            events = self._by_asset[name := self._order.popleft()]
            self._bytes -= _size(events.popleft())
            if not events:
                del self._by_asset[name]
                if self._index:
                    self._index.remove(name)


def _size(event: RoutedEvent) -> int:
    return len(event["asset"]) + len(event["extra"]) + len(event["source"] or "")
