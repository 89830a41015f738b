"""Membership of a consumer group: for workers, runners, watches and alerts alike."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, Message, TopicPartition

from streamer.errors import StreamerError
from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.kafka.errors import kafka_trouble, reason
from streamer.kafka.names import Partition
from streamer.kafka.reading import LEAN

_REQUEST_SECONDS = 10
_DEFAULTS = {
    "session.timeout.ms": 10_000,  # The partitions of a member that is killed wait this long.
    "heartbeat.interval.ms": 1_000,
    "fetch.wait.max.ms": 100,
    "queued.max.messages.kbytes": 16_384,
    **LEAN,
}
_REFUSALS = (
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_GROUP_ID,
    KafkaError._FATAL,
)
_log = logging.getLogger("streamer.group")

Callback = Callable[[list[Partition]], None]


def _ignore(partitions: list[Partition]) -> None:
    pass


class GroupRefused(StreamerError):
    """The group will not have this member, and waiting could not help."""


class Committed(NamedTuple):
    """The offset is negative if the group has none."""

    offset: int
    metadata: str | None


class GroupConsumer(Closing):
    """One member of a group. It is not thread-safe. Its contract:

    - Callbacks run only inside `poll` and `close`, on the caller's thread. Between two polls, `assigned` stays as it
      is, though the group may have moved on: only `generation` can fence a write.
    - A member that `reads` gives up all its partitions at each rebalance. Its `on_assign` must call `read_from`, so
      there is one way to pick up work. It commits by hand, and nothing is ever committed for it.
    - A member that does not read uses the partitions as leases. It keeps them through a rebalance unless they move,
      and its callbacks are given only those that do.
    - `on_revoke` comes while the partitions are still this member's, so it may commit. `on_lose` comes when others may
      already have them, and then there is no `generation`.
    - `close` revokes what is assigned, with `is_closing` set, and takes nothing new.
    - `poll` raises GroupRefused, and whatever a callback raises. It logs other trouble, which librdkafka retries.
    """

    def __init__(
        self,
        connection: Connection,
        group: str,
        *,
        reads: bool,
        defaults: Mapping[str, Any] = {},
        required: Mapping[str, Any] = {},
    ) -> None:
        """It joins at `subscribe`. The user's properties override `defaults`, but not `required`."""
        self.group = group
        self.assigned: set[Partition] = set()
        self.member_id = ""
        self.generation: object = None
        """What fences a transaction that sends offsets. It is None while this member has no place in the group."""
        self.is_closing = False
        self._connection = connection
        self._reads = reads
        self.is_paused = False
        own = {"auto.offset.reset": "earliest"} if reads else {"partition.assignment.strategy": "cooperative-sticky"}
        self._consumer = connection.consumer({**_DEFAULTS, **defaults}, {"group.id": group, **own, **required})

    def require_topic(self, topic: str) -> None:
        """Raises if it cannot be used. Call this before `subscribe`, which would only wait for it."""
        self._connection.partitions(self._consumer, topic)

    def subscribe(
        self,
        topics: Iterable[str],
        on_assign: Callback = _ignore,
        on_revoke: Callback = _ignore,
        on_lose: Callback = _ignore,
    ) -> None:
        """Subscribing again makes the group rebalance."""
        self._on_assign, self._on_revoke, self._on_lose = on_assign, on_revoke, on_lose
        self._consumer.subscribe(sorted(topics), self._assign, self._revoke, self._lose)

    def read_from(self, starts: Mapping[Partition, int]) -> None:
        self.assigned = set(starts)
        self._consumer.assign([TopicPartition(*partition, offset) for partition, offset in starts.items()])

    def poll(self, timeout: float = 0) -> Message | None:
        """A record, or the end of a partition if `enable.partition.eof` is set."""
        message = self._consumer.poll(timeout)
        if message is None or (error := message.error()) is None or error.code() == KafkaError._PARTITION_EOF:
            return message
        is_unreadable = self._reads and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
        if error.fatal() or error.code() in _REFUSALS or is_unreadable:
            raise GroupRefused(f"Cannot take part in the group {self.group}: {reason(error)}.")
        _log.warning("Kafka reports of the group %s: %s.", self.group, reason(error))
        return None

    def messages(self, timeout: float, most: int) -> Iterator[Message]:
        """What is at hand, after waiting for the first only. A rebalance may come between any two."""
        for count in range(most):
            if (message := self.poll(0 if count else timeout)) is None:
                return
            yield message

    def pause(self, paused: bool) -> None:
        """Stops or resumes fetching, until the next rebalance."""
        if paused != self.is_paused:
            (self._consumer.pause if paused else self._consumer.resume)(_listed(self.assigned))
            self.is_paused = paused

    def committed(
        self, partitions: Collection[Partition], timeout: float = _REQUEST_SECONDS
    ) -> dict[Partition, Committed]:
        """Under read_committed, this waits for each transaction that has sent offsets for these partitions."""
        try:
            found = self._consumer.committed(_listed(partitions), timeout=timeout) if partitions else []
            if failed := next((each.error for each in found if each.error), None):
                raise KafkaException(failed)
        except KafkaException as error:
            raise kafka_trouble(f"Cannot read the offsets of the group {self.group}", error) from None
        return {(each.topic, each.partition): Committed(each.offset, each.metadata) for each in found}

    def commit(self, offsets: Mapping[Partition, tuple[int, str]]) -> set[Partition]:
        """Each offset has its metadata. Returns the partitions that Kafka took; try the others again later."""
        wanted = [TopicPartition(*partition, offset, metadata) for partition, (offset, metadata) in offsets.items()]
        try:
            outcomes = self._consumer.commit(offsets=wanted, asynchronous=False) if wanted else []
        except KafkaException as error:
            _log.debug("Could not commit for the group %s: %s.", self.group, reason(error))
            return set()
        return {(each.topic, each.partition) for each in outcomes if each.error is None}

    def close(self) -> None:
        self.is_closing = True
        self._consumer.close()

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if self.is_closing:  # Closing runs the callbacks that are due, and by then the consumer refuses to assign.
            return
        if not self._reads:
            at_end = [TopicPartition(each.topic, each.partition, OFFSET_END) for each in partitions]
            consumer.incremental_assign(at_end)
            consumer.pause(at_end)
            self.assigned |= set(_named(partitions))
        self._note_generation()
        self._on_assign(_named(partitions))

    def _revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if not self.is_closing:
            self._note_generation()
        self._on_revoke(_named(partitions))
        self._remove(partitions)

    def _lose(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.generation = None
        self._remove(partitions)
        self._on_lose(_named(partitions))

    def _remove(self, partitions: list[TopicPartition]) -> None:
        self.pause(False)  # A pause would outlast the assignment.
        self.assigned -= set(_named(partitions))

    def _note_generation(self) -> None:
        # It is taken here and not at each commit. Once a session runs out, librdkafka reports no member, and Kafka
        # accepts offsets from no member unchecked.
        generation = self._consumer.consumer_group_metadata()
        self.member_id = self._consumer.memberid() or ""
        self.generation = generation if self.member_id else None


def _named(partitions: list[TopicPartition]) -> list[Partition]:
    return [(each.topic, each.partition) for each in partitions]


def _listed(partitions: Iterable[Partition]) -> list[TopicPartition]:
    return [TopicPartition(*partition) for partition in partitions]
