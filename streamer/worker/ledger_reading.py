"""Reading the ledger for the triggers that ask for history, a slice at a time between the router's rounds."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator

from confluent_kafka import Message

from streamer.engine.ledger.entries import Fold
from streamer.engine.router import Router
from streamer.errors import KafkaTrouble
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Offsets, Reader
from streamer.messages import keys
from streamer.retries import Backoff

_RECORDS_A_READ = 1_000
_log = logging.getLogger("streamer.route")


class LedgerReading:
    """Trouble with the ledger holds up only the triggers that wait for it."""

    def __init__(self, connection: Connection, router: Router, written: Offsets) -> None:
        """`written` looks up high watermarks."""
        self._connection = connection
        self._partition = (connection.names.ledger, 0)
        self._router = router
        self._written = written
        self._reader: Reader | None = None
        self._batches: Iterator[list[Message]] | None = None
        self._fold: Fold | None = None
        self._backoff = Backoff(longest=5)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = self._batches = self._fold = None

    def work(self, seconds: float) -> bool:
        """Call it only when all that the router has handed out is committed. Returns whether there is more to read."""
        recalls = self._router.recalls
        if self._fold is None and self._backoff.is_due:
            self._fold = recalls.begin_reading()
        if self._fold is None:
            return False
        try:
            if not self._read_slice(self._fold, time.monotonic() + seconds):
                return True
        except KafkaTrouble as trouble:
            _log.error("Triggers that ask for history wait until the ledger can be read. %s", trouble)
            self.close()
            recalls.abandon_reading()
            self._backoff.fail()
        else:
            self._batches = self._fold = None
            recalls.end_reading(self._router.clock)
        return False

    def _read_slice(self, fold: Fold, deadline: float) -> bool:
        """Returns whether it has reached the end."""
        # It is kept, since closing a client takes longer than a slice.
        reader = self._reader = self._reader or Reader(self._connection, wait_ms=20, lean=True)
        if self._batches is None:
            ends = self._written.ends([self._partition])
            reader.add(self._written.starts(ends))
            self._batches = reader.batches(ends, most=_RECORDS_A_READ)
            return False
        for batch in self._batches:
            with keys.reading_state():
                fold.take([(message.key() or b"", message.value()) for message in batch])
            if time.monotonic() >= deadline:
                return False
        reader.remove([self._partition])
        return True
