"""Telling that Kafka has stored a record. It has only if it gave the record an offset.

A broker that knows nothing of a producer takes any batch as its first (KAFKA-15591). So a partition that is just being
made or moved may refuse one batch and take the next. librdkafka then reports both as delivered, the first without
offsets, and commits a transaction that lacks it. One request in flight would avoid that, but a transaction would then
wait for each of its partitions in turn.

Only the first records that a producer sends to a partition can be passed over like that.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Message, Producer, murmur2

from streamer.kafka.errors import CLIENT_ERRORS, reason

BY_KEY = -1

Report = Callable[[KafkaError | None, Message], None]

_POLL_SECONDS = 0.005  # It is short, since another thread's poll may take this thread's reports.


def was_passed_over(error: KafkaError | None, message: Message) -> bool:
    """It may also have been stored, by a request whose answer was lost."""
    return error is None and message.offset() is None


def deliver(
    producer: Producer, topic: str, records: Sequence[tuple[bytes, bytes | str, int]], timeout: float
) -> KafkaError | None:
    """Write each value, key and partition outside a transaction. Returns why it failed, if it did.

    A record that was passed over is sent again, after the others.
    """
    queue, reports = list(records), list[KafkaError | None]()

    def note(error: KafkaError | None, message: Message) -> None:
        if was_passed_over(error, message):
            queue.append((message.value() or b"", message.key() or b"", message.partition() or 0))
        reports.append(error)

    sent, heard, heard_at = 0, 0, time.monotonic()
    try:
        while heard < len(queue):
            try:
                while sent < len(queue):
                    producer.produce(topic, *queue[sent], on_delivery=note)
                    sent += 1
            except BufferError:
                pass  # The queue is full, and polling makes room.
            producer.poll(_POLL_SECONDS)
            if news := reports[heard:]:
                if error := next((each for each in news if each is not None), None):
                    return _cause(producer, error)
                heard, heard_at = heard + len(news), time.monotonic()
            elif time.monotonic() - heard_at > timeout:
                return KafkaError(KafkaError._TIMED_OUT, f"no answer in {timeout:g} s")
    except KafkaException as refusal:
        return _cause(producer, refusal.args[0])
    except CLIENT_ERRORS as fatal:
        return KafkaError(KafkaError._FATAL, reason(fatal))
    return None


def _cause(producer: Producer, error: KafkaError) -> KafkaError:
    """After a fatal error librdkafka says only that there was one. The next poll raises what it was."""
    if error.code() == KafkaError._FATAL:
        try:
            producer.poll(_POLL_SECONDS)
        except CLIENT_ERRORS as fatal:
            return KafkaError(KafkaError._FATAL, reason(fatal))
    return error


class FirstRecords:
    """Follows a transaction's first record to each partition. A report for every record would each need the GIL."""

    def __init__(self, partition_counts: Mapping[str, int]) -> None:
        self._counts = partition_counts
        self.begun: set[tuple[str, int]] = set()
        self.unreported = 0
        self.is_any_passed_over = False
        self.grown: set[str] = set()
        """The topics that have more partitions than was thought, so a first record may have gone unnoticed."""

    def report_for(self, topic: str, key: bytes | str | None, partition: int) -> Report | None:
        """The record's `on_delivery`, if it may be a partition's first."""
        if partition == BY_KEY and key and topic in self._counts:
            partition = murmur2(key.encode() if isinstance(key, str) else key, self._counts[topic])
        if partition != BY_KEY:
            if (topic, partition) in self.begun:
                return None
            self.begun.add((topic, partition))
            if topic in self._counts and all((topic, each) in self.begun for each in range(self._counts[topic])):
                self.begun.add((topic, BY_KEY))  # No further key need be hashed.
        self.unreported += 1
        return partial(self._note, topic, partition)

    def _note(self, topic: str, expected: int, error: KafkaError | None, message: Message) -> None:
        self.unreported -= 1
        self.is_any_passed_over |= was_passed_over(error, message)
        if error is None and expected not in (BY_KEY, message.partition()):
            self.grown.add(topic)
