"""How Kafka places, stamps and forgets records and offsets. The layout of the topics rests on each of these."""

import time
import zlib
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import (
    OFFSET_INVALID,
    TIMESTAMP_CREATE_TIME,
    TIMESTAMP_LOG_APPEND_TIME,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import ConfigResource, NewTopic

from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader
from streamer.local.broker import LocalKafka
from tests.support.deployment import wait_for

SECONDS = 60
DAY_MS = 86_400_000

# What Java's `Utils.murmur2` gives.
JAVA_HASHES = {b"21": -973932308, b"foobar": -790332482, b"a-little-bit-long-string": -985981536, b"abc": 479470107}


@pytest.fixture(scope="module")
def tidy(kafka_installed, tmp_path_factory):
    """A broker that cleans up as soon as it may, which would disturb the tests that share one."""
    settings = {
        "log.cleaner.backoff.ms": "100",
        "log.initial.task.delay.ms": "100",
        "log.retention.check.interval.ms": "100",
        "offsets.retention.check.interval.ms": "100",
        "offsets.retention.minutes": "1",
    }
    with LocalKafka(tmp_path_factory.mktemp("tidy"), settings=settings) as broker:
        yield Connection(broker.bootstrap_servers)


def create(connection, topic, settings):
    admin = connection.admin()
    admin.create_topics([NewTopic(topic, 1, config=settings)])[topic].result()
    wait_for(lambda: topic in admin.list_topics(timeout=SECONDS).topics, "the topic")


def write(connection, topic, *values, **options):
    with closing(connection.producer()) as producer:
        for value in values:
            producer.produce(topic, value, **options)
        assert producer.flush(SECONDS) == 0


def read(connection, topic):
    with Reader(connection) as reader:
        reader.add_topics(topic)
        return list(reader.catch_up())


def values(connection, topic):
    return [message.value() for message in read(connection, topic)]


@pytest.mark.parametrize(
    ("assignor", "together"), [("range", True), ("roundrobin", False), ("cooperative-sticky", False)]
)
def test_only_the_range_assignor_keeps_the_same_partition_of_two_topics_together(deployment, assignor, together):
    deployment.create_topics()
    topics = [deployment.names.signals, deployment.names.conditions]
    settings = {"partition.assignment.strategy": assignor, "heartbeat.interval.ms": 100}
    with ExitStack() as stack:
        members = [stack.enter_context(closing(deployment.connection.consumer(settings))) for _ in range(2)]
        for member in members:
            member.subscribe(topics)

        def settled():
            for member in members:
                member.poll(0)
            shares = [member.assignment() for member in members]
            return all(shares) and sum(map(len, shares)) == 2 * deployment.shards and shares[0]

        share = wait_for(settled, "the group to settle")
    signals, state = ({each.partition for each in share if each.topic == topic} for topic in topics)
    assert (signals == state) == together


def test_librdkafka_hashes_keys_with_crc32_unless_told_to_use_murmur2_as_java_does(deployment):
    deployment.shards = 7
    deployment.create_topics()

    def placed(producer):
        found = {}

        def note(error, message):
            found[message.key()] = error or message.partition()

        for key in JAVA_HASHES:
            producer.produce(deployment.names.triggers, b"", key, on_delivery=note)
        producer.flush(SECONDS)
        return found

    by_default = placed(Producer({"bootstrap.servers": deployment.connection.bootstrap_servers}))
    by_streamer = placed(deployment.connection.producer())
    assert by_default == {key: zlib.crc32(key) % 7 for key in JAVA_HASHES}
    assert by_streamer == {key: (code & 0x7FFFFFFF) % 7 for key, code in JAVA_HASHES.items()}
    assert by_default != by_streamer


def test_an_empty_group_keeps_its_offsets_for_seven_days_by_default(kafka):
    admin = Connection(kafka.bootstrap_servers).admin()
    (outcome,) = admin.describe_configs([ConfigResource(ConfigResource.Type.BROKER, str(kafka.node_id))]).values()
    retention = outcome.result()["offsets.retention.minutes"]
    assert (int(retention.value), retention.is_default) == (7 * 24 * 60, True)


@pytest.mark.thorough  # Kafka's shortest retention is a minute.
def test_an_empty_group_loses_its_offsets_while_compacted_state_survives(tidy):
    create(tidy, "outliving", {"cleanup.policy": "compact"})
    write(tidy, "outliving", b"state", key=b"key")
    with closing(tidy.consumer()) as consumer:

        def stored():
            return consumer.committed([TopicPartition("outliving", 0)], SECONDS)[0].offset

        assert stored() == OFFSET_INVALID
        consumer.commit(offsets=[TopicPartition("outliving", 0, 1)], asynchronous=False)
        assert stored() == 1
        wait_for(lambda: stored() == OFFSET_INVALID, "the offset to expire", seconds=180)
    assert values(tidy, "outliving") == [b"state"]


def test_compaction_spares_the_active_segment(tidy):
    create(tidy, "compacted", {"cleanup.policy": "compact", "segment.ms": str(DAY_MS)})
    now = int(time.time() * 1000)
    write(tidy, "compacted", b"1", b"2", key=b"key", timestamp=now - 2 * DAY_MS)
    write(tidy, "compacted", b"3", b"4", key=b"key", timestamp=now)  # The later time rolls the segment.
    wait_for(lambda: b"1" not in values(tidy, "compacted"), "the cleaner")
    assert values(tidy, "compacted") == [b"2", b"3", b"4"]


def test_compact_with_delete_loses_the_last_value_of_a_key(tidy):
    long_ago = int(time.time() * 1000) - 30 * DAY_MS
    for topic, policy in {"kept": "compact", "lost": "compact,delete"}.items():
        create(tidy, topic, {"cleanup.policy": policy})
        write(tidy, topic, b"waiting", key=b"key", timestamp=long_ago)
    wait_for(lambda: not values(tidy, "lost"), "retention")
    assert values(tidy, "kept") == [b"waiting"]


def test_a_producer_chooses_the_timestamp_unless_the_topic_has_log_append_time(deployment):
    deployment.create_topics()
    before = int(time.time() * 1000)
    stamps = []
    for topic in (deployment.names.notices, deployment.names.events):
        write(deployment.connection, topic, b"late", timestamp=before - DAY_MS)
        stamps += [message.timestamp() for message in read(deployment.connection, topic)]
    chosen, (kind, appended) = stamps
    assert chosen == (TIMESTAMP_CREATE_TIME, before - DAY_MS)
    assert kind == TIMESTAMP_LOG_APPEND_TIME
    assert appended >= before
