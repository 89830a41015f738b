"""The ledger's entries for the assets that people are looking at. Each look reads only what is new."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from streamer.engine.ledger.entries import Entry, Fold, Stamped
from streamer.errors import StreamerError
from streamer.kafka.connection import Connection
from streamer.query.ledger import fold_from

_KEPT_ASSETS = 8
_KEPT_KEYS = 500_000  # Of all assets together, unless one alone has more. A key takes about 400 bytes.
_KEPT_SECONDS = 600  # After much longer, compaction may have removed the record that ends a doubt.
_PATIENCE_SECONDS = 3
_READING = "The ledger is still being read, so its keys are not shown yet."
_BEHIND = "The ledger could not be read to its end just now, so its keys may be out of date."

log = logging.getLogger("streamer.web")


class AssetKeys(NamedTuple):
    standings: Mapping[str, str] = {}
    """Events that had no key are under the empty one."""
    entries: Mapping[str, Entry] = {}
    """They may be newer than the standings, and change while they are used, so only look keys up."""
    is_known: bool = True
    note: str | None = None


class _Standings(Fold):
    """The fold of one asset. It works out only the standings that records have touched."""

    def __init__(self, asset: str, former_names: Mapping[str, int]) -> None:
        super().__init__({asset: former_names})
        self._asset = asset
        self._standings: dict[str, str] = {}
        self._touched: dict[str, None] = {}

    def keys(self) -> AssetKeys:
        entries = self.entries[self._asset]
        if self._touched:
            self._standings = standings = dict(self._standings)  # Pages are still reading the old ones.
            for key in self._touched:
                if key in entries and (standing := entries[key].standing):
                    standings[key] = standing
                else:
                    standings.pop(key, None)
            self._touched = {}
        return AssetKeys(self._standings, entries)

    def _take(self, word: str, asset: str, until: int, whole_key: str, value: bytes | None) -> None:
        super()._take(word, asset, until, whole_key, value)
        self._touched[key := whole_key.split("\0")[1]] = None
        # Pages ask only when an event came, and its `extra` may be large.
        if (entry := self.entries[asset].get(key)) and entry.event.value:
            entry.event = Stamped(entry.event.at, entry.event.order, b"")


class _Followed:
    """A thread reads, so that a page need not wait for a large ledger, or for a broker that is down."""

    def __init__(self, connection: Connection, asset: str, former_names: Mapping[str, int]) -> None:
        self._connection, self._asset, self.former_names = connection, asset, former_names
        self._fold = _Standings(asset, former_names)
        self._offset: int | None = None
        self._read_at = time.monotonic()
        self.keys = AssetKeys(is_known=False, note=_READING)
        self.thread: threading.Thread | None = None

    def start_reading(self) -> None:
        if not (self.thread and self.thread.is_alive()):
            self.thread = threading.Thread(target=self._read, name="reading the ledger", daemon=True)
            self.thread.start()

    def _read(self) -> None:
        if self._offset is None or time.monotonic() - self._read_at > _KEPT_SECONDS:
            self._fold, self._offset = _Standings(self._asset, self.former_names), None
        try:
            self._offset = fold_from(self._connection, self._fold, self._offset)
        except StreamerError as error:
            log.warning("%s", error)
            self._offset, self.keys = None, self.keys._replace(note=_BEHIND)
            return
        self.keys, self._read_at = self._fold.keys(), time.monotonic()


class LedgerKeys:
    """Thread-safe."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._followed: dict[str, _Followed] = {}

    def of(self, asset: str, former_names: Mapping[str, int], *, is_reachable: bool) -> AssetKeys:
        with self._lock:
            followed = self._followed.pop(asset, None)
            if followed is None or followed.former_names != former_names:
                followed = _Followed(self._connection, asset, former_names)
            self._followed = dict([*self._followed.items(), (asset, followed)][-_KEPT_ASSETS:])
            while len(self._followed) > 1 and self._count_keys() > _KEPT_KEYS:
                del self._followed[next(iter(self._followed))]
            if not is_reachable:
                return followed.keys._replace(note=_BEHIND)
            followed.start_reading()
        assert followed.thread is not None
        followed.thread.join(_PATIENCE_SECONDS)
        keys = followed.keys
        return keys._replace(note=keys.note or _BEHIND) if followed.thread.is_alive() else keys

    def _count_keys(self) -> int:
        return sum(len(each.keys.entries) for each in self._followed.values())
