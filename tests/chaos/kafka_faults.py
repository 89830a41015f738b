"""Faults in Kafka and in its other clients. Each takes the rig and a seeded `Random`."""

import time
import uuid
from contextlib import closing

from confluent_kafka import Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.chaos import topics
from tests.chaos.avro import EVENT
from tests.chaos.topics import PREFIX, now, persistently
from tests.chaos.workload import EVENT_PARTITIONS, SHARED_ASSET
from tests.support.cluster import NODE_IDS

OUTAGE_SECONDS = 60
_COMPACTION_SECONDS = 40
_CONDITIONS, _PARTITIONS, _ASSETS = (f"{PREFIX}.state.{name}" for name in ("conditions", "partitions", "assets"))
_EAGER_COMPACTION = {"segment.ms": "2000", "min.cleanable.dirty.ratio": "0"}
_USUAL_COMPACTION = {"segment.ms": "600000", "min.cleanable.dirty.ratio": "0.5"}


def kill_partition_leader(rig, random):
    topic = random.choice([topics.EVENTS, topics.SIGNALS, topics.TRIGGERS, _CONDITIONS, _ASSETS, topics.LEDGER])
    rig.cluster.kill(rig.cluster.leader(topic))


def kill_transaction_coordinator(rig, random):
    ids = [f"{PREFIX}.route", *(f"{PREFIX}.evaluate.{worker.name}" for worker in rig.fleet.workers)]
    rig.cluster.kill(rig.cluster.coordinator(random.choice(ids)))


def kill_all_brokers(rig, random):
    rig.cluster.kill(*NODE_IDS)
    back_at = time.monotonic() + OUTAGE_SECONDS
    rig.wait(lambda: time.monotonic() > back_at, "the outage to end")
    rig.start_brokers()


def apply_under_load(rig, random):
    rig.apply()


def apply_in_rebalance(rig, random):
    """It hits if shards were on the move when `apply` began or returned."""
    deadline = time.monotonic() + 10
    while (was_balanced := _is_whole(rig)) and time.monotonic() < deadline:
        time.sleep(0.2)
    rig.apply()
    return not was_balanced or not _is_whole(rig)


def _is_whole(rig):
    return len(rig.fleet.running()) == len(rig.fleet.workers) and rig.fleet.is_balanced()


def abort_a_producers_transaction(rig, random):
    """Its events would fire a run on every shard. While it is open, it hides the events that follow it."""
    producer = Producer(topics.client_settings(rig.servers) | {"transactional.id": f"aborter-{uuid.uuid4().hex}"})
    producer.list_topics(topics.EVENTS, timeout=30)
    producer.init_transactions(60)
    producer.begin_transaction()
    for partition in random.sample(range(EVENT_PARTITIONS), random.randint(1, EVENT_PARTITIONS)):
        event = {"asset": SHARED_ASSET, "id": f"aborted-{uuid.uuid4().hex}"}
        producer.produce(topics.EVENTS, EVENT.encode(event), partition=partition)
    producer.flush(60)
    time.sleep(random.uniform(0.2, 2.5))  # How long it stays open is part of the fault.
    producer.abort_transaction(60)


def compact_state(rig, random):
    """It hits once every checkpoint from before it began is gone from a shard's partition and from the router's."""
    began_at, shard = now() // 1000, random.randrange(rig.fleet.shards)
    _configure_state_topics(rig, _EAGER_COMPACTION)
    deadline, hit = time.monotonic() + _COMPACTION_SECONDS, False
    while not hit and time.monotonic() < deadline:
        time.sleep(1)
        hit = min(_oldest(rig, _CONDITIONS, shard, b"shard"), _oldest(rig, _ASSETS, 0, b"route")) > began_at
    _configure_state_topics(rig, _USUAL_COMPACTION)
    return hit


def _configure_state_topics(rig, settings):
    def alter():
        entries = [
            ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET) for name, value in settings.items()
        ]
        resources = [
            ConfigResource(ConfigResource.Type.TOPIC, topic, incremental_configs=entries)
            for topic in (_CONDITIONS, _PARTITIONS, _ASSETS, topics.LEDGER)
        ]
        for outcome in rig.admin.incremental_alter_configs(resources, request_timeout=5).values():
            outcome.result()

    persistently(alter, "the state topics' settings")


def _oldest(rig, topic, partition, key):
    """The timestamp of the oldest record with this key, or 0 if none comes soon."""
    with closing(topics.consumer(rig.servers, topic, [partition], queued_min_messages=1000)) as reader:
        while messages := reader.consume(100_000, 1):
            for message in messages:
                if not message.error() and message.key() == key:
                    return message.timestamp()[1]
    return 0
