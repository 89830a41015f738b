"""Confluent's own client and serializers, against a fake that speaks the registry's REST API."""

import base64
import json
import logging
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from streamer.errors import InputError, StreamerError
from streamer.kafka.registry import SchemaRegistry
from streamer.messages.formats import EVENT, RUN
from streamer.messages.wire import Wire
from tests.support.http_server import serving
from tests.support.runs import Stage, run_record

NO_RETRIES = {"max.retries": "0"}


@pytest.fixture
def fake():
    state = SimpleNamespace(schemas=[], subjects={}, outage=None)

    def answer(request):
        status, body = state.outage or route(*urlsplit(request.path).path.strip("/").split("/"), body=request.body)
        return status, json.dumps(body)

    def route(*path, body):
        if path[:2] == ("schemas", "ids"):
            found = state.schemas[int(path[2]) - 1 :][:1]
            return (200, found[0]) if found else (404, {"error_code": 40403, "message": "Schema not found"})
        if path[0] != "subjects":
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        schema = {"schema": json.loads(body)["schema"]}
        if path[-1] == "versions":
            state.schemas += [] if schema in state.schemas else [schema]
            state.subjects[path[1]] = schema
        elif state.subjects.get(path[1]) != schema:
            return 404, {"error_code": 40401, "message": "Subject not found"}
        return 200, {"id": state.schemas.index(schema) + 1, "subject": path[1], "version": 1, **schema}

    with serving(answer) as server:
        state.url, state.requests = server.url, server.requests
        yield state


def confluent(fake, kind, topic, *arguments):
    serde = kind(SchemaRegistryClient({"url": fake.url}), *arguments)
    return lambda value: serde(value, SerializationContext(topic, MessageField.VALUE))


def test_confluent_reads_what_streamer_writes_and_the_schema_is_registered_once(fake):
    wire = Wire(SchemaRegistry(fake.url, {}))
    data = [wire.encode("events", EVENT, {"asset": name}) for name in "ab"]

    assert [request.path.partition("?")[0] for request in fake.requests] == ["/subjects/events-value/versions"]
    assert [event["asset"] for event in map(confluent(fake, AvroDeserializer, "events"), data)] == ["a", "b"]


def test_streamer_reads_what_confluent_writes_with_another_version_of_the_schema(fake):
    fields = [{"name": "asset", "type": "string"}, {"name": "team", "type": "string"}]
    schema = json.dumps(json.loads(EVENT.text) | {"fields": fields})
    data = confluent(fake, AvroSerializer, "events", schema)({"asset": "a", "team": "x"})
    wire, before = Wire(SchemaRegistry(fake.url, {})), len(fake.requests)

    assert [(event["asset"], event["id"]) for event in map(wire.read_event, [data, data])] == [("a", None)] * 2
    assert len(fake.requests) == before + 1


def test_a_schema_that_cannot_be_used_is_the_fault_of_the_message(fake):
    fake.schemas += [{"schema": "syntax = 'proto3';", "schemaType": "PROTOBUF"}, {"schema": '"Elsewhere"'}]
    registry = SchemaRegistry(fake.url, {})

    for schema_id, cause in [(1, "not Avro"), (2, "self-contained"), *[(9, "no schema")] * 2, (2**32 - 1, "no schema")]:
        with pytest.raises(InputError, match=cause):
            registry.schema(schema_id)
    assert len(fake.requests) == 3


@pytest.mark.parametrize("status", [500, 401, 404])
def test_an_outage_is_not_the_fault_of_the_message_and_shows_no_credentials(fake, status, caplog):
    caplog.set_level(logging.DEBUG)
    fake.schemas.append({"schema": EVENT.text})
    fake.outage = (status, {"error_code": status, "message": "no"})
    registry = SchemaRegistry(fake.url.replace("//", "//ann:hunter2%21@"), NO_RETRIES)

    for ask in (lambda: registry.schema(1), lambda: registry.register("events", EVENT)):
        with pytest.raises(StreamerError, match=f"Schema Registry at {fake.url} could not") as raised:
            ask()
        assert not isinstance(raised.value, InputError)
        assert "hunter2" not in str(raised.value) + caplog.text

    fake.outage = None
    assert registry.schema(1)["name"] == "streamer.Event"
    assert fake.requests[-1].headers["Authorization"] == f"Basic {base64.b64encode(b'ann:hunter2!').decode()}"


def test_registering_can_be_turned_off(fake):
    careful = SchemaRegistry(fake.url, {"auto.register.schemas": "false"})
    with pytest.raises(StreamerError, match=r"could not find event\.avsc under events-value"):
        careful.register("events", EVENT)

    assert SchemaRegistry(fake.url, {}).register("events", EVENT) == careful.register("events", EVENT)


@pytest.mark.parametrize(
    ("url", "properties"), [("ann:hunter2@host", {}), ("http://127.0.0.1", {"pasword": "hunter2"})]
)
def test_bad_settings_are_refused_without_quoting_secrets(url, properties):
    with pytest.raises(InputError, match="Schema Registry") as raised:
        SchemaRegistry(url, properties)
    assert "hunter2" not in str(raised.value)


def test_the_missing_extra_is_named():
    script = "import sys; sys.modules['authlib'] = None; from streamer.cli import main; main()"
    arguments = ["--schema-registry", "http://127.0.0.1", "--bootstrap-servers", "127.0.0.1:1", "publish", "a"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)

    assert done.returncode == 1
    assert done.stderr.startswith("Error: A Schema Registry is set, but its client is not installed.")


def test_a_runner_reads_and_writes_confluent_framing(fake, deployment):
    stage, run = Stage(deployment), run_record("t", "k", outlets=["a"])
    deployment.produce(stage.names.triggers, confluent(fake, AvroSerializer, stage.names.triggers, RUN.text)(run))

    stage.runner(lambda run: None, schema_registry=fake.url).run(count=1)

    def read(topic):
        return [confluent(fake, AvroDeserializer, topic)(message.value()) for message in deployment.messages(topic)]

    assert [(event["asset"], event["id"]) for event in read(stage.names.events)] == [("a", run["run_id"])]
    assert [status["status"] for status in read(stage.names.control)] == ["started", "succeeded"]
