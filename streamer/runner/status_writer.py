"""Writing the statuses of all of a runner's jobs, in as few requests as their number allows."""

from __future__ import annotations

import queue
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from streamer.errors import KafkaTrouble
from streamer.kafka.connection import Connection
from streamer.messages.formats import RUN_STATUS
from streamer.messages.records import RunStatusRecord
from streamer.publish.sending import Sender
from streamer.supervisor import Supervisor


@dataclass
class _Write:
    record: tuple[bytes, str]
    is_leased: Callable[[], bool]
    outcome: queue.SimpleQueue[BaseException | None] = field(default_factory=queue.SimpleQueue)


class StatusWriter:
    """Thread-safe. The statuses that come while one request is under way go together in the next."""

    def __init__(self, connection: Connection, timeout: float, supervisor: Supervisor) -> None:
        self._connection = connection
        self._sender = Sender(connection, timeout, linger_ms=0)
        self._writes: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        supervisor.start("streamer-statuses", self._run)

    def write(self, status: RunStatusRecord, is_leased: Callable[[], bool]) -> None:
        """Returns once Kafka has it. The lease is checked as it is sent, since it may have waited for long."""
        value = self._connection.wire.encode(self._connection.names.control, RUN_STATUS, status)
        self._writes.put(write := _Write((value, status["trigger"]), is_leased))
        if (error := write.outcome.get()) is not None:
            raise error

    def close(self) -> None:
        """Call it once no job is left to write."""
        self._writes.put(None)

    def _run(self) -> None:
        while first := self._writes.get():
            writes = [first]
            with suppress(queue.Empty):
                while write := self._writes.get_nowait():
                    writes.append(write)
            self._send(writes)
        self._sender.close()

    def _send(self, writes: list[_Write]) -> None:
        leased, error = [], None
        for write in writes:
            if write.is_leased():
                leased.append(write)
            else:
                write.outcome.put(KafkaTrouble("A status waits for its lease to be renewed."))
        try:
            self._sender.write(self._connection.names.control, [write.record for write in leased])
        except BaseException as failure:  # Each job deals with it as it would with its own.
            error = failure
        for write in leased:
            write.outcome.put(error)
