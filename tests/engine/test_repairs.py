"""Reruns, retractions and backfills by partition, and what a partition knows of its runs."""

import pytest

from streamer import InputError, limits, times
from streamer.messages.control import new_command, new_status
from tests.engine.test_explain import START, Story
from tests.support.stories import at, brief, event, ids, told

DAILY = {"when": "a", "partition_by": "start_of_day"}
HOURS = {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day", "min_count": 2}
KEY = "2026-04-01"


def test_a_rerun_has_the_first_runs_key_dates_events_and_params_and_keeps_to_a_pause():
    schedule = {"kind": "cron_partition", "cron": "0 6 * * *", "key_format": "%Y-%m-%d"}
    trigger = {"when": "schedule & a", "schedule": schedule, "params": {"v": 1}}
    changed = {"assets": ["a"], "triggers": {"t": trigger | {"params": {"v": 2}}}}
    script = [event("01:00", "a", "2026-04-23"), at("07:00", finish="t", failed=True), at("07:10", apply=changed)]

    first, again = told(trigger, *script, at("07:20", pause="t"), at("08:00", rerun="t"), at("09:00", resume="t"))

    same = ("partition_key", "logical_date", "events", "event_count", "params")
    assert [again[field] for field in same] == [first[field] for field in same]
    assert (again["reason"], again["rerun_of"], again["fired_at"][11:16]) == ("rerun", first["run_id"], "09:00")


def test_a_failure_that_a_later_run_has_followed_is_not_rerun():
    script = [event("01:00", "a", KEY), at("02:00", finish="t", failed=True), event("03:00", "a", KEY)]

    assert [run["reason"] for run in told(DAILY, *script, at("04:00", rerun="t"))] == ["assets", "assets"]


def test_a_retraction_forgets_its_own_ids_and_version_but_not_those_of_others():
    trigger = DAILY | {"when": "a & b", "inputs": {"a": {"changed": "v"}}}
    both = [("a", "a1"), ("b", "b1")]
    script = [*(event("01:00", asset, KEY, id, v=1) for asset, id in both), at("01:30", finish="t")]
    script += [at("02:00", retract="a", partition_key=KEY)]

    messages = told(trigger, *script, *(event("03:00", asset, KEY, id, v=1) for asset, id in both * 2))

    assert brief(messages) == [f"01:00 assets {KEY}", f"02:00 retracted {KEY}", f"03:00 assets {KEY}"]
    assert ids(messages[-1]) == ["a1"]


def test_a_retracted_member_is_missing_again_from_a_fired_or_held_partition():
    script = [event("01:00", "a", f"{KEY}T0{hour}") for hour in (0, 1)]
    script += [
        at("02:00", pause="t"),
        event("02:10", "a", f"{KEY}T01"),
        at("03:00", retract="a", partition_key=f"{KEY}T00"),
    ]
    script += [at("04:00", resume="t"), event("05:00", "a", f"{KEY}T07")]

    assert [each[:-11] for each in brief(told(DAILY | {"partition_by": HOURS}, *script))] == [
        *("01:00 assets", "03:00 retracted", "05:00 assets")
    ]


def test_a_retraction_reaches_each_partition_of_a_window_and_the_latest_event():
    trigger = DAILY | {"when": "a & b", "inputs": {"a": {"offsets": [-1, 0]}, "b": {"latest": True}}}
    script = [event("01:00", "a", KEY), event("01:00", "b"), at("02:00", retract="a", partition_key=KEY)]

    assert brief(told(trigger, *script, at("03:00", retract="b"), at("04:00", retract="b"))) == [
        *(f"02:00 retracted {KEY}", "02:00 retracted 2026-04-02", "03:00 retracted")
    ]


def backfilled(trigger, **selection):
    return [each[15:] for each in brief(told(trigger, at("01:00", backfill="t", **selection)))]


def by_region(first):
    return DAILY | {"partition_by": {"kind": "product", "mappers": [first, "start_of_day"]}}


def test_a_backfill_selects_periods_segments_or_keys():
    regions = {"kind": "allowed", "allowed_keys": ["us", "eu", "ap"]}
    days = {"from_partition": KEY, "to_partition": "2026-04-02"}
    hourly = DAILY | {"partition_by": {"kind": "start_of_hour", "timezone": "Europe/Berlin"}}

    assert backfilled(by_region(regions), **days)[2:4] == [f"us|{KEY}", "ap|2026-04-02"]
    assert backfilled(by_region("identity"), **{end: f"eu|{day}" for end, day in days.items()})[1] == "eu|2026-04-02"
    assert backfilled(DAILY | {"partition_by": regions}, from_partition="eu", to_partition="us") == ["eu", "us"]
    assert backfilled(DAILY, **days, newest_first=True) == ["2026-04-02", KEY]
    assert backfilled(DAILY | {"first_partition": "2026-04-02"}, **days) == ["2026-04-02"]
    assert backfilled(DAILY | {"max_partitions": 2}, partition_keys=["x", "y", "x", "z"]) == ["x y", "z"]
    assert len(backfilled(hourly, from_partition="2026-03-29", to_partition="2026-03-29")) == 23
    assert backfilled({"manual": True, "partition_by": "start_of_day"}, **days) == [KEY, "2026-04-02"]


@pytest.mark.parametrize(
    ("trigger", "first", "last", "said"),
    [
        ({"when": "a"}, KEY, KEY, "not partitioned"),
        (DAILY | {"partition_by": "identity"}, "a", "b", "no range"),
        (by_region("identity"), KEY, KEY, "not declared"),
        (by_region("identity"), f"eu|{KEY}", f"us|{KEY}", "differ in more than their time"),
        (DAILY, "2026-04-02", KEY, "ends before it starts"),
        (DAILY, "April", KEY, "is no partition"),
    ],
)
def test_a_range_that_cannot_be_backfilled_says_why(trigger, first, last, said):
    with pytest.raises(InputError, match=said):
        backfilled(trigger, from_partition=first, to_partition=last)


def report(story, minute, number, status, message=None):
    run_id, now = story.trigger(minute).run_id(number), START + minute * times.MINUTE
    story.driver.router.control(new_status(run_id, "t", status, now, None, message), now)
    return story.trigger(minute)


def test_a_partition_follows_its_latest_run_and_the_first_final_status_counts():
    story = Story(**DAILY).event(1, "a", KEY)
    assert (story.explain(1, KEY)["status"], len(story.trigger(1).runs.pending)) == ("pending", 1)
    assert not report(story, 2, 1, "started").runs.pending

    report(story, 3, 1, "failed", "no table")
    assert report(story, 4, 1, "succeeded").runs.failing == 1
    assert story.explain(4, KEY)["latest_run"]["message"] == "no table"

    assert story.event(5, "a", KEY).trigger(5).runs.failing == 0
    assert not report(story, 6, 2, "succeeded").runs.unfinished
    assert story.explain(6, KEY)["status"] == "succeeded"


def test_following_runs_is_bounded_and_keeps_the_oldest():
    story = Story(when="a")
    for minute in range(limits.FOLLOWED_RUNS + 50):
        story.event(minute, "a")

    pending = story.trigger(200).runs.pending

    assert (len(pending), next(iter(pending.values())), max(pending)) == (limits.FOLLOWED_RUNS, START, 150)
    assert not report(story, 201, 150, "started").runs.pending


def test_a_command_that_is_sent_twice_is_carried_out_once_and_its_run_says_who_asked():
    driver, command = Story(when="a").driver, new_command("fire", "t", by="ops", reason="a test")
    for _ in range(2):
        driver.router.control(command, START)

    (run,) = driver.advance(START)

    assert (run["request_id"], run["requested_by"], run["request_reason"]) == (command["id"], "ops", "a test")
