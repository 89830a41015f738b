import pytest
from confluent_kafka.admin import NewTopic

from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader
from tests.support.cluster import NODE_IDS, TRANSACTION_LOG, Cluster
from tests.support.deployment import wait_for

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def cluster(kafka_installed, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def connection(cluster):
    cluster.start()
    cluster.wait_until_in_sync()
    return Connection(cluster.bootstrap_servers)


def create(connection, topic):
    admin = connection.admin()
    admin.create_topics([topic])[topic.topic].result()


def writer(connection, transactional_id):
    producer = connection.producer(required={"transactional.id": transactional_id})
    producer.init_transactions(60)
    return producer


def write(producer, topic, value):
    producer.begin_transaction()
    producer.produce(topic, value)
    assert producer.flush(60) == 0


def committed(connection, topic):
    with Reader(connection) as reader:
        reader.add_topics(topic)
        return [message.value() for message in reader.catch_up()]


def test_the_coordinator_is_the_node_that_clients_are_sent_to(cluster, connection, caplog):
    for transactional_id in ["a", "b", "c", "streamer.route", "streamer.evaluate.année-😀"]:
        caplog.clear()
        with caplog.at_level("DEBUG", "streamer.librdkafka"):
            producer = connection.producer({"debug": "eos"}, {"transactional.id": transactional_id})
            producer.init_transactions(60)
            producer.poll(0)
        assert f"TxnCoordinator/{cluster.coordinator(transactional_id)}:" in caplog.text


def test_transactions_go_on_without_the_leader_and_it_catches_up(cluster, connection):
    create(connection, NewTopic("replicated", 1))
    first_leader = cluster.leader("replicated")
    producer = writer(connection, "survivor")
    write(producer, "replicated", b"before")
    producer.commit_transaction(60)
    assert all(len(partition.replicas) == 3 for partition in cluster.partitions(TRANSACTION_LOG).values())

    cluster.kill(first_leader)
    assert cluster.leader("replicated") != first_leader
    write(producer, "replicated", b"after")
    producer.commit_transaction(60)

    cluster.restart(first_leader)
    cluster.wait_until_in_sync()
    assert sorted(cluster.partitions("replicated")[0].isrs) == list(NODE_IDS)
    assert wait_for(lambda: committed(connection, "replicated") == [b"before", b"after"])


def test_a_commit_reaches_a_partition_that_had_no_leader_at_the_time(cluster, connection):
    """Releases with KAFKA-20734 never write the marker, and the record stays hidden."""
    producer = writer(connection, "patient")
    holder = next(node_id for node_id in NODE_IDS if node_id != cluster.coordinator("patient"))
    create(connection, NewTopic("lonely", 1, replica_assignment=[[holder]]))
    cluster.leader("lonely")
    write(producer, "lonely", b"committed")

    cluster.kill(holder)
    wait_for(lambda: any(each.leader < 0 for each in cluster.partitions("lonely").values()), "the leader to be missed")
    producer.commit_transaction(60)
    cluster.start(holder)
    assert wait_for(lambda: committed(connection, "lonely"), "the commit marker", 30) == [b"committed"]
