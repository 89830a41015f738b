"""This worker's place in the consumer group, which says what shards it owns.

The group's consumer reads nothing. Its callbacks run only inside `poll`, so a shard is never taken away mid-batch.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Collection

from streamer.errors import KafkaTrouble
from streamer.kafka.connection import Connection
from streamer.kafka.groups import GroupConsumer, GroupRefused
from streamer.kafka.names import Partition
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
        self._group = connection.names.worker_group
        self._consumer = GroupConsumer(
            connection, self._group, reads=False, defaults=_DEFAULTS, required={"client.id": own_id}
        )
        self._roster = Roster(connection, own_id)
        self._roster.start()
        self.owned: set[int] = set()
        self.joined = False
        self._consumer.subscribe([self._topic], self._assign, self._revoke, self._lose)

    @property
    def generation(self) -> object:
        """What fences this worker's transactions. It is None while the worker has no place in the group."""
        return self._consumer.generation

    def poll(self, timeout: float = 0) -> None:
        try:
            self._consumer.poll(timeout)
        except GroupRefused as refusal:
            raise CannotContinue(str(refusal)) from None

    def await_next_generation(self, seconds: float) -> bool:
        ended, deadline = self.generation, time.monotonic() + seconds
        while self.generation is ended and time.monotonic() < deadline:
            self.poll(0.02)
        return self.generation is not ended and self.generation is not None

    def is_settled(self, shards: Collection[int], seconds: float) -> bool:
        """Whether every transaction that has sent offsets for these shards has ended."""
        try:
            self._consumer.committed(self._partitions(shards), seconds)
        except KafkaTrouble:
            return False
        return True

    def departed_writers(self, shards: Collection[int]) -> set[str]:
        """The transactional ids that last committed for these shards, except those of the group's members."""
        unstable = {"isolation.level": "read_uncommitted"}
        with GroupConsumer(self._connection, self._group, reads=False, required=unstable) as outsider:
            found = outsider.committed(self._partitions(shards), timeout=5)
        return {each.metadata for each in found.values() if each.metadata} - self._roster.members

    def close(self) -> None:
        self._consumer.close()
        self._roster.close()

    def _partitions(self, shards: Collection[int]) -> list[Partition]:
        return [(self._topic, shard) for shard in shards]

    def _assign(self, partitions: list[Partition]) -> None:
        self.owned |= {shard for _, shard in partitions}
        self.joined = True
        self._roster.note_rebalance()

    def _revoke(self, partitions: list[Partition]) -> None:
        if not self._consumer.is_closing:
            self._on_leaving({shard for _, shard in partitions})
        self._remove(partitions)

    def _lose(self, partitions: list[Partition]) -> None:
        _log.warning("The group has given this worker's shards to others.")
        self._remove(partitions)
        self.joined = False

    def _remove(self, partitions: list[Partition]) -> None:
        shards = {shard for _, shard in partitions}
        self.owned -= shards
        self._on_removed(shards)
