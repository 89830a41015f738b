"""Finding the ACL that is missing. Kafka's refusal of a transaction names neither the topic nor the operation."""

from __future__ import annotations

from collections.abc import Collection

from confluent_kafka import KafkaError, KafkaException

from streamer.kafka.connection import Connection

_REQUEST_SECONDS = 5


def unwritable(connection: Connection, topics: Collection[str]) -> list[str]:
    """Those that the cluster says this client may not write. Some clusters do not say."""
    from confluent_kafka import TopicCollection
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
    return sorted(refused)


def write_advice(topics: Collection[str]) -> str:
    return f"Give this client's principal the Write ACL on {', '.join(sorted(topics))}."
