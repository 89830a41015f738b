"""Which of the runners that have a watch carries it out. This only spares them work: the ledger keeps them apart."""

from __future__ import annotations

from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.query.watch_reports import REPORTS_PARTITION
from streamer.runner.membership import GROUP_DEFAULTS, check_group_error

_REQUIRED = {
    "partition.assignment.strategy": "cooperative-sticky",  # A runner that joins does not take the turn away.
    "max.poll.interval.ms": 3_600_000,  # A listing may be long.
}


class Turn(Closing):
    """It is whoever's the group gives the first partition of `state.watches`. Nothing is read from it."""

    def __init__(self, connection: Connection, group: str) -> None:
        self._group = group
        self._consumer = connection.consumer(GROUP_DEFAULTS, {"group.id": group, **_REQUIRED})
        self.is_mine = False
        try:
            connection.partitions(self._consumer, connection.names.watches)
        except BaseException:
            self.close()
            raise
        self._consumer.subscribe([connection.names.watches], on_assign=self._gain, on_revoke=self._lose)

    def poll(self, seconds: float) -> None:
        if (message := self._consumer.poll(seconds)) is not None and (error := message.error()):
            check_group_error(error, self._group)

    def close(self) -> None:
        self._consumer.close()

    def _gain(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign([TopicPartition(each.topic, each.partition, OFFSET_END) for each in partitions])
        consumer.pause(partitions)
        self.is_mine |= any(each.partition == REPORTS_PARTITION for each in partitions)

    def _lose(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.is_mine &= all(each.partition != REPORTS_PARTITION for each in partitions)
