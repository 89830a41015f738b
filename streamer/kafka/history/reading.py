"""Reading stretches of topics that may be missing, forbidden, or deleted and made again."""

from __future__ import annotations

import base64
from collections.abc import Collection, Iterable, Iterator, Mapping

from confluent_kafka import KafkaError, KafkaException, Message, TopicCollection
from confluent_kafka.admin import AclOperation, TopicDescription  # type: ignore[attr-defined]

from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.kafka.errors import code_of, is_topic_denied, kafka_trouble
from streamer.kafka.history.positions import Source
from streamer.kafka.reading import Offsets, Reader

_REQUEST_SECONDS = 10

Stretches = Mapping[Source, range]


def read_advice(topics: Iterable[str]) -> str:
    return f"Give this client's principal the Read ACL on {', '.join(sorted(topics))}."


class SourceReader(Closing):
    """Not thread-safe. It fetches only during a `read`, so it costs the brokers nothing in between."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.forbidden: set[str] = set()
        """The topics that this client was not allowed to read when it last looked for them."""
        self._admin = connection.admin()
        connection.metadata(self._admin, connection.names.definitions)  # This says at once if Kafka is out of reach.
        self._open_reader: Reader | None = None
        self._known: dict[str, list[Source]] = {}

    def close(self) -> None:
        if self._open_reader:
            self._open_reader.close()
            self._open_reader = None

    @property
    def offsets(self) -> Offsets:
        return self._reader.offsets

    def find(self, topics: Collection[str]) -> list[Source]:
        """The partitions of those topics that exist and may be read."""
        asked = self._admin.describe_topics(
            TopicCollection(sorted(topics)), include_authorized_operations=True, request_timeout=_REQUEST_SECONDS
        )
        self.forbidden.difference_update(topics)
        found = []
        for topic, answer in asked.items():
            try:
                sources = self._sources_of(answer.result())
            except KafkaException as error:
                if is_topic_denied(error):
                    self.forbidden.add(topic)
                elif code_of(error) != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise kafka_trouble(f"Cannot describe the topic {topic}", error) from None
                sources = []
            if self._known.setdefault(topic, sources) != sources:
                self._known[topic] = sources
                self.close()  # A client would go on with what it knew of the topic before.
            found += sources
        return found

    def held(self, sources: Collection[Source]) -> dict[Source, range]:
        """The offsets that Kafka holds of each, up to the first transaction that is still open."""
        partitions = [each.partition for each in sources]
        starts, ends = self.offsets.starts(partitions), self.offsets.ends(partitions)
        return {each: range(starts[each.partition], ends[each.partition]) for each in sources}

    def read(self, stretches: Stretches) -> Iterator[Message]:
        """Raises OffsetGone if Kafka deletes a part of them first."""
        starts = {source.partition: stretch.start for source, stretch in stretches.items()}
        return self._reader.between(starts, {source.partition: stretch.stop for source, stretch in stretches.items()})

    @property
    def _reader(self) -> Reader:
        self._open_reader = self._open_reader or Reader(self.connection, strict=True, wait_ms=10, lean=True)
        return self._open_reader

    def _sources_of(self, topic: TopicDescription) -> list[Source]:
        if topic.authorized_operations and not {AclOperation.READ, AclOperation.ALL} & {*topic.authorized_operations}:
            self.forbidden.add(topic.name)
            return []
        topic_id = base64.b64decode(f"{topic.topic_id}==", altchars=b"-_").hex()  # Its own text may have a slash.
        return sorted(Source(topic.name, topic_id, each.id) for each in topic.partitions)
