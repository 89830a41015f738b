"""Creating a deployment's topics, and checking those that exist."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ConfigSource, NewPartitions, NewTopic  # type: ignore[attr-defined]

from streamer import limits, times
from streamer.errors import InputError, KafkaTrouble, StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.errors import is_topic_denied, kafka_trouble
from streamer.kafka.names import Names
from streamer.kafka.topic_settings import DISPENSABLE, WHY_REQUIRED, overridden
from streamer.messages.logs import LOG_PARTITIONS
from streamer.wording import counted

DEFAULT_SHARDS = 1  # Each one adds requests to every commit, and so latency. More pay only with more workers.
DEFAULT_KEEP_RUNS = 400 * times.DAY
WATCH_PARTITIONS = 5
_REQUEST_SECONDS = 30
_DAY_MS = times.DAY // times.MILLISECOND

_APPEND_TIME = {"message.timestamp.type": "LogAppendTime"}
_DELETE = {"cleanup.policy": "delete"}
_COMPACT = {"cleanup.policy": "compact"}
# The active segment is never compacted, so it must roll often. Confluent Cloud refuses less than 50 MiB.
_SMALL_SEGMENTS = {"segment.ms": str(10 * 60_000), "segment.bytes": str(50 * limits.KIB * limits.KIB)}
# Compaction removes what a later part of the same output has replaced.
_LOGS = {"cleanup.policy": "compact,delete", **_SMALL_SEGMENTS, "segment.ms": str(_DAY_MS)}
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
    advice = "--topic-config NAME=VALUE changes a setting, and NAME= drops it."
    if topic.endswith(".history"):
        advice = f"--keep-runs DURATION sets its retention. {advice}"
    return kafka_trouble(f"Cannot create the topic {topic}", error, advice if error.code() in _REFUSALS else "")


def _milliseconds(duration: int) -> str:
    return str(duration // times.MILLISECOND)


def _kept(days: int) -> dict[str, str]:
    return {"retention.ms": str(days * _DAY_MS)}


def _layouts(
    names: Names, shards: int, event_topics: Iterable[str], run_topics: Iterable[str], keep_runs: int | None = None
) -> dict[str, Layout]:
    # Only --keep-runs sets the history's retention, and it counts from the records' own times.
    history = {"retention.ms": _milliseconds(keep_runs or DEFAULT_KEEP_RUNS), "message.timestamp.type": "CreateTime"}
    return {
        **dict.fromkeys([*run_topics, names.triggers], Layout(shards, False, _DELETE, _kept(30))),
        **dict.fromkeys([*event_topics, names.events], Layout(1, False, _APPEND_TIME | _DELETE, _kept(30))),
        # Statuses must outlast their runs, and old definitions the events that they apply to.
        names.control: Layout(1, False, _APPEND_TIME | _DELETE, _kept(35)),
        names.definitions: Layout(1, True, _APPEND_TIME | _COMPACT, {"min.compaction.lag.ms": str(35 * _DAY_MS)}),
        names.signals: Layout(shards, True, _DELETE, _kept(7)),
        names.notices: Layout(1, False, _DELETE, _kept(30)),
        names.history: Layout(1, False, _DELETE | history, {}),
        names.logs: Layout(LOG_PARTITIONS, False, _APPEND_TIME, _LOGS | _kept(30)),
        names.dead_letters: Layout(1, False, _DELETE, _kept(30)),
        names.conditions: Layout(shards, True, _COMPACT, _SMALL_SEGMENTS, may_have_spares=True),
        names.partitions: Layout(shards, True, _COMPACT, _SMALL_SEGMENTS, may_have_spares=True),
        names.assets: Layout(1, True, _COMPACT, _SMALL_SEGMENTS),
        names.ledger: Layout(1, True, _COMPACT, _SMALL_SEGMENTS),
        names.leases: Layout(1, True, _APPEND_TIME | _DELETE, _kept(1) | {"segment.ms": str(_DAY_MS // 24)}),
        names.lineage: Layout(1, False, {}, _DELETE | _kept(7)),
        names.watches: Layout(WATCH_PARTITIONS, False, _COMPACT, _SMALL_SEGMENTS),
    }


@cache
def own_topics(names: Names) -> frozenset[str]:
    return frozenset(_layouts(names, 1, (), ()))


def topics_of_others(names: Names) -> frozenset[str]:
    """No trigger needs these, so a worker goes on without them in a deployment that has had no new `apply`."""
    return frozenset({names.lineage, names.watches, names.history, names.logs, names.leases})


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
        # No setting of these breaks a guarantee, and no worker may wait for the right to read them.
        unchecked = (self._connection.names.history, self._connection.names.logs)
        existing = [topic for topic in layouts if self._has_settings(topic) and topic not in unchecked]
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
        keep_runs: int | None = None,
    ) -> list[str]:
        """Create those that are missing, with three replicas if the cluster is large enough.

        Returns the names of the defaults that the cluster refused, which the topics go without.
        """
        replicas = replication or min(3, len(self._cluster.brokers))
        in_sync = {"min.insync.replicas": str(min(2, max(1, replicas - 1)))}
        dispensable = [name for name in DISPENSABLE if name not in overrides]
        layouts = _layouts(self._connection.names, shards, event_topics, run_topics, keep_runs)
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
                suspects = self._suspects(wanted, dispensable)
                # A cluster that caps retention refuses the history's default, and the user has said what it takes.
                is_default = wanted.topic == self._connection.names.history and not keep_runs
                if is_default and "retention.ms" in overrides and self._request([wanted.without(suspects)], trial=True):
                    wanted = wanted._replace(settings=overridden(wanted.settings, overrides))
                    refused.add("retention.ms")
                unwelcome = self._unwelcome(wanted, suspects)
                new[index] = wanted.without(unwelcome)
                refused.update(unwelcome)
        for topic, error in self._request(new, trial=False).items():
            raise _cannot_create(topic, error)
        self._wait_until(lambda: all(map(self._has_leaders, missing)))
        return sorted(refused)

    def create_like(self, topic: str, model: str) -> None:
        """It takes the other's replicas and settings, which suit this cluster whatever `apply` was given."""
        replicas, settings = self.make_of(model)
        layout = _layouts(self._connection.names, 1, (), ())[topic]
        settings.pop("retention.bytes", None)  # A bound that suits the other would cut this one short.
        wanted = _Wanted(topic, layout.partitions, replicas, settings | layout.required)
        for error in self._request([wanted], trial=False).values():
            raise _cannot_create(topic, error)
        self._wait_until(lambda: self._has_leaders(topic))

    def create_if_missing(self, topic: str) -> bool:
        """Creates one of the deployment's own topics that an earlier release did not have, and says whether it did.

        Its replicas, and any shorter retention, are those of the notices, which suit this cluster.
        """
        if not self._is_known_to_be_missing(topic):
            return False
        names = self._connection.names
        self._connection.partitions(self._admin, names.notices)  # This says if there is no deployment at all.
        (replicas, model), layout = self.make_of(names.notices), _layouts(names, 1, (), ())[topic]
        model.pop("retention.bytes", None)
        settings = model | layout.advised | layout.required
        if 0 <= int(model.get("retention.ms", -1)) < int(settings.get("retention.ms", 0)):
            settings["retention.ms"] = model["retention.ms"]
        wanted = _Wanted(topic, layout.partitions, replicas, settings)
        if self._request([wanted], trial=True):
            wanted = wanted.without(self._unwelcome(wanted, self._suspects(wanted, DISPENSABLE)))
        for error in self._request([wanted], trial=False).values():
            raise _cannot_create(topic, error)
        self._wait_until(lambda: self._has_leaders(topic))
        return True

    def retention(self, topic: str) -> int | None:
        """How long it keeps records. None is for ever."""
        value = self._settings([topic])[topic].get("retention.ms") if self._has_settings(topic) else None
        return int(value) * times.MILLISECOND if value and int(value) >= 0 else None

    def set_retention(self, topic: str, duration: int) -> None:
        entry = ConfigEntry("retention.ms", _milliseconds(duration), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(ConfigResource.Type.TOPIC, topic, incremental_configs=[entry])
        try:
            self._admin.incremental_alter_configs([resource], request_timeout=_REQUEST_SECONDS)[resource].result()
        except KafkaException as error:
            advice = f"Give this client's principal the AlterConfigs ACL on {topic}." if is_topic_denied(error) else ""
            raise kafka_trouble(f"Cannot change the retention of {topic}", error, advice) from None
        self._wait_until(lambda: self.retention(topic) == duration)

    def grow(self, topic: str, partitions: int) -> None:
        if self.count(topic) < partitions:
            asked = self._admin.create_partitions([NewPartitions(topic, partitions)], request_timeout=_REQUEST_SECONDS)
            try:
                asked[topic].result()
            except KafkaException as error:
                raise kafka_trouble(f"Cannot add partitions to {topic}", error) from None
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
            raise kafka_trouble(f"The cluster would not let {topic} be made again", error)

    def remake(self, topic: str, partitions: int, replicas: int, settings: Mapping[str, str]) -> None:
        """Delete the topic with all that it holds, and create it: Kafka has no other way to remove partitions."""
        if self.exists(topic):
            try:
                self._admin.delete_topics([topic], request_timeout=_REQUEST_SECONDS)[topic].result()
            except KafkaException as error:
                raise kafka_trouble(f"Cannot delete the topic {topic}", error) from None
            self._wait_until(lambda: not self.exists(topic))
        for refusal in self._request([_Wanted(topic, partitions, replicas, dict(settings))], trial=False).values():
            raise kafka_trouble(f"Cannot create the topic {topic}", refusal)
        self._wait_until(lambda: self.count(topic) == partitions and self._has_leaders(topic))

    def _is_known_to_be_missing(self, topic: str) -> bool:
        """The cluster's list also leaves out the topics that this principal may not describe."""
        if self.exists(topic):
            return False
        error = self._connection.metadata(self._admin, topic).topics[topic].error
        return error is not None and not is_topic_denied(error)

    def _suspects(self, wanted: _Wanted, dispensable: Iterable[str]) -> list[str]:
        """The settings that the topic could do without. Logs that are not compacted only take more room."""
        policy = ["cleanup.policy"] if wanted.topic == self._connection.names.logs else []
        return [name for name in (*dispensable, *policy) if name in wanted.settings]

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

    def _has_settings(self, topic: str) -> bool:
        """The demo's in-memory cluster has none, and cannot say so."""
        return self.exists(topic) and not (self._cluster.cluster_id or "").startswith("mockCluster")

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
