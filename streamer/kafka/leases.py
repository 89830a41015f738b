"""Following the leases topic."""

from __future__ import annotations

from collections.abc import Iterable

from confluent_kafka import Message

from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader, appended_at
from streamer.messages.leases import SILENCE, LeaseTable


class LeaseReader(Closing):
    """Not thread-safe. `table` starts with the topic's last records, `reach` microseconds of them.

    Raises MissingTopic in a deployment that has not been applied since it was upgraded.
    """

    def __init__(self, connection: Connection, reach: int = 2 * SILENCE, wait_ms: int = 100) -> None:
        self.table = LeaseTable()
        self.reader = Reader(connection, wait_ms=wait_ms, lean=True)
        try:
            self._start(connection.names.leases, reach)
        except BaseException:
            self.close()
            raise

    def poll(self, timeout: float = 0) -> LeaseTable:
        return self._take(self.reader.poll(timeout))

    def catch_up(self) -> LeaseTable:
        return self._take(self.reader.catch_up())

    def close(self) -> None:
        self.reader.close()

    def _start(self, topic: str, reach: int) -> None:
        offsets = self.reader.offsets
        partition = offsets.partitions(topic)[0]
        starts, ends = offsets.latest([partition], 1), offsets.ends([partition])
        # The reach counts from the last record, since this machine's clock may not agree with the broker's.
        if last := max(map(appended_at, self.reader.between(starts, ends)), default=0):
            starts = offsets.since([partition], last - reach)
        self.reader.remove([partition])
        self.reader.add(starts)
        self.catch_up()

    def _take(self, messages: Iterable[Message]) -> LeaseTable:
        for message in messages:
            self.table.take(message.key(), message.value(), appended_at(message))
        return self.table
