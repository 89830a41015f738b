"""Finding the ACL that is missing. Kafka's refusal of a transaction names neither the topic nor the operation."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, TopicCollection

from streamer.errors import StreamerError
from streamer.kafka.connection import Connection

_REQUEST_SECONDS = 5


def _unwritable(connection: Connection, topics: Collection[str]) -> list[str]:
    from confluent_kafka.admin import AclOperation  # type: ignore[attr-defined]  # slow to import

    admin, refused = connection.admin(), []
    asked = admin.describe_topics(
        TopicCollection(sorted(topics)), include_authorized_operations=True, request_timeout=_REQUEST_SECONDS
    )
    for topic, answer in asked.items():
        try:
            allowed = answer.result().authorized_operations
        except KafkaException as error:
            if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                refused.append(topic)
        else:
            if allowed and not {AclOperation.WRITE, AclOperation.ALL} & {*allowed}:
                refused.append(topic)
    return refused


def write_advice(connection: Connection, topics: Collection[str]) -> str:
    """What to do about a refused write. It names all these topics if the cluster does not say which is at fault."""
    with suppress(StreamerError):
        topics = _unwritable(connection, topics) or topics
    return f"Give this client's principal the Write ACL on {', '.join(sorted(topics))}."
