"""Real Kafka, a real Schema Registry and real dbt, together."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from streamer import InputError, times
from streamer.kafka.connection import Connection
from streamer.messages.control import new_status
from streamer.messages.formats import COMMAND, RUN_STATUS
from tests.integrations.dbt_project import write_files
from tests.support.apicurio import apicurio
from tests.support.deployment import PATIENCE_SECONDS, Deployment, wait_for
from tests.support.terminal import Terminal

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(600)]  # The first use builds the registry and installs dbt.

PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop}",
    "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}",
    "models/inventory.sql": "{{ config(meta={'streamer': {'asset': 'inventory'}}) }} select 1 as items",
}
DAILY = '  daily: {schedule: {kind: cron, cron: "0 0 * * *", start_date: 2100-01-01}}\n'


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with apicurio(tmp_path_factory.mktemp("apicurio")) as url:
        yield url


@pytest.fixture
def deployment(kafka, url, tmp_path):
    with closing(Deployment(kafka.bootstrap_servers, tmp_path, 1, url)) as deployment:
        yield deployment


def test_the_first_trigger_with_dbt_a_runner_and_steering(deployment, url, dbt_env, tmp_path, monkeypatch):
    write_files(tmp_path, PROJECT)
    monkeypatch.chdir(tmp_path)
    streamer = Terminal(deployment)
    streamer.apply("assets: [sales, inventory]\ntriggers:\n  report: {when: sales & inventory}\n" + DAILY)
    deployment.worker()
    runner = deployment.spawn("subscribe", "--from-beginning", "--count", 4, "--", "echo", "did {{ run.reason }}")

    assert streamer("triggers", "pause", "report", "--wait", PATIENCE_SECONDS).out.startswith("Paused report.")
    streamer("publish", "sales")
    deployment.cli("dbt", "--", "build", env=dbt_env)
    deployment.settle()
    assert streamer("explain", "report").out.startswith("report: ready, but held back: paused")
    streamer("triggers", "resume", "report")
    streamer("triggers", "fire", "report")
    streamer("triggers", "backfill", "daily", "--from", "2026-04-01", "--to", "2026-04-02")

    assert runner.wait(PATIENCE_SECONDS) == 0
    done = sorted(line for line in runner.log.read_text().splitlines() if line.startswith("did "))
    assert done == ["did assets", "did backfill", "did backfill", "did manual"]
    assert [event.asset for event in deployment.runs()[0].events] == ["sales", "inventory"]
    wait_for(lambda: [run["status"] for run in streamer.json("runs", "list")] == ["succeeded"] * 4, "the statuses")
    deployment.settle()
    assert streamer.json("dead-letters", "list") == []
    subjects = {name.removeprefix(deployment.prefix) for name in SchemaRegistryClient({"url": url}).get_subjects()}
    assert subjects >= {".events-value", ".triggers-value", ".control-value", ".control-streamer.internal.Command"}


def test_statuses_are_written_where_a_command_took_their_subject(url):
    client, wire = SchemaRegistryClient({"url": url}), Connection(schema_registry=url).wire
    client.register_schema("taken-value", Schema(COMMAND.text))
    with pytest.raises(SchemaRegistryError) as refusal:
        client.register_schema("taken-value", Schema(RUN_STATUS.text))
    assert refusal.value.http_status_code == 409

    status = new_status("r", "t", "started", 7)
    assert wire.read_control(wire.encode("taken", RUN_STATUS, status)) == status


def test_another_tools_schema_is_read_and_an_unknown_id_is_not(url):
    types = {"ASSET": "string", "TIME": {"type": "long", "logicalType": "timestamp-millis"}}
    fields = [{"name": name, "type": ["null", kind], "default": None} for name, kind in types.items()]
    schema = json.dumps({"type": "record", "name": "KsqlDataSourceSchema", "fields": fields})
    march, wire = datetime(2026, 3, 1, tzinfo=UTC), Connection(schema_registry=url).wire
    serialize = AvroSerializer(SchemaRegistryClient({"url": url}), schema, conf={"subject.name.strategy.type": "TOPIC"})
    data = serialize({"ASSET": "a", "TIME": march}, SerializationContext("theirs", MessageField.VALUE))

    assert wire.read_event(data)["time"] == times.to_instant(march)
    with pytest.raises(InputError, match="9999"):
        wire.read_event(b"\0" + (9999).to_bytes(4) + data[5:])
