"""The checker must accept a right history, and report each way in which one can be wrong."""

import subprocess
import sys
from itertools import islice
from random import Random

import pytest

from tests.chaos.avro import REPOSITORY
from tests.chaos.checker import check
from tests.chaos.history import Apply, Event, History, Run, Skew
from tests.chaos.plan import FAULTS, plan_rounds
from tests.chaos.report import Report
from tests.chaos.workload import (
    KINDS,
    POOL_SLOTS,
    SECOND,
    SHARD_COUNTS,
    SHARDS,
    TRIGGERS,
    drafts,
    shard_of,
    trigger_name,
)
from tests.support.job_records import Job

BOTH, EITHER, PAIR, QUIET, ROLLUP = (trigger_name(kind, 0) for kind in ("both", "either", "pair", "quiet", "rollup"))
ENRICH, POOLED, WINDOW = (trigger_name(kind, 0) for kind in ("enrich", "pooled", "window"))


def event(id, trigger, side, seconds, key=None):
    return Event(id, f"{trigger}.{side}", key, round(seconds * SECOND))


def run(run_id, trigger, events, key=None, seconds=None):
    ids, arrivals = tuple(each.id for each in events), tuple(each.appended_at for each in events)
    fired_at = arrivals[-1] if seconds is None else round(seconds * SECOND)
    return Run(run_id, trigger, key, 1 if key else None, None, fired_at, ids, arrivals, len(events), 0)


def history_of(events, runs, until=0):
    acknowledged = {each.id: each.appended_at + 10_000 for each in events}
    return History(0, until, acknowledged, list(events), list(runs), [Apply(0, 0, 1)])


def counts(history):
    verdict = check(history)
    return len(verdict.lost), len(verdict.doubled), len(verdict.wrong)


@pytest.fixture
def history():
    events = [event(str(at), BOTH, side, at) for at, side in enumerate(["left", "left", "right", "right", "left"], 1)]
    events += [event("waits", BOTH, "left", 6), event("alone", EITHER, "left", 7)]
    runs = [run("one", BOTH, events[:3]), run("two", BOTH, events[3:5]), run("three", EITHER, events[6:])]
    return history_of(events, runs)


def test_a_right_history_passes(history):
    assert counts(history) == (0, 0, 0)
    assert check(history).required == 3


def test_a_missing_run_is_lost(history):
    del history.runs[1]
    assert counts(history) == (1, 0, 0)


def test_an_acknowledged_event_that_is_not_in_the_log_is_lost(history):
    history.acknowledged["gone"] = SECOND
    assert counts(history) == (1, 0, 0)


@pytest.mark.parametrize("run_id", ["one", "another"])
def test_a_repeated_run_is_doubled_whatever_its_id(history, run_id):
    history.runs.append(history.runs[0]._replace(run_id=run_id))
    assert counts(history) == (0, 1, 0)


def test_a_run_for_an_aborted_event_is_wrong(history):
    history.runs.append(run("four", EITHER, [event("aborted", EITHER, "left", 8)]))
    assert counts(history) == (0, 0, 1)


def test_runs_that_were_merged_are_lost_and_wrong(history):
    history.runs[:2] = [run("one", BOTH, history.events[:5])]
    assert counts(history) == (2, 0, 1)


@pytest.mark.parametrize("change", [{"fired_at": 4 * SECOND}, {"event_count": 2}, {"revision": 2}, {"version": 1}])
def test_a_run_with_a_wrong_field_is_wrong(history, change):
    history.runs[0] = history.runs[0]._replace(**change)
    assert counts(history) == (0, 0, 1)


@pytest.mark.parametrize(("delay", "wrong"), [(-1, True), (10_000, False), (10_001, True)])
def test_an_event_arrives_between_its_append_and_its_acknowledgement(history, delay, wrong):
    at = 7 * SECOND + delay
    history.runs[2] = history.runs[2]._replace(arrivals=(at,), fired_at=at)
    assert bool(check(history).wrong) == wrong


def test_definitions_hold_from_when_apply_returns(history):
    history.applies.append(Apply(1, 4 * SECOND, 6 * SECOND))
    assert counts(history) == (0, 0, 1)
    history.runs[2] = history.runs[2]._replace(version=1)
    assert counts(history) == (0, 0, 0)


def test_an_event_that_is_published_again_counts_once(history):
    history.events.append(history.events[-1])
    assert counts(history) == (0, 0, 0)


def test_partitions_fire_only_when_complete():
    hours = [
        event(f"h{hour}", ROLLUP, "left", hour + 1, f"2000-01-0{1 + hour // 24}T{hour % 24:02}") for hour in range(47)
    ]
    halves = [event("l1", PAIR, "left", 1, "1"), event("r1", PAIR, "right", 2, "1"), event("l2", PAIR, "left", 3, "2")]
    runs = [run("day", ROLLUP, hours[:24], "2000-01-01"), run("pair", PAIR, halves[:2], "1")]
    assert counts(history_of(hours + halves, runs)) == (0, 0, 0)
    assert counts(history_of(hours + halves, [])) == (2, 0, 0)


def test_a_debounce_ends_with_a_quiet_second_or_at_the_longest_wait():
    events = [event(str(at), QUIET, "left", at) for at in (1, 1.5, 2.5, 3.4, 4.3, 5.2, 6.1, 7, 7.9)]
    runs = [
        run("quiet", QUIET, events[:2], seconds=2.5),
        run("longest", QUIET, events[2:8], seconds=7.5),
        run("last", QUIET, events[8:], seconds=8.9),
    ]
    assert counts(history_of(events, runs)) == (0, 0, 0)


def test_every_tick_up_to_the_end_is_required():
    runs = [
        Run(f"{name}-{end}", name, None, None, (end - 2) * SECOND, end * SECOND, (), (), 0, 0)
        for name, kind in TRIGGERS.items()
        for end in (2, 4, 6)
        if kind == "tick"
    ]
    assert counts(history_of([], runs, until=5 * SECOND)) == (0, 0, 0)
    assert counts(history_of([], runs, until=8 * SECOND)) == (SHARDS, 0, 0)


def test_a_window_needs_its_three_days_but_none_before_the_first():
    days = {day: event(f"d{day}", WINDOW, "left", at, f"2000-01-0{day}") for at, day in enumerate([2, 1, 3, 5], 1)}
    windows = {1: [1], 2: [2, 1], 3: [2, 1, 3]}
    runs = [run(f"w{day}", WINDOW, [days[each] for each in used], days[day].key) for day, used in windows.items()]
    assert counts(history_of(days.values(), runs)) == (0, 0, 0)
    assert counts(history_of(days.values(), runs[:2])) == (1, 0, 0)
    early = run("w5", WINDOW, [days[3], days[5]], days[5].key)
    assert counts(history_of(days.values(), [*runs, early])) == (0, 0, 1)


def test_a_key_goes_with_the_latest_event_or_waits_for_the_first():
    sides = ["left", "right", "right", "left"]
    early, first, second, late = events = [event(f"e{at}", ENRICH, side, at, str(at)) for at, side in enumerate(sides)]
    waited = run("waited", ENRICH, [early, first], "0")
    assert counts(history_of(events, [waited, run("fresh", ENRICH, [second, late], "3")])) == (0, 0, 0)
    assert counts(history_of(events, [waited, run("stale", ENRICH, [first, late], "3")])) == (1, 0, 1)


@pytest.fixture
def pooled():
    """One run more than there are slots. The last waits until the others have ended."""
    events = [event(str(key), POOLED, "left", 1, str(key)) for key in range(POOL_SLOTS + 1)]
    runs = [run(each.id, POOLED, [each], each.key, seconds=6 if each is events[-1] else 2) for each in events]
    history = history_of(events, runs)
    history.executed = {each.run_id for each in runs}
    history.succeeded_at = {each.run_id: each.fired_at + 3 * SECOND for each in runs}
    return history


def test_a_pooled_run_waits_for_a_slot(pooled):
    assert counts(pooled) == (0, 0, 0)
    pooled.runs[-1] = pooled.runs[-1]._replace(fired_at=4 * SECOND)
    assert counts(pooled) == (0, 0, 1)


def test_a_pooled_run_does_not_fire_before_its_event(pooled):
    pooled.runs[0] = pooled.runs[0]._replace(fired_at=SECOND - 1)
    assert counts(pooled) == (0, 0, 1)


def test_a_job_that_was_not_done_or_not_reported_is_lost(pooled):
    pooled.executed.remove("0")
    del pooled.succeeded_at["1"]
    assert counts(pooled) == (2, 0, 0)


@pytest.mark.parametrize(
    ("run_id", "trigger", "key", "began_at", "rules"),
    [
        ("0", POOLED, "0", 5, 0),
        ("0", POOLED, "0", 4, 3),
        ("rerun", POOLED, "0", 4, 2),
        ("another", trigger_name("pooled", 1), "0", 4, 1),
        ("another", BOTH, "0", 4, 0),
    ],
)
def test_jobs_must_not_overlap_in_a_run_or_a_partition_nor_overfill_the_pool(
    pooled, run_id, trigger, key, began_at, rules
):
    pooled.jobs = [Job(str(each), POOLED, str(each), 0, 0, 2, 5, False) for each in range(POOL_SLOTS)]
    pooled.jobs.append(Job(run_id, trigger, key, 0, 0, began_at, 6, True))
    report = Report(1, "none")
    report.note_verdict(pooled, check(pooled))
    assert (len(report.overlapped), report.has_passed) == (rules, not rules)


@pytest.mark.parametrize(
    ("asked", "repeats", "found"),
    [
        ({"one": True}, 1, (0, 0, 0)),
        ({"one": True}, 0, (1, 0, 0)),
        ({"one": True}, 2, (0, 1, 0)),
        ({"one": False}, 0, (0, 0, 0)),
        ({"one": False}, 1, (0, 0, 0)),
        ({"one": False}, 2, (0, 1, 0)),
        ({}, 1, (0, 0, 1)),
    ],
)
def test_a_rerun_comes_once_if_it_was_asked_for(history, asked, repeats, found):
    history.reruns = asked
    history.runs += [history.runs[0]._replace(run_id=f"again-{number}", rerun_of="one") for number in range(repeats)]
    assert counts(history) == found


def test_a_rerun_has_the_first_runs_events(history):
    history.reruns = {"one": True}
    history.runs.append(history.runs[1]._replace(run_id="again", rerun_of="one"))
    assert counts(history) == (0, 0, 1)


@pytest.mark.parametrize(
    ("since", "until", "arrives", "wrong"),
    [(6, 8, 9, False), (6, 8, 9.1, True), (5, 6, 8, False), (5, 6, 9, True), (8, 9, 9, True)],
)
def test_a_clock_that_is_ahead_excuses_only_so_much(history, since, until, arrives, wrong):
    history.skews = [Skew(since * SECOND, until * SECOND, ahead=2 * SECOND)]
    at = round(arrives * SECOND)
    history.runs[2] = history.runs[2]._replace(arrivals=(at,), fired_at=at)
    assert bool(check(history).wrong) == wrong


def test_the_checker_imports_nothing_from_streamer():
    script = "import sys, tests.chaos.checker; sys.exit('streamer' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY).returncode == 0


@pytest.mark.parametrize("shards", SHARD_COUNTS)
def test_every_shard_has_a_trigger_of_each_kind(shards):
    assert len({(kind, shard_of(name, shards)) for name, kind in TRIGGERS.items()}) == len(KINDS) * shards


def test_a_seed_decides_the_events_and_the_faults():
    assert list(islice(drafts(Random(1)), 100)) == list(islice(drafts(Random(1)), 100))
    assert plan_rounds(Random(1), 200) == plan_rounds(Random(1), 200) != plan_rounds(Random(2), 200)


@pytest.mark.parametrize("count", [len(FAULTS), 200, 450])
def test_a_plan_has_as_many_faults_as_asked_for_and_every_kind(count):
    rounds = plan_rounds(Random(1), count)
    faults = [fault for each in rounds for fault in each.faults]
    assert len(faults) == count
    assert set(faults) == set(FAULTS.values())
    assert [number for number, each in enumerate(rounds) if each.main is FAULTS["upgrade"]] == [0]


@pytest.mark.parametrize("seed", range(1, 5))
def test_only_faults_that_find_the_owner_come_while_there_is_one_shard(seed):
    names = [each.main and each.main.__name__ for each in plan_rounds(Random(seed), 200)]
    start = names.index("reshard_to_one") + 1
    between = set(names[start : names.index("reshard", start)])
    assert between and not between & {None, "kill_in_restore", "kill_in_first_transaction", "kill_with_state_behind"}


@pytest.mark.parametrize(
    "finding",
    [{"is_checked": False}, {"recoveries": [15.1]}, {"healthy_but_stuck": ["a"]}, {"data_loss": {"a": "silent"}}],
)
def test_a_report_fails_on_more_than_lost_runs(finding):
    assert Report(1, "none", is_checked=True, recoveries=[15]).has_passed
    assert not Report(1, "none", **{"is_checked": True} | finding).has_passed
