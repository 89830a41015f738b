"""Writing a batch of records, and the positions that it came from, all or nothing."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from streamer.kafka.connection import Connection, KafkaTrouble, reason

BY_KEY = -1

Outgoing = tuple[str, bytes | None, bytes | str | None, int] | tuple[str, bytes | None, bytes | str | None, int, Any]
"""Topic, value, key and partition; then headers, if there are any."""

_CALL_SECONDS = 15
_DEFAULTS = {
    # Short, since a dead writer's open transaction stalls every reader until it ends.
    "transaction.timeout.ms": 10_000,
    "linger.ms": 5,
    "retry.backoff.ms": 2,
    "retry.backoff.max.ms": 200,
    "queue.buffering.max.messages": 1_000_000,
    "compression.type": "lz4",
}


class TransactionFailed(KafkaTrouble):
    """It may or may not have been committed. `refused` maps the topics that turned a record down to the reason."""

    def __init__(self, message: str, refused: dict[str, str]) -> None:
        super().__init__(message)
        self.refused = refused


class Transactor:
    """After any failure the producer is replaced, and the caller must learn the outcome from what is stored."""

    def __init__(self, connection: Connection, transactional_id: str, timeout_ms: int | None = None) -> None:
        self._connection = connection
        self._id = transactional_id
        self._defaults = _DEFAULTS | ({"transaction.timeout.ms": timeout_ms} if timeout_ms else {})
        self._producer: Producer | None = None
        self._refused: dict[str, str] = {}

    def open(self) -> None:
        """Take the id over. That fences its last holder, and ends any transaction that it left open."""
        if self._producer is not None:
            return
        required = {"transactional.id": self._id, "delivery.report.only.error": True, "on_delivery": self._note}
        self._producer = producer = self._connection.producer(self._defaults, required)
        try:
            # Without metadata, librdkafka finds the coordinator only on a slow timer.
            self._connection.metadata(producer, self._connection.names.definitions)
            _retrying(producer.init_transactions)
        except (KafkaException, KafkaTrouble) as error:
            raise self._failure(error) from None

    def prepare(self, *topics: str) -> None:
        """Fetch the topics' metadata now, and raise if one cannot be used."""
        assert self._producer is not None
        for topic in topics:
            self._connection.partitions(self._producer, topic)

    def commit(self, records: Iterable[Outgoing], offsets: Sequence[TopicPartition] = (), group: object = None) -> None:
        """With `offsets` and `group` metadata, the commit succeeds only while that group generation lasts."""
        producer = self._producer
        assert producer is not None
        self._refused = {}
        topic = ""
        try:
            producer.begin_transaction()
            for record in records:
                topic = record[0]
                if len(record) == 4:
                    producer.produce(*record)
                else:
                    producer.produce(*record[:4], headers=record[4])
            topic = ""
            if offsets:
                _retrying(lambda seconds: producer.send_offsets_to_transaction(list(offsets), group, seconds))
            _retrying(producer.commit_transaction)
        except (KafkaException, BufferError) as error:
            if topic and isinstance(error, KafkaException):
                self._note_refusal(topic, error.args[0])
            raise self._failure(error) from None

    def close(self) -> None:
        if self._producer is not None:
            producer, self._producer = self._producer, None
            with suppress(KafkaException):
                producer.purge(blocking=False)
                producer.poll(0)

    def _failure(self, error: Exception) -> TransactionFailed:
        assert self._producer is not None
        with suppress(KafkaException):  # If this fails too, the next holder of the id ends it.
            self._producer.abort_transaction(2)
        self.close()
        cause = reason(error) if isinstance(error, KafkaException) else str(error)
        return TransactionFailed(f"A transaction of {self._id} failed: {cause.rstrip('.')}.", self._refused)

    def _note(self, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            self._note_refusal(message.topic() or "", error)

    def _note_refusal(self, topic: str, error: KafkaError) -> None:
        if error.code() not in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT, KafkaError._STATE):
            self._refused.setdefault(topic, reason(error))


def _retrying(call: Callable[[float], object]) -> None:
    deadline = time.monotonic() + _CALL_SECONDS
    while True:
        try:
            call(max(0.1, deadline - time.monotonic()))
            return
        except KafkaException as error:
            if not error.args[0].retriable() or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
