import gc
import multiprocessing
import os
import random
import signal
from contextlib import closing

import psutil
import pytest
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import NewTopic

from streamer.kafka import connection, transactions
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingTopic
from streamer.kafka.reading import Offsets, Reader
from streamer.kafka.transactions import BY_KEY, TransactionFailed, Transactor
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
def transactor(deployment, topic):
    with closing(Transactor(deployment.connection, deployment.prefix, timeout_ms=4000)) as transactor:
        transactor.open()
        transactor.prepare(topic)
        yield transactor


@pytest.fixture
def small_topic(deployment):
    name, admin = f"{deployment.prefix}.small", deployment.connection.admin()
    admin.create_topics([NewTopic(name, 1, config={"max.message.bytes": "1000"})])[name].result()
    wait_for(lambda: name in admin.list_topics(timeout=SECONDS).topics, "the topic")
    return name


def record(topic, value):
    return topic, value, None, 0


def noise(size):
    return random.Random(0).randbytes(size)


def stored(deployment, topic):
    """What is committed once no transaction is open any more."""
    with Reader(deployment.connection) as reader, closing(Offsets(deployment.connection, "read_uncommitted")) as raw:
        reader.add_topics(topic)
        return list(reader.catch_up(raw.ends(raw.partitions(topic))))


def values(deployment, topic):
    return [message.value() for message in stored(deployment, topic)]


def delete(deployment, topic):
    admin = deployment.connection.admin()
    admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in admin.list_topics(timeout=SECONDS).topics, "the topic to go")


def has_coordinator(consumer, topic):
    try:
        return consumer.committed([TopicPartition(topic, 1)], SECONDS)
    except KafkaException as error:
        assert "COORDINATOR" in error.args[0].name()
        return False


def test_records_and_offsets_are_committed_together(deployment, transactor, topic):
    notices = deployment.names.notices
    with closing(deployment.connection.consumer()) as consumer:
        # A new broker has no group coordinator until one is asked for. A worker has joined its group by now.
        wait_for(lambda: has_coordinator(consumer, topic), "the group's coordinator")
        records = [(topic, None, "key", 2), (notices, b"value", b"key", BY_KEY, {"name": b"header"})]
        transactor.commit(records, [TopicPartition(topic, 1, 7)], consumer.consumer_group_metadata())
        assert consumer.committed([TopicPartition(topic, 1)], SECONDS)[0].offset == 7
    assert [(each.partition(), each.key(), each.value()) for each in stored(deployment, topic)] == [(2, b"key", None)]
    assert [each.headers() for each in stored(deployment, notices)] == [[("name", b"header")]]


def test_a_successor_fences_the_holder_until_it_opens_again(deployment, transactor, topic):
    with closing(Transactor(deployment.connection, deployment.prefix)) as successor:
        successor.open()
        with pytest.raises(TransactionFailed, match=f"A transaction of {deployment.prefix} failed.*fenced"):
            transactor.commit([record(topic, b"zombie")])
        successor.commit([record(topic, b"successor")])
    transactor.open()
    transactor.commit([record(topic, b"back")])
    assert values(deployment, topic) == [b"successor", b"back"]


def test_a_member_that_has_left_its_group_commits_nothing(deployment, transactor, topic):
    with closing(deployment.connection.consumer()) as member:
        member.subscribe([topic])
        wait_for(lambda: member.poll(0) or member.assignment(), "an assignment")
        group = member.consumer_group_metadata()
    with pytest.raises(TransactionFailed, match="Unknown member"):
        transactor.commit([record(topic, b"stale")], [TopicPartition(topic, 0, 1)], group)
    assert values(deployment, topic) == []


@pytest.mark.parametrize("size", [5_000, 2_000_000], ids=["for the topic", "for the client"])
def test_a_record_too_large_undoes_the_rest(deployment, transactor, topic, small_topic, size):
    transactor.prepare(small_topic)
    with pytest.raises(TransactionFailed, match="too large"):
        transactor.commit([record(topic, b"undone"), record(small_topic, noise(size)), record(topic, b"undone")])

    transactor.open()
    transactor.commit([record(topic, b"kept"), record(small_topic, b"fits")])
    assert (values(deployment, topic), values(deployment, small_topic)) == ([b"kept"], [b"fits"])


@pytest.mark.parametrize("used", [True, False], ids=["in use", "never used"])
def test_a_deleted_topic_undoes_the_rest(deployment, transactor, topic, small_topic, used):
    if used:
        transactor.prepare(small_topic)
        transactor.commit([record(small_topic, b"while it lasted")])
    delete(deployment, small_topic)
    with pytest.raises(TransactionFailed):
        transactor.commit([record(topic, b"undone"), record(small_topic, b"nowhere to go")])

    transactor.open()
    with pytest.raises(MissingTopic):
        transactor.prepare(small_topic)
    transactor.commit([record(topic, b"kept")])
    assert values(deployment, topic) == [b"kept"]


def test_a_partition_that_does_not_exist_is_named(transactor, topic):
    with pytest.raises(TransactionFailed, match=r"(?i)unknown partition"):
        transactor.commit([(topic, b"", None, 99)])


def test_an_outage_is_recovered_from(kafka, deployment, transactor, topic):
    with frozen(kafka.pid), pytest.raises(TransactionFailed):
        transactor.commit([record(topic, b"undone")])
    transactor.open()
    transactor.commit([record(topic, b"kept")])
    assert values(deployment, topic) == [b"kept"]


def test_an_error_in_the_callers_records_undoes_the_transaction(deployment, transactor, topic):
    def records():
        yield record(topic, b"undone")
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        transactor.commit(records())
    transactor.open()
    transactor.commit([record(topic, b"kept")])
    assert values(deployment, topic) == [b"kept"]


def close_in_an_outage(transactor, topic, broker_pid):
    with frozen(broker_pid):
        transactor.close()
        transactor.close()
        yield


def fail_on_a_record(transactor, topic, broker_pid):
    with pytest.raises(TransactionFailed) as failure:
        transactor.commit([record(topic, noise(2_000_000))])
    yield failure


def fail_in_an_outage(transactor, topic, broker_pid):
    transactions._CALL_SECONDS, connection.REACH_SECONDS = 1, 0
    with frozen(broker_pid):
        with pytest.raises(TransactionFailed) as failed_commit:
            transactor.commit([record(topic, b"any")])
        with pytest.raises(TransactionFailed, match="Cannot reach Kafka") as failed_open:
            transactor.open()
        yield failed_commit, failed_open


def check_release(ending, address, topic, broker_pid):
    """Exceptions are kept and the garbage collector is off, as they may be for long in a worker."""
    gc.disable()
    process = psutil.Process()

    def threads_and_sockets():
        return process.num_threads(), len(process.net_connections())

    idle = threads_and_sockets()
    transactor = Transactor(Connection(address), topic)
    transactor.open()
    transactor.prepare(topic)
    transactor.commit([record(topic, b"any")])
    assert threads_and_sockets() > idle
    for _kept in ending(transactor, topic, broker_pid):
        wait_for(lambda: threads_and_sockets() == idle, "threads and sockets to be released", seconds=10)


@pytest.mark.parametrize("ending", [close_in_an_outage, fail_on_a_record, fail_in_an_outage])
def test_an_ended_transactor_does_not_block_and_keeps_no_thread_or_socket(kafka, topic, ending):
    # A process of its own has no other test's clients, and can be killed if librdkafka blocks.
    arguments = (ending, kafka.bootstrap_servers, topic, kafka.pid)
    child = multiprocessing.get_context("spawn").Process(target=check_release, args=arguments)
    child.start()
    try:
        child.join(SECONDS)
        assert child.exitcode == 0
    finally:
        child.kill()
        os.kill(kafka.pid, signal.SIGCONT)


def test_a_fenced_producer_that_raises_system_error_fails_only_its_transaction(deployment, topic, monkeypatch):
    class Logging(connection.Producer):
        def commit_transaction(self, timeout):
            """As confluent-kafka does when it calls the logger with a fatal error pending."""
            try:
                super().commit_transaction(timeout)
            except KafkaException as error:
                raise SystemError("log returned a result with an exception set") from error

    monkeypatch.setattr(connection, "Producer", Logging)
    first, second = (Transactor(deployment.connection, deployment.prefix) for _ in range(2))
    with closing(first), closing(second):
        first.open()
        second.open()
        with pytest.raises(TransactionFailed, match="fenced"):
            first.commit([record(topic, b"never")])
        second.commit([record(topic, b"once")])
    assert values(deployment, topic) == [b"once"]
