"""Pools and wait_for_upstream."""

import pytest

from streamer import DefinitionError
from tests.support.stories import at, brief, event, told

DAILY = {"partition_by": "start_of_day"}
JOIN = {**DAILY, "wait_for_upstream": True}
POOLED = {"t": {"when": "a", **DAILY, "pool": "p"}, "u": {"when": "b", "pool": "p"}}
ONE = {"pools": {"p": 1}}


def order(messages):
    return [f"{each['fired_at'][11:16]} {each['trigger']}" for each in messages if "fired_at" in each]


def applied(time, triggers, **more):
    return at(time, apply={"assets": list("abcd"), "triggers": triggers, **more})


def test_a_pool_serves_runs_in_the_order_they_joined():
    script = [*(event(f"01:0{day}", "a", f"2026-04-0{day}") for day in (1, 2, 3)), event("01:10", "b")]
    script += [at(f"0{hour}:00", finish="t") for hour in (2, 3, 4)]

    assert order(told(POOLED, *script, **ONE)) == ["01:01 t", "02:00 t", "03:00 t", "04:00 u"]


def test_a_paused_run_leaves_the_queue_and_one_fired_by_hand_waits_in_it():
    script = [event("01:00", "a", "2026-04-01"), event("01:10", "a", "2026-04-02"), event("01:20", "b")]
    script += [at("01:30", pause="t"), at("01:40", fire="t"), at("02:00", finish="t"), at("03:00", finish="u")]

    assert brief(told(POOLED, *script, **ONE)) == ["01:00 assets 2026-04-01", "02:00 assets", "03:00 manual"]


@pytest.mark.parametrize(
    "change",
    [
        applied("02:00", POOLED, pools={"p": 2}),
        applied("02:00", {"u": POOLED["u"]}, **ONE),
        applied("02:00", POOLED | {"u": {"when": "b"}}, **ONE),
        applied("02:00", POOLED | {"t": {"when": "a", **DAILY}}, **ONE),
        applied("02:00", POOLED | {"u": {"when": "b", "pool": "q"}}, pools={"p": 1, "q": 1}),
    ],
    ids=["grown", "holder removed", "waiter left", "holder left", "waiter moved"],
)
def test_a_change_of_definitions_lets_the_next_run_go(change):
    script = [event("01:00", "a", "2026-04-01"), event("01:10", "b"), change]

    assert order(told(POOLED, *script, **ONE)) == ["01:00 t", "02:00 u"]


def test_a_run_joins_only_once_its_cooldown_is_over():
    triggers = POOLED | {"u": POOLED["u"] | {"cooldown": "1h"}}
    script = [event("01:00", "b"), event("01:01", "b"), at("01:02", finish="u"), event("01:30", "a", "2026-04-01")]

    assert order(told(triggers, *script, at("03:00", finish="t"), **ONE)) == ["01:00 u", "01:30 t", "03:00 u"]


def test_a_pool_must_be_declared():
    with pytest.raises(DefinitionError, match="no project declares; did you mean 'warehouse'"):
        told({"when": "a", "pool": "warehous"}, pools={"warehouse": 1})


def test_an_event_that_also_starts_upstream_work_fires_the_join_once():
    triggers = {"t": {"when": "a & b", **JOIN}, "up": {"when": "a", **DAILY, "outlets": ["b"]}}
    script = [event("01:00", "a", "2026-04-01"), at("01:10", finish="up")]
    script += [event("02:00", "a", "2026-04-01"), at("02:10", finish="up")]

    assert [each[:5] for each in brief(told(triggers, *script), "t")] == ["01:10", "02:10"]


def test_it_waits_over_several_hops_and_mappers_but_only_for_what_leads_to_it():
    triggers = {
        "hourly": {"when": "a", "partition_by": "start_of_hour", "outlets": ["b"]},
        "daily": {"when": "b", **DAILY, "outlets": ["c"]},
        "t": {"when": "c | d", **JOIN},
    }
    script = [
        event("01:00", "a", "2026-04-01T05"),
        event("01:10", "d", "2026-04-01"),
        event("01:20", "d", "2026-04-02"),
    ]
    script += [at("02:00", finish="hourly"), at("03:00", finish="daily", failed=True)]

    assert brief(told(triggers, *script), "t") == ["01:20 assets 2026-04-02", "03:00 assets 2026-04-01"]


def test_a_table_that_is_being_rebuilt_holds_every_partition():
    triggers = {
        "t": {"when": "a & b", **JOIN, "inputs": {"b": {"latest": True}}},
        "up": {"when": "c", "outlets": ["b"]},
    }
    script = [event("01:00", "b"), event("02:00", "c"), event("02:10", "a", "2026-04-01"), at("03:00", finish="up")]

    assert brief(told(triggers, *script), "t") == ["03:00 assets 2026-04-01"]


def test_its_own_run_timeout_bounds_the_wait_and_upstream_gets_no_notice():
    triggers = {"t": {"when": "b | c", **JOIN, "run_timeout": "2h"}, "up": {"when": "a", **DAILY, "outlets": ["b"]}}
    script = [at("00:30", pause="up"), event("01:00", "a", "2026-04-01"), event("02:00", "c", "2026-04-01")]

    assert brief(told(triggers, *script, at("05:00", resume="up"))) == [
        "04:00 overdue 2026-04-01",
        "04:00 assets 2026-04-01",
        "05:00 assets 2026-04-01",
    ]


def test_work_that_was_held_before_the_setting_counts_and_a_removed_trigger_holds_nothing():
    up, join = {"when": "a", **DAILY, "outlets": ["b"]}, {"when": "b | c", **JOIN}
    script = [at("00:30", pause="up"), event("01:00", "a", "2026-04-01"), applied("02:00", {"up": up, "t": join})]
    script += [event("03:00", "c", "2026-04-01"), applied("04:00", {"t": join})]

    assert brief(told({"up": up}, *script), "t") == ["04:00 assets 2026-04-01"]
