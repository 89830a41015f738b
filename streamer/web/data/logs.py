"""Reading runs' logs for any number of requests, through a few readers."""

from __future__ import annotations

import queue
from functools import partial

from streamer.errors import KafkaTrouble
from streamer.kafka.connection import Connection
from streamer.query.run_logs import LogPage, RunLogs
from streamer.query.runs import RunIndex
from streamer.web.data.following import Unavailable

_READERS = 3
_PATIENCE_SECONDS = 2  # A request that waits holds one of the server's threads.


class LogReaders:
    """Thread-safe. A reader connects when it is first used, and the one that was used last is used next."""

    def __init__(self, connection: Connection, runs: RunIndex) -> None:
        self._new = partial(RunLogs, connection, runs)
        self._idle = queue.LifoQueue[RunLogs]()
        for _ in range(_READERS):
            self._idle.put(self._new())

    def read(self, run_id: str, position: str) -> LogPage:
        try:
            reader = self._idle.get(timeout=_PATIENCE_SECONDS)
        except queue.Empty:
            raise Unavailable("The server is busy reading other logs. Try again in a moment.") from None
        try:
            return reader.read(run_id, position)
        except KafkaTrouble:
            reader.close()
            reader = self._new()
            raise
        finally:
            self._idle.put(reader)

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()
