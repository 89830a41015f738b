"""librdkafka's built-in mock cluster: what the demo falls back on when the real Kafka cannot be had."""

from typing import Self

from confluent_kafka import Producer


class InMemoryKafka:
    """Speaks Kafka's protocol on a loopback port, and keeps none of its guarantees.

    It has no fencing, isolation, transactional offsets or compaction. It cannot be asked to create topics: each
    appears on first use, with four partitions.
    """

    bootstrap_servers: str

    def __enter__(self) -> Self:
        # The cluster lives inside the client that asked for it.
        self._host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self._host.list_topics(timeout=30).brokers.values()
        self.bootstrap_servers = f"{broker.host}:{broker.port}"
        return self

    def __exit__(self, *exception: object) -> None:
        self._host.close()
