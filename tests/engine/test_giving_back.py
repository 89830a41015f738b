"""What a run had used, when a retraction cancels it."""

import pytest

from tests.support.stories import DAY, at, event, ids, told

DAILY = {"partition_by": "start_of_day", "on_repeat": "rearm"}
WINDOW = {"inputs": {"b": {"offsets": [-1, 0]}}}


@pytest.mark.parametrize("fact", ["mark", "skip"])
@pytest.mark.parametrize(
    ("trigger", "keys"),
    [
        ({"when": "a & b"}, [DAY]),
        ({"when": "a & b", **DAILY}, [DAY]),
        ({"when": "a & (b | c)", **DAILY}, [DAY]),
        ({"when": "a & b", **DAILY, **WINDOW}, ["2026-04-22", DAY]),
    ],
    ids=["unpartitioned", "daily", "either", "window"],
)
def test_under_rearm_the_history_that_it_used_counts_once_more(trigger, keys, fact):
    script = [*(at("01:00", **{fact: "b"}, partition_key=key) for key in keys), event("02:00", "a", DAY, "bad")]
    script += [at("03:00", retract="a", partition_key=DAY), event("04:00", "a", DAY, "good")]

    messages = told(trigger, *script, event("05:00", "a", DAY, "next round"))

    assert [ids(each) for each in messages if "events" in each] == [["bad"], ["good"]]


def test_under_rearm_history_that_was_itself_retracted_stays_gone():
    script = [at("01:00", mark="b", partition_key=DAY), event("02:00", "a", DAY, "first")]
    script += [at("03:00", retract="b", partition_key=DAY), event("04:00", "b", DAY, "good")]

    for more in ({}, DAILY):
        messages = told({"when": "a & b", **more}, *script)

        assert [ids(each) for each in messages if "events" in each] == [["first"], ["first", "good"]]


def test_under_rearm_what_an_earlier_round_used_is_not_given_back():
    script = [event("00:10", "c", DAY, "c"), event("00:20", "a", DAY, "first"), at("00:30", finish="t")]
    script += [at("01:00", mark="b", partition_key=DAY), event("02:00", "a", DAY, "second")]
    script += [at("03:00", retract="b", partition_key=DAY), event("04:00", "b", DAY, "good")]

    messages = told({"when": "a & (b | c)", **DAILY}, *script)

    assert [ids(each) for each in messages if "events" in each] == [["c", "first"], ["second"], ["second", "good"]]


def test_under_rearm_the_members_that_an_earlier_round_used_are_not_given_back():
    rollup = {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day", "min_count": 2}
    script = [event(f"0{hour}:00", "a", f"{DAY}T0{hour}", str(hour)) for hour in (1, 2, 4, 5)]
    script.insert(2, at("03:00", finish="t"))
    script += [at("06:00", retract="a", partition_key=f"{DAY}T05"), event("07:00", "a", f"{DAY}T05", "good")]

    messages = told({"when": "a", "partition_by": rollup, "on_repeat": "rearm"}, *script)

    assert [ids(each) for each in messages if "events" in each] == [["1", "2"], ["4", "5"], ["4", "good"]]


def test_under_rearm_history_that_may_have_expired_is_not_given_back():
    script = [at("01:00", mark="b", partition_key=DAY), event("02:50", "a", DAY, "first")]
    script += [at("02:55", retract="a", partition_key=DAY), event("04:30", "a", DAY, "good")]

    messages = told({"when": "a & b", "inputs": {"b": {"expire_after": "2h"}}, **DAILY}, *script)

    assert [ids(each) for each in messages if "events" in each] == [["first"]]


@pytest.mark.parametrize("more", [{}, {"on_repeat": "refire"}], ids=["rearm", "refire"])
@pytest.mark.parametrize("key", [None, DAY])
def test_an_unpartitioned_run_is_cancelled_if_a_mark_met_one_of_its_alternatives(more, key):
    script = [at("01:00", mark="b", partition_key=key), event("02:00", "a", None, "first")]
    script += [at("03:00", retract="b", partition_key=key), event("04:00", "c", None, "other")]

    messages = told({"when": "a & (b | c)", **more}, *script)

    assert [ids(each) for each in messages if "events" in each] == [["first"], ["first", "other"]]


def test_an_unpartitioned_run_gives_back_the_alternative_that_stands_and_no_other():
    script = [at("01:00", mark="b"), at("01:10", mark="c"), event("02:00", "a", None, "first")]
    script += [at("03:00", retract="b"), at("04:00", retract="c"), event("05:00", "d", None, "last")]

    messages = told({"when": "a & (b | c | d)"}, *script)

    assert [ids(each) for each in messages if "events" in each] == [["first"], ["first"], ["first", "last"]]


def test_an_unpartitioned_run_stands_if_what_is_retracted_was_for_another_run():
    script = [at("01:00", mark="b"), event("01:10", "a", None, "first"), at("01:20", finish="t")]
    script += [at("02:00", mark="c"), event("02:10", "a", None, "second")]
    script += [at("03:00", retract="b"), event("04:00", "b", None, "good")]

    messages = told({"when": "a & (b | c)"}, *script)

    assert [ids(each) for each in messages if "events" in each] == [["first"], ["second"]]


def test_a_later_run_does_not_hide_the_mark_that_an_unfinished_one_used():
    script = [at("01:00", mark="b"), event("01:10", "a", None, "first")]
    script += [event("02:00", "c", None, "c"), event("02:10", "a", None, "second")]
    script += [at("03:00", retract="b"), event("04:00", "b", None, "good")]

    messages = told({"when": "a & (b | c)"}, *script)

    assert [ids(each) for each in messages if "events" in each] == [["first"], ["c", "second"], ["first", "good"]]


def test_an_unpartitioned_run_stands_if_the_retracted_mark_came_after_it():
    script = [at("01:00", mark="c"), event("02:00", "a", None, "only"), at("03:00", mark="b"), at("04:00", retract="b")]

    messages = told({"when": "a & (b | c)"}, *script, event("05:00", "b", None, "alone"))

    assert [ids(each) for each in messages if "events" in each] == [["only"]]


def test_a_run_stands_if_the_retracted_latest_event_came_after_it():
    trigger = {"when": "a & (b | c)", "partition_by": "start_of_day", "inputs": {"b": {"latest": True}}}
    script = [at("01:00", mark="c", partition_key=DAY), event("02:00", "a", DAY, "only"), event("03:00", "b")]

    messages = told(trigger, *script, at("04:00", retract="b"))

    assert [ids(each) for each in messages if "events" in each] == [["only"]]


@pytest.mark.parametrize("key", [DAY, None])
@pytest.mark.parametrize(
    ("marked", "runs"), [("b", [["only"], ["only", "good"]]), ("c", [["only"]])], ids=["used", "came later"]
)
def test_a_retracted_mark_of_a_latest_alternative_cancels_only_a_run_that_came_after_it(key, marked, runs):
    trigger = {"when": "a & (b | c)", "inputs": {"b": {"latest": True}}}
    trigger |= {"partition_by": "start_of_day"} if key else {}
    script = [at("01:00", mark=marked, **({"partition_key": key} if key and marked == "c" else {}))]
    script += [event("02:00", "a", key, "only")]
    script += [at("03:00", mark="b"), at("04:00", retract="b"), event("05:00", "b", None, "good")]

    assert [ids(each) for each in told(trigger, *script) if "events" in each] == runs


LATEST_B = {"when": "a & (b | c)", "partition_by": "start_of_day", "inputs": {"b": {"latest": True}}}


def reasons(trigger, *script):
    return [each["reason"] for each in told(trigger, *script) if "events" in each]


def cancelled(trigger, *script):
    """The keys that fire a second time, once `b` has good data."""
    messages = told(trigger, *script, event("09:00", "b", "good"))
    return sorted(each["partition_key"] for each in messages if each.get("revision") == 2)


@pytest.mark.parametrize(
    "replacement",
    [event("03:00", "b", "new", "newer"), at("03:00", mark="b", partition_key="new")],
    ids=["event", "mark"],
)
@pytest.mark.parametrize(("retracted", "expected"), [("old", DAY), ("new", "2026-04-24")])
def test_a_retraction_cancels_the_runs_that_used_that_key_of_a_latest_input(replacement, retracted, expected):
    script = [at("01:00", mark="b", partition_key="old"), event("02:00", "a", DAY), replacement]
    script += [event("04:00", "a", "2026-04-24"), at("05:00", retract="b", partition_key=retracted)]

    assert cancelled(LATEST_B, *script) == [expected]


def test_a_run_that_is_cancelled_for_a_replaced_mark_fires_again_with_the_newest_event():
    script = [at("01:00", mark="b", partition_key="old"), event("02:00", "a", DAY, "only")]
    script += [event("03:00", "b", "new", "newer"), at("04:00", retract="b", partition_key="old")]

    assert [sorted(ids(each)) for each in told(LATEST_B, *script) if "events" in each] == [["only"], ["newer", "only"]]


@pytest.mark.parametrize(("retracted", "expected"), [("old", DAY), ("new", "2026-04-25")])
def test_a_mark_that_has_expired_cancels_only_the_runs_of_its_own_time(retracted, expected):
    trigger = LATEST_B | {"inputs": {"b": {"latest": True, "expire_after": "2h"}}}
    script = [at("01:00", mark="b", partition_key="old"), event("02:00", "a", DAY)]
    script += [at("04:00", mark="c", partition_key="2026-04-24"), event("04:30", "a", "2026-04-24")]
    script += [at("05:00", mark="b", partition_key="new"), event("05:30", "a", "2026-04-25")]

    assert cancelled(trigger, *script, at("06:00", retract="b", partition_key=retracted)) == [expected]


def test_marks_that_are_too_many_to_name_still_cancel_the_runs_that_used_them(monkeypatch):
    monkeypatch.setattr("streamer.engine.inputs.used_marks._KEPT", 2)
    days = [f"2026-04-2{number}" for number in range(1, 6)]
    script = [
        step
        for hour, day in enumerate(days, 1)
        for step in (at(f"0{hour}:00", mark="b", partition_key=f"key{hour}"), event(f"0{hour}:30", "a", day))
    ]

    assert cancelled(LATEST_B, *script, at("07:00", retract="b", partition_key="key2")) == days[:3]


BOTH = LATEST_B | {"when": "a & b"}
MARKED = [at("01:00", mark="b", partition_key="old"), event("02:00", "a", DAY)]
FAILED = [*MARKED, at("02:30", finish="t", failed=True)]


@pytest.mark.parametrize(("replaced", "reruns"), [([], 1), ([], 2), ([event("02:45", "b", "new")], 1)])
def test_a_rerun_is_cancelled_with_the_mark_that_the_first_run_used(replaced, reruns):
    again = [at("03:00", rerun="t"), at("03:10", finish="t", failed=True)] * (reruns - 1)
    script = [*FAILED, *replaced, *again, at("03:30", rerun="t"), at("04:00", retract="b", partition_key="old")]

    assert reasons(BOTH, *script, event("09:00", "b", "good")) == ["assets", *["rerun"] * reruns, "assets"]


@pytest.mark.parametrize(("retracted", "expected"), [("old", ["assets"]), ("other", ["assets", "rerun"])])
@pytest.mark.parametrize("replaced", [[], [event("02:45", "b", "new")]], ids=["newest", "replaced"])
def test_a_run_that_used_a_retracted_mark_cannot_be_rerun(replaced, retracted, expected):
    script = [*FAILED, *replaced, at("04:00", retract="b", partition_key=retracted), at("04:30", rerun="t")]

    assert reasons(BOTH, *script) == expected


def test_a_run_that_had_a_retracted_mark_at_its_deadline_fires_again_without_it():
    trigger = BOTH | {"when": "a & b & c", "deadline": {"after": "1h", "then": "fire"}}

    messages = told(trigger, *MARKED, at("04:00", retract="b", partition_key="old"))

    assert [each["missing"] for each in messages if "events" in each] == [["c"], ["b", "c"]]


TICK_OR_BOTH = {"when": "schedule | a & b", "schedule": "0 20 * * *"}


@pytest.mark.parametrize("inputs", [{}, {"b": {"latest": True}}], ids=["plain", "latest"])
def test_a_run_that_needed_a_retracted_mark_is_cancelled_though_a_tick_could_have_fired_it(inputs):
    script = [at("01:00", mark="b"), event("02:00", "a", None, "only"), at("04:00", retract="b")]

    messages = told(TICK_OR_BOTH | {"inputs": inputs}, *script, event("09:00", "b", None, "good"), until="10:00")

    assert [sorted(ids(each)) for each in messages if "events" in each] == [["only"], ["good", "only"]]


def test_history_is_given_back_though_a_tick_could_have_fired_the_run():
    script = [at("01:00", mark="b"), event("02:00", "a", None, "bad"), at("03:00", retract="a")]

    messages = told(TICK_OR_BOTH, *script, event("04:00", "a", None, "good"), until="10:00")

    assert [ids(each) for each in messages if "events" in each] == [["bad"], ["good"]]


@pytest.mark.parametrize("key", [{}, {"partition_key": "x"}], ids=["no key", "a key"])
def test_an_unpartitioned_run_cannot_be_rerun_once_its_mark_is_retracted_but_a_later_one_can(key):
    def failing(hour):
        steps = [at(f"{hour}:00", mark="b", **key), event(f"{hour}:10", "a")]
        return [*steps, at(f"{hour}:20", finish="t", failed=True)]

    script = [
        *failing(10),
        at("11:00", retract="b", **key),
        at("11:30", rerun="t"),
        *failing(12),
        at("13:00", rerun="t"),
    ]

    assert reasons({"when": "a & b"}, *script) == ["assets", "assets", "rerun"]


def test_an_unpartitioned_run_can_be_rerun_if_only_later_news_was_retracted():
    script = [*FAILED, event("03:00", "b", "new"), at("04:00", retract="b", partition_key="new")]

    assert reasons({"when": "a & b"}, *script, at("05:00", rerun="t")) == ["assets", "rerun"]


def test_a_rerun_stands_if_the_retracted_mark_came_after_its_original():
    script = [*FAILED, at("03:00", mark="b", partition_key="new"), at("03:30", rerun="t")]
    script += [at("04:00", retract="b", partition_key="new"), event("05:00", "b", "good")]

    assert reasons(BOTH, *script) == ["assets", "rerun"]


@pytest.mark.parametrize(("first", "reason"), [([at("20:00", fire="t")], "manual"), ([], "schedule")])
def test_a_run_that_needed_no_mark_can_be_rerun_again_and_again(first, reason):
    trigger = {"when": "a & b"} if reason == "manual" else TICK_OR_BOTH
    script = [at("01:00", mark="b"), *first, at("20:10", finish="t", failed=True), at("20:20", rerun="t")]
    script += [at("20:30", finish="t", failed=True), at("20:40", retract="b"), at("20:50", rerun="t")]

    assert reasons(trigger | {"inputs": {"b": {"latest": True}}}, *script) == [reason, "rerun", "rerun"]


def test_a_deadline_run_stands_if_it_had_an_event_of_the_other_alternative():
    trigger = LATEST_B | {"when": "a & (b | c) & d", "deadline": {"after": "1h", "then": "fire"}}
    script = [*MARKED, event("02:10", "c", DAY), at("04:00", retract="b", partition_key="old")]

    assert reasons(trigger, *script) == ["deadline"]
