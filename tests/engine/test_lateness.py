"""When an `sla` or a `deadline` is due: on ticks, on the clock, and across changes of definition."""

import json
import random
from datetime import time

import pytest

from streamer import DefinitionError, Trigger
from streamer.definitions.loading import load_definitions
from streamer.engine.partition.waking import history_of
from tests.engine.test_dimensions import HOURS, product
from tests.engine.test_explain import Story
from tests.support.stories import at, event, told

NINE = {"at": "09:00"}
DAILY = {"when": "a", "partition_by": "start_of_day"}


def on(moment):
    """From a day of March 2026, in which the 9th is a Monday."""
    return f"2026-03-{moment}"


def ticking(cron="0 6 * * *", sla="2h", trigger=None, **settings):
    schedule = {"kind": "cron_partition", "cron": cron, "key_format": "%Y-%m-%d", **settings}
    return {"schedule": schedule, "sla": sla, **(trigger or {})}


def change(moment, trigger):
    return at(on(moment), apply={"assets": ["a", "b", "c", "d"], "triggers": {"t": trigger}})


def finish(moment):
    return at(on(moment), finish="t")


def late(trigger, *script, start="10T00:01", until="12T12:00", kind="late"):
    """Each notice as its day and time, and its key without the year and month."""
    return [
        f"{each['at'][8:16]} {(each['partition_key'] or '').replace('2026-03-', '')}".strip()
        for each in told(trigger, *script, start=on(start), until=on(until))
        if each.get("kind") == kind
    ]


@pytest.mark.parametrize(
    ("trigger", "notices"),
    [
        (ticking(), ["11T08:00 10", "12T08:00 11"]),
        (ticking(run_offset=-1), ["10T08:00 09", "11T08:00 10", "12T08:00 11"]),
        (ticking(run_offset=-3), ["10T08:00 07", "11T08:00 08", "12T08:00 09"]),
        (ticking(run_offset=1), ["12T08:00 11"]),
        (ticking(sla=NINE), ["10T09:00 10", "11T09:00 11", "12T09:00 12"]),
        (ticking(sla=NINE, run_offset=2), ["10T09:00 12", "11T09:00 13", "12T09:00 14"]),
        (ticking(sla={"at": "06:00"}), ["11T06:00 10", "12T06:00 11"]),
        (ticking(sla=NINE, timezone="Asia/Tokyo"), ["11T00:00 11", "12T00:00 12"]),
        (ticking(sla=NINE, start_date="2026-03-12"), ["12T09:00 12"]),
        (ticking(sla=NINE, start_date="2026-03-01", end_date="2026-03-11", catchup=True), ["10T09:00 10"]),
        (ticking("0 6 * * tue", NINE, exclude=["2026-03-10"], on_excluded="next"), ["11T09:00 11"]),
    ],
)
def test_an_sla_counts_from_the_tick(trigger, notices):
    assert late(trigger) == notices


@pytest.mark.parametrize(("start", "first"), [("10T06:00", "10T09:00 10"), ("10T06:01", "11T09:00 11")])
def test_no_tick_before_the_apply_is_expected(start, first):
    assert late(ticking(sla=NINE), start=start)[0] == first


def test_the_periods_of_a_mapper_count_from_their_ticks_too():
    by_day = {"partition_by": "start_of_day"}
    assert late(ticking(trigger=by_day, run_offset=-2)) == ["10T08:00 08", "11T08:00 09", "12T08:00 10"]
    assert late(ticking(sla=NINE, trigger=by_day, timezone="Asia/Tokyo")) == ["11T00:00 11", "12T00:00 12"]
    ahead = ticking("0 6 * * mon-fri", NINE, by_day, run_offset=1)
    assert late(ahead, start="13T00:00", until="16T12:00") == ["13T09:00 16", "16T09:00 17"]
    hours = ticking("@hourly", NINE, {"partition_by": HOURS}, key_format="%Y-%m-%dT%H")
    assert late(hours) == ["12T09:00 11"]


def test_the_notice_says_what_the_time_counted_from():
    def said(trigger):
        return next(each["message"] for each in told(trigger, until="2026-04-25T00") if each["type"] == "notice")

    assert said(ticking(run_offset=-2)).startswith("No run succeeded within 2h of its tick: ")
    assert said(ticking()).startswith("No run succeeded within 2h of the period's end: ")
    assert said(ticking(sla=NINE)).startswith("No run had succeeded at 09:00 UTC: ")
    assert said({"when": "a", "sla": NINE}).startswith("No run has succeeded in the day that ended at 09:00 UTC: ")


def test_a_time_of_day_keeps_to_the_local_clock():
    zone = {"timezone": "America/New_York"}
    trigger = {"when": "a", "partition_by": {"kind": "start_of_day", **zone}, "sla": NINE | zone}
    assert late(trigger, start="06T12:00", until="09T20:00") == ["07T14:00 06", "08T13:00 07", "09T13:00 08"]
    skipped = trigger | {"sla": {"at": "02:30", **zone}}
    assert late(skipped, start="06T12:00", until="09T20:00") == ["07T07:30 06", "08T07:30 07", "09T06:30 08"]


def test_a_success_is_remembered_until_it_is_checked():
    trigger = ticking(sla=NINE, trigger={"retention": "10m"}, run_offset=-3)
    assert late(trigger, finish("10T06:05"), until="11T12:00") == ["11T09:00 08"]


def succeeding(*moments):
    return [step for each in moments for step in (event(on(each), "a"), finish(each))]


def test_without_periods_each_day_needs_a_success():
    trigger = {"when": "a", "sla": NINE}
    assert late(trigger, *succeeding("10T01:00", "11T08:59", "11T09:01")) == []
    assert late(trigger, *succeeding("10T01:00", "10T08:00", "11T09:00")) == ["11T09:00"]
    assert late(trigger, *succeeding("12T10:00"), until="15T12:00") == ["10T09:00", "14T09:00"]


def test_without_periods_the_first_day_needs_no_success_that_was_or_cannot_be():
    assert late({"schedule": "0 6 * * *", "sla": NINE}, start="10T05:00") == ["10T09:00"]
    assert late({"schedule": "0 6 * * *", "sla": NINE}, start="10T07:00") == ["11T09:00"]
    for before in ({}, {"sla": "30h"}, {"sla": {"at": "08:00"}}):
        script = [*succeeding("10T01:00"), change("10T02:00", {"when": "a", "sla": NINE})]
        assert late({"when": "a", **before}, *script) == ["11T09:00"]


def test_without_periods_a_change_repeats_no_notice():
    assert late({"when": "a", "sla": NINE}, change("10T10:00", {"when": "a", "sla": {"at": "11:00"}})) == ["10T09:00"]


YESTERDAY = {"run_offset": -1}


@pytest.mark.parametrize(
    ("moment", "hour", "notices"),
    [
        ("11T02:00", 3, ["11T05:00 10", "12T05:00 11"]),
        ("11T05:30", 3, ["11T07:30 10", "12T05:00 11"]),
        ("11T07:00", 3, ["11T08:00 10", "12T05:00 11"]),
        ("11T08:30", 3, ["11T08:00 10", "12T05:00 11"]),
        ("11T05:30", 9, ["11T11:00 10", "12T11:00 11"]),
        ("11T07:00", 9, ["11T11:00 10", "12T11:00 11"]),
        ("11T08:30", 9, ["11T08:00 10", "12T11:00 11"]),
    ],
)
def test_moving_the_hour_keeps_each_period_and_its_time(moment, hour, notices):
    moved = ticking(f"0 {hour} * * *", **YESTERDAY)
    script = [change(moment, moved), change(moment, moved | {"description": "Moved."})]
    assert late(ticking(**YESTERDAY), *script) == ["10T08:00 09", *notices]


@pytest.mark.parametrize("seed", range(12))
def test_however_the_hour_moves_each_day_is_late_once(seed):
    rng = random.Random(seed)
    offset, sla = rng.randint(-2, 1), rng.choice(["2h", "30h", NINE])
    moments = sorted(f"{rng.randint(11, 15)}T{rng.randrange(24):02}:30" for _ in range(8))
    zones = ["UTC", "UTC", "Asia/Tokyo", "America/New_York"]
    script = [
        change(each, ticking(f"0 {rng.randrange(24)} * * *", sla, run_offset=offset, timezone=rng.choice(zones)))
        for each in moments
    ]

    days = [int(each[-2:]) for each in late(ticking(sla=sla, run_offset=offset), *script, until="22T00:00")]

    assert days == list(range(10 + offset, days[-1] + 1)) and days[-1] >= 16


@pytest.mark.parametrize(
    ("changed", "notices"),
    [
        (ticking(exclude=["2026-03-10"]), ["12T08:00 11", "13T08:00 12"]),
        (ticking(exclude=["2026-03-11"]), ["12T08:00 10", "13T08:00 12"]),
        (ticking("0 6 * * mon,thu,fri"), ["13T08:00 12"]),
        (ticking(key_format="%Y%m%d"), ["12T08:00 20260311", "13T08:00 20260312"]),
    ],
)
def test_periods_that_a_change_removes_give_no_notice(changed, notices):
    assert late(ticking(), change("10T12:00", changed), until="13T12:00") == notices


def test_keys_that_name_the_hour_go_with_it():
    before, after = (ticking(f"0 {hour} * * *", key_format="%Y-%m-%dT%H") for hour in (6, 7))
    assert late(before, change("10T12:00", after)) == ["12T09:00 11T07"]


@pytest.mark.parametrize("before", [ticking("0 6 * * mon-fri"), ticking(end_date="2026-03-14")])
def test_periods_that_a_change_adds_are_expected_from_their_next_tick(before):
    script = [finish("13T07:00"), change("15T12:00", ticking())]
    assert late(before, *script, start="13T00:00", until="17T12:00") == ["17T08:00 16"]


def test_a_holiday_that_is_taken_back_is_expected_again():
    script = [change("10T12:00", ticking(sla=NINE, exclude=["2026-03-11"])), change("10T13:00", ticking(sla=NINE))]
    assert late(ticking(sla=NINE), *script) == ["10T09:00 10", "11T09:00 11", "12T09:00 12"]


def test_an_earlier_first_partition_is_expected():
    before, after = (DAILY | {"sla": "1h", "first_partition": on(day)} for day in ("20", "01"))
    assert late(before, change("11T12:00", after)) == ["12T01:00 11"]


@pytest.mark.parametrize(("status", "count"), [("skipped", 0), ("failed", 1)])
def test_a_skipped_period_is_not_late(status, count):
    story = Story(**DAILY, sla="1h")
    trigger = story.trigger(0)
    (key,) = trigger.plan.timeline.keys_at(trigger.sla.since // 1_000_000)
    history_of(trigger, key)[1].status = status

    assert story.trigger(26 * 60).runs.late == count


def stored(sla):
    return json.loads(load_definitions([Trigger("t", manual=True, sla=sla)]).plans["t"].document)["sla"]


def test_what_is_stored_and_shown():
    assert stored("90m") == "1h30m"
    assert stored({"at": time(9), "timezone": "Europe/Paris"}) == {"at": "09:00", "timezone": "Europe/Paris"}
    assert "sla: {at: 09:00}" in Story(**DAILY, sla=NINE).explain(1)["settings"]


@pytest.mark.parametrize(
    ("sla", "said"),
    [
        ("09:00", 'write {at: "09:00"}'),
        ({"after": "1h"}, "with no `after`"),
        ({"timezone": "UTC"}, "sla needs `at`"),
        ({"at": "9am"}, "time of day"),
        ({"at": "09:00", "then": "fire"}, "then"),
        ({"at": "09:00", "timezone": "Paris"}, "Europe/Paris"),
        ("0s", "longer than zero"),
    ],
)
def test_refusals(sla, said):
    with pytest.raises(DefinitionError) as refusal:
        stored(sla)
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    ("settings", "key", "notices"),
    [
        ({}, "2026-03-10T00", ["11T09:00 10"]),
        ({}, "2026-03-01T00", ["10T09:00 01"]),
        ({"partition_by": product("identity", HOURS)}, "eu|2026-03-10T00", ["11T09:00 eu|10"]),
        ({"inputs": {"a": {"offsets": [0, 1]}}}, "2026-03-10T00", ["11T09:00 09", "12T09:00 10"]),
        ({"deadline": {"after": "2h"}}, "2026-03-10T00", ["10T03:00 10"]),
        ({"when": "a & b", "partition_by": "start_of_day"}, "2026-03-10T00", ["10T09:00 10"]),
    ],
)
def test_a_deadline_on_the_clock_waits_for_the_end_of_a_rollup(settings, key, notices):
    trigger = {"when": "a", "partition_by": HOURS, "deadline": NINE} | settings
    assert late(trigger, event(on("10T01:00"), "a", key), kind="overdue") == notices


def test_keys_at_the_ends_of_the_calendar_harm_nothing():
    by_nine = NINE | {"timezone": "America/New_York"}
    trigger = {"when": "a", "partition_by": HOURS, "deadline": by_nine | {"then": "fire"}, "sla": by_nine}
    trigger |= {"retention": "1h"}
    script = [event("01:00", "a", key) for key in ("0001-01-01T05", "9999-12-30T05")]
    assert [each["partition_key"] for each in told(trigger, *script)] == ["0001-01-01"]
