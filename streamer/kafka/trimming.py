"""Reading the asset records in bounded memory.

0.1.0 stored up to 10,000 undeclared assets, of any size. Even once they are deleted, every reader passes through them
until Kafka has compacted the topic.
"""

from __future__ import annotations

from functools import cached_property

from streamer.engine.activity import UNDECLARED_BYTES
from streamer.kafka.applied import text_key
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader
from streamer.messages import keys

_KEPT_BYTES = 2 * UNDECLARED_BYTES  # More than the router keeps, so that only it decides what is listed.


class Trimmer:
    """For one reading, up to ends that were looked up beforehand. `prefix` comes before an asset's name in a key."""

    def __init__(self, connection: Connection, prefix: str = "") -> None:
        self.dropped: set[str] = set()
        """The keys that are left out, though they are still stored."""
        self._connection = connection
        self._prefix = prefix
        self._room = _KEPT_BYTES

    def after(self, records: dict[str, bytes], key: str) -> None:
        """Call it when a key has been put or deleted."""
        self.dropped.discard(key)
        if key in records:
            value = records[key] = records.pop(key)  # The latest go last.
            self._room -= len(value)
        if self._room < 0:
            self._room = _KEPT_BYTES
            if sum(map(len, records.values())) > _KEPT_BYTES:
                self._trim(records)

    def _trim(self, records: dict[str, bytes]) -> None:
        size = 0
        for key in reversed(list(records)):
            if key.startswith(self._prefix) and key not in self._ever_declared:
                size += len(records[key])
                if size > _KEPT_BYTES:
                    del records[key]
                    self.dropped.add(key)

    @cached_property
    def _ever_declared(self) -> set[str]:
        with Reader(self._connection) as reader:
            reader.add_topics(self._connection.names.definitions)
            parts = ((text_key(message) or "").split("/", 2) for message in reader.catch_up())
            return {self._prefix + each[-1] for each in parts if each[0] == keys.APPLIED_ASSET}
