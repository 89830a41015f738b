"""Marks, skips and completeness, in each form that a producer may send."""

import json

import pytest

from streamer import InputError
from streamer.messages.formats import MARKER
from streamer.messages.markers import new_marker
from streamer.messages.wire import Wire
from tests.messages.test_by_name import MARCH, MILLIS, PREFIX, logical, record, written

COMPLETE = new_marker("complete", "clicks", through=MARCH)


def read_json(**fields):
    return Wire().read_input(json.dumps(fields).encode())


def test_avro_json_and_another_tools_schema_say_the_same():
    schema = record(COMPLETE="string", THROUGH=logical("timestamp-millis"))
    wire, datum = written(schema, {"COMPLETE": "clicks", "THROUGH": MILLIS})

    assert Wire().read_input(MARKER.encode(COMPLETE)) == wire.read_input(PREFIX + datum) == COMPLETE
    assert read_json(complete="clicks", through="2026-03-01T01:00+01:00", other=1) == COMPLETE
    assert read_json(skip="a", partition_key=7) == new_marker("skip", "a", partition_key="7")


def test_an_event_stays_one_whatever_other_fields_it_has():
    wire, datum = written(record(asset="string", skip="boolean"), {"asset": "a", "skip": True})

    assert wire.read_input(PREFIX + datum)["asset"] == read_json(asset="a", complete="yes")["asset"] == "a"


def test_whoever_reads_only_events_is_told_that_it_is_none():
    with pytest.raises(InputError, match="not an event"):
        Wire().read_event(MARKER.encode(COMPLETE))


def test_it_loses_its_secrets():
    assert "hunter2" not in str(read_json(mark="db://ann:hunter2@host/t", source="https://host/?token=hunter2"))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"mark": "a", "skip": "a"}, "exactly one"),
        ({"skip": True}, "must be text"),
        ({"skip": "a", "partition_key": ""}, "is empty"),
        ({"skip": "a", "through": "2026-03-01"}, "is for 'complete'"),
        ({"complete": "a"}, "needs a time"),
        ({"complete": "a", "through": "soon"}, "ISO 8601"),
        ({"complete": "a", "through": MILLIS}, "milliseconds"),
        ({"complete": "a", "through": 2**62}, "outside the years"),
        ({"complete": "a", "through": "2026-03-01", "partition_key": "eu"}, "whole asset"),
    ],
)
def test_a_mistake_is_named(fields, reason):
    with pytest.raises(InputError, match=reason):
        read_json(**fields)
