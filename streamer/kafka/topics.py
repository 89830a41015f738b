"""Creating a deployment's topics, and checking those that exist."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigEntry, ConfigResource, ConfigSource, NewPartitions, NewTopic  # type: ignore[attr-defined]

from streamer import limits
from streamer.errors import InputError, KafkaTrouble, StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.errors import kafka_trouble, reason
from streamer.kafka.names import Names
from streamer.kafka.topic_settings import DISPENSABLE, WHY_REQUIRED, overridden
from streamer.wording import counted

DEFAULT_SHARDS = 2  # Each one adds requests to every commit, and so latency. With one, any burst would hold all up.
WATCH_PARTITIONS = 5
_REQUEST_SECONDS = 30
_DAY_MS = 86_400_000

_APPEND_TIME = {"message.timestamp.type": "LogAppendTime"}
_DELETE = {"cleanup.policy": "delete"}
_COMPACT = {"cleanup.policy": "compact"}
# The active segment is never compacted, so it must roll often. Confluent Cloud refuses less than 50 MiB.
_SMALL_SEGMENTS = {"segment.ms": str(10 * 60_000), "segment.bytes": str(50 * limits.KIB * limits.KIB)}
_REFUSALS = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG)


class Layout(NamedTuple):
    partitions: int
    exact: bool
    required: dict[str, str]
    advised: dict[str, str]
    may_have_spares: bool = False
    """Partitions that a reshard has left idle."""


class _Wanted(NamedTuple):
    topic: str
    partitions: int
    replicas: int
    settings: dict[str, str]

    def without(self, names: Collection[str]) -> _Wanted:
        return self._replace(settings={name: value for name, value in self.settings.items() if name not in names})


def _cannot_create(topic: str, error: KafkaError) -> KafkaTrouble:
    advice = " --topic-config NAME=VALUE changes a setting, and NAME= drops it." if error.code() in _REFUSALS else ""
    return KafkaTrouble(f"Cannot create the topic {topic}: {reason(error).rstrip('.')}.{advice}")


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
        names.conditions: Layout(shards, True, _COMPACT, _SMALL_SEGMENTS, may_have_spares=True),
        names.partitions: Layout(shards, True, _COMPACT, _SMALL_SEGMENTS, may_have_spares=True),
        names.assets: Layout(1, True, _COMPACT, _SMALL_SEGMENTS),
        names.ledger: Layout(1, True, _COMPACT, _SMALL_SEGMENTS),
        names.lineage: Layout(1, False, {}, _DELETE | _kept(7)),
        names.watches: Layout(WATCH_PARTITIONS, False, _COMPACT, _SMALL_SEGMENTS),
    }


@cache
def own_topics(names: Names) -> frozenset[str]:
    return frozenset(_layouts(names, 1, (), ()))


class Topics:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._admin = connection.admin()
        self._cluster = connection.metadata(self._admin)

    def exists(self, topic: str) -> bool:
        return topic in self._cluster.topics

    def count(self, topic: str) -> int:
        """Of its partitions; 0 if it is missing."""
        return len(self._cluster.topics[topic].partitions) if self.exists(topic) else 0

    def shards(self, wanted: int | None = None) -> int:
        names = self._connection.names
        if not (found := self.count(names.signals)):
            return wanted or self.count(names.conditions) or DEFAULT_SHARDS
        if wanted not in (None, found):
            raise InputError(
                f"This deployment has {counted(found, 'shard')}. Leave --shards out, or change their number: "
                f"streamer reshard --shards {wanted}"
            )
        return found

    def check(self, shards: int, event_topics: Collection[str] = (), run_topics: Collection[str] = ()) -> list[str]:
        """Raise if a topic would break a guarantee. Returns the names of those that are missing."""
        layouts = _layouts(self._connection.names, shards, event_topics, run_topics)
        # The demo's in-memory cluster has no settings to check, and cannot say so.
        in_memory = (self._cluster.cluster_id or "").startswith("mockCluster")
        existing = [topic for topic in layouts if self.exists(topic) and not in_memory]
        for topic, settings in self._settings(existing).items():
            layout, found = layouts[topic], self.count(topic)
            if layout.may_have_spares and found < shards:
                raise StreamerError(
                    f"The topic {topic} has {found} partitions, but {self._connection.names.signals} has {shards}. "
                    f"Stop the workers, and run: streamer reshard --shards {shards}"
                )
            if layout.exact and not layout.may_have_spares and found != layout.partitions:
                raise StreamerError(
                    f"The topic {topic} has {found} partitions, but this deployment's state is laid out for "
                    f"{layout.partitions}. Partitions cannot be added to it: use a new --prefix."
                )
            for name, value in layout.required.items():
                if settings.get(name, value) != value:
                    raise StreamerError(
                        f"The topic {topic} has {name}={settings[name]}. {WHY_REQUIRED[name]}, so set it: "
                        f"kafka-configs.sh --bootstrap-server {self._connection.bootstrap_servers} --alter "
                        f"--topic {topic} --add-config {name}={value}"
                    )
        return [topic for topic in layouts if not self.exists(topic)]

    def create(
        self,
        shards: int,
        replication: int | None,
        event_topics: Collection[str],
        run_topics: Collection[str],
        overrides: Mapping[str, str] = {},
    ) -> list[str]:
        """Create those that are missing, with three replicas if the cluster is large enough.

        Returns the dispensable settings that the cluster refused, which the topics go without.
        """
        replicas = replication or min(3, len(self._cluster.brokers))
        in_sync = {"min.insync.replicas": str(min(2, max(1, replicas - 1)))}
        dispensable = [name for name in DISPENSABLE if name not in overrides]
        layouts = _layouts(self._connection.names, shards, event_topics, run_topics)
        missing = {topic: layout for topic, layout in layouts.items() if not self.exists(topic)}
        refused: set[str] = set()
        new = []
        for topic, layout in missing.items():
            settings = overridden(layout.advised | in_sync, overrides) | layout.required
            new.append(_Wanted(topic, layout.partitions, replicas, settings))
        # A trial first, so that a refusal does not leave half a deployment with settings that must then change.
        failures = self._request(new, trial=True)
        for index, wanted in enumerate(new):
            if wanted.topic in failures:
                unwelcome = self._unwelcome(wanted, [name for name in dispensable if name in wanted.settings])
                new[index] = wanted.without(unwelcome)
                refused.update(unwelcome)
        for topic, error in self._request(new, trial=False).items():
            raise _cannot_create(topic, error)
        self._wait_until(lambda: all(map(self._has_leaders, missing)))
        return sorted(refused)

    def create_like(self, topic: str, model: str) -> None:
        """With the other's partitions, replicas and settings, which suit this cluster whatever `apply` was given."""
        replicas, settings = self.make_of(model)
        required = _layouts(self._connection.names, 1, (), ())[topic].required
        wanted = _Wanted(topic, self.count(model), replicas, settings | required)
        for error in self._request([wanted], trial=False).values():
            raise _cannot_create(topic, error)
        self._wait_until(lambda: self._has_leaders(topic))

    def grow(self, topic: str, partitions: int) -> None:
        if self.count(topic) < partitions:
            asked = self._admin.create_partitions([NewPartitions(topic, partitions)], request_timeout=_REQUEST_SECONDS)
            try:
                asked[topic].result()
            except KafkaException as error:
                raise KafkaTrouble(f"Cannot add partitions to {topic}: {reason(error).rstrip('.')}.") from None
            self._wait_until(lambda: self.count(topic) >= partitions and self._has_leaders(topic))

    def make_of(self, topic: str) -> tuple[int, dict[str, str]]:
        """Its number of replicas, and the settings that it does not leave to the cluster."""
        entries = self._entries([topic])[topic].values()
        own = {
            each.name: each.value or ""
            for each in entries
            if ConfigSource(each.source) is ConfigSource.DYNAMIC_TOPIC_CONFIG
        }
        return len(self._cluster.topics[topic].partitions[0].replicas), own

    def check_remaking(self, topic: str, partitions: int, replicas: int, settings: Mapping[str, str]) -> None:
        """Raise if the cluster would not take the topic back. The trial creates nothing."""
        for error in self._request(
            [_Wanted(f"{topic}.trial", partitions, replicas, dict(settings))], trial=True
        ).values():
            raise KafkaTrouble(f"The cluster would not let {topic} be made again: {reason(error).rstrip('.')}.")

    def remake(self, topic: str, partitions: int, replicas: int, settings: Mapping[str, str]) -> None:
        """Delete the topic with all that it holds, and create it: Kafka has no other way to remove partitions."""
        if self.exists(topic):
            try:
                self._admin.delete_topics([topic], request_timeout=_REQUEST_SECONDS)[topic].result()
            except KafkaException as error:
                raise KafkaTrouble(f"Cannot delete the topic {topic}: {reason(error).rstrip('.')}.") from None
            self._wait_until(lambda: not self.exists(topic))
        for refusal in self._request([_Wanted(topic, partitions, replicas, dict(settings))], trial=False).values():
            raise KafkaTrouble(f"Cannot create the topic {topic}: {reason(refusal).rstrip('.')}.")
        self._wait_until(lambda: self.count(topic) == partitions and self._has_leaders(topic))

    def _unwelcome(self, wanted: _Wanted, suspects: list[str]) -> list[str]:
        """Each setting is tried alone, since every service words its refusal differently."""
        for topic, error in self._request([wanted.without(suspects)], trial=True).items():
            raise _cannot_create(topic, error)
        return [name for name in suspects if self._request([wanted.without({*suspects} - {name})], trial=True)]

    def _request(self, topics: list[_Wanted], *, trial: bool) -> dict[str, KafkaError]:
        """Returns the topics whose settings were refused, and raises on other trouble."""
        if not topics:
            return {}
        new = [NewTopic(each.topic, each.partitions, each.replicas, config=each.settings) for each in topics]
        outcomes = self._admin.create_topics(new, request_timeout=_REQUEST_SECONDS, validate_only=trial)
        refusals = {}
        for topic, outcome in outcomes.items():
            try:
                outcome.result()
            except KafkaException as error:
                if error.args[0].code() in _REFUSALS:
                    refusals[topic] = error.args[0]
                elif error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise _cannot_create(topic, error.args[0]) from None
        return refusals

    def _wait_until(self, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _REQUEST_SECONDS
        while not is_ready():
            if time.monotonic() > deadline:
                raise KafkaTrouble(
                    f"The topics are not as asked for, each partition with a leader, after {_REQUEST_SECONDS} s."
                )
            time.sleep(0.05)
            self._cluster = self._connection.metadata(self._admin)

    def _has_leaders(self, topic: str) -> bool:
        partitions = self._cluster.topics[topic].partitions.values() if self.exists(topic) else []
        return bool(partitions) and all(each.leader >= 0 for each in partitions)

    def _settings(self, topics: list[str]) -> dict[str, dict[str, str | None]]:
        described = self._entries(topics).items()
        return {topic: {name: each.value for name, each in entries.items()} for topic, entries in described}

    def _entries(self, topics: list[str]) -> dict[str, dict[str, ConfigEntry]]:
        if not topics:
            return {}
        resources = [ConfigResource(ConfigResource.Type.TOPIC, topic) for topic in topics]
        settings = {}
        for resource, outcome in self._admin.describe_configs(resources, request_timeout=_REQUEST_SECONDS).items():
            try:
                settings[resource.name] = outcome.result()
            except KafkaException as error:
                raise kafka_trouble(f"Cannot read the settings of the topic {resource.name}", error) from None
        return settings
