"""The key and the time of a watched topic's record, as Confluent's serializers and Kafka Connect write it."""

import json
from datetime import UTC, datetime
from io import BytesIO
from types import SimpleNamespace

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from fastavro import schemaless_writer

from streamer.errors import InputError, StreamerError
from streamer.kafka.connection import Connection
from streamer.watches.fields import FieldReader

DAY = "io.debezium.time.Date"


def fields_of(url, value, headers=None):
    message = SimpleNamespace(value=lambda: value, headers=lambda: headers)
    return FieldReader(Connection(schema_registry=url), "orders").read(message)


def key_of(url, value, field="after.day", headers=None):
    return fields_of(url, value, headers).key(field)


def framed(schema_id, datum):
    return b"\0" + schema_id.to_bytes(4) + (datum if isinstance(datum, bytes) else json.dumps(datum).encode())


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": each, "type": kind} for each, kind in fields.items()]}


@pytest.mark.parametrize(
    ("label", "number", "key"),
    [
        (DAY, 20513, "2026-03-01"),
        ("io.debezium.time.Timestamp", 1772344800_000, "2026-03-01T06:00:00"),
        ("io.debezium.time.MicroTimestamp", 1772344800_000000, "2026-03-01T06:00:00"),
        ("io.debezium.time.NanoTimestamp", 1772344800_000000000, "2026-03-01T06:00:00"),
        ("org.apache.kafka.connect.data.Date", 20513, "2026-03-01"),
        ("org.apache.kafka.connect.data.Timestamp", 1772344800_000, "2026-03-01T06:00:00+00:00"),
        ("io.debezium.time.Year", 2026, "2026"),
    ],
)
def test_connects_times_are_times_with_each_of_its_converters(registry, label, number, key):
    change = {"before": None, "after": {"day": number}}
    row = record("Value", day=["null", {"type": "long", "connect.version": 1, "connect.name": label}])
    avro = record("Envelope", before=["null", row], after=["null", "Value"]) | {"namespace": "shop.orders"}
    schemaless_writer(datum := BytesIO(), avro, change)
    assert key_of(registry.url, framed(registry.add("orders-value", avro), datum.getvalue())) == key

    schema = {
        "properties": {"after": {"oneOf": [{"type": "null"}, {"$ref": "#/definitions/Value"}]}},
        "definitions": {"Value": {"properties": {"day": {"type": "integer", "title": label}}}},
    }
    schema_id = registry.add("orders-value", json.dumps(schema), "JSON")
    assert key_of(registry.url, framed(schema_id, change)) == key
    header = [("__value_schema_id", framed(schema_id, b""))]
    assert key_of(registry.url, json.dumps(change).encode(), headers=header) == key

    beside = {"fields": [{"field": "after", "fields": [{"field": "day", "type": "int64", "name": label}]}]}
    assert key_of(None, json.dumps({"schema": beside, "payload": change}).encode(), "payload.after.day") == key


def test_references_are_resolved_though_two_lead_to_one(registry):
    registry.add("a.Day", record("a.Day", day={"type": "int", "connect.name": DAY}))
    registry.add("b.Row", record("b.Row", on="a.Day"), references=["a.Day"])
    top = record("a.Order", first={"type": "array", "items": "Day"}, after="b.Row")
    registry.add("orders-value", top, references=["b.Row", "a.Day"])
    client = SchemaRegistryClient({"url": registry.url})
    schema = client.get_schema(3)
    client.get_latest_version = lambda subject, *_: client.get_version(subject, 1)
    write = AvroSerializer(client, schema, conf={"auto.register.schemas": False, "use.latest.version": True})
    order = {"first": [{"day": 1}], "after": {"on": {"day": 20513}}}
    data = write(order, SerializationContext("orders", MessageField.VALUE))
    assert key_of(registry.url, data, "after.on.day") == "2026-03-01"


def test_an_event_may_have_references_too(registry):
    registry.add("Team", record("Team", label="string"))
    schema_id = registry.add("events", record("Event", team="Team", asset="string"), references=["Team"])
    assert Connection(schema_registry=registry.url).wire.read_event(framed(schema_id, b"\2x\2a"))["asset"] == "a"


def test_a_record_is_at_fault_only_if_no_setting_or_permission_could_help(registry):
    def outcome(value):
        with pytest.raises(StreamerError) as raised:
            key_of(registry.url, value)
        return f"{'passed over' if isinstance(raised.value, InputError) else 'waits'}: {raised.value}"

    assert outcome(framed(9, b"x")).startswith("waits")  # It may be the wrong registry.
    avro = registry.add("orders-value", record("O", day="string"))
    assert outcome(framed(9, b"x")) == "passed over: the Schema Registry has no schema with the id 9"
    assert outcome(framed(avro, b"\x7e")).startswith("passed over: the message does not fit")

    protobuf = registry.add("orders-value", "syntax = 'proto3';", "PROTOBUF")
    assert outcome(framed(protobuf, b"x")).startswith("waits: The schema 2 cannot be used: it is PROTOBUF")
    registry.add("Row", record("Row", day="string"))
    referring = registry.add("orders-value", record("O", after="Row"), references=["Row"])
    registry.denied.add("Row")
    assert outcome(framed(referring, b"\2a")).startswith("waits")


def test_text_in_framed_json_needs_no_registry():
    assert key_of(None, framed(1, {"after": {"day": "monday"}})) == "monday"


SIX = 1772344800  # 2026-03-01T06:00:00Z


@pytest.mark.parametrize(
    "written",
    [
        *(SIX * 10**digits for digits in (0, 3, 6, 9)),
        float(SIX),
        f"{SIX}000",
        f"{SIX}.0",
        "2026-03-01T06:00:00Z",
        "2026-03-01T06:00:00.000000000Z",
        "2026-03-01 06:00:00",
        "2026-03-01T11:30:00+05:30",
        "2026-03-01T01:00:00.000-0500",
    ],
)
def test_a_time_in_json(written):
    assert fields_of(None, json.dumps({"click": {"at": written}}).encode()).time("click.at") == SIX * 10**6


@pytest.mark.parametrize(
    ("kind", "written"),
    [
        ({"type": "long", "logicalType": "timestamp-millis"}, datetime.fromtimestamp(SIX, UTC)),
        ({"type": "long", "logicalType": "timestamp-micros"}, datetime.fromtimestamp(SIX, UTC)),
        ({"type": "long", "logicalType": "timestamp-nanos"}, SIX * 10**9),
        ({"type": "long", "logicalType": "local-timestamp-millis"}, SIX * 10**3),
        ({"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}, SIX * 10**6),
        ("long", SIX * 10**3),
        ("double", float(SIX)),
        ("string", "2026-03-01T06:00:00Z"),
    ],
)
def test_a_time_in_avro(registry, kind, written):
    schemaless_writer(datum := BytesIO(), schema := record("Click", at=["null", kind]), {"at": written})
    value = framed(registry.add("orders-value", schema), datum.getvalue())
    assert fields_of(registry.url, value).time("at") == SIX * 10**6


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        *((each, "no date with a time of day") for each in (None, True, "", "yesterday noon", "2026-03-01", {}, 1e300)),
        *((each, "before 1973") for each in (0, -SIX, 20260301, "0001-01-01T00:00:00Z")),
    ],
)
def test_what_is_no_time(written, cause):
    with pytest.raises(InputError, match=cause):
        fields_of(None, json.dumps({"at": written}).encode()).time("at")
