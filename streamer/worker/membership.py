"""This worker's place in the consumer group, which says what shards it owns.

The group's consumer reads nothing. Its callbacks run only inside `poll`, so a shard is never taken away mid-batch.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Collection
from contextlib import closing

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from streamer.errors import KafkaTrouble
from streamer.kafka.connection import Connection, reason
from streamer.worker.errors import CannotContinue
from streamer.worker.roster import Roster

_log = logging.getLogger("streamer.group")
_DEFAULTS = {"session.timeout.ms": 6_000, "heartbeat.interval.ms": 500, "coordinator.query.interval.ms": 1_000}

_Callback = Callable[[Collection[int]], None]


class ShardMembership:
    def __init__(self, connection: Connection, own_id: str, on_leaving: _Callback, on_removed: _Callback) -> None:
        """`on_leaving` may still commit for the shards. It is not called for those that are lost."""
        self._connection = connection
        self._topic = connection.names.signals
        self._on_leaving, self._on_removed = on_leaving, on_removed
        self._settings = {"group.id": connection.names.worker_group, "group.protocol": "classic"}
        self._consumer = connection.consumer(
            _DEFAULTS, self._settings | {"partition.assignment.strategy": "cooperative-sticky", "client.id": own_id}
        )
        self._roster = Roster(connection, own_id)
        self._roster.start()
        self.owned: set[int] = set()
        self.joined = False
        self._is_closing = False
        self.generation: object = None
        """What fences this worker's transactions. None while it has no place in the group."""
        self._consumer.subscribe([self._topic], on_assign=self._assign, on_revoke=self._revoke, on_lost=self._lose)

    def poll(self, timeout: float = 0) -> None:
        event = self._consumer.poll(timeout)
        if event is not None and (error := event.error()):
            if error.fatal() or error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise CannotContinue(f"Cannot join the group {self._settings['group.id']}: {reason(error)}.")
            _log.warning("The consumer group reports: %s", reason(error))

    def await_next_generation(self, seconds: float) -> bool:
        ended, deadline = self.generation, time.monotonic() + seconds
        while self.generation is ended and time.monotonic() < deadline:
            self.poll(0.02)
        return self.generation is not ended and self.generation is not None

    def is_settled(self, shards: Collection[int], seconds: float) -> bool:
        """Whether every transaction that has sent offsets for these shards has ended."""
        try:
            found = self._consumer.committed(self._partitions(shards), timeout=seconds)
        except KafkaException:
            return False
        return not any(each.error for each in found)

    def departed_writers(self, shards: Collection[int]) -> set[str]:
        """The transactional ids that last committed for these shards, except those of the group's members."""
        unstable = self._settings | {"isolation.level": "read_uncommitted"}
        with closing(self._connection.consumer(required=unstable)) as consumer:
            try:
                found = consumer.committed(self._partitions(shards), timeout=5)
            except KafkaException as error:
                raise KafkaTrouble(f"Cannot read the group's offsets: {reason(error)}.") from None
        return {each.metadata for each in found if each.metadata} - self._roster.members

    def close(self) -> None:
        self._is_closing = True  # Closing runs the callbacks that are due, and by then the consumer refuses calls.
        self._consumer.close()
        self._roster.close()

    def _partitions(self, shards: Collection[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, shard) for shard in shards]

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if self._is_closing:
            return
        at_end = [TopicPartition(each.topic, each.partition, OFFSET_END) for each in partitions]
        consumer.incremental_assign(at_end)
        consumer.pause(at_end)
        self.owned |= {each.partition for each in partitions}
        self.joined = True
        self._roster.note_rebalance()
        self._note_generation()

    def _revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if not self._is_closing:
            self._note_generation()
            self._on_leaving({each.partition for each in partitions})
        self._remove(partitions)

    def _lose(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        _log.warning("The group has given this worker's shards to others.")
        self._remove(partitions)
        self.generation, self.joined = None, False

    def _remove(self, partitions: list[TopicPartition]) -> None:
        shards = {each.partition for each in partitions}
        self.owned -= shards
        self._on_removed(shards)

    def _note_generation(self) -> None:
        # Taken here, not at each commit: once a session runs out, librdkafka reports no member, and Kafka
        # accepts offsets from no member unchecked.
        generation = self._consumer.consumer_group_metadata()
        self.generation = generation if self._consumer.memberid() else None
