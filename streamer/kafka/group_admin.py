"""Asking a consumer group's coordinator from outside the group.

librdkafka can abort the whole process if it times such a request out itself, and the coordinator comes back later
(its issue 4605). So it is given the longest time-out, and a request is given up by dropping its client.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition

from streamer.kafka.connection import Connection
from streamer.kafka.names import Partition

if TYPE_CHECKING:
    from confluent_kafka.admin import AdminClient, ConsumerGroupDescription  # type: ignore[attr-defined]

_LONGEST_SECONDS = 3_600

Value = TypeVar("Value")


class Request(NamedTuple, Generic[Value]):
    answer: Future[Value]
    deadline: float


OffsetsRequest = Request[ConsumerGroupTopicPartitions]


class GroupAdmin:
    """Not thread-safe. Several requests may be under way, and `result` waits for one."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._client: AdminClient | None = None

    @property
    def client(self) -> AdminClient:
        if self._client is None:
            self._client = self._connection.admin()
        return self._client

    def offsets(self, group: str, partitions: Iterable[Partition] | None, seconds: float) -> OffsetsRequest:
        """With no partitions, it asks for all that the group has."""
        wanted = None if partitions is None else [TopicPartition(*each) for each in partitions]
        asked = [ConsumerGroupTopicPartitions(group, wanted)]
        answers = self.client.list_consumer_group_offsets(asked, request_timeout=_LONGEST_SECONDS)
        return Request(answers[group], time.monotonic() + seconds)

    def commit(self, group: str, offsets: list[TopicPartition], seconds: float) -> OffsetsRequest:
        asked = [ConsumerGroupTopicPartitions(group, offsets)]
        answers = self.client.alter_consumer_group_offsets(asked, request_timeout=_LONGEST_SECONDS)
        return Request(answers[group], time.monotonic() + seconds)

    def describe(self, group: str, seconds: float) -> Request[ConsumerGroupDescription]:
        answers = self.client.describe_consumer_groups([group], request_timeout=_LONGEST_SECONDS)
        return Request(answers[group], time.monotonic() + seconds)

    def result(self, request: Request[Value]) -> Value:
        """Raises KafkaException."""
        try:
            return request.answer.result(max(0, request.deadline - time.monotonic()))
        except TimeoutError:
            self._client = None
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the group's coordinator did not answer")) from None
