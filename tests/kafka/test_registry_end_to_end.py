"""Every command and kind of record, on real Kafka with a Schema Registry set. `make test-registry` runs the rest."""

import ctypes
import json
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from streamer import Runner
from streamer.kafka.dead_letters import facts_of
from streamer.messages.formats import EVENT
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.registry import fake_registry
from tests.support.runs import wait_until_it_says
from tests.support.terminal import with_worker

MARCH = datetime(2026, 3, 1, tzinfo=UTC)
DEFINITIONS = {
    "assets": ["a", "b", "out", "keyed", "foreign", "secret", "blocked"],
    "triggers": {
        "steered": {"when": "a"},
        "daily": {"schedule": {"kind": "cron", "cron": "0 0 * * *", "start_date": "2100-01-01"}},
        "single": {"when": "b", "max_active_runs": 1, "outlets": ["out"]},
        "after": {"when": "out"},
        "by_day": {"when": "keyed", "partition_by": "start_of_day"},
        "foreign": {"when": "foreign"},
        "secret": {"when": "secret"},
    },
}


@pytest.fixture(scope="module")
def registry():
    with fake_registry() as registry:
        yield registry


@pytest.fixture(scope="module")
def terminal(kafka, registry, tmp_path_factory):
    with with_worker(kafka, tmp_path_factory.mktemp("registry"), DEFINITIONS, registry.url) as terminal:
        yield terminal


@pytest.fixture
def deployment(terminal):
    return terminal.deployment


def runs_of(deployment, trigger):
    deployment.settle()
    return [run for run in deployment.runs() if run.trigger == trigger]


def produce(deployment, value, headers):
    producer = deployment.connection.producer(required={"compression.type": "zstd", "message.max.bytes": 10**7})
    producer.produce(deployment.names.events, value, headers=headers)
    assert producer.flush(PATIENCE_SECONDS) == 0


def produce_as_ksqldb(deployment, registry, asset):
    """With Confluent's own serializer, a schema of its own, and that schema's GUID in a header."""
    types = {"ID": "string", "ASSET": "string", "TIME": {"type": "long", "logicalType": "timestamp-millis"}}
    fields = [{"name": name, "type": ["null", kind], "default": None} for name, kind in types.items()]
    schema = json.dumps({"type": "record", "name": "KsqlDataSourceSchema", "doc": asset, "fields": fields})
    settings = {"schema.id.serializer": header_schema_id_serializer}
    serialize = AvroSerializer(SchemaRegistryClient({"url": registry.url}), schema, conf=settings)
    context = SerializationContext(asset, MessageField.VALUE, [("trace", b"17")])
    value = serialize({"ASSET": asset, "TIME": MARCH}, context)
    return lambda: produce(deployment, value, context.headers)


def test_every_steering_command_is_obeyed(terminal, deployment):
    assert terminal("triggers", "pause", "steered").out.startswith("Paused steered.")
    terminal("publish", "a")
    assert runs_of(deployment, "steered") == []
    assert "held back: paused" in terminal("explain", "steered").out
    assert terminal("triggers", "clear", "steered").out == "Cleared steered, discarding 1 event.\n"
    assert terminal("triggers", "resume", "steered").out == "Resumed steered.\n"
    terminal("triggers", "fire", "steered", "--logical-date", "2026-03-01")
    terminal("triggers", "backfill", "daily", "--from", "2026-04-01", "--to", "2026-04-02")

    assert [(run.reason, run.logical_date) for run in runs_of(deployment, "steered")] == [("manual", MARCH)]
    assert [run.reason for run in runs_of(deployment, "daily")] == ["backfill"] * 2


def test_runs_statuses_outlets_and_notices_go_round(terminal, deployment, registry):
    terminal("publish", "b")
    terminal("publish", "keyed", "--partition", "never")
    deployment.cli("subscribe", "single", "--from-beginning", "--count", 1, "--", "true")
    terminal("publish", "b")
    terminal("triggers", "pause", "nobody", code=2)

    assert len(runs_of(deployment, "single")) == 2  # The status made room for the second.
    assert len(runs_of(deployment, "after")) == 1
    assert {run["status"] for run in terminal.json("runs", "list", "single")} > {"succeeded"}
    assert [notice["kind"] for notice in terminal.json("notices")] == ["rejected"]
    assert "out" in {asset["name"] for asset in terminal.json("assets", "list")}
    assert "single" in {trigger["name"] for trigger in terminal.json("triggers", "list")}
    assert "0 runs added, 0 lost" in terminal("simulate", terminal.file(DEFINITIONS), "--replay").out

    assert registry.record_names(f"{deployment.prefix}.") == {
        "events-value": "Event",
        "triggers-value": "Run",
        "notices-value": "Notice",
        "control-value": "RunStatus",
        "control-streamer.internal.Command": "Command",
    }
    read, names = AvroDeserializer(SchemaRegistryClient({"url": registry.url})), deployment.names
    for topic in (names.triggers, names.notices, names.control):
        context = SerializationContext(topic, MessageField.VALUE)
        assert all(read(message.value(), context)["trigger"] for message in deployment.messages(topic))


def test_a_runner_needs_no_access_to_the_subject_of_commands(terminal, deployment, registry):
    registry.denied.add(("runner", f"{deployment.names.control}-streamer.internal.Command"))
    (fired,) = terminal.json("triggers", "fire", "by_day", "--partition", "2026-03-01")
    url, seen = registry.url.replace("//", "//runner:password@"), []
    runner = Runner(
        deployment.connection.bootstrap_servers, prefix=deployment.prefix, schema_registry=url, from_beginning=True
    )
    runner.on("by_day")(seen.append)
    runner.run(count=1)

    assert [run.run_id for run in seen] == [fired["run_id"]]


def test_an_event_of_another_tool_fires_and_is_listed(terminal, deployment, registry):
    produce_as_ksqldb(deployment, registry, "foreign")()

    assert [run.events[0].time for run in runs_of(deployment, "foreign")] == [MARCH]
    assert [event["time"] for event in terminal.json("assets", "events", "foreign")] == [MARCH.isoformat()]


def test_a_forbidden_schema_holds_nothing_up_and_is_replayed_with_its_headers(terminal, deployment, registry):
    send = produce_as_ksqldb(deployment, registry, "secret")
    registry.denied.add("secret-value")
    send()
    assert runs_of(deployment, "secret") == []
    letter = terminal.json("dead-letters", "list")[-1]
    assert "answered 403" in letter["reason"]

    registry.denied.remove("secret-value")
    terminal.worker.terminate()  # It remembers a refusal for ten seconds.
    terminal.worker.wait()
    terminal.worker = deployment.worker()
    terminal("dead-letters", "replay", letter["id"])

    assert [run.events[0].time for run in runs_of(deployment, "secret")] == [MARCH]
    assert dict(deployment.messages(deployment.names.events)[-1].headers()).keys() == {"trace", "__value_schema_id"}


def test_odd_headers_neither_stop_routing_nor_pass_for_streamers(terminal, deployment):
    # The client takes only text as a name, so the UTF-8 that Python keeps for this one is overwritten.
    not_utf8 = "".join(["é", "name"])
    utf8_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyUnicode_AsUTF8", ctypes.pythonapi))
    ctypes.memmove(utf8_of(not_utf8), b"\xff", 1)
    before = len(terminal.json("dead-letters", "list"))

    produce(deployment, b"junk", [(not_utf8, b"")])
    produce(deployment, b"junk", [("huge", bytes(3_000_000)), ("streamer.replayed", b"0"), ("empty", None)])
    deployment.settle()

    assert len(terminal.json("dead-letters", "list")) == before + 2
    letter = deployment.messages(deployment.names.dead_letters)[-1]
    assert (letter.headers()[0], facts_of(letter)["dropped_headers"]) == (("empty", None), "2")


def test_runs_are_parked_while_the_subject_of_their_topic_refuses_them(terminal, deployment, registry):
    topic = f"{deployment.prefix}-own"
    registry.add(f"{topic}-value", EVENT.text)
    terminal.apply({"project": "own", "assets": ["blocked"], "triggers": {"own": {"when": "blocked", "topic": topic}}})
    terminal("publish", "blocked")
    deployment.settle()
    wait_until_it_says(terminal.worker, "incompatible")
    assert deployment.messages(topic) == []

    del registry.subjects[f"{topic}-value"]
    assert [run.trigger for run in wait_for(lambda: deployment.runs(topic=topic), "the parked run")] == ["own"]
