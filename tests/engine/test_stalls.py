"""The warnings of `validate` and `apply`."""

import pytest

from streamer.definitions.loading import load_definitions
from streamer.engine.revisions import records_of
from streamer.engine.stalls import stall_warnings
from streamer.testing import simulate
from tests.engine.test_dimensions import HOURS, product, regions, rollup

HOUR = {"after": "1h"}
DAILY = {"kind": "cron_partition", "cron": "@daily"}
EU = {"kind": "allowed", "allowed_keys": ["eu"]}


def defined(**triggers):
    return {"assets": ["a", "b", "c", "d"], "triggers": triggers}


def warnings(**triggers):
    return stall_warnings(load_definitions(defined(**triggers)))


def reading(mapper, **settings):
    return {"when": "b", "partition_by": mapper, "inputs": {"b": settings}}


def making(mapper, asset="b", of="a"):
    return {"when": of, "partition_by": mapper, "outlets": [asset]}


def test_the_outlet_of_an_unpartitioned_trigger():
    load, report = {"when": "a", "outlets": ["b"]}, {"when": "b & c", "partition_by": "start_of_day"}
    (warning,) = warnings(load=load, report=report)
    assert warning.startswith("trigger report: it is partitioned, but b is an outlet of load")
    assert "`latest: true`" in warning
    assert not warnings(load=load, report=report | {"inputs": {"b": {"latest": True}}})
    assert not warnings(load={"when": "a", "produces": ["b"]}, report=report)
    assert not warnings(load=load, daily=making("start_of_day"), report=report)


def test_another_project_may_have_another_name_for_the_asset():
    theirs = {
        "project": "erp",
        "assets": {"z": "s3://b"},
        "triggers": {"load": {"schedule": "@daily", "outlets": ["z"]}},
    }
    ours = {"assets": {"b": "s3://b"}, "triggers": {"t": reading("identity")}}
    assert "b is an outlet of load" in stall_warnings(load_definitions(ours), records_of(load_definitions(theirs)))[0]


@pytest.mark.parametrize(
    ("producer", "refusing", "taking"),
    [
        (
            {"schedule": DAILY | {"key_format": "%d.%m.%Y"}, "outlets": ["b"]},
            "start_of_month",
            {"kind": "start_of_month", "input_format": ["%F", "%d.%m.%Y"]},
        ),
        ({"schedule": DAILY | {"key_format": "%a"}, "outlets": ["b"]}, "start_of_day", "identity"),
        (making({"kind": "start_of_day", "output_format": "%d %b"}), HOURS, "identity"),
        (making("start_of_day"), product("identity", "start_of_day"), rollup("start_of_week", "week")),
        (making(product("identity", "start_of_day")), "start_of_day", product(EU, "start_of_day")),
        (making(product("identity", "start_of_day")), product("identity", EU), product(regions("eu"), "start_of_day")),
        (making(product(EU, HOURS)), product(regions("us"), "identity"), product(regions("eu", "us"), "identity")),
        (making({"kind": "allowed", "allowed_keys": ["ap", "eu"]}), "start_of_day", EU),
    ],
)
def test_a_mapper_that_refuses_its_producers_keys(producer, refusing, taking):
    (warning,) = warnings(load=producer, t=reading(refusing))
    assert warning.startswith("trigger t: its mapper refuses the keys that load gives b: '")
    assert not warnings(load=producer, t=reading(taking))
    assert not warnings(load=producer, t=reading(refusing, key_from="day"))


def test_keys_are_followed_through_a_trigger_that_passes_them_on():
    passing = {"copy": making("identity", of="c"), "t": reading(EU)}
    assert not warnings(**passing)
    assert "the keys that copy gives b" in warnings(load=making("start_of_day", "c"), **passing)[0]


@pytest.mark.parametrize(
    ("trigger", "can_pass"),
    [
        ({"when": "a"}, False),
        ({"when": "a | b", "partition_by": "identity"}, False),
        ({"schedule": "@daily"}, False),
        ({"when": "schedule | a & b", "schedule": "@daily"}, False),
        ({"when": "a & b", "inputs": {"a": {"expire_after": "1h"}, "b": {"expire_after": "5m"}}}, False),
        ({"when": "a", "partition_by": "start_of_day", "inputs": {"a": {"offsets": 1}}}, False),
        ({"when": "a & b", "inputs": {"a": {"expire_after": "2h"}, "b": {"expire_after": "5m"}}}, True),
        ({"when": "b | a & c"}, True),
        ({"when": "2 of (a, b, c)"}, True),
        ({"when": "a & b", "inputs": {"b": {"latest": True}}}, True),
        ({"when": "a", "inputs": {"a": {"count": 2}}}, True),
        ({"when": "a", "partition_by": HOURS}, True),
        ({"when": "a", "partition_by": "start_of_day", "inputs": {"a": {"offsets": [-1, 0]}}}, True),
        ({"when": "schedule & b", "schedule": "@daily"}, True),
    ],
)
def test_a_deadline_is_warned_of_just_when_it_cannot_pass(trigger, can_pass):
    trigger = trigger | {"deadline": HOUR}
    script = [{"at": "2026-03-01T06:00", "asset": "a", "partition_key": "2026-03-01T05"}]

    messages = [each.to_dict() for each in simulate(defined(t=trigger), script, until="2026-03-04")]

    assert any(each.get("kind") == "overdue" for each in messages) == can_pass
    assert ["`sla`" in each for each in warnings(t=trigger)] == ([] if can_pass else [True])


@pytest.mark.parametrize(
    ("mapper", "short", "long"),
    [
        (rollup("start_of_month", "month"), "30d", "32d"),
        (rollup("start_of_year", "year"), "365d", "forever"),
        (product("identity", HOURS), "1d", "30d"),
    ],
)
def test_a_rollup_as_long_as_its_retention(mapper, short, long):
    (warning,) = warnings(t=reading(mapper) | {"retention": short})
    assert f"`retention` is only {short}" in warning
    assert not warnings(t=reading(mapper))
    assert not warnings(t=reading(mapper) | {"retention": long})
    assert not warnings(t=reading(mapper) | {"retention": short, "on_repeat": "rearm"})


TOKYO = {"timezone": "Asia/Tokyo"}
TOKYO_HOURS = {"kind": "start_of_hour", **TOKYO}
TOKYO_DAYS = {"kind": "start_of_day", **TOKYO}
WITH_OFFSET = "%Y-%m-%dT%H:%M%z"


@pytest.mark.parametrize(
    ("producer", "misreading", "reading_well"),
    [
        (making(TOKYO_HOURS), HOURS, rollup(TOKYO_DAYS, "day")),
        (making(TOKYO_HOURS), "start_of_day", {"kind": "start_of_day", "timezone": "+09:00"}),
        (making(TOKYO_HOURS), {"kind": "chain", "mappers": ["identity", "start_of_day"]}, "identity"),
        (making(product(EU, TOKYO_HOURS)), product("identity", HOURS), product("identity", TOKYO_DAYS)),
        ({"schedule": DAILY | TOKYO, "outlets": ["b"]}, "start_of_day", TOKYO_DAYS),
    ],
)
def test_a_reader_in_another_zone_than_the_keys(producer, misreading, reading_well):
    (warning,) = warnings(load=producer, t=reading(misreading))
    assert warning.startswith("trigger t: it reads the keys of b in UTC, but load writes them in Asia/Tokyo")
    assert not warnings(load=producer, t=reading(reading_well))
    assert not warnings(load=producer, t=reading(misreading, key_from="day"))


def test_keys_with_an_offset_may_be_read_in_any_zone():
    assert not warnings(load=making(TOKYO_HOURS | {"output_format": WITH_OFFSET}), t=reading(HOURS))
    assert not warnings(
        load={"schedule": DAILY | TOKYO | {"key_format": WITH_OFFSET}, "outlets": ["b"]}, t=reading(HOURS)
    )


def test_the_zone_of_keys_is_followed_through_a_trigger_that_passes_them_on():
    (warning,) = warnings(load=making(TOKYO_HOURS, "c"), copy=making("identity", of="c"), t=reading(HOURS))
    assert "copy writes them in Asia/Tokyo" in warning


def test_ticks_that_name_an_hour_are_joined_to_keys_of_another_zone():
    def joining(key_format):
        return {"when": "schedule & b", "schedule": DAILY | {"key_format": key_format}}

    assert "in UTC" in warnings(load=making(TOKYO_HOURS), t=joining("%Y-%m-%dT%H"))[0]
    assert not warnings(load=making(TOKYO_DAYS), t=joining("%Y-%m-%d"))


@pytest.mark.parametrize(
    ("changes", "is_stale"),
    [
        ({}, True),
        ({"deadline": {"after": "3h", "then": "fire"}}, True),
        ({"inputs": {"a": {"expire_after": "21h"}}}, True),
        ({"inputs": {"a": {"expire_after": "12h"}}}, False),
        ({"deadline": {"at": "09:00"}}, False),
        ({"schedule": {"kind": "cron_partition", "cron": "0 6 * * *", "key_format": "%F"}}, False),
    ],
)
def test_a_late_event_is_warned_of_just_when_it_meets_the_next_tick(changes, is_stale):
    trigger = {"when": "schedule & a", "schedule": "0 6 * * *", "deadline": {"at": "09:00", "then": "fire"}} | changes
    script = [{"at": "2026-03-01T09:01", "asset": "a", "partition_key": "2026-03-01"}]

    messages = simulate(defined(t=trigger), script, start="2026-03-01T00:00", until="2026-03-02T07:00")

    assert any(each.to_dict().get("fired_at", "").startswith("2026-03-02") for each in messages) == is_stale
    assert ["meets the next tick" in each for each in warnings(t=trigger)] == [True] * is_stale
