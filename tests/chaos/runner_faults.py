"""Faults of a runner in the middle of a job, which would go on if nothing ended it. Each hits if there was one."""

import os
import time
from contextlib import contextmanager
from signal import SIGCONT, SIGSTOP

from tests.chaos.rig import PATIENCE_SECONDS, Stalled
from tests.chaos.runners import LEASE_SECONDS


def kill_runner(rig, random):
    return _kill(rig, with_children=False)


def kill_runner_and_watchdog(rig, random):
    """Its jobs die too, as when the machine does, but nobody is left to say so."""
    return _kill(rig, with_children=True)


def freeze_runner(rig, random):
    with rig.runners.harming, rig.runners.long_job() as job:
        if job:
            with _frozen(job.runner_pid):
                time.sleep(random.uniform(0.1, 0.5) * LEASE_SECONDS)
    return bool(job)


def freeze_runner_past_its_lease(rig, random):
    with rig.runners.harming, rig.runners.long_job() as job:
        if job:
            with _frozen(job.runner_pid):
                _await_takeover(rig, job)
    return bool(job)


def _kill(rig, with_children):
    with rig.runners.harming, rig.runners.long_job() as job:
        if job:
            rig.runners.kill(job.runner_pid, with_children)
            _await_takeover(rig, job)
    return bool(job)


@contextmanager
def _frozen(pid):
    os.kill(pid, SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, SIGCONT)


def _await_takeover(rig, job):
    """Until the run has been done again. If the first job is still alive, its record then shows that."""
    deadline = time.monotonic() + PATIENCE_SECONDS

    def is_done_again():
        jobs = rig.runners.jobs_since(job.began_at)
        return any(each.run_id == job.run_id and each.pid != job.pid and each.is_done for each in jobs)

    while not is_done_again():
        if time.monotonic() > deadline:
            raise Stalled(f"no runner took {job.run_id} over in {PATIENCE_SECONDS} s", is_healthy=False)
        time.sleep(0.25)
