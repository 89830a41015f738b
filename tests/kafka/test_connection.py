import traceback
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from streamer.errors import InputError, KafkaTrouble
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingTopic
from streamer.kafka.reading import Reader
from streamer.kafka.topics import Topics
from streamer.kafka.transactions import Transactor
from streamer.local.broker import LocalKafka
from streamer.local.ports import LOOPBACK, free_ports

PASSWORD = "swordfish"


@pytest.fixture(scope="module")
def guarded(kafka_installed, tmp_path_factory):
    """The address of a listener that wants ada's password."""
    (port,) = free_ports(1)
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_ada="{PASSWORD}";'
    settings = {"sasl.enabled.mechanisms": "PLAIN", "listener.name.sasl_plaintext.plain.sasl.jaas.config": login}
    with LocalKafka(tmp_path_factory.mktemp("guarded"), listeners={"SASL_PLAINTEXT": port}, settings=settings):
        yield f"{LOOPBACK}:{port}"


@pytest.fixture
def closed_port():
    return f"{LOOPBACK}:{free_ports(1)[0]}"


def login(password):
    return {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "ada",
        "sasl.password": password,
    }


def read_events(connection):
    with Reader(connection) as reader:
        reader.add_topics(connection.names.events)
        return [message.value() for message in reader.catch_up()]


def open_transactor(connection):
    Transactor(connection, "writer").open()


every_client = pytest.mark.parametrize("use", [Topics, read_events, open_transactor])


def test_arguments_override_variables_which_override_the_settings(monkeypatch):
    settings = {"bootstrap.servers": f"{LOOPBACK}:1"}
    monkeypatch.delenv("STREAMER_BOOTSTRAP_SERVERS", raising=False)
    assert Connection(kafka_config=settings).bootstrap_servers == f"{LOOPBACK}:1"

    monkeypatch.setenv("STREAMER_BOOTSTRAP_SERVERS", f"{LOOPBACK}:2")
    monkeypatch.setenv("STREAMER_PREFIX", "variable")
    inherited, given = Connection(kafka_config=settings), Connection(f"{LOOPBACK}:3", "argument", settings)
    assert (inherited.bootstrap_servers, inherited.names.events) == (f"{LOOPBACK}:2", "variable.events")
    assert (given.bootstrap_servers, given.names.events) == (f"{LOOPBACK}:3", "argument.events")


@every_client
def test_a_closed_port_gives_one_clear_line_without_waiting(closed_port, use, capfd, monkeypatch):
    monkeypatch.setattr("streamer.kafka.connection.REACH_SECONDS", 3600)  # The refusal itself must end the wait.
    with pytest.raises(KafkaTrouble, match=f"Cannot reach Kafka at {closed_port}: .*refused.*streamer dev") as failure:
        use(Connection(closed_port))
    assert "\n" not in str(failure.value)
    assert capfd.readouterr() == ("", "")


def test_the_password_reaches_every_client(guarded):
    connection = Connection(guarded, kafka_config=login(PASSWORD))
    Topics(connection).create(1, None, (), ())
    with closing(Transactor(connection, "writer")) as transactor:
        transactor.open()
        transactor.commit([(connection.names.events, b"let in", None, 0)])
        transactor.commit([(connection.names.control, b"waits for the first one's marker", None, 0)])
    assert read_events(connection) == [b"let in"]


@every_client
def test_a_wrong_password_is_explained_and_not_repeated(guarded, use, capfd, caplog):
    wrong = PASSWORD.upper()
    with pytest.raises(KafkaTrouble, match=r"Invalid username or password.*Check the TLS and SASL settings") as failure:
        use(Connection(guarded, kafka_config=login(wrong)))
    assert "\n" not in str(failure.value)
    assert wrong not in "".join([*traceback.format_exception(failure.value), *capfd.readouterr(), caplog.text])


@pytest.mark.parametrize("settings", [{}, {"security.protocol": "SSL"}], ids=["no password", "needless TLS"])
def test_the_wrong_security_protocol_gives_one_line_with_the_address(guarded, settings, monkeypatch):
    monkeypatch.setattr("streamer.kafka.connection.REACH_SECONDS", 1)
    with pytest.raises(KafkaTrouble, match=f"Cannot reach Kafka at {guarded}: ") as failure:
        Topics(Connection(guarded, kafka_config=settings))
    assert "\n" not in str(failure.value)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"sasl.pasword": PASSWORD}, "sasl.pasword"),
        ({"sasl.jaas.config": f'PlainLoginModule required password="{PASSWORD}";'}, "JAAS"),
        ({"security.protocol": "SSL", "ssl.key.pem": PASSWORD}, "ssl.key.pem"),
        ({"batch.size": "big", "sasl.password": PASSWORD}, "batch.size"),
    ],
)
def test_unusable_settings_are_named_without_their_secrets(closed_port, settings, named):
    with pytest.raises(InputError, match=f"The Kafka settings cannot be used: .*{named}") as failure:
        Connection(closed_port, kafka_config=settings).producer()
    assert PASSWORD not in "".join(traceback.format_exception(failure.value))


def test_a_missing_topic_says_what_to_do_and_is_not_created(deployment):
    connection, topic = deployment.connection, deployment.names.events
    with pytest.raises(MissingTopic, match=f"has no topic {topic}. Run `streamer apply` first"):
        read_events(connection)
    for client in (connection.producer(), connection.admin()):
        with pytest.raises(MissingTopic):
            connection.partitions(client, topic)
    assert not Topics(connection).exists(topic)


def test_settings_cannot_switch_off_a_guarantee(kafka, deployment):
    deployment.create_topics()
    careless = {"isolation.level": "read_uncommitted", "enable.idempotence": False, "acks": 0}
    connection = Connection(kafka.bootstrap_servers, deployment.prefix, careless)
    producer = connection.producer(required={"transactional.id": deployment.prefix})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(deployment.names.events, b"uncommitted")
    assert producer.flush(60) == 0
    with closing(connection.consumer()) as consumer:
        assert consumer.get_watermark_offsets(TopicPartition(deployment.names.events, 0), 60) == (0, 0)
