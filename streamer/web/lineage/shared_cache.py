"""The latest value of each recent key, which servers share through a topic."""

from __future__ import annotations

import logging
from collections import OrderedDict
from typing import NamedTuple

from streamer import limits, times
from streamer.errors import KafkaTrouble
from streamer.kafka.applied import text_key
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingAcl, MissingTopic
from streamer.kafka.reading import ONE_PARTITION_WAIT_MS, Reader, appended_at
from streamer.publish.sending import Sender
from streamer.retries import Backoff

MOST_ENTRIES = 100_000
MOST_BYTES = 64 * limits.KIB * limits.KIB

log = logging.getLogger("streamer.web")


class Entry(NamedTuple):
    value: bytes
    written_at: int


class SharedCache:
    """It is not thread-safe. Without its topic, or the right to use it, it works alone, and `warning` says why."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._topic = connection.names.lineage
        self._entries: OrderedDict[str, Entry] = OrderedDict()
        self._bytes = 0
        self._unshared: set[str] = set()
        self._reader: Reader | None = None
        self._sender = Sender(connection)
        self._backoff = Backoff(5)
        self.warning: str | None = None

    def close(self) -> None:
        self._sender.close()
        reader, self._reader = self._reader, None
        if reader:
            reader.close()

    def get(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def put(self, key: str, value: bytes) -> None:
        """It holds here at once, and for the other servers after the next `sync` that succeeds."""
        self._unshared.add(key)
        self._keep(key, Entry(value, times.now()))

    @property
    def is_shared(self) -> bool:
        return not self._unshared

    def sync(self) -> None:
        """Write what was put, and read all that any server has written by now."""
        if not self._backoff.is_due:
            return
        try:
            reader = self._reader or self._open()
            self._sender.write(self._topic, [(self._entries[key].value, key) for key in self._unshared], partition=0)
            self._unshared.clear()
            for message in reader.catch_up():
                self._keep(text_key(message) or "", Entry(message.value() or b"", appended_at(message)))
            self.warning = None
        except KafkaTrouble as trouble:
            self.close()
            # An outage is waited out. These two last until somebody acts, and an upgrade must not stop publishing.
            if not isinstance(trouble, MissingTopic | MissingAcl):
                raise
            self._backoff.fail()
            self.warning = f"Only this server remembers OpenLineage runs, and only until it stops. {trouble}"
            log.warning("%s", self.warning)

    def _open(self) -> Reader:
        self._reader = reader = Reader(self._connection, wait_ms=ONE_PARTITION_WAIT_MS)
        reader.add(reader.offsets.latest(reader.offsets.partitions(self._topic)[:1], MOST_ENTRIES))
        return reader

    def _keep(self, key: str, entry: Entry) -> None:
        if former := self._entries.pop(key, None):
            self._bytes -= len(key) + len(former.value)
        self._entries[key] = entry
        self._bytes += len(key) + len(entry.value)
        while len(self._entries) > MOST_ENTRIES or self._bytes > MOST_BYTES:
            oldest, forgotten = self._entries.popitem(last=False)
            self._bytes -= len(oldest) + len(forgotten.value)
            self._unshared.discard(oldest)
