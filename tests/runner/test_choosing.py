"""Which run a runner takes next."""

from contextlib import contextmanager
from datetime import datetime, timedelta

import pytest

from streamer.definitions.loading import load_definitions
from streamer.runner import admission
from streamer.runner.fleet import Fleet
from streamer.runner.stopping import Stopping
from tests.support.deployment import wait_for
from tests.support.job_records import job_command

FIRST_HOUR = datetime(2020, 1, 1)


def hour(number):
    return (FIRST_HOUR + timedelta(hours=number)).isoformat(timespec="hours")


@contextmanager
def runner_here(jobs):
    """It does what `streamer run` does, but in this process, so that it sees what a test has patched."""
    with Fleet(jobs.deployment.connection, {}, 0, Stopping()) as fleet:
        fleet.assign(fleet.prepare(load_definitions(jobs.file).jobs))
        yield


def backfill(jobs, count):
    jobs.define(t={"partition_by": "start_of_hour"}, marker={})
    jobs.terminal("triggers", "backfill", "t", "--from-partition", hour(0), "--to-partition", hour(count - 1))
    jobs.deployment.runs(count)


def publish_live(jobs, key):
    """Returns once the runner has read the run, which it has when it does a later run of another trigger."""
    jobs.fire(key)
    jobs.let_go("marker")
    jobs.publish("marker", trigger="marker")
    wait_for(lambda: "marker" in jobs.outlets(), "the runner to read on")


def keys_in_turn(jobs, count):
    """Lets one job after another end."""
    for number in range(count):
        wait_for(lambda: len([job for job in jobs.all() if job.trigger == "t"]) > number, "the next job")  # noqa: B023
        keys = [job.key for job in jobs.all() if job.trigger == "t"]
        jobs.let_go(keys[number])
    return keys[:count]


@pytest.mark.parametrize(
    ("count", "read_ahead"),
    [
        (200, 20_000),
        pytest.param(20_000, admission.READ_AHEAD_BYTES, marks=pytest.mark.thorough),
        pytest.param(20_000, admission.READ_AHEAD_BYTES // 8, marks=pytest.mark.thorough),
    ],
)
def test_live_data_is_next_during_a_backfill(jobs, monkeypatch, count, read_ahead):
    monkeypatch.setattr(admission, "READ_AHEAD_BYTES", read_ahead)
    backfill(jobs, count)

    with runner_here(jobs):
        jobs.started(1)
        publish_live(jobs, hour(count))
        assert keys_in_turn(jobs, 3) == [hour(0), hour(count), hour(1)]


@pytest.mark.parametrize("place", [pytest.param(3, marks=pytest.mark.thorough), 35], ids=["read", "unread"])
def test_live_data_never_passes_a_run_of_its_own_partition_and_does_not_wait_for_the_rest(jobs, monkeypatch, place):
    monkeypatch.setattr(admission, "READ_AHEAD_BYTES", 15_000)
    backfill(jobs, 40)

    with runner_here(jobs):
        jobs.started(1)
        publish_live(jobs, hour(place))
        jobs.let_go()
        jobs.succeeded(42)

    reasons = {run.run_id: run.reason for run in jobs.deployment.runs()}
    done = [(job.key, reasons[job.run_id]) for job in jobs.all() if job.trigger == "t"]
    rest = [(hour(number), "backfill") for number in range(1, 40) if number != place]
    assert done == [(hour(0), "backfill"), (hour(place), "backfill"), (hour(place), "assets"), *rest]


def test_higher_priority_goes_first_then_live_runs_then_reruns_then_backfills(jobs):
    jobs.define(t={}, urgent={"priority": 5}, later={"priority": -1})
    jobs.fire("rerun")
    jobs.deployment.report(done := jobs.deployment.runs()[0], "succeeded")
    jobs.fire("low", trigger="later")
    jobs.terminal("triggers", "backfill", "t", "--partition", "backfill")
    jobs.terminal("runs", "rerun", done.run_id)
    jobs.terminal("triggers", "fire", "t", "--partition", "fired")
    jobs.publish("live")
    jobs.terminal("triggers", "backfill", "urgent", "--partition", "urgent")
    jobs.deployment.runs(7)

    jobs.deployment.cli("subscribe", "t", "urgent", "later", "--count", 6, "--", *job_command(jobs.folder, 0))

    assert [job.key for job in jobs.all()] == ["urgent", "fired", "live", "rerun", "backfill", "low"]
