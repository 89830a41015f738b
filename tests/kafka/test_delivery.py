"""A partition that is just being made refuses a producer's first batch, and takes its second."""

import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from confluent_kafka import KafkaError
from confluent_kafka.admin import NewPartitions, NewTopic

from streamer.kafka.connection import Connection
from streamer.kafka.delivery import BY_KEY, was_passed_over
from streamer.kafka.transactions import Transactor
from streamer.local.ports import LOOPBACK
from streamer.messages.formats import EVENT
from streamer.publish.sending import Sender
from tests.support.deployment import wait_for

_PRODUCE, _METADATA, _FIND_COORDINATOR = 0, 3, 10
_SECOND_BATCH_SECONDS = 0.1
VALUES = [b"%d" % number for number in range(6)]


class RefusingRelay:
    """It answers the first `Produce` after `is_armed` with NOT_LEADER_OR_FOLLOWER, once a second had time to follow."""

    def __init__(self, broker_address):
        self._port = int(broker_address.rpartition(":")[2])
        self._server = socket.create_server((LOOPBACK, 0))
        self._own_port = self._server.getsockname()[1]
        self.address = f"{LOOPBACK}:{self._own_port}"
        self.is_armed = True
        _spawn(self._accept)

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        while True:
            client, broker = self._server.accept()[0], socket.create_connection((LOOPBACK, self._port))
            for each in (client, broker):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _spawn(self._serve, client, broker)

    def _serve(self, client, broker):
        """One request at a time, as a broker serves a connection."""
        theirs, ours = (LOOPBACK.encode() + port.to_bytes(4) for port in (self._port, self._own_port))
        with client, broker:
            while request := _frame(client):
                kind = int.from_bytes(request[:2])
                if kind == _PRODUCE and self.is_armed:
                    self.is_armed, answer = False, _refusal(request)
                    client.settimeout(_SECOND_BATCH_SECONDS)
                    with suppress(TimeoutError):
                        client.recv(1, socket.MSG_PEEK)
                    client.settimeout(None)
                else:
                    broker.sendall(len(request).to_bytes(4) + request)
                    answer = _frame(broker)
                if kind in (_METADATA, _FIND_COORDINATOR):
                    answer = answer.replace(theirs, ours)
                client.sendall(len(answer).to_bytes(4) + answer)


def _frame(source):
    length = int.from_bytes(source.recv(4, socket.MSG_WAITALL))
    return source.recv(length, socket.MSG_WAITALL) if length else b""


def _refusal(request):
    """For version 9 or later. librdkafka's requests have one partition."""
    version, correlation, client_length = struct.unpack_from(">hih", request, 2)
    at = 10 + client_length + 1
    at += max(request[at], 1) + 7  # The transactional id, the acks, the time-out and the number of topics.
    topic_length = 16 if version >= 13 else request[at]
    topic_and_partition = request[at : at + topic_length + 5]
    outcome = struct.pack(">hqqq", KafkaError.NOT_LEADER_FOR_PARTITION, -1, -1, -1)
    return correlation.to_bytes(4) + b"\0\2" + topic_and_partition + outcome + b"\1" + bytes(8)


def _spawn(action, *arguments):
    def run():
        with suppress(OSError):  # Either side may hang up at any time.
            action(*arguments)

    threading.Thread(target=run, daemon=True).start()


@pytest.fixture
def relay(kafka):
    with closing(RefusingRelay(kafka.bootstrap_servers)) as relay:
        yield relay


@pytest.fixture
def connection(deployment, relay):
    """Its batches are small, so that a few records make several."""
    return Connection(relay.address, deployment.prefix, {"batch.num.messages": 2})


@pytest.fixture
def topic(deployment):
    name, admin = deployment.names.definitions, deployment.connection.admin()
    admin.create_topics([NewTopic(name, 1)])[name].result()
    wait_for(lambda: name in admin.list_topics(timeout=10).topics, "the topic")
    return name


def stored(deployment, topic):
    """A commit's marker may come a moment after its answer."""
    return [each.value() for each in wait_for(lambda: deployment.messages(topic))]


def test_librdkafka_reports_a_batch_that_was_passed_over_as_delivered(deployment, connection, topic):
    producer, reports = connection.producer(), []
    connection.partitions(producer, topic)
    for value in VALUES:
        producer.produce(topic, value, on_delivery=lambda *report: reports.append(report))
    producer.flush(10)

    assert [error for error, _ in reports] == [None] * 6
    assert [was_passed_over(*report) for report in reports] == [True] * 2 + [False] * 4
    assert stored(deployment, topic) == VALUES[2:]


def test_a_sender_stores_all_in_order(deployment, connection, topic):
    with closing(Sender(connection)) as sender:
        sender.send(topic, EVENT, [{"asset": "a", "id": str(number)} for number in range(6)], "a")

    assert stored(deployment, topic) == [
        connection.wire.encode(topic, EVENT, {"asset": "a", "id": str(number)}) for number in range(6)
    ]


def test_threads_that_share_a_sender_lose_nothing(deployment, connection, topic):
    with closing(Sender(connection)) as sender, ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda value: sender.write(topic, [(value, "key")]), VALUES))

    assert sorted(stored(deployment, topic)) == VALUES


@pytest.mark.parametrize(("key", "partition"), [(None, 0), (b"key", BY_KEY), (None, BY_KEY)])
def test_a_transaction_is_whole(deployment, connection, topic, key, partition):
    with closing(Transactor(connection, deployment.prefix)) as transactor:
        transactor.open()
        transactor.prepare(topic)
        transactor.commit((topic, value, key, partition) for value in VALUES)

    assert stored(deployment, topic) == VALUES


def test_a_transaction_is_whole_in_a_partition_that_was_just_added(deployment, connection, relay, topic):
    relay.is_armed, admin = False, deployment.connection.admin()
    with closing(Transactor(connection, deployment.prefix)) as transactor:
        transactor.open()
        transactor.prepare(topic)
        admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
        # The client learns of partitions by itself every few minutes.
        wait_for(lambda: len(connection.partitions(transactor._producer, topic)) == 2, "the partition")
        relay.is_armed = True
        transactor.commit([(topic, value, "d", BY_KEY) for value in VALUES])

    assert stored(deployment, topic) == VALUES
    assert {each.partition() for each in deployment.messages(topic)} == {1}
