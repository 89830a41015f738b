"""What librdkafka's mock cluster can do for the demo, and why it proves nothing about guarantees."""

from contextlib import closing

import pytest
from confluent_kafka import OFFSET_INVALID, TIMESTAMP_CREATE_TIME, KafkaException, TopicPartition
from confluent_kafka.admin import ConfigResource, NewTopic

from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingTopic
from streamer.kafka.reading import Offsets, Reader
from streamer.kafka.transactions import Transactor
from streamer.local.memory import InMemoryKafka

SECONDS = 60
TOPIC = "topic"
FIRST = (TOPIC, 0)


@pytest.fixture
def connection():
    with InMemoryKafka() as cluster:
        cluster.create_topics(TOPIC)
        yield Connection(cluster.bootstrap_servers)


@pytest.fixture
def offsets(connection):
    with closing(Offsets(connection)) as offsets:
        yield offsets


def write(connection, *values, **options):
    with closing(connection.producer()) as producer:
        for value in values:
            producer.produce(TOPIC, value, partition=0, **options)
            assert producer.flush(SECONDS) == 0


def read(connection):
    with Reader(connection) as reader:
        reader.add_topics(TOPIC)
        return list(reader.catch_up())


def begin(connection):
    producer = connection.producer(required={"transactional.id": "writer"})
    producer.list_topics(TOPIC, SECONDS)
    producer.init_transactions(SECONDS)
    producer.begin_transaction()
    return producer


def test_the_mock_commits_transactions_but_fences_nobody(connection):
    with closing(Transactor(connection, "writer")) as zombie, closing(Transactor(connection, "writer")) as successor:
        zombie.open()
        successor.open()
        successor.commit([(TOPIC, b"successor", None, 0)])
        zombie.commit([(TOPIC, b"zombie", None, 0)])
    assert [message.value() for message in read(connection)] == [b"successor", b"zombie"]


def test_the_mock_shows_aborted_records_to_read_committed(connection):
    producer = begin(connection)
    producer.produce(TOPIC, b"aborted", partition=0)
    producer.flush(SECONDS)
    producer.abort_transaction(SECONDS)
    assert [message.value() for message in read(connection)] == [b"aborted"]


def test_the_mock_accepts_transactional_offsets_and_forgets_them(connection):
    producer = begin(connection)
    with closing(connection.consumer()) as consumer:
        producer.send_offsets_to_transaction([TopicPartition(*FIRST, 7)], consumer.consumer_group_metadata(), SECONDS)
        producer.commit_transaction(SECONDS)
        assert consumer.committed([TopicPartition(*FIRST)], SECONDS)[0].offset == OFFSET_INVALID


def test_the_mock_finds_starts_and_ends_but_no_offset_by_time(connection, offsets):
    write(connection, b"one", b"two")
    assert (offsets.starts([FIRST]), offsets.ends([FIRST])) == ({FIRST: 0}, {FIRST: 2})
    assert offsets.since([FIRST], 0) == {FIRST: 2}


def test_the_mock_keeps_the_timestamp_that_the_producer_chose(connection):
    write(connection, b"late", timestamp=5)
    assert [message.timestamp() for message in read(connection)] == [(TIMESTAMP_CREATE_TIME, 5)]


def test_the_mock_drops_the_oldest_records_beyond_five_megabytes_instead_of_compacting(connection):
    write(connection, b"the only value of its key", key=b"rare")
    write(connection, *[bytes(900_000)] * 6, key=b"frequent")
    assert [message.key() for message in read(connection)] == [b"frequent"] * 5


def test_the_mock_has_no_controller_to_create_topics_or_describe_them(connection):
    admin = connection.admin()
    created = admin.create_topics([NewTopic("new", 1)], request_timeout=1)
    described = admin.describe_configs([ConfigResource(ConfigResource.Type.TOPIC, TOPIC)], request_timeout=1)
    for outcome in [*created.values(), *described.values()]:
        with pytest.raises(KafkaException, match="waiting for controller"):
            outcome.result()


def test_the_mock_creates_no_topic_for_a_client_that_forbids_it(offsets):
    with pytest.raises(MissingTopic):
        offsets.partitions("new")
