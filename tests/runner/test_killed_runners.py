"""A runner dies during a job: who takes over and when, and who is told."""

import subprocess
import sys
import time

from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.recorded_jobs import is_alive, lose_machine, metric, watchdog_of

LONGER_THAN_ANY_TEST = "15m"


def is_explained_as_lost(jobs):
    return "is lost" in jobs.terminal("explain", "t").out


def wait_until_lost(jobs, job):
    (notice,) = jobs.deployment.notices(1)
    assert (notice.kind, notice.trigger, notice.run_id) == ("runner_lost", "t", job.run_id)
    assert f"process {job.runner_pid}" in notice.message
    wait_for(lambda: metric(jobs.worker, "lost_runners") == 1, "the metric")
    assert is_explained_as_lost(jobs)
    return notice


def wait_until_none_is_lost(jobs):
    wait_for(lambda: metric(jobs.worker, "lost_runners") == 0, "the metric to be 0")
    assert not is_explained_as_lost(jobs)
    assert len(jobs.deployment.notices()) == 1


def test_a_killed_runner_is_said_to_be_lost_and_its_run_is_handed_on_at_once(jobs):
    jobs.define()
    runner = jobs.runner("--lease", LONGER_THAN_ANY_TEST)
    jobs.publish("stubborn")
    (first,) = jobs.started(1)
    assert not is_explained_as_lost(jobs)
    (watchdog := watchdog_of(runner)).kill()
    wait_for(lambda: watchdog_of(runner) not in (None, watchdog), "another watchdog")

    runner.kill()
    wait_until_lost(jobs, first)
    assert not is_alive(first.pid)

    jobs.runner()
    jobs.started(2)
    wait_until_none_is_lost(jobs)
    assert jobs.attempts(first.run_id) == ["lost", "started"]
    jobs.let_go()
    jobs.succeeded(1)
    assert jobs.attempts(first.run_id) == ["lost", "succeeded"]


def test_a_runner_that_falls_silent_is_said_to_be_lost_until_its_run_is_cancelled(jobs):
    jobs.define()
    runner = jobs.runner()
    jobs.publish("k")
    (job,) = jobs.started(1)

    lose_machine(runner)
    lost_at = time.time()
    assert wait_until_lost(jobs, job).at.timestamp() < lost_at + 30

    jobs.terminal("runs", "cancel", job.run_id)
    wait_until_none_is_lost(jobs)
    assert jobs.attempts(job.run_id) == ["cancelled"]


def test_a_job_that_is_not_known_to_be_dead_holds_its_run_and_slot_for_the_whole_lease(jobs):
    lease, between_renewals = 10, 1
    jobs.define({"pool": 1}, t={"pool": "pool"}, free={})
    runner = jobs.runner("--lease", lease)
    jobs.publish("k", "next")
    (first,) = jobs.started(1)
    jobs.runner()

    lose_machine(runner)
    jobs.publish("other", trigger="free")
    jobs.let_go()
    jobs.succeeded(3)

    assert [job.key for job in jobs.all()] == ["k", "other", "k", "next"]
    assert jobs.all()[2].began_at > first.began_at + lease - between_renewals
    assert jobs.attempts(first.run_id) == ["lost", "succeeded"]


def test_a_run_that_kills_its_runner_fails_after_three_attempts_and_its_neighbours_do_not(jobs):
    jobs.define(concurrency=3)
    jobs.fire("killer", "neighbour-1", "neighbour-2")
    for count in (3, 6):
        runner = jobs.runner("--lease", LONGER_THAN_ANY_TEST)
        jobs.started(count)
        jobs.let_go("killer")
        runner.wait(PATIENCE_SECONDS)
        (jobs.folder / "go.killer").unlink()

    # The neighbours, too, have lost two attempts. They outlast the killer's third if they are started beside it.
    runner = jobs.runner("--lease", LONGER_THAN_ANY_TEST)
    jobs.started(7)
    time.sleep(1)
    jobs.let_go("killer")
    runner.wait(PATIENCE_SECONDS)
    runner = jobs.runner()
    jobs.publish("later")
    jobs.let_go()
    jobs.succeeded(3)

    (failure,) = wait_for(lambda: jobs.statuses("failed"))
    assert (failure["partition_key"], "3 times" in failure["message"]) == ("killer", True)
    assert {job.key: jobs.attempts(job.run_id) for job in jobs.all()} == {
        "killer": ["lost"] * 3,
        "neighbour-1": ["lost", "lost", "succeeded"],
        "neighbour-2": ["lost", "lost", "succeeded"],
        "later": ["succeeded"],
    }
    assert runner.poll() is None


# Another thread is busy, as when a backlog is being read, so the job gets ahead of the thread that started it.
DIES_AS_ITS_JOB_STARTS = """
import threading
from streamer.runner import commands, log_forwarding, processes
from tests.support.attempts import an_attempt
threading.Thread(target=lambda: any(False for _ in range(10**9)), daemon=True).start()
launcher = commands.Launcher(processes.Processes(), {}, log_forwarding.inherited)
launcher.run(["sh", "-c", "echo $$; kill -s KILL $PPID; exec sleep 100 >/dev/null 2>&1"], an_attempt())
"""


def test_a_job_does_not_outlive_a_runner_that_dies_just_as_it_starts(pytestconfig):
    command = [sys.executable, "-c", DIES_AS_ITS_JOB_STARTS]
    pid = int(subprocess.run(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE).stdout)
    wait_for(lambda: not is_alive(pid), "the job to be ended", seconds=30)
