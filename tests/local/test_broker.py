import socket
from contextlib import closing

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from streamer.errors import InputError, StreamerError
from streamer.local.broker import LocalKafka
from streamer.local.ports import LOOPBACK, free_ports


def write_in_transaction(broker, value):
    producer = Producer({"bootstrap.servers": broker.bootstrap_servers, "transactional.id": "writer"})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce("kept", value, partition=0)
    producer.commit_transaction(60)
    producer.close()


def read(broker, count):
    with closing(Consumer({"bootstrap.servers": broker.bootstrap_servers, "group.id": "reader"})) as consumer:
        consumer.assign([TopicPartition("kept", 0, OFFSET_BEGINNING)])
        return [message.value() for message in consumer.consume(count, timeout=60)]


def test_data_survives_a_move_to_another_port_and_a_crash(kafka_installed, tmp_path):
    data_dir = tmp_path / "my data, année 1"
    first_port, second_port = free_ports(2)
    with LocalKafka(data_dir, first_port) as broker:
        write_in_transaction(broker, b"before the move")
    assert not broker.running

    with LocalKafka(data_dir, second_port) as broker:
        write_in_transaction(broker, b"before the crash")
        broker.kill()
        assert broker.pid is None
        broker.start()
        assert broker.bootstrap_servers == f"{LOOPBACK}:{second_port}"
        assert read(broker, 2) == [b"before the move", b"before the crash"]


def test_a_listener_with_passwords_can_be_added(kafka_installed, tmp_path):
    (port,) = free_ports(1)
    login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    broker = LocalKafka(
        tmp_path,
        listeners={"SASL_PLAINTEXT": port},
        settings={
            "sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": login,
        },
        format_args=["--add-scram", "SCRAM-SHA-256=[name=ada,password=secret]"],
    )
    client_settings = {
        "bootstrap.servers": f"{LOOPBACK}:{port}",
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "SCRAM-SHA-256",
        "sasl.username": "ada",
        "sasl.password": "secret",
    }
    with broker:
        assert AdminClient(client_settings).list_topics(timeout=60).brokers[1].port == port


def test_a_busy_port_is_named_and_the_folder_released(tmp_path):
    with socket.create_server((LOOPBACK, 0)) as occupant:
        port = occupant.getsockname()[1]
        for broker in [LocalKafka(tmp_path, port), LocalKafka(tmp_path, port)]:
            with pytest.raises(StreamerError, match=f"Port {port} is already in use"):
                broker.start()


def test_a_port_out_of_range_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="70000 is not a port number"):
        LocalKafka(tmp_path, 70000).start()


def test_a_folder_in_use_is_refused_without_harming_its_broker(kafka):
    with pytest.raises(StreamerError, match="Another local Kafka is using"):
        LocalKafka(kafka.data_dir).start()
    assert list(AdminClient({"bootstrap.servers": kafka.bootstrap_servers}).list_topics(timeout=60).brokers) == [1]


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StreamerError, match=r"Cannot write to .*file/data: Not a directory"):
        LocalKafka(tmp_path / "file" / "data").start()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num.io.threads": "many"}, "could not set up its storage: .*many.*num.io.threads"),
        ({"authorizer.class.name": "no.such.Authorizer"}, "while starting: .*no.such.Authorizer"),
    ],
)
def test_a_failed_start_names_its_cause(kafka_installed, tmp_path, settings, message):
    broker = LocalKafka(tmp_path, settings=settings)
    with pytest.raises(StreamerError, match=message) as failure:
        broker.start()
    assert str(broker.log_path) in str(failure.value)
    assert not broker.running
