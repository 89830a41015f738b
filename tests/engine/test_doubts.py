"""Failures and retractions stop what would be built on bad data."""

import pytest

from streamer import InputError
from streamer.engine.explain import explain_partition
from streamer.messages.control import new_status
from streamer.testing import _Simulation
from streamer.times import HOUR
from tests.support.scenarios import StoringDriver
from tests.support.stories import at, brief, event, ids, told

D1, D2, D3 = "2026-04-01", "2026-04-02", "2026-04-03"
DAILY = {"when": "a", "partition_by": "start_of_day"}
BUILD = {**DAILY, "outlets": ["b"]}
READER = {**DAILY, "when": "b & c"}
CHAIN = {**BUILD, "when": "a & b", "inputs": {"b": {"offsets": -1}}, "first_partition": D1}
SPOILT = (
    *(event("01:00", "a", D1), at("01:10", finish="build")),
    *(event("02:00", "a", D1), at("02:10", finish="build", failed=True)),
)


def apply(time, **triggers):
    return at(time, apply={"assets": ["a", "b", "c", "d"], "triggers": triggers})


@pytest.mark.parametrize(
    "end",
    [
        at("04:00", mark="b", partition_key=D1),
        at("04:00", clear="build", partition_key=D1),
        at("04:00", done="build", partition_key=D1),
        event("04:00", "b", D1),
        apply("04:00", t=READER),
        apply("04:00", build=BUILD, t={**READER, "inputs": {"b": {"use_after_failure": True}}}),
    ],
    ids=["mark", "clear", "done", "event", "removal", "opting out"],
)
def test_what_ends_a_doubt(end):
    messages = told({"build": BUILD, "t": READER}, *SPOILT, event("03:00", "c", D1), end)

    assert brief(messages, "t") == [f"04:00 assets {D1}"]


def test_a_second_failure_leaves_no_gap_and_a_doubt_outlasts_years():
    script = [*SPOILT, event("03:00", "c", D1), at("04:00", rerun="build"), at("04:10", finish="build", failed=True)]
    script += [at("2029-01-01T05:00", rerun="build"), at("2029-01-01T06:00", finish="build")]

    assert brief(told({"build": BUILD, "t": READER}, *script, until="2029-01-02T00:00"), "t") == [f"06:00 assets {D1}"]


@pytest.mark.parametrize("inputs", [{}, {"b": {"latest": True}}, {"b": {"offsets": [-1, 0]}}])
def test_a_doubt_carries_over_to_a_new_trigger(inputs):
    script = [at("00:30", mark="b", partition_key="2026-03-31"), *SPOILT]
    script += [apply("03:00", build=BUILD, t={**READER, "inputs": inputs}), event("03:10", "c", D1)]

    messages = told({"build": BUILD}, *script, at("04:00", rerun="build"), at("04:10", finish="build"))

    assert brief(messages, "t") == [f"04:10 assets {D1}"]


def test_what_an_earlier_run_published_does_not_vouch_for_a_later_one():
    script = event("01:00", "a", D1), event("01:05", "a", D1), at("01:10", finish="build")

    messages = told(
        {"build": BUILD, "t": READER}, *script, at("01:20", finish="build", failed=True), event("03:00", "c", D1)
    )

    assert brief(messages, "t") == []


def test_news_that_is_in_doubt_starts_no_run():
    reader = {**READER, "when": "b | c", "debounce": "2h"}

    messages = told({"build": BUILD, "t": reader}, at("00:30", mark="c", partition_key=D1), *SPOILT)

    assert brief(messages, "t") == []


def test_a_doubt_comes_before_wait_for_upstream_lets_go():
    script = [*SPOILT[:3], event("02:05", "c", D1), SPOILT[3]]

    assert brief(told({"build": BUILD, "t": {**READER, "wait_for_upstream": True}}, *script), "t") == []


def test_wait_for_upstream_says_when_it_gives_up():
    reader = {**READER, "wait_for_upstream": True, "run_timeout": "1h"}
    script = event("00:30", "b", D1), event("01:00", "c", D2), event("01:10", "a", D2), at("01:10", pause="build")

    messages = told({"build": {**BUILD, "debounce": "5h"}, "t": reader}, *script, event("02:00", "b", D2))

    assert brief(messages, "t") == [f"03:00 overdue {D2}", f"03:00 assets {D2}"]


def test_a_live_chain_does_not_run_the_day_after_a_failure():
    script = [event("01:00", "a", D1), at("01:10", finish="t"), event("02:00", "a", D1), event("02:05", "a", D2)]

    assert brief(told(CHAIN, *script, at("02:10", finish="t", failed=True))) == [
        f"01:00 assets {D1}",
        f"02:00 assets {D1}",
    ]


def test_a_backfill_that_repairs_a_failure_passes_the_one_that_it_stopped():
    script = [at("01:00", backfill="t", from_partition=D1, to_partition=D2), at("01:10", finish="t", failed=True)]

    messages = told(CHAIN, *script, at("02:00", backfill="t", partition_keys=[D1]), at("02:10", finish="t"))

    assert brief(messages) == [f"01:00 backfill {D1}", f"02:00 backfill {D1}", f"02:10 backfill {D2}"]


@pytest.mark.parametrize(
    ("statuses", "status", "is_doubted"),
    [(["cancelled"], "succeeded", False), (["started", "cancelled"], "cancelled", True)],
)
def test_only_a_cancelled_run_that_had_started_counts(statuses, status, is_doubted):
    driver = StoringDriver(budget=1)
    definitions = {"assets": ["a", "b", "c"], "triggers": {"build": BUILD, "t": READER}}
    *_, second = _Simulation(driver).play(definitions, SPOILT[:3], None, None)
    now = driver.shard.context.now

    for each in statuses:
        driver.router.control(new_status(second.run_id, "build", each, now), now)
    assert not list(driver.advance(now + HOUR))

    triggers = driver.shard.triggers
    assert explain_partition(triggers["build"], D1)["status"] == status
    doubts = explain_partition(triggers["t"], D1)["condition"]["children"][0]["doubts"]
    assert [each["run_id"] for each in doubts] == [second.run_id] * is_doubted


def test_a_successful_fire_ends_being_overdue_for_good():
    trigger = {**READER, "deadline": {"after": "1h"}}
    script = event("01:00", "b", D1), at("03:00", fire="t", partition_key=D1), at("03:10", finish="t")
    driver = StoringDriver(budget=1)

    messages = _Simulation(driver).play({"assets": ["b", "c"], "triggers": {"t": trigger}}, script, None, "2026-04-25")

    assert brief([each.to_dict() for each in messages]) == [f"02:00 overdue {D1}", f"03:00 manual {D1}"]
    assert explain_partition(driver.shard.triggers["t"], D1)["state"] == "waiting"


@pytest.mark.parametrize(
    "trigger", [READER, {**READER, "on_repeat": "rearm"}, {**READER, "on_repeat": "ignore"}, {"when": "b & c"}]
)
def test_a_retraction_cancels_an_unfinished_run_and_gives_its_other_events_back(trigger):
    script = [event("01:00", "b", D1, "b1"), event("01:00", "c", D1, "c1"), at("02:00", retract="b", partition_key=D1)]
    script += [event("03:00", "b", D1, "b1"), at("04:00", finish="t", failed=True), at("05:00", rerun="t")]

    _, second, rerun = (each for each in told(trigger, *script) if each["type"] == "run")

    assert (ids(second), rerun["rerun_of"]) == (["c1", "b1"], second["run_id"])


def test_a_cancelled_run_gives_its_tick_back():
    trigger = {"when": "schedule & a", "schedule": "0 6 * * *"}

    first, *_, second = told(trigger, event("05:00", "a"), at("07:00", retract="a"), event("08:00", "a"))

    assert (brief([second]), second["logical_date"]) == (["08:00 schedule"], first["logical_date"])


def test_downstream_takes_back_a_chain_from_that_day_on_and_one_correction_rebuilds_it():
    built = [
        step
        for hour, day in enumerate((D1, D2, D3), 1)
        for step in (event(f"0{hour}:00", "a", day), at(f"0{hour}:10", finish="t"))
    ]
    script = [*built, at("05:00", retract="a", partition_key=D2, downstream=True)]
    script += [event("06:00", "c", day) for day in (D1, D2, D3)]
    script += [event("07:00", "a", D2), at("07:10", finish="t"), at("07:20", finish="t")]

    runs = [each for each in told({"t": CHAIN, "u": READER}, *script) if each["type"] == "run"]

    assert brief(runs, "t")[3:] == [f"07:00 assets {D2}", f"07:10 assets {D3}"]
    assert brief(runs, "u") == [f"06:00 assets {D1}", f"07:10 assets {D2}", f"07:20 assets {D3}"]


def test_a_failure_that_is_reported_after_its_partition_has_settled_still_counts():
    script = [*SPOILT[:3], at("2026-07-01T00:00", finish="build", failed=True), event("2026-07-01T01:00", "c", D1)]

    messages = told(
        {"build": BUILD, "t": READER}, *script, at("2026-07-01T02:00", rerun="build"), until="2026-07-02T00:00"
    )

    assert (brief(messages, "build")[-1], brief(messages, "t")) == (f"02:00 rerun {D1}", [])


def test_a_retraction_cancels_a_run_that_used_up_history():
    script = [at("00:30", mark="b", partition_key=D1), event("01:00", "c", D1, "c1")]
    script += [at("02:00", retract="b", partition_key=D1), event("03:00", "b", D1, "b1")]

    assert ids(told({**READER, "on_repeat": "rearm"}, *script)[-1]) == ["c1", "b1"]


def test_an_event_that_a_reader_ignores_does_not_end_its_doubt():
    reader = {**READER, "inputs": {"b": {"where": {"rows": {"ne": 0}}}}}
    script = [*SPOILT, event("03:00", "c", D1), event("04:00", "b", D1, rows=0), event("05:00", "b", D1, rows=7)]

    assert brief(told({"build": BUILD, "t": reader}, *script), "t") == [f"05:00 assets {D1}"]


def test_a_run_from_before_a_change_of_mapper_is_still_cancelled_or_refused():
    hours = [event("01:00", "a", f"{D1}T01"), at("01:10", finish="t", failed=True), event("01:20", "a", f"{D1}T02")]
    script = [*hours, apply("02:00", t=DAILY), at("03:00", retract="a", partition_key=D1), at("04:00", rerun="t")]

    assert "rerun" not in str(brief(told({**DAILY, "partition_by": "start_of_hour"}, *script)))
    with pytest.raises(InputError, match="no active run"):
        told({**DAILY, "partition_by": "start_of_hour"}, *script, at("05:00", finish="t"))


def test_retracting_what_a_failed_run_did_not_use_does_not_refuse_its_rerun():
    script = [event("01:00", "b", D1), event("01:00", "c", D1), at("01:10", finish="t", failed=True)]
    script += [event("02:00", "b", D2), at("03:00", retract="b", partition_key=D2), at("04:00", rerun="t")]

    assert brief(told({**READER, "inputs": {"b": {"latest": True}}}, *script))[-1] == f"04:00 rerun {D1}"


def test_news_that_a_cancelled_run_gives_back_ends_no_doubt():
    script = [*SPOILT[:2], event("01:20", "c", D1), *SPOILT[2:], at("03:00", retract="c", partition_key=D1)]
    script += [event("04:00", "c", D1), at("05:00", mark="b", partition_key=D1)]

    messages = told({"build": BUILD, "t": READER}, *script)

    assert brief(messages, "t") == [f"01:20 assets {D1}", f"03:00 retracted {D1}", f"05:00 assets {D1}"]


def test_a_doubt_follows_its_news_when_a_trigger_loses_its_partitions():
    script = [apply("03:00", build=BUILD, t={"when": "b & c"}), event("04:00", "c"), at("05:00", rerun="build")]

    messages = told({"build": BUILD, "t": READER}, *SPOILT, *script, at("06:00", finish="build"))

    assert brief(messages, "t") == ["06:00 assets"]


@pytest.mark.parametrize("more", [{}, {"max_events": 1}])
def test_a_run_that_does_without_doubted_news_leaves_it_for_the_repair(more):
    script = [at("00:30", pause="t"), *SPOILT, event("03:00", "c", D1), at("03:30", resume="t")]
    reader = {"when": "b | c", **more} if more else {**DAILY, "when": "b | c"}

    messages = told({"build": BUILD, "t": reader}, *script, at("05:00", mark="b", partition_key=D1))

    runs = [each for each in messages if each["trigger"] == "t"]
    assert [(run["fired_at"][11:16], [each["asset"] for each in run["events"]]) for run in runs] == [
        ("03:30", ["c"]),
        ("05:00", ["b"]),
    ]


def test_a_day_takes_back_hours_that_the_ledger_does_not_have():
    hours = [f"{D1}T{hour:02}" for hour in range(3)]
    script = [*(event("01:00", "a", hour) for hour in hours), event("01:00", "b", hours[1])]
    script += [at("01:30", finish="t"), at("02:00", retract="a", partition_key=D1)]
    script += [event("03:00", "b", hour, "again") for hour in hours]

    trigger, assets = {"when": "a & b", "partition_by": "start_of_hour"}, {"a": {"remember": False}, "b": None}
    messages = told(trigger, *script, assets=assets)

    assert brief(messages) == [f"01:00 assets {hours[1]}", *(f"02:00 retracted {hour}" for hour in hours)]


def test_retracting_downstream_starts_no_run_on_what_it_takes_back():
    script = [at("00:30", pause="t"), *SPOILT[:2], at("01:20", resume="t")]
    script += [at("03:00", retract="a", partition_key=D1, downstream=True)]

    messages = told({"build": BUILD, "t": {**DAILY, "when": "a | b"}}, *script)

    assert [each for each in brief(messages, "t") if "assets" in each] == [f"01:20 assets {D1}"]


@pytest.mark.parametrize(
    "trigger",
    [
        {"when": "a & b"},
        {"when": "a & b", "on_repeat": "refire"},
        {**DAILY, "when": "a & b", "inputs": {"a": {"latest": True}}},
    ],
    ids=["rearm", "refire", "latest"],
)
def test_retracting_a_mark_cancels_the_run_that_it_let_go(trigger):
    script = [at("01:00", mark="a", partition_key=D1), event("02:00", "b", D1, "b")]
    script += [at("03:00", retract="a", partition_key=D1), event("04:00", "a", D1, "a")]

    runs = [each for each in told(trigger, *script) if each["type"] == "run"]

    assert [ids(run) for run in runs] == [["b"], ["b", "a"]]
