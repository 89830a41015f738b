"""The ledger's entries for the assets that people are looking at. Each look reads only what is new."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from streamer.engine.ledger.entries import Entry, Fold
from streamer.errors import StreamerError
from streamer.kafka.connection import Connection
from streamer.query.ledger import fold_from

_KEPT_ASSETS = 8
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


class _Followed:
    """A thread reads, so that a page need not wait for a large ledger, or for a broker that is down."""

    def __init__(self, connection: Connection, asset: str, former_names: Mapping[str, int]) -> None:
        self._connection, self._asset, self.former_names = connection, asset, former_names
        self._fold = Fold({asset: former_names})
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
            self._fold, self._offset = Fold({self._asset: self.former_names}), None
        start = self._offset
        try:
            self._offset = fold_from(self._connection, self._fold, self._offset)
        except StreamerError as error:
            log.warning("%s", error)
            self._offset, self.keys = None, self.keys._replace(note=_BEHIND)
            return
        entries, self._read_at = self._fold.entries[self._asset], time.monotonic()
        if self._offset == start:
            return
        self.keys = AssetKeys({key: standing for key, each in entries.items() if (standing := each.standing)}, entries)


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
            if not is_reachable:
                return followed.keys._replace(note=_BEHIND)
            followed.start_reading()
        assert followed.thread is not None
        followed.thread.join(_PATIENCE_SECONDS)
        keys = followed.keys
        return keys._replace(note=keys.note or _BEHIND) if followed.thread.is_alive() else keys
