import asyncio
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from confluent_kafka import KafkaError, KafkaException

from streamer.definitions.assets import Asset
from streamer.errors import InputError, StreamerError
from streamer.kafka import connection
from streamer.messages.event import Event, event_from_record
from streamer.publish.publisher import Publisher


@pytest.fixture
def publisher(deployment):
    deployment.create_topics()
    with Publisher(deployment.connection.bootstrap_servers, prefix=deployment.prefix, source="job") as publisher:
        yield publisher


def stored(deployment):
    messages = deployment.messages(deployment.names.events)
    return [event_from_record(deployment.connection.wire.read_event(message.value())) for message in messages]


def test_the_broker_has_the_event_when_publish_returns(publisher, deployment):
    time = datetime(2026, 4, 23, 6, tzinfo=UTC)
    first = publisher.publish(Asset("sales", "s3://lake/sales"), partition_key="k", extra={"rows": 3}, time=time)
    second = publisher.publish("clicks", source="other")

    assert stored(deployment) == [first, second]
    assert first == Event("sales", id=first.id, time=time, partition_key="k", source="job", extra={"rows": 3})
    assert second.source == "other"
    assert first.id != second.id


def test_a_batch_keeps_its_order_and_is_checked_before_any_is_sent(publisher, deployment):
    with pytest.raises(InputError, match=r"event 2: .*did you mean 'partition_key'"):
        publisher.publish_many([Event("a"), {"asset": "b", "partiton_key": "x"}])
    assert publisher.publish_many([]) == []

    publisher.publish_many({"asset": f"a{number % 7}", "id": number} for number in range(6_000))

    assert [event.id for event in stored(deployment)] == [str(number) for number in range(6_000)]


def test_a_password_never_reaches_kafka(publisher, deployment):
    publisher.publish("Postgres://ann:hunter2@db/shop/", source="ftp://ann:hunter2@host")
    publisher.publish("S3://lake/As-Typed/")

    assert [event.asset for event in stored(deployment)] == ["postgres://db/shop", "S3://lake/As-Typed/"]
    assert not any(b"hunter2" in each.key() + each.value() for each in deployment.messages(deployment.names.events))


def test_threads_share_a_publisher(publisher, deployment):
    with ThreadPoolExecutor(8) as threads:
        events = list(threads.map(lambda number: publisher.publish("a", id=str(number)), range(100)))

    assert sorted(event.id for event in stored(deployment)) == sorted(event.id for event in events)


def test_outlets_are_published_only_on_success(publisher, deployment):
    @publisher.outlets("a", Asset("b"))
    def divide(number):
        return 6 // number

    @publisher.outlets("awaited")
    async def divide_later(number):
        return 6 // number

    with pytest.raises(ZeroDivisionError):
        divide(0)
    with pytest.raises(ZeroDivisionError):
        asyncio.run(divide_later(0))
    with pytest.raises(KeyError), publisher.outlets("c"):
        raise KeyError
    assert stored(deployment) == []

    assert (divide(2), divide(3), asyncio.run(divide_later(6))) == (3, 2, 1)
    with publisher.outlets("c", partition_key="k") as outlets:
        outlets.extra["rows"] = 5

    events = stored(deployment)
    assert [event.asset for event in events] == ["a", "b", "a", "b", "awaited", "c"]
    assert len({event.id for event in events}) == 6
    assert (events[-1].partition_key, events[-1].extra) == ("k", {"rows": 5})


def test_mistaken_outlets_are_refused_before_the_work():
    def generate():
        yield

    with pytest.raises(InputError, match="partition_key is empty"):
        Publisher().outlets("a", partition_key="")
    with pytest.raises(InputError, match="at least one asset"):
        Publisher().outlets()
    with pytest.raises(InputError, match="generator"):
        Publisher().outlets("a")(generate)


def test_a_missing_topic_says_to_apply(deployment):
    with pytest.raises(StreamerError, match="streamer apply"):
        Publisher.over(deployment.connection).publish("a")


def test_an_unreachable_broker_is_named():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(StreamerError, match=f"Cannot reach Kafka at {address}"):
            Publisher(address).publish("a")


def test_a_refused_write_raises_and_the_publisher_goes_on(deployment):
    deployment.create_topics()
    settings = {"message.max.bytes": 1000}
    publisher = Publisher(deployment.connection.bootstrap_servers, prefix=deployment.prefix, kafka_config=settings)

    with pytest.raises(StreamerError, match=r"did not confirm.*too large"):
        publisher.publish("big", extra={"text": "x" * 2000})
    publisher.publish("small")

    assert [event.asset for event in stored(deployment)] == ["small"]


def test_a_fatal_error_that_comes_as_a_system_error_is_named(publisher, deployment, nowhere, monkeypatch):
    class Failed(connection.Producer):
        def poll(self, timeout):
            """As confluent-kafka does when it calls the logger with a fatal error pending."""
            fatal = KafkaException(KafkaError(KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER, "out of order", fatal=True))
            raise SystemError("log returned a result with an exception set") from fatal

    with monkeypatch.context() as patch:
        patch.setattr(connection, "Producer", Failed)
        with pytest.raises(StreamerError, match=r"did not confirm.*: out of order\."):
            publisher.publish("first")
        with pytest.raises(StreamerError, match="Cannot reach Kafka"):
            patch.setattr(connection, "REACH_SECONDS", 0)
            Publisher(nowhere).publish("unsent")
    publisher.publish("second")

    assert stored(deployment)[-1].asset == "second"


def test_publishing_imports_nothing_heavy_and_works_after_a_fork(deployment):
    deployment.create_topics()
    script = """
import os, sys
from streamer.publish.publisher import Publisher
assert "confluent_kafka.admin" not in sys.modules  # The first request for metadata loads it.
publisher = Publisher()
publisher.publish("parent", time="2026-04-23")
if os.fork() == 0:
    publisher.publish("child")
    os._exit(0)
os.wait()
print([name for name in ("pendulum", "jinja2", "rich", "typer", "httpx") if name in sys.modules])
"""
    done = subprocess.run([sys.executable, "-c", script], env=deployment.env, capture_output=True, text=True)

    assert done.stdout == "[]\n", done.stderr
    assert [event.asset for event in stored(deployment)] == ["parent", "child"]
