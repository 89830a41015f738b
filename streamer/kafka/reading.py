"""Reading partitions by hand, outside any group."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, Message, TopicPartition

from streamer import times
from streamer.errors import KafkaTrouble
from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.kafka.errors import NoAnswer, kafka_trouble
from streamer.kafka.names import Partition

_REQUEST_SECONDS = 10
_STALL_SECONDS = 60
_BATCH = 5_000
ONE_PARTITION_WAIT_MS = 500
"""For a reader that follows one partition. Any record ends the wait, and no partition is added behind it."""
LEAN = {"queued.min.messages": _BATCH, "max.partition.fetch.bytes": 262_144}
"""Settings that fetch little ahead. A record takes some hundreds of bytes in memory, however short it is."""


class OffsetGone(KafkaTrouble):
    """The position to read from is no longer in the log."""

    def __init__(self, partition: Partition) -> None:
        super().__init__(f"{partition[0]} [{partition[1]}] no longer holds the offset that was to be read next.")
        self.partition = partition


def origin(message: Message) -> tuple[str, int, int]:
    """Topic, partition and offset, which only error events lack."""
    return message.topic(), message.partition(), message.offset()  # type: ignore[return-value]


def appended_at(message: Message) -> int:
    return message.timestamp()[1] * times.MILLISECOND


class Offsets:
    """Looks offsets up. Its client reads no records, because a request would wait behind a reader's long poll."""

    def __init__(
        self, connection: Connection, isolation: str = "read_committed", *, borrowed: Consumer | None = None
    ) -> None:
        """It uses a `borrowed` client until `give_back`, and makes its own only if it is needed after that."""
        self._connection = connection
        self._isolation = isolation
        self._borrowed = borrowed
        self._own: Consumer | None = None

    def give_back(self) -> None:
        self._borrowed = None

    @property
    def _consumer(self) -> Consumer:
        if self._borrowed is not None:
            return self._borrowed
        if self._own is None:
            self._own = self._connection.consumer(required={"isolation.level": self._isolation})
        return self._own

    def partitions(self, *topics: str) -> list[Partition]:
        return [(topic, number) for topic in topics for number in self._connection.partitions(self._consumer, topic)]

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._look_up(partitions, OFFSET_BEGINNING)

    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """Under read_committed, these stop at the first transaction that is still open."""
        return self._look_up(partitions, OFFSET_END)

    def latest(self, partitions: Iterable[Partition], count: int) -> dict[Partition, int]:
        """Where each partition's last `count` offsets start."""
        starts = self.starts(partitions)
        return {partition: max(starts[partition], end - count) for partition, end in self.ends(starts).items()}

    def since(self, partitions: Iterable[Partition], instant: int) -> dict[Partition, int]:
        ends = self.ends(partitions)
        found = self._look_up(ends, max(0, instant // times.MILLISECOND))
        return {partition: offset if offset >= 0 else ends[partition] for partition, offset in found.items()}

    def close(self) -> None:
        if self._own is not None:
            self._own.close()

    def _look_up(self, partitions: Iterable[Partition], which: int) -> dict[Partition, int]:
        wanted = [TopicPartition(topic, number, which) for topic, number in partitions]
        deadline = time.monotonic() + _REQUEST_SECONDS
        while wanted:
            try:
                found = self._consumer.offsets_for_times(wanted, timeout=_REQUEST_SECONDS)
                if failed := next((each.error for each in found if each.error), None):
                    raise KafkaException(failed)
                return {(each.topic, each.partition): each.offset for each in found}
            except KafkaException as error:
                if time.monotonic() > deadline:
                    self._connection.metadata(self._consumer)  # With no broker, the error is only "Unknown partition".
                    raise kafka_trouble(f"Cannot look up the offsets of {wanted[0].topic}", error) from None
                self._consumer.poll(0.1)  # A leader is being chosen, or the topic is new.
        return {}


class Reader(Closing):
    """Reads committed records from given offsets. With `strict`, an offset that is gone raises OffsetGone.

    Fetching starts at the first poll. Most readers have looked all their offsets up by then, so one client does both.
    """

    def __init__(
        self,
        connection: Connection,
        *,
        strict: bool = False,
        wait_ms: int = 100,
        lean: bool = False,
        isolation: str = "read_committed",
    ) -> None:
        self._consumer = connection.consumer(
            {"fetch.wait.max.ms": wait_ms, "queued.max.messages.kbytes": 16_384, "fetch.error.backoff.ms": 100}
            | (LEAN if lean else {}),
            {
                "enable.partition.eof": True,
                "auto.offset.reset": "error" if strict else "earliest",
                "isolation.level": isolation,
            },
        )
        self.offsets = Offsets(connection, isolation, borrowed=self._consumer)
        self._is_fetching = False
        self._reached: dict[Partition, int] = {}
        self._troubles: list[tuple[Partition, KafkaTrouble]] = []

    def close(self) -> None:
        self._consumer.close()
        self.offsets.close()

    def add(self, starts: Mapping[Partition, int]) -> None:
        if self._is_fetching:
            self._assign(starts, known={topic for topic, _ in self._reached})
        self._reached.update(starts)

    def add_topics(self, *topics: str) -> None:
        self.add(self.offsets.starts(self.offsets.partitions(*topics)))

    def remove(self, partitions: Iterable[Partition]) -> None:
        known = [partition for partition in partitions if self._reached.pop(partition, None) is not None]
        if self._is_fetching:
            self._consumer.incremental_unassign([TopicPartition(*partition) for partition in known])
        self._troubles = [(partition, trouble) for partition, trouble in self._troubles if partition not in known]

    def pause(self, partition: Partition, paused: bool) -> None:
        self._start_fetching()
        (self._consumer.pause if paused else self._consumer.resume)([TopicPartition(*partition)])

    def poll(self, timeout: float, most: int = _BATCH) -> list[Message]:
        """What is at hand, after waiting for the first record only."""
        self._start_fetching()
        records = []
        if not self._troubles and (first := self._consumer.poll(timeout)) is not None:
            messages = [first, *self._consumer.consume(most, 0)]
            records = [message for message in messages if not message.error() or self._note_event(message)]
        # Positions have passed the records that came with an error, so it waits until they are handed out.
        if self._troubles and not records:
            raise self._troubles.pop(0)[1]
        return records

    def positions(self) -> dict[Partition, int]:
        """The next offset of each partition. It passes transaction markers, which are never handed out."""
        assigned = [TopicPartition(*partition) for partition in self._reached] if self._is_fetching else []
        for each in self._consumer.position(assigned):
            partition = (each.topic, each.partition)
            self._reached[partition] = max(self._reached[partition], each.offset)
        return dict(self._reached)

    def catch_up(
        self, ends: Mapping[Partition, int] | None = None, on_progress: Callable[[int], None] | None = None
    ) -> Iterator[Message]:
        """Every record before `ends` (by default, the ends now), and maybe later ones.

        `on_progress` is told often how many offsets remain, even while nothing comes.
        """
        for batch in self.batches(ends, on_progress):
            yield from batch

    def between(self, starts: Mapping[Partition, int], ends: Mapping[Partition, int]) -> Iterator[Message]:
        """Reads just these stretches, and leaves whatever the reader was reading."""
        self.remove(list(self._reached))
        unread = {partition: ends[partition] for partition, start in starts.items() if start < ends[partition]}
        self.add({partition: starts[partition] for partition in unread})
        for batch in self.batches(unread):
            if done := [partition for partition, position in self.positions().items() if position >= ends[partition]]:
                self.remove(done)
                for partition in done:
                    del unread[partition]
                batch = [message for message in batch if origin(message)[2] < ends[origin(message)[:2]]]
            yield from batch

    def batches(
        self,
        ends: Mapping[Partition, int] | None = None,
        on_progress: Callable[[int], None] | None = None,
        most: int = _BATCH,
    ) -> Iterator[list[Message]]:
        """Reads as `catch_up` does, but the caller may stop after any batch and read on later."""
        ends = self.offsets.ends(self._reached) if ends is None else ends
        before, moved_at = -1, time.monotonic()
        while remaining := self._remaining(ends):
            if on_progress:
                on_progress(remaining)
            if remaining != before:
                before, moved_at = remaining, time.monotonic()
            elif time.monotonic() - moved_at > _STALL_SECONDS:
                raise NoAnswer(
                    f"Reading {next(iter(ends))[0]} made no progress for {_STALL_SECONDS} s: "
                    "a broker is down, or a transaction is still open."
                )
            yield self.poll(0.02, most)
        if self._troubles:
            raise self._troubles.pop(0)[1]

    def _start_fetching(self) -> None:
        if self._reached and not self._is_fetching:
            self._assign(self._reached, known=set())
            self.offsets.give_back()
            self._is_fetching = True

    def _assign(self, starts: Mapping[Partition, int], known: set[str]) -> None:
        for topic in {topic for topic, _ in starts} - known:
            with suppress(KafkaException):  # Without metadata at hand, the first fetch often waits for a second.
                self._consumer.list_topics(topic, timeout=1)
        self._consumer.incremental_assign([TopicPartition(*partition, offset) for partition, offset in starts.items()])

    def _remaining(self, ends: Mapping[Partition, int]) -> int:
        positions = self.positions()
        return sum(max(0, end - positions[partition]) for partition, end in ends.items())

    def _note_event(self, message: Message) -> bool:
        error = message.error()
        assert error is not None
        topic, number, offset = origin(message)
        if error.code() == KafkaError._PARTITION_EOF:
            if (topic, number) in self._reached:
                self._reached[topic, number] = max(self._reached[topic, number], offset)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            self._troubles.append(((topic, number), OffsetGone((topic, number))))
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # The group is not used.
            is_refused = error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
            advice = f"Give this client's principal the Read ACL on {topic}." if is_refused else ""
            trouble = kafka_trouble(f"Cannot read {topic or 'from Kafka'}", error, advice)
            self._troubles.append(((topic, number), trouble))
        return False
