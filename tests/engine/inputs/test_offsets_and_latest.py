"""Offsets, first_partition, building on one's own outlet, and latest."""

import pytest

from streamer import DefinitionError
from streamer.definitions.loading import load_definitions
from streamer.engine.stalls import stall_warnings
from tests.engine.test_explain import Story
from tests.support.stories import at, brief, event, ids, told

DAILY = {"partition_by": "start_of_day"}
BERLIN_HOURS = {"kind": "start_of_hour", "timezone": "Europe/Berlin"}
BY_REGION = {"kind": "product", "mappers": ["identity", "start_of_day"]}
CHAIN = {"when": "a & b", **DAILY, "first_partition": "2026-04-01", "inputs": {"b": {"offsets": -1}}, "outlets": ["b"]}
WEEKDAYS = {"kind": "cron_partition", "cron": "0 6 * * mon-fri", "key_format": "%Y-%m-%d"}


def shifted(offsets, mapper="start_of_day", **more):
    return {"when": "a", "partition_by": mapper, "inputs": {"a": {"offsets": offsets}}, **more}


@pytest.mark.parametrize(
    ("mapper", "offset", "key", "fired"),
    [
        (BERLIN_HOURS, -1, "2026-03-29T01", "2026-03-29T03"),
        (BERLIN_HOURS, -1, "2026-10-25T02", "2026-10-25T03"),
        (BERLIN_HOURS, 1, "2026-10-25T03", "2026-10-25T02"),
        (BERLIN_HOURS | {"output_format": "%Y-%m-%dT%H%z"}, -1, "2026-10-25T02+02:00", "2026-10-25T02+0100"),
        ({"kind": "start_of_day", "timezone": "Pacific/Apia"}, -1, "2011-12-29", "2011-12-31"),
        ({"kind": "start_of_day", "timezone": "Asia/Tokyo"}, -1, "2026-04-01T20:00Z", "2026-04-03"),
        ("start_of_month", -12, "2024-02-29", "2025-02"),
        ("start_of_quarter", 1, "2026-01-15", "2025-Q4"),
        ("start_of_week", -1, "2026-12-30", "2027-01-04 (W01)"),
        ({"kind": "start_of_week", "week_start": "sun"}, -1, "2026-04-23", "2026-04-26"),
        (BY_REGION, -1, "eu|2026-04-30", "eu|2026-05-01"),
    ],
)
def test_an_offset_is_a_step_on_the_mappers_own_calendar(mapper, offset, key, fired):
    assert brief(told(shifted(offset, mapper), event("01:00", "a", key))) == [f"01:00 assets {fired}"]


def test_a_key_at_the_end_of_the_calendar_counts_for_nothing_beyond_it():
    assert brief(told(shifted([-1, 0]), event("01:00", "a", "9999-12-30"), event("02:00", "a", "9999-12-31"))) == [
        "02:00 assets 9999-12-31"
    ]


def test_each_period_of_a_rollup_needs_its_own_min_count():
    rollup = {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day", "min_count": 2}
    hours = ["01T00", "01T01", "01T02", "02T00", "02T01"]

    runs = told(shifted([-1, 0], rollup), *(event(f"0{n}:00", "a", f"2026-04-{h}") for n, h in enumerate(hours, 1)))

    assert brief(runs) == ["05:00 assets 2026-04-02"]


def test_a_partition_with_only_earlier_events_is_ahead_then_waits_whatever_the_retention():
    story = Story(**shifted({"from": -2, "to": 0}, retention="1h")).event(1, "a", "2026-04-22")

    assert story.trigger(2).ahead == {"2026-04-23", "2026-04-24"}
    assert story.explain(2, "2026-04-23")["status"] == "idle"
    assert story.explain(2, "2026-04-23")["condition"]["members"]["missing"] == ["2026-04-21", "2026-04-23"]
    assert story.explain(2, "2026-04-22")["condition"]["members"]["missing"] == ["2026-04-20 to 2026-04-21"]
    assert story.trigger(18 * 60).ahead == {"2026-04-24"}
    assert list(story.trigger(19 * 60).waiting) == ["2026-04-22", "2026-04-23", "2026-04-24"]


def test_changing_the_offsets_keeps_what_waits_and_moving_the_first_partition_may_fire():
    def changed(**settings):
        applied = {"assets": ["a"], "triggers": {"t": shifted(**settings)}}
        return brief(told(shifted([-1, 0]), event("01:00", "a", "2026-04-02"), at("02:00", apply=applied)))

    assert changed(offsets=[-2, 0]) == []
    assert changed(offsets=[0]) == ["02:00 assets 2026-04-02"]
    assert changed(offsets=[-1, 0], first_partition="2026-04-02") == ["02:00 assets 2026-04-02"]
    assert changed(offsets=[-1, 0], first_partition="2026-04-03") == [
        "02:00 expired 2026-04-02",
        "02:00 expired 2026-04-03",
    ]


def test_no_tick_opens_a_partition_before_the_first():
    schedule = {"kind": "cron_partition", "cron": "0 */8 * * *", "key_format": "%Y-%m-%dT%H"}

    assert brief(told({"schedule": schedule, "first_partition": "2026-04-23T09"})) == ["16:00 schedule 2026-04-23T16"]


def test_the_business_day_before():
    trigger = CHAIN | {"when": "schedule & b", "schedule": WEEKDAYS, "partition_by": None}

    runs = told(trigger | {"first_partition": "2026-04-24"}, at("2026-04-24T07:00", finish="t"), until="2026-04-29T00")

    assert [each for each in brief(runs) if "schedule" in each] == [
        "06:00 schedule 2026-04-24",
        "06:00 schedule 2026-04-27",
    ]


def test_a_chain_that_its_schedule_leaves_gaps_in_is_warned_of():
    trigger = CHAIN | {"when": "schedule & b", "schedule": WEEKDAYS}

    (warning,) = stall_warnings(load_definitions({"assets": ["b"], "triggers": {"t": trigger}}))

    assert "no tick for 2026-04-04" in warning


def three_days():
    days = [event("01:00", "a", f"2026-04-0{day}") for day in (1, 2, 3)]
    return [*days, *(at(f"02:0{minute}", finish="t") for minute in range(3))]


def test_a_backfill_of_a_chain_runs_each_day_once_and_in_order():
    backfill = at("03:00", backfill="t", from_partition="2026-04-01", to_partition="2026-04-03")

    runs = told(CHAIN, *three_days(), backfill, *(at(f"04:0{minute}", finish="t") for minute in range(3)))

    assert brief(runs)[3:] == ["03:00 backfill 2026-04-01", "04:00 assets 2026-04-02", "04:01 assets 2026-04-03"]


def test_a_chain_is_held_by_its_own_region_only_and_no_longer_than_run_timeout():
    trigger = CHAIN | {"partition_by": BY_REGION, "run_timeout": "2h"}
    later = [event("02:00", asset, f"{region}|2026-04-05") for region in ("eu", "us") for asset in "a"]
    before = [event("02:00", "b", f"{region}|2026-04-04") for region in ("eu", "us")]

    assert brief(told(trigger, event("01:00", "a", "eu|2026-04-01"), *later, *before, until="03:30")) == [
        "01:00 assets eu|2026-04-01",
        "02:00 assets us|2026-04-05",
        "03:00 timed_out eu|2026-04-01",
        "03:00 assets eu|2026-04-05",
    ]


LATEST = {"when": "a & b", **DAILY, "inputs": {"b": {"latest": True, "expire_after": "2h"}}}


def test_a_latest_event_expires_once_for_the_trigger_even_from_a_run_that_is_held():
    script = [
        *(event("01:00", "b", id="old"), at("01:30", pause="t")),
        *(event("02:00", "a", "2026-04-02", "a2"), event("02:10", "a", "2026-04-01", "a1")),
        *(at("04:00", resume="t"), event("05:00", "b", "any key", "new")),
    ]

    messages = told(LATEST, *script, until="06:00")

    assert brief(messages) == ["03:00 expired", "05:00 assets 2026-04-02", "05:00 assets 2026-04-01"]
    assert ids(messages[1]) == ["a2", "new"]


def test_latest_without_partitions_and_a_resent_older_event():
    trigger = {"when": "a & b", "inputs": {"b": {"latest": True}}}
    script = [event(f"0{hour}:00", id[0], id=id) for hour, id in enumerate(["b1", "b2", "b1", "a1", "a2"], 1)]

    assert list(map(ids, told(trigger, *script))) == [["b2", "a1"], ["b2", "a2"]]


@pytest.mark.parametrize(
    ("trigger", "said"),
    [
        (shifted({"from": 0, "to": -6}), "runs backwards"),
        (shifted([]), "is empty"),
        (shifted(1.5), "whole number"),
        (shifted(-1, {"kind": "start_of_day", "output_format": "%m-%d"}), "must name the year"),
        (shifted(-1, {"kind": "start_of_day", "output_format": "%Y-%m"}), "tell one period from the next"),
        (shifted(-1, {"kind": "product", "mappers": ["start_of_day", "start_of_day"]}), "one such part"),
        (shifted(-1, None), "start_of_day"),
        (shifted(-1, first_partition="soon"), "must be a date"),
        ({"when": "a", "partition_by": "identity", "first_partition": "2026-04-01"}, "is a period"),
        ({"when": "a | b", "inputs": {"b": {"latest": True}}}, "satisfy this condition alone"),
        (LATEST | {"inputs": {"b": {"latest": True, "offsets": -1}}}, "cannot go with"),
        (LATEST | {"inputs": {"b": {"latest": True, "mapper": "identity"}}}, "takes no mapper"),
        (CHAIN | {"inputs": {"a": {"latest": True}, "b": {"offsets": -1}}}, "alone"),
        (CHAIN | {"max_partitions": 2}, "max_partitions cannot work"),
        (CHAIN | {"inputs": {"b": {"offsets": 1}}}, "cycle"),
        ({"schedule": WEEKDAYS, "inputs": {"schedule": {"offsets": -1}}}, "not for ticks"),
    ],
)
def test_refusals(trigger, said):
    with pytest.raises(DefinitionError, match=said):
        told(trigger)


def test_a_chain_may_not_come_round_through_another_trigger():
    with pytest.raises(DefinitionError, match="cycle"):
        told({"t": CHAIN | {"outlets": ["b", "c"]}, "u": {"when": "c", **DAILY, "produces": ["b"]}})
