"""Putting the records of every input partition into the order they were appended."""

from __future__ import annotations

import heapq
import logging
from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Message

from streamer import limits, times
from streamer.errors import KafkaTrouble
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingTopic
from streamer.kafka.names import Partition
from streamer.kafka.read_ahead import ReadAhead
from streamer.kafka.reading import Offsets, Reader
from streamer.kafka.topics import own_topics
from streamer.worker.holdups import Holdups
from streamer.worker.tolerance import Tolerance

_ROUND_RECORDS = 60_000  # In a backlog, a large round writes each asset's record once for many events.
_ROUND_BYTES = 4 * limits.KIB * limits.KIB  # One transaction may have to write this to every shard.
_STALL = 30 * times.SECOND
_LOOK_FOR_TRANSACTIONS = times.SECOND
_HELD_UP_SECONDS = 0.2
_log = logging.getLogger("streamer.route")

Input = tuple[int, Partition, Message]
"""When it arrived, where, and the record."""


class Inputs:
    def __init__(self, connection: Connection, positions: Mapping[Partition, int], tolerance: Tolerance) -> None:
        self._connection = connection
        self._names = connection.names
        self._reader = Reader(connection, strict=True, wait_ms=250)
        self._ahead = ReadAhead(self._reader)
        # A producer's open transaction hides all that follows it. Time must not move on past what is hidden.
        self.written = Offsets(connection, "read_uncommitted")
        self.holdups = Holdups(connection, self._reader.offsets, tolerance.max_transaction_wait)
        self._stored = dict(positions)
        self._tolerance = tolerance
        self.complete_until: int | None = None
        """After a round: every input from before this has been handed out. None while there is a backlog."""

    def close(self) -> None:
        self._reader.close()
        self.written.close()

    def follow(self, event_topics: Sequence[str], now: int) -> None:
        """Read these event topics beside the deployment's own, from `now` if they are new. Finds new partitions too."""
        offsets, queues = self._reader.offsets, self._ahead.queues
        own = offsets.partitions(self._names.definitions, self._names.events, self._names.control)
        wanted = list(own)
        for topic in sorted(set(event_topics) - own_topics(self._names)):  # Dead letters would go round for ever.
            try:
                wanted += offsets.partitions(topic)
            except MissingTopic:
                _log.error("The event topic %s does not exist, so it is not read.", topic)
        self._ahead.remove(queues.keys() - set(wanted))
        new = [partition for partition in wanted if partition not in queues]
        known_topics = {topic for topic, _ in [*own, *queues, *self._stored]}
        starts, ends = offsets.starts(new), self.written.ends(new)
        starts |= offsets.since([partition for partition in new if partition[0] not in known_topics], now)
        for partition in self._stored.keys() & new:
            if starts[partition] <= self._stored[partition] <= ends[partition]:
                starts[partition] = self._stored[partition]
            else:
                what = f"Input on {partition[0]} [{partition[1]}], from offset {self._stored[partition]},"
                self._tolerance.meet_deletion(what, f" from offset {starts[partition]}")
        self._ahead.add(starts)
        self._stored = {}

    def wait(self, seconds: float) -> bool:
        if self.holdups.awaited():  # What is at hand cannot be handed out, so only news is worth a round.
            self._ahead.fill(_HELD_UP_SECONDS, _ROUND_RECORDS)
            self.holdups.update(self._reader.positions())
            return not self.holdups.awaited()
        return any(self._ahead.queues.values()) or self._ahead.fill(seconds, _ROUND_RECORDS)

    def has_several_partitions(self, topic: str) -> bool:
        return (topic, 1) in self._ahead.queues

    def positions(self) -> dict[Partition, int]:
        positions = self._reader.positions()
        return positions | {each: queue[0].offset() or 0 for each, queue in self._ahead.queues.items() if queue}

    def next_round(self) -> Iterator[Input]:
        """Records that nothing unread can have come before. The caller may stop after any of them."""
        queues = self._ahead.queues
        # Append times are whole milliseconds, so a record that is still to come may bear the start of this one.
        started = times.now() // times.MILLISECOND * times.MILLISECOND
        # Whatever came before a record that is already here lies within the end offsets, whatever our own clock says.
        horizon = max([started, *(_arrival(queue[-1], started) for queue in queues.values() if queue)])
        unread = self._read_to(self.written.ends(queues), started)
        horizon = min([horizon, *(_arrival(queues[partition][-1], started) for partition in unread)])
        awaited = self.holdups.awaited()
        horizon = min([horizon, *(each["since"] - 1 for each in awaited)])

        self.complete_until = None
        # At one instant definitions go first, then events, then the statuses that follow a run's outlets.
        ranked = sorted(queues, key=lambda each: (each[0] != self._names.definitions, each[0] == self._names.control))
        streams = [_until(each, queues[each], horizon, started) for each in ranked if queues[each]]
        size = 0
        merged = streams[0] if len(streams) == 1 else heapq.merge(*streams, key=lambda each: each[0])
        for count, item in enumerate(merged):
            if count == _ROUND_RECORDS or size > _ROUND_BYTES:
                return
            size += len(queues[item[1]].popleft())
            yield item
        if not (unread or awaited):
            self.complete_until = started

    def _read_to(self, ends: Mapping[Partition, int], started: int) -> list[Partition]:
        """Read until each partition is at its end, is held up or has a backlog, and return those with a backlog."""
        queues, holdups, looked_at = self._ahead.queues, self.holdups, started
        while True:
            positions = self._reader.positions()
            holdups.update(positions)
            unread = [each for each, end in ends.items() if positions[each] < end and each not in holdups.open]
            if all(queues[partition] for partition in unread):
                if unread and sum(map(len, queues.values())) < _ROUND_RECORDS and self._ahead.fill(0, _ROUND_RECORDS):
                    continue
                return unread
            starved = [partition for partition in unread if not queues[partition]]
            if times.now() - started > _STALL:
                raise KafkaTrouble(f"Reading {starved[0][0]} makes no progress: a broker may be down.")
            if times.now() - looked_at > _LOOK_FOR_TRANSACTIONS:
                holdups.look(starved, positions)
                looked_at = times.now()
            self._ahead.fill(0.005, _ROUND_RECORDS)


def _arrival(message: Message, now: int) -> int:
    kind, milliseconds = message.timestamp()
    at = milliseconds * times.MILLISECOND
    # A record from before its topic had LogAppendTime carries any time that its producer liked.
    return at if kind == TIMESTAMP_LOG_APPEND_TIME else min(at, now)


def _until(partition: Partition, queue: deque[Message], horizon: int, now: int) -> Iterator[Input]:
    # The head is popped only once it is handed out, since a merge looks one record ahead.
    while queue and (at := _arrival(queue[0], now)) <= horizon:
        yield at, partition, queue[0]
