"""What Kafka's transactions do and do not promise. The worker's guarantees rest on each of these."""

import re
from contextlib import closing

import pytest
from confluent_kafka import OFFSET_INVALID, KafkaError, KafkaException, TopicPartition

from tests.support.deployment import wait_for
from tests.support.freezing import frozen

SECONDS = 60


@pytest.fixture
def kafka(own_kafka):
    """Some of these tests freeze it."""
    return own_kafka


@pytest.fixture
def topic(deployment):
    deployment.create_topics()
    return deployment.names.signals


@pytest.fixture
def writer(deployment, topic):
    def start(name="writer", **settings):
        producer = deployment.connection.producer(settings, {"transactional.id": f"{deployment.prefix}.{name}"})
        producer.list_topics(topic, SECONDS)
        producer.init_transactions(SECONDS)
        return producer

    return start


@pytest.fixture
def consumer(deployment):
    consumers = []

    def start(isolation="read_committed"):
        settings = {"heartbeat.interval.ms": 100, "fetch.wait.max.ms": 50, "enable.partition.eof": True}
        consumers.append(deployment.connection.consumer(settings, {"isolation.level": isolation}))
        return consumers[-1]

    yield start
    for each in consumers:
        each.close()


@pytest.fixture
def group(consumer, topic):
    """A member's metadata from before a second one joined, and the member as it is since."""
    members = []

    def all_have_partitions():
        for member in members:
            member.poll(0)
        return all(member.assignment() for member in members)

    generations = []
    for _ in range(2):
        members.append(consumer())
        members[-1].subscribe([topic])
        wait_for(all_have_partitions, "the group to settle")
        generations.append(members[0].consumer_group_metadata())
    return generations[0], members[0]


def begin(producer, topic, value):
    producer.begin_transaction()
    producer.produce(topic, value, partition=0)
    assert producer.flush(SECONDS) == 0


def read_to_eof(consumer, topic):
    """The values of partition 0, and the offset at which its end was reported."""
    consumer.assign([TopicPartition(topic, 0, 0)])
    values = []
    while not (message := consumer.poll(SECONDS)).error():
        values.append(message.value())
    assert message.error().code() == KafkaError._PARTITION_EOF
    return values, message.offset()


def high_watermark(consumer, topic):
    return consumer.get_watermark_offsets(TopicPartition(topic, 0), SECONDS)[1]


def committed(consumer, topic, end):
    wait_for(lambda: high_watermark(consumer, topic) >= end, "the markers")
    return read_to_eof(consumer, topic)[0]


def test_offsets_from_an_old_generation_fence_a_transaction(group, writer, topic):
    old_generation, _ = group
    producer = writer()
    begin(producer, topic, b"stale")
    with pytest.raises(KafkaException) as failure:
        producer.send_offsets_to_transaction([TopicPartition(topic, 0, 1)], old_generation, SECONDS)
    assert failure.value.args[0].code() == KafkaError.ILLEGAL_GENERATION
    with pytest.raises(KafkaException) as failure:
        producer.commit_transaction(SECONDS)
    assert failure.value.args[0].txn_requires_abort()


@pytest.mark.parametrize("offsets", [[], [OFFSET_INVALID]], ids=["none", "invalid"])
def test_a_transaction_without_a_numeric_offset_is_not_fenced(group, writer, consumer, topic, offsets):
    old_generation, _ = group
    producer = writer()
    begin(producer, topic, b"stale")
    producer.send_offsets_to_transaction([TopicPartition(topic, 0, each) for each in offsets], old_generation, SECONDS)
    producer.commit_transaction(SECONDS)
    assert committed(consumer(), topic, end=2) == [b"stale"]


def test_the_coordinator_checks_the_generation_and_not_who_owns_the_partition(group, writer, topic):
    _, member = group
    foreign = min({0, 1, 2} - {each.partition for each in member.assignment()})
    producer = writer()
    producer.begin_transaction()
    producer.send_offsets_to_transaction([TopicPartition(topic, foreign, 7)], member.consumer_group_metadata(), SECONDS)
    producer.commit_transaction(SECONDS)
    assert member.committed([TopicPartition(topic, foreign)], SECONDS)[0].offset == 7


def test_a_commit_that_timed_out_is_retriable_and_may_succeed_unasked(kafka, writer, consumer, topic):
    producer = writer()
    begin(producer, topic, b"in doubt")
    with frozen(kafka.pid), pytest.raises(KafkaException) as failure:
        producer.commit_transaction(0.2)
    assert failure.value.args[0].retriable()
    assert committed(consumer(), topic, end=2) == [b"in doubt"]
    producer.commit_transaction(SECONDS)


def test_after_an_abortable_error_the_same_producer_aborts_and_goes_on(group, writer, consumer, topic):
    old_generation, _ = group
    producer = writer()
    begin(producer, topic, b"aborted")
    with pytest.raises(KafkaException) as failure:
        producer.send_offsets_to_transaction([TopicPartition(topic, 0, 1)], old_generation, SECONDS)
    assert failure.value.args[0].txn_requires_abort()
    producer.abort_transaction(SECONDS)
    begin(producer, topic, b"kept")
    producer.commit_transaction(SECONDS)
    assert committed(consumer(), topic, end=4) == [b"kept"]


def test_a_record_that_the_broker_refused_also_fails_the_transaction_after_the_abort(writer, topic):
    """So replacing the producer after every failure is safer than aborting and going on."""
    producer = writer(**{"message.max.bytes": 3_000_000})
    begin(producer, topic, b"aborted")
    producer.produce(topic, bytes(2_000_000), partition=0)
    with pytest.raises(KafkaException) as failure:
        producer.commit_transaction(SECONDS)
    assert failure.value.args[0].txn_requires_abort()
    producer.abort_transaction(SECONDS)
    begin(producer, topic, b"innocent")
    with pytest.raises(KafkaException) as failure:
        producer.commit_transaction(SECONDS)
    assert failure.value.args[0].code() == KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER


def test_a_successor_ends_the_open_transaction_of_its_id_and_that_is_fatal_to_the_holder(writer, consumer, topic):
    zombie = writer()
    begin(zombie, topic, b"abandoned")
    writer()
    assert read_to_eof(consumer(), topic) == ([], 2)
    with pytest.raises(KafkaException) as failure:
        zombie.commit_transaction(SECONDS)
    assert failure.value.args[0].fatal()


def test_librdkafka_ends_transactions_without_the_epoch_bump_of_kip_890(writer, topic, caplog):
    with caplog.at_level("DEBUG", "streamer.librdkafka"), closing(writer(debug="protocol")) as producer:
        begin(producer, topic, b"any")
        producer.commit_transaction(SECONDS)
        producer.poll(0)
    (version,) = set(re.findall(r"Sent EndTxnRequest \(v(\d+)", caplog.text))
    assert int(version) < 5  # The first version whose answer brings a new epoch.


def test_an_open_transaction_hides_later_commits_from_watermarks_and_eof(writer, consumer, topic):
    zombie, live = writer("zombie"), writer("live")
    begin(zombie, topic, b"open")
    begin(live, topic, b"committed")
    live.commit_transaction(SECONDS)
    careful, careless = consumer(), consumer("read_uncommitted")
    wait_for(lambda: high_watermark(careless, topic) == 3, "the commit marker")
    assert high_watermark(careful, topic) == 0
    assert read_to_eof(careful, topic) == ([], 0)


def test_the_broker_aborts_a_transaction_that_outlasts_its_timeout(writer, consumer, topic):
    zombie = writer(**{"transaction.timeout.ms": 2000})
    begin(zombie, topic, b"abandoned")
    assert committed(consumer(), topic, end=2) == []


def test_the_last_offset_is_a_marker_that_the_position_passes_without_a_record(writer, consumer, topic):
    producer, reader = writer(), consumer()
    begin(producer, topic, b"only")
    producer.commit_transaction(SECONDS)
    assert committed(reader, topic, end=2) == [b"only"]
    assert reader.position([TopicPartition(topic, 0)])[0].offset == 2


def test_committed_offsets_are_withheld_while_a_transaction_holds_newer_ones(writer, consumer, topic):
    producer, reader = writer(), consumer()
    producer.begin_transaction()
    producer.send_offsets_to_transaction([TopicPartition(topic, 0, 7)], reader.consumer_group_metadata(), SECONDS)
    with pytest.raises(KafkaException) as failure:
        reader.committed([TopicPartition(topic, 0)], 1)
    assert failure.value.args[0].code() in (KafkaError._TIMED_OUT, KafkaError.UNSTABLE_OFFSET_COMMIT)
    producer.commit_transaction(SECONDS)
    assert reader.committed([TopicPartition(topic, 0)], SECONDS)[0].offset == 7


def test_only_read_committed_leaves_out_aborted_records(writer, consumer, topic):
    producer = writer()
    begin(producer, topic, b"aborted")
    producer.abort_transaction(SECONDS)
    assert committed(consumer(), topic, end=2) == []
    assert committed(consumer("read_uncommitted"), topic, end=2) == [b"aborted"]
