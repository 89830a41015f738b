"""Where a deployment is, and the Kafka clients that reach it."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from streamer.errors import InputError
from streamer.kafka.errors import (
    CLIENT_ERRORS,
    MissingTopic,
    is_connection_refused,
    kafka_trouble,
    settings_problem,
    unreachable,
)
from streamer.kafka.names import Names
from streamer.kafka.oauth import with_tokens
from streamer.kafka.settings import ConfigSource, gather_properties
from streamer.messages.wire import Wire

if TYPE_CHECKING:
    from confluent_kafka.admin import AdminClient, ClusterMetadata  # type: ignore[attr-defined]

    from streamer.kafka.registry import SchemaRegistry

Client = TypeVar("Client")

REACH_SECONDS = 6
# A file that other programs share may have these, but each of Streamer's consumers is written for its own values.
_NOT_THE_USERS = ("group.protocol", "group.remote.assignor", "partition.assignment.strategy", "enable.partition.eof")
_log = logging.getLogger("streamer.librdkafka")
_log.addHandler(logging.NullHandler())


class Connection:
    """What is not given comes from the `STREAMER_*` variables. Nothing is contacted until a client is made."""

    def __init__(
        self,
        bootstrap_servers: str | None = None,
        prefix: str | None = None,
        kafka_config: ConfigSource | None = None,
        schema_registry: str | None = None,
    ) -> None:
        self.properties = gather_properties(kafka_config, "STREAMER_KAFKA_")
        self.bootstrap_servers: str = (
            bootstrap_servers
            or os.environ.get("STREAMER_BOOTSTRAP_SERVERS")
            or self.properties.get("bootstrap.servers", "127.0.0.1:9092")
        )
        self.names = Names(prefix or os.environ.get("STREAMER_PREFIX") or "streamer")
        self._registry_url = schema_registry or os.environ.get("STREAMER_SCHEMA_REGISTRY")
        self._complaint: KafkaError | None = None

    @cached_property
    def wire(self) -> Wire:
        return Wire(self.registry)

    @cached_property
    def registry(self) -> SchemaRegistry | None:
        if not self._registry_url:
            return None
        from streamer.kafka.registry import SchemaRegistry  # It needs an extra that may not be installed.

        return SchemaRegistry(self._registry_url, gather_properties(None, "STREAMER_REGISTRY_"), self.names)

    def producer(self, defaults: Mapping[str, Any] = {}, required: Mapping[str, Any] = {}) -> Producer:
        """The user's properties override `defaults`, but not `required`, on which guarantees rest."""
        required = {"enable.idempotence": True, "acks": "all", "partitioner": "murmur2_random", **required}
        return self._make(Producer, {"allow.auto.create.topics": False, **defaults}, required)

    def consumer(self, defaults: Mapping[str, Any] = {}, required: Mapping[str, Any] = {}) -> Consumer:
        required = {
            "group.id": self.names.reader_group,
            "group.protocol": "classic",  # The other one lets no member choose its assignor or its time-outs.
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            **required,
        }
        # librdkafka waits a whole second whenever its queue has filled up.
        return self._make(Consumer, {"fetch.queue.backoff.ms": 10, **defaults}, required)

    def debugging(self, context: str) -> dict[str, Any]:
        """The properties that make librdkafka log this, besides what the user has asked for."""
        return {"debug": ",".join(filter(None, [self.properties.get("debug"), context])), "log_level": 7}

    def admin(self) -> AdminClient:
        from confluent_kafka.admin import AdminClient  # It is slow to import, and a publisher does not need it.

        return self._make(AdminClient, {"allow.auto.create.topics": False}, {})

    def metadata(self, client: Producer | Consumer | AdminClient, topic: str | None = None) -> ClusterMetadata:
        """Ask for metadata, and say within seconds why there is none. It polls, so a reader would lose records."""
        deadline = time.monotonic() + REACH_SECONDS
        self._complaint = None
        while True:
            try:
                return client.list_topics(topic, timeout=1.5)
            except KafkaException as error:
                with suppress(*CLIENT_ERRORS):  # A producer that has been fenced says so here.
                    client.poll(0)
                complaint = self._complaint or error.args[0]
                if is_connection_refused(complaint) or time.monotonic() > deadline:
                    raise unreachable(self.bootstrap_servers, complaint) from None

    def partitions(self, client: Producer | Consumer | AdminClient, topic: str) -> list[int]:
        found = self.metadata(client, topic).topics[topic]
        if found.error is None:
            return sorted(found.partitions)
        if found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            is_own = topic in vars(self.names).values()
            advice = "Run `streamer apply` first, or check --prefix." if is_own else "Check its name, or create it."
            raise MissingTopic(f"Kafka at {self.bootstrap_servers} has no topic {topic}. {advice}")
        raise kafka_trouble(f"Cannot use the topic {topic}", found.error)

    def _make(self, kind: Callable[..., Client], defaults: Mapping[str, Any], required: Mapping[str, Any]) -> Client:
        settings = {
            "client.id": "streamer",
            "enable.metrics.push": False,
            "reconnect.backoff.ms": 20,  # Half of it also passes between a new client's first two connections.
            "reconnect.backoff.max.ms": 1000,
            **defaults,
            **self._client_properties,
            **required,
            "bootstrap.servers": self.bootstrap_servers,
        }
        if tokens := settings.get("oauth_cb"):
            # The client would wait for ten seconds, and then not say why it has no token.
            tokens(settings.get("sasl.oauthbearer.config"))
        try:
            return kind({"error_cb": self._note, "logger": _log, **settings})
        except (KafkaException, TypeError, ValueError) as error:
            raise InputError(f"The Kafka settings cannot be used: {settings_problem(error)}.") from None

    @cached_property
    def _client_properties(self) -> dict[str, Any]:
        usable = {name: value for name, value in self.properties.items() if name not in _NOT_THE_USERS}
        return with_tokens(usable, self.bootstrap_servers)

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:  # It follows the error that says why.
            self._complaint = error
