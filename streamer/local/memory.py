"""librdkafka's built-in mock cluster: what the demo falls back on when the real Kafka cannot be had."""

from typing import Self

from confluent_kafka import Producer


class InMemoryKafka:
    """Speaks Kafka's protocol on a loopback port, and keeps none of its guarantees.

    It has no fencing, isolation, transactional offsets, compaction or append times, and keeps only the last 5 MB of
    a partition. Admin clients can neither create topics nor read their settings.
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

    def create_topics(self, *topics: str) -> None:
        """Each gets four partitions. Streamer's own clients never create a topic by using it."""
        for topic in topics:
            self._host.list_topics(topic, timeout=30)
