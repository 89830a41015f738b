"""Runners that come and go, and share the work meanwhile."""

import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.job_records import job_command
from tests.support.recorded_jobs import fetch, is_alive, metric
from tests.support.runs import wait_until_it_says

LAST_RELEASE_WITHOUT_LEASES = "1e53184"


@pytest.mark.parametrize("count", [3, pytest.param(10, marks=pytest.mark.thorough)])
def test_any_number_share_a_backfill_and_an_idle_one_takes_the_next_run(jobs, count):
    jobs.define()
    keys = [f"k{number:02}" for number in range(3 * count)]
    runners = [jobs.runner(fresh=not number) for number in range(count)]
    jobs.terminal("triggers", "backfill", "t", *(f"--partition={key}" for key in keys))

    first = jobs.started(count)
    assert {job.runner_pid for job in first} == {runner.pid for runner in runners}
    assert sorted(job.key for job in first) == keys[:count]
    jobs.let_go(first[-1].key)
    following = jobs.started(count + 1)[-1]
    assert (following.key, following.runner_pid) == (keys[count], first[-1].runner_pid)
    jobs.let_go()
    jobs.succeeded(len(keys))

    assert sorted(job.key for job in jobs.all()) == sorted(jobs.outlets()) == keys


@pytest.mark.parametrize("seconds", [0, pytest.param(30, marks=pytest.mark.thorough)])
def test_a_runner_that_is_stopped_lets_its_job_finish_and_blocks_nothing(jobs, seconds):
    jobs.define(concurrency=2)
    old = jobs.runner("--metrics-port", 0)
    jobs.fire("long", "long")
    (long,) = jobs.started(1)

    old.terminate()
    wait_until_it_says(old, "Stopping")
    jobs.let_go("unrelated")
    jobs.fire("unrelated")
    new = jobs.runner()
    jobs.succeeded(1)
    time.sleep(seconds)
    fetch(old, "/healthz")
    assert is_alive(long.pid)
    jobs.let_go()
    assert old.wait(PATIENCE_SECONDS) == 0
    jobs.succeeded(3)

    ran = [(job.key, job.runner_pid, job.is_done) for job in jobs.all()]
    assert ran == [("long", old.pid, True), ("unrelated", new.pid, True), ("long", new.pid, True)]
    assert jobs.attempts(long.run_id) == ["succeeded"]
    assert jobs.deployment.notices() == []


def test_an_attempt_that_outlasts_the_grace_is_recorded_and_counts_for_nothing(jobs):
    jobs.define()
    jobs.publish("k")
    for count in (1, 2, 3):
        runner = jobs.runner("--grace", "0.1", "--lease", "15m")
        jobs.started(count)
        runner.terminate()
        assert runner.wait(PATIENCE_SECONDS) == 0
    jobs.let_go()
    jobs.runner()
    jobs.succeeded(1)

    assert jobs.attempts(jobs.all()[0].run_id) == ["interrupted"] * 3 + ["succeeded"]
    assert jobs.deployment.notices() == []


def test_a_runner_exports_its_slots_jobs_and_attempts(jobs):
    jobs.define(t={}, broken={"job": {"command": ["false"]}}, concurrency=3)
    runner = jobs.runner("--metrics-port", 0)
    wait_for(lambda: metric(runner, "runner_slots", trigger="t") == 3)
    assert metric(runner, "runner_attempts_total", trigger="t", outcome="failed") == 0

    jobs.publish("1", "2")
    jobs.publish("1", trigger="broken")
    wait_for(lambda: metric(runner, "runner_jobs", trigger="t") == 2)
    jobs.started(2)
    jobs.let_go()
    wait_for(lambda: metric(runner, "runner_jobs", trigger="t") == 0)
    wait_for(lambda: metric(runner, "runner_attempts_total", trigger="broken", outcome="failed") == 1)

    assert metric(runner, "runner_attempts_total", trigger="t", outcome="succeeded") == 2
    assert metric(runner, "runner_queue_seconds_count", trigger="t") == 2
    assert metric(runner, "runner_job_seconds_count", trigger="t") == 2
    lived = sum(job.last_seen_at - job.began_at for job in jobs.all())
    assert metric(runner, "runner_job_seconds_sum", trigger="t") >= lived


@pytest.mark.parametrize(("few", "many"), [(2, 20), pytest.param(30, 300, marks=pytest.mark.thorough)])
def test_threads_and_files_do_not_grow_with_the_number_of_jobs(jobs, few, many):
    names = [f"t{number}" for number in range(many)]
    jobs.define(**{name: {} for name in names})
    jobs.let_go()
    used = []
    for done, count in enumerate((few, many), 1):
        runner = jobs.runner(*names[:count])
        jobs.publish("k", trigger=names[count - 1])
        jobs.succeeded(done)
        process = psutil.Process(runner.pid)
        used.append((process.num_threads(), process.num_fds()))
        runner.terminate()
        assert runner.wait(PATIENCE_SECONDS) == 0

    assert all(later <= 1.5 * first for first, later in zip(*used, strict=True)), used


def test_a_member_of_the_group_makes_a_runner_wait_until_it_has_left(jobs):
    jobs.define(t={}, other={})
    jobs.let_go()
    deployment = jobs.deployment
    with closing(deployment.connection.consumer(required={"group.id": f"{deployment.prefix}.runners.t"})) as member:
        member.subscribe([deployment.names.triggers])
        wait_for(lambda: member.poll(0.1) or member.assignment(), "it to join")
        jobs.fire("k")
        wait_until_it_says(jobs.runner(), "runners of Streamer 0.2.0")
        jobs.fire("k", trigger="other")
        jobs.succeeded(1)
        assert [job.trigger for job in jobs.all()] == ["other"]
    jobs.succeeded(2)


@pytest.mark.thorough
def test_a_runner_from_before_leases_finishes_its_job_before_a_new_one_starts_any(jobs, tmp_path, pytestconfig):
    (source := tmp_path / "old").mkdir()
    command = ["git", "archive", LAST_RELEASE_WITHOUT_LEASES, "streamer", "schemas"]
    subprocess.run(["tar", "-x"], input=subprocess.check_output(command, cwd=pytestconfig.rootpath), cwd=source)
    jobs.define()
    jobs.fire("long", "long", "other")
    command = [sys.executable, "-m", "streamer", "subscribe", "t", "--grace", "5m", "--", *job_command(jobs.folder)]
    old = subprocess.Popen(command, cwd=source, env=jobs.deployment.environment())
    try:
        jobs.started(1)
        new = jobs.start("streamer", "run", jobs.file)
        wait_until_it_says(new, "runners of Streamer 0.2.0")
        old.terminate()
        time.sleep(5)  # It stays in the group while it waits for its job.
        assert len(jobs.all()) == 1
        jobs.let_go()
        assert old.wait(PATIENCE_SECONDS) == 0
    finally:
        old.kill()
    jobs.succeeded(3)

    assert [job.runner_pid for job in jobs.all()] == [old.pid, new.pid, new.pid]
