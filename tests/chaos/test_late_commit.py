"""A commit request that the network holds back must not end a later transaction."""

from contextlib import closing

import pytest
from confluent_kafka import KafkaError

from streamer.kafka.connection import Connection
from streamer.kafka.transactions import TransactionFailed, Transactor
from streamer.local.broker import LocalKafka
from streamer.local.ports import LOOPBACK, free_ports
from tests.chaos import topics
from tests.chaos.relay import Relay
from tests.support.cluster import listening

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("kafka_installed")]


def test_kafka_refuses_a_late_commit_request(tmp_path):
    port, controller_port, relayed_port = free_ports(3)
    with closing(Relay({1: relayed_port}, "the-writer", writes=1)) as relay:
        settings = listening(port, controller_port, {"RELAYED": (relayed_port, relay.ports[1])})
        with LocalKafka(tmp_path, port, controller_port=controller_port, settings=settings) as kafka:
            topics.create(kafka.bootstrap_servers, "numbers", 1)
            # Neither setting may hide the lost connection.
            quiet = {"log_level": 0, "log.connection.close": False}
            connection = Connection(f"{LOOPBACK}:{relay.ports[1]}", kafka_config=quiet)
            with closing(Transactor(connection, "the-writer")) as transactor:
                transactor.open()
                transactor.commit([("numbers", b"1", None, 0)])
                relay.armed = True
                transactor.commit([("numbers", b"2", None, 0)])
                with pytest.raises(TransactionFailed, match="lost its connection") as failure:
                    transactor.commit([("numbers", b"never", None, 0)])
                transactor.open()
                transactor.commit([("numbers", b"3", None, 0)])

            assert failure.value.aborted
            assert relay.answer in (KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH)
            assert [each.value() for each in topics.read(kafka.bootstrap_servers, "numbers", [0])] == [b"1", b"2", b"3"]
