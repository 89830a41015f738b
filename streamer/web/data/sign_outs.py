"""Sessions that were ended early. Servers share them through the topic of their notes, which outlasts a session."""

from __future__ import annotations

import logging
from collections.abc import Collection
from contextlib import closing
from hashlib import sha256

from streamer.errors import StreamerError
from streamer.kafka.applied import text_key
from streamer.kafka.connection import Connection
from streamer.kafka.reading import ONE_PARTITION_WAIT_MS, Reader
from streamer.publish.sending import Sender

_KEY_PREFIX = "signed-out/"

log = logging.getLogger("streamer.web")


def mark_of(cookie: str) -> str:
    """A digest, since whoever reads the topic must not learn a cookie."""
    return _KEY_PREFIX + sha256(cookie.encode(errors="replace")).hexdigest()


def share(connection: Connection, marks: Collection[str]) -> None:
    try:
        with closing(Sender(connection)) as sender:
            sender.write(connection.names.lineage, [(b"", mark) for mark in marks], partition=0)
    except StreamerError as error:
        log.warning("Only this server knows of a sign-out, and only until it stops. %s", error)


class SignOuts:
    """Adds those of all servers to `marks`."""

    def __init__(self, connection: Connection, marks: set[str]) -> None:
        self._topic, self._marks = connection.names.lineage, marks
        self._reader = Reader(connection, wait_ms=ONE_PARTITION_WAIT_MS)

    def close(self) -> None:
        self._reader.close()

    def refresh(self) -> None:
        if not self._reader.positions():
            self._reader.add_topics(self._topic)
        for message in self._reader.catch_up():
            if (key := text_key(message) or "").startswith(_KEY_PREFIX):
                self._marks.add(key)
