import pytest
from confluent_kafka import KafkaError, KafkaException

from streamer.errors import KafkaTrouble
from streamer.kafka.errors import AccessDenied, MissingAcl, NoAnswer, kafka_trouble, unreachable


@pytest.mark.parametrize(
    ("code", "text", "kind"),
    [
        (KafkaError.TOPIC_AUTHORIZATION_FAILED, "Not allowed", MissingAcl),
        (KafkaError.GROUP_AUTHORIZATION_FAILED, "Not allowed", MissingAcl),
        (KafkaError._FATAL, "Fatal error: Broker: Cluster authorization failed", MissingAcl),
        (KafkaError._AUTHENTICATION, "SASL authentication error: Invalid username or password", AccessDenied),
        (KafkaError._SSL, "SSL handshake failed: certificate verify failed", AccessDenied),
        (KafkaError._SSL, "SSL handshake failed: Connection reset by peer", KafkaTrouble),
        (KafkaError._RESOLVE, "Failed to resolve 'certificates.authentication.internal:9092'", KafkaTrouble),
    ],
)
def test_an_error_has_the_type_of_its_cause(code, text, kind):
    error = KafkaError(code, text)

    assert type(kafka_trouble("Cannot read", KafkaException(error))) is kind
    assert type(unreachable("kafka:9092", error)) is kind


@pytest.mark.parametrize("code", [KafkaError._TRANSPORT, KafkaError._TIMED_OUT])
def test_one_broker_that_does_not_answer_is_told_from_a_kafka_that_cannot_be_reached(code):
    error = KafkaError(code, "Connect to ipv4#127.0.0.1:1 failed: Connection refused")

    assert type(kafka_trouble("Cannot read", KafkaException(error))) is NoAnswer
    assert type(unreachable("kafka:9092", error)) is KafkaTrouble


def test_the_names_in_a_message_do_not_decide_its_type():
    trouble = kafka_trouble(
        "Cannot read authorization failed.events", KafkaError(KafkaError._TIMED_OUT, "Slow."), "Wait."
    )

    assert type(trouble) is NoAnswer
    assert str(trouble) == "Cannot read authorization failed.events: Slow. Wait."
