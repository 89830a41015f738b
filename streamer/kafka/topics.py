"""Creating a deployment's topics, and checking those that exist."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewTopic  # type: ignore[attr-defined]

from streamer import limits
from streamer.errors import InputError, StreamerError
from streamer.kafka.connection import Connection, KafkaTrouble, reason
from streamer.kafka.names import Names

DEFAULT_SHARDS = 12
_REQUEST_SECONDS = 30
_DAY_MS = 86_400_000

_APPEND_TIME = {"message.timestamp.type": "LogAppendTime"}
_DELETE = {"cleanup.policy": "delete"}
_COMPACT = {"cleanup.policy": "compact"}
# The active segment is never compacted, so it must roll often.
_SMALL_SEGMENTS = {"segment.ms": str(10 * 60_000), "segment.bytes": str(32 * limits.KIB * limits.KIB)}
_WHY = {
    "message.timestamp.type": "Inputs are ordered by when the broker appended them",
    "cleanup.policy": "Any other policy loses records",
}


class Layout(NamedTuple):
    partitions: int
    exact: bool
    required: dict[str, str]
    advised: dict[str, str]


def _kept(days: int) -> dict[str, str]:
    return {"retention.ms": str(days * _DAY_MS)}


def _layouts(names: Names, shards: int, event_topics: Iterable[str], run_topics: Iterable[str]) -> dict[str, Layout]:
    return {
        **dict.fromkeys([*run_topics, names.triggers], Layout(shards, False, _DELETE, _kept(30))),
        **dict.fromkeys([*event_topics, names.events], Layout(1, False, _APPEND_TIME | _DELETE, _kept(30))),
        # Statuses must outlast their runs, and old definitions the events that they apply to.
        names.control: Layout(1, False, _APPEND_TIME | _DELETE, _kept(35)),
        names.definitions: Layout(1, True, _APPEND_TIME | _COMPACT, {"min.compaction.lag.ms": str(35 * _DAY_MS)}),
        names.signals: Layout(shards, True, _DELETE, _kept(7)),
        names.notices: Layout(1, False, _DELETE, _kept(30)),
        names.dead_letters: Layout(1, False, _DELETE, _kept(30)),
        names.conditions: Layout(shards, True, _COMPACT, _SMALL_SEGMENTS),
        names.partitions: Layout(shards, True, _COMPACT, _SMALL_SEGMENTS),
        names.assets: Layout(1, True, _COMPACT, _SMALL_SEGMENTS),
    }


def own_topics(names: Names) -> set[str]:
    return set(_layouts(names, 1, (), ()))


class Topics:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._admin = connection.admin()
        self._cluster = connection.metadata(self._admin)

    def exists(self, topic: str) -> bool:
        return topic in self._cluster.topics

    def shards(self, wanted: int | None = None) -> int:
        signals = self._connection.names.signals
        if not self.exists(signals):
            return wanted or DEFAULT_SHARDS
        found = len(self._cluster.topics[signals].partitions)
        if wanted not in (None, found):
            raise InputError(f"This deployment has {found} shards, and that cannot change. Use a new --prefix.")
        return found

    def check(self, shards: int, event_topics: Collection[str] = (), run_topics: Collection[str] = ()) -> list[str]:
        """Raise if a topic would break a guarantee. Returns the names of those that are missing."""
        layouts = _layouts(self._connection.names, shards, event_topics, run_topics)
        # The demo's in-memory cluster has no settings to check, and cannot say so.
        in_memory = (self._cluster.cluster_id or "").startswith("mockCluster")
        existing = [topic for topic in layouts if self.exists(topic) and not in_memory]
        for topic, settings in self._settings(existing).items():
            layout, found = layouts[topic], len(self._cluster.topics[topic].partitions)
            if layout.exact and found != layout.partitions:
                raise StreamerError(
                    f"The topic {topic} has {found} partitions, but this deployment's state is laid out for "
                    f"{layout.partitions}. Partitions cannot be added to it: use a new --prefix."
                )
            for name, value in layout.required.items():
                if settings.get(name, value) != value:
                    raise StreamerError(
                        f"The topic {topic} has {name}={settings[name]}. {_WHY[name]}, so set it: kafka-configs.sh "
                        f"--bootstrap-server {self._connection.bootstrap_servers} --alter --topic {topic} "
                        f"--add-config {name}={value}"
                    )
        return [topic for topic in layouts if not self.exists(topic)]

    def create(
        self, shards: int, replication: int | None, event_topics: Collection[str], run_topics: Collection[str]
    ) -> None:
        """Create those that are missing, with three replicas if the cluster is large enough."""
        replicas = replication or min(3, len(self._cluster.brokers))
        in_sync = {"min.insync.replicas": str(min(2, max(1, replicas - 1)))}
        new = [
            NewTopic(topic, layout.partitions, replicas, config=layout.advised | layout.required | in_sync)
            for topic, layout in _layouts(self._connection.names, shards, event_topics, run_topics).items()
            if not self.exists(topic)
        ]
        if not new:
            return
        for topic, outcome in self._admin.create_topics(new, request_timeout=_REQUEST_SECONDS).items():
            try:
                outcome.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise KafkaTrouble(f"Cannot create the topic {topic}: {reason(error)}") from None
        self._wait_for([each.topic for each in new])

    def _wait_for(self, topics: list[str]) -> None:
        deadline = time.monotonic() + _REQUEST_SECONDS
        while not all(map(self._has_leaders, topics)):
            if time.monotonic() > deadline:
                raise KafkaTrouble(f"The new topics have no leaders after {_REQUEST_SECONDS} s.")
            time.sleep(0.05)
            self._cluster = self._connection.metadata(self._admin)

    def _has_leaders(self, topic: str) -> bool:
        partitions = self._cluster.topics[topic].partitions.values() if self.exists(topic) else []
        return bool(partitions) and all(each.leader >= 0 for each in partitions)

    def _settings(self, topics: list[str]) -> dict[str, dict[str, str]]:
        if not topics:
            return {}
        resources = [ConfigResource(ConfigResource.Type.TOPIC, topic) for topic in topics]
        settings = {}
        for resource, outcome in self._admin.describe_configs(resources, request_timeout=_REQUEST_SECONDS).items():
            try:
                settings[resource.name] = {name: entry.value for name, entry in outcome.result().items()}
            except KafkaException as error:
                raise KafkaTrouble(f"Cannot read the settings of the topic {resource.name}: {reason(error)}") from None
        return settings
