"""Writing a batch of records, and the positions that it came from, all or nothing."""

from __future__ import annotations

import logging
import threading
import time
import traceback
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from streamer.errors import KafkaTrouble
from streamer.kafka import delivery
from streamer.kafka.acls import write_advice
from streamer.kafka.connection import Connection
from streamer.kafka.errors import CLIENT_ERRORS, code_of, is_coordinator_lost, is_topic_denied, reason

BY_KEY = delivery.BY_KEY

Outgoing = tuple[str, bytes | None, bytes | str | None, int, *tuple[Any, ...]]
"""Topic, value, key and partition; then perhaps headers, and then perhaps a timestamp in milliseconds."""

# A transaction that starts before the last one's markers are written is refused, and librdkafka then waits for 20 ms.
# They take about 4 ms, and gathering the next batch covers the rest.
_MARKER_SECONDS = 0.002
_CALL_SECONDS = 15
_TRIES = 3
_HUNG_SECONDS = _CALL_SECONDS + 1
_DEFAULTS = {
    # It is short, since a dead writer's open transaction stalls every reader until it ends.
    "transaction.timeout.ms": 10_000,
    "linger.ms": 5,
    "retry.backoff.ms": 2,
    "retry.backoff.max.ms": 200,
    "queue.buffering.max.messages": 1_000_000,
    "compression.type": "lz4",
}
_log = logging.getLogger("streamer.librdkafka")


class TransactionFailed(KafkaTrouble):
    """Unless `aborted`, it may have been committed."""

    def __init__(self, message: str, aborted: bool) -> None:
        super().__init__(message)
        self.aborted = aborted


class GenerationEnded(TransactionFailed):
    """The group has moved on and refused the offsets, so the commit was never asked for."""


class CoordinatorLink:
    """A producer's logger, which notices that it has lost its transaction coordinator. It needs `debug=broker`."""

    def __init__(self) -> None:
        self.has_broken = False

    def log(self, level: int, template: str, facility: str, client: str, text: str) -> None:
        if is_coordinator_lost(facility, text):
            self.has_broken = True
        _log.log(level, template, facility, client, text)


class Transactor:
    """After any failure the producer is replaced, and the caller must learn the outcome from what is stored."""

    def __init__(self, connection: Connection, transactional_id: str, timeout_ms: int | None = None) -> None:
        self._connection = connection
        self._id = transactional_id
        self._defaults = _DEFAULTS | ({"transaction.timeout.ms": timeout_ms} if timeout_ms else {})
        self._producer: Producer | None = None
        self._committed_at = 0.0
        self._partition_counts: dict[str, int] = {}
        self._link = CoordinatorLink()
        self._may_end_late = False

    def open(self) -> None:
        """Take the id over. That fences its last holder, and ends any transaction that it left open."""
        if self._producer is not None:
            return
        self._may_end_late = False
        required = {"transactional.id": self._id, "logger": self._link, **self._connection.debugging("broker")}
        self._producer = self._connection.producer(self._defaults, required)
        try:
            # Without metadata, librdkafka finds the coordinator only on a slow timer.
            self._connection.metadata(self._producer, self._connection.names.definitions)
            _retrying(self._producer.init_transactions)
        except (*CLIENT_ERRORS, KafkaTrouble) as error:
            raise self._failure(error) from None

    def prepare(self, *topics: str) -> None:
        """Fetch the topics' metadata now, and raise if one cannot be used."""
        assert self._producer is not None
        for topic in topics:
            self._partition_counts[topic] = len(self._connection.partitions(self._producer, topic))

    def rest(self) -> None:
        """Wait until a commit could start. Do so before gathering a batch, and what comes meanwhile is part of it."""
        if (seconds := self._committed_at + _MARKER_SECONDS - time.monotonic()) > 0:
            time.sleep(seconds)

    def commit(self, records: Iterable[Outgoing], offsets: Sequence[TopicPartition] = (), group: object = None) -> None:
        """With `offsets` and `group` metadata, the commit succeeds only while that group generation lasts."""
        records = list(records)
        for _ in range(_TRIES):  # A broker that has passed records over knows the producer from then on.
            self._refuse_after_lost_link()
            self.rest()
            try:
                is_whole = self._write(records, offsets, group)
                self._end(commits=is_whole)
            except (*CLIENT_ERRORS, BufferError, KafkaTrouble) as error:
                raise self._failure(error, {each[0] for each in records}) from None
            except Exception as error:  # The caller's own, which must not leave the transaction open.
                self._failure(error)
                raise
            if is_whole:
                return
        self.close()
        raise TransactionFailed(f"Kafka did not confirm all records of a transaction of {self._id}.", aborted=True)

    def close(self) -> None:
        """Lets go of the producer, which frees it at once. Its own `close` would wait for a silent broker."""
        if self._producer is not None:
            producer, self._producer = self._producer, None
            with suppress(*CLIENT_ERRORS):
                producer.purge(blocking=False)
                producer.poll(0)

    def _refuse_after_lost_link(self) -> None:
        if self._may_end_late:
            # Without KIP-890, a commit request that is still on its way would end this transaction half written.
            # Only a new producer's epoch makes Kafka refuse it, and the caller knows whether it may take the id again.
            self.close()
            message = f"{self._id} lost its connection in its last commit, so it needs a new producer."
            raise TransactionFailed(message, aborted=True)

    def _write(self, records: Iterable[Outgoing], offsets: Sequence[TopicPartition], group: object) -> bool:
        """Returns False if a record may be missing although Kafka would commit."""
        producer, firsts = self._producer, delivery.FirstRecords(self._partition_counts)
        assert producer is not None
        producer.begin_transaction()
        produce, begun, report_for = producer.produce, firsts.begun, firsts.report_for
        for record in records:
            report = None if (record[0], record[3]) in begun else report_for(record[0], record[2], record[3])
            if len(record) > 4:
                timestamp = record[5] if len(record) > 5 else 0
                produce(*record[:4], on_delivery=report, headers=record[4], timestamp=timestamp)
            elif report:
                produce(*record, on_delivery=report)
            else:
                produce(*record)
        if offsets:
            _unless_hung(partial(_retrying, partial(producer.send_offsets_to_transaction, list(offsets), group)))
        producer.flush(_CALL_SECONDS)
        if firsts.unreported:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"Kafka did not answer in {_CALL_SECONDS} s"))
        for topic in firsts.grown:
            self.prepare(topic)
        return not (firsts.is_any_passed_over or firsts.grown)

    def _end(self, commits: bool) -> None:
        producer = self._producer
        assert producer is not None
        producer.poll(0)  # The log is handed over only in a poll.
        self._link.has_broken = False
        _retrying(producer.commit_transaction if commits else producer.abort_transaction)
        with suppress(*CLIENT_ERRORS):  # It has ended, whatever has befallen the producer since.
            producer.poll(0)
        self._may_end_late, self._committed_at = self._link.has_broken, time.monotonic()

    def _failure(self, error: Exception, topics: Collection[str] = ()) -> TransactionFailed:
        assert self._producer is not None
        if isinstance(error, SystemError) and isinstance(error.__cause__, KafkaException):
            traceback.clear_frames(error.__traceback__)
            error = error.__cause__
        aborted = False
        with suppress(*CLIENT_ERRORS):  # If this fails too, the next holder of the id ends it.
            self._producer.abort_transaction(2)
            aborted = True
        self.close()
        traceback.clear_frames(error.__traceback__)  # They would keep the producer, its threads and its sockets.
        kind = GenerationEnded if code_of(error) == KafkaError.ILLEGAL_GENERATION else TransactionFailed
        message = f"A transaction of {self._id} failed: {reason(error).rstrip('.')}."
        if topics and is_topic_denied(error):
            message += f" {write_advice(self._connection, topics)}"
        return kind(message, aborted)


def _unless_hung(call: Callable[[], None]) -> None:
    """librdkafka can wait for ever to send offsets, whatever its time-out, if the group's coordinator has just died."""
    errors: list[Exception] = []

    def run() -> None:
        try:
            call()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run, name="offsets", daemon=True)
    thread.start()
    thread.join(_HUNG_SECONDS)
    if thread.is_alive():
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "Sending its offsets hangs"))
    if errors:
        raise errors.pop()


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
