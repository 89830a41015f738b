"""Writing to public topics, and waiting until the broker has it all."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence

from confluent_kafka import Producer

from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.delivery import BY_KEY, deliver
from streamer.kafka.errors import kafka_trouble
from streamer.messages.formats import Fields, Format

DEFAULT_TIMEOUT = 10.0
_SLICE = 5_000


class Sender:
    """Safe to share between threads. `timeout` is how many seconds a record may go unconfirmed."""

    def __init__(self, connection: Connection, timeout: float = DEFAULT_TIMEOUT, *, linger_ms: int = 1) -> None:
        if not 0.1 <= timeout <= 86_400:
            raise InputError(f"The timeout must be from 0.1 to 86,400 seconds, not {timeout}.")
        self._connection = connection
        self._timeout = timeout
        self._linger_ms = linger_ms
        self._lock = threading.Lock()
        self._producer: Producer | None = None
        self._process = os.getpid()
        self._checked: set[str] = set()
        self._inherited: list[Producer | None] = []

    def send(self, topic: str, format: Format[Fields], records: Sequence[Fields], key: str) -> None:
        """All go under one key, so they stay in order on a topic with several partitions."""
        wire = self._connection.wire  # Mistaken settings show before anything is contacted.
        if records:
            self._producer_for(topic)  # A missing topic must not get a schema registered.
            values = [(wire.encode(topic, format, record), key) for record in records]
            self.write(topic, values[:1])  # Once Kafka has this one, it can pass over none of the others.
            self.write(topic, values[1:])

    def write(self, topic: str, values: Sequence[tuple[bytes, str]], partition: int = BY_KEY) -> None:
        """Each value has its key, which by default chooses the partition. Their order is not promised."""
        for start in range(0, len(values), _SLICE):
            producer = self._producer_for(topic)
            records = [(value, key, partition) for value, key in values[start : start + _SLICE]]
            if (failure := deliver(producer, topic, records, self._timeout)) is not None:
                self._discard(producer)
                raise kafka_trouble(
                    f"Kafka at {self._connection.bootstrap_servers} did not confirm the write to {topic}",
                    failure,
                    "It may have stored some of it; sending again with the same ids is safe.",
                )

    def close(self) -> None:
        self._discard(self._producer)

    def _producer_for(self, topic: str) -> Producer:
        with self._lock:
            if self._process != os.getpid():
                # librdkafka's threads do not survive a fork, so its client can be neither used nor freed.
                self._inherited.append(self._producer)
                self._producer, self._process = None, os.getpid()
            if self._producer is None:
                defaults = {
                    "message.timeout.ms": int(self._timeout * 1000),
                    "linger.ms": self._linger_ms,
                    "retry.backoff.ms": 20,
                }
                self._producer, self._checked = self._connection.producer(defaults), set()
            producer, checked = self._producer, self._checked
        if topic not in checked:
            self._connection.partitions(producer, topic)
            checked.add(topic)
        return producer

    def _discard(self, producer: Producer | None) -> None:
        """Threads that are still waiting on it keep it alive."""
        with self._lock:
            if self._producer is producer and self._process == os.getpid():
                self._producer = None
