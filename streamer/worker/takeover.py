"""Reading the state of shards that another worker may have been writing a moment ago."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection

from streamer.errors import KafkaTrouble
from streamer.kafka.connection import Connection
from streamer.kafka.names import Names
from streamer.kafka.restoring import read_state
from streamer.kafka.shards import mark_key, under_way
from streamer.messages import keys
from streamer.worker.membership import ShardMembership
from streamer.worker.roster import end_transaction_of

_PATIENCE_SECONDS = 1.0
_GIVE_UP_SECONDS = 60
DRAINER = "(reshard)"
"""The name under which a reshard evaluates what the workers have left."""


def drainer_id(names: Names) -> str:
    return f"{names.prefix}.evaluate.{DRAINER}"


class Takeover:
    """`on_progress` is called often with the number of records left, and may raise to call it off."""

    def __init__(
        self, connection: Connection, membership: ShardMembership, own_id: str, on_progress: Callable[[int], None]
    ) -> None:
        self._connection = connection
        self._membership = membership
        self._own_id = own_id
        self._on_progress = on_progress
        self._shards: Collection[int] = ()
        self._remaining, self._moved_at, self._has_fenced = -1, time.monotonic(), False

    def read(self, shards: Collection[int]) -> dict[int, dict[str, bytes]]:
        names = self._connection.names
        self._shards = shards
        # First, since a transaction that has sent its offsets may still commit. One that has not is fenced.
        while not self._membership.is_settled(shards, _PATIENCE_SECONDS):
            if time.monotonic() - self._moved_at > _GIVE_UP_SECONDS:
                raise KafkaTrouble("The group's offsets cannot be read, or a transaction on them does not end.")
            self._note_progress(-1)
        partitions = [(topic, shard) for topic in (names.conditions, names.partitions) for shard in shards]
        states = read_state(self._connection, partitions, self._note_progress)
        marks = (states[shard].get(mark_key(topic)) for topic, shard in partitions)
        for mark in map(keys.RESHARD.decode, filter(None, marks)):
            if mark["is_moving"] or self._own_id != drainer_id(names):
                raise under_way(mark)
        return states

    def _note_progress(self, remaining: int) -> None:
        self._on_progress(remaining)
        if remaining != self._remaining:
            self._remaining, self._moved_at = remaining, time.monotonic()
        elif not self._has_fenced and time.monotonic() - self._moved_at >= _PATIENCE_SECONDS:
            self._has_fenced = True
            self._end_open_transactions()

    def _end_open_transactions(self) -> None:
        """Kafka would, but only after their time-out. The roster misses one that died before this worker joined."""
        for writer in self._membership.departed_writers(self._shards) - {self._own_id}:
            end_transaction_of(self._connection, writer)
