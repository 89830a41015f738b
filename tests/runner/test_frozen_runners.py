"""A runner stands still during a job, for less than its lease and for more."""

import time

import pytest

from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.freezing import frozen
from tests.support.recorded_jobs import SHORT_LEASE, is_alive
from tests.support.runs import wait_until_it_says


def stop(runner):
    """By then it has written all that it ever will."""
    runner.terminate()
    assert runner.wait(PATIENCE_SECONDS) == 0


@pytest.mark.parametrize(
    ("seconds", "options"), [(4, ["--lease", "20s"]), pytest.param(20, [], marks=pytest.mark.thorough)]
)
def test_a_freeze_shorter_than_the_lease_ends_and_repeats_nothing(jobs, seconds, options):
    jobs.define(concurrency=2)
    runner = jobs.runner(*options)
    jobs.fire("long", "long", "ends-meanwhile")
    _, long = sorted(jobs.started(2), key=lambda job: job.key)
    jobs.runner(*options)

    with frozen(runner.pid):
        jobs.let_go("ends-meanwhile")
        time.sleep(seconds)
    jobs.succeeded(1)
    assert is_alive(long.pid)
    jobs.let_go()
    jobs.succeeded(3)

    assert sorted((job.key, job.is_done) for job in jobs.all()) == [("ends-meanwhile", True), *[("long", True)] * 2]
    assert [jobs.attempts(job.run_id) for job in jobs.all()] == [["succeeded"]] * 3


def test_past_its_lease_a_frozen_runners_job_is_ended_and_it_reports_nothing(jobs):
    jobs.define(concurrency=2)
    runner = jobs.runner("--lease", SHORT_LEASE)
    jobs.fire("stubborn", "stubborn", "ends-meanwhile")
    finished, ended = sorted(jobs.started(2), key=lambda job: job.key)
    other = jobs.runner()

    with frozen(runner.pid):
        jobs.let_go("ends-meanwhile")
        jobs.started(4)
        assert not is_alive(ended.pid)
        jobs.succeeded(1)
        reported = jobs.statuses()
    wait_for(lambda: runner.log.read_text().count("Lost the lease") == 2, "it to give both runs up")
    stop(runner)
    assert (jobs.statuses(), jobs.outlets()) == (reported, ["ends-meanwhile"])
    jobs.let_go()
    jobs.succeeded(3)

    assert [job.runner_pid for job in jobs.all()] == [runner.pid] * 2 + [other.pid] * 3
    assert [job.pid for job in jobs.all() if not job.is_done] == [ended.pid]
    assert [jobs.attempts(job.run_id) for job in (ended, finished)] == [["lost", "succeeded"]] * 2
    assert jobs.outlets() == ["ends-meanwhile", "stubborn", "stubborn"]


@pytest.mark.thorough
def test_a_lone_runner_that_wakes_past_its_lease_does_the_run_again(jobs):
    jobs.define()
    runner = jobs.runner("--lease", SHORT_LEASE)
    jobs.publish("k")
    (first,) = jobs.started(1)

    with frozen(runner.pid):
        wait_for(lambda: not is_alive(first.pid), "the job to be ended")
    jobs.let_go()
    jobs.succeeded(1)

    assert jobs.attempts(first.run_id) == ["lost", "succeeded"]
    assert jobs.outlets() == ["k"]


@pytest.mark.thorough
def test_a_function_cannot_be_ended_but_its_stale_attempt_reports_nothing(jobs, tmp_path):
    jobs.define()
    # Its records are kept apart, since nothing can keep a thread from going on when its process wakes.
    (own := tmp_path / "function").mkdir()
    runner = jobs.start("tests.support.recorded_function", own, SHORT_LEASE)
    jobs.publish("k")
    wait_for(lambda: list(own.iterdir()), "the function to start")
    jobs.runner()

    with frozen(runner.pid):
        (job,) = jobs.started(1)
        reported = jobs.statuses()
        (own / "go").touch()
    wait_until_it_says(runner, "Lost the lease")
    stop(runner)

    assert (jobs.statuses(), jobs.outlets()) == (reported, [])
    jobs.let_go()
    jobs.succeeded(1)
    assert jobs.attempts(job.run_id) == ["lost", "succeeded"]
