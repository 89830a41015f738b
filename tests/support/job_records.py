"""Reading what `recorded_job.py` wrote, and finding the jobs that must not have run together. It uses no Streamer."""

import sys
from collections import defaultdict
from typing import NamedTuple

from tests.support import recorded_job


class Job(NamedTuple):
    """One attempt, by its own account. Times are in seconds. It lived at least until `last_seen_at`."""

    run_id: str
    trigger: str
    key: str
    pid: int
    runner_pid: int
    began_at: float
    last_seen_at: float
    is_done: bool


def job_command(folder, *seconds):
    return [sys.executable, "-I", "-S", recorded_job.__file__, str(folder), *map(str, seconds)]


def read_job(path):
    """None if it has not written yet."""
    lines = path.read_text().split("\n")[:-1]
    if not lines:
        return None
    (run_id, trigger, key, *pids), is_done = lines[0].split("\t"), lines[-1] == recorded_job.DONE
    return Job(run_id, trigger, key, *map(int, pids), float(lines[1]), float(lines[-1 - is_done]), is_done)


def read_jobs(folder):
    """In the order in which they began."""
    return sorted(filter(None, map(read_job, folder.glob("*.job"))), key=lambda job: job.began_at)


def overlaps(jobs, bounds=()):
    """A sentence for each job that began too early. `bounds` has a number of slots, with the triggers that share it."""
    rules = [(1, lambda job: f"the run {job.run_id}"), (1, lambda job: f"the partition {job.key!r} of {job.trigger}")]
    for slots, triggers in bounds:
        name = f"the {slots} slots of {', '.join(sorted(triggers))}"
        rules.append((slots, lambda job, name=name, triggers=triggers: job.trigger in triggers and name))
    found, alive = [], defaultdict(list)
    for job in sorted(jobs, key=lambda job: job.began_at):
        for most, name_of in rules:
            if name := name_of(job):
                alive[name] = [*(each for each in alive[name] if each.last_seen_at > job.began_at), job]
                if len(alive[name]) > most:
                    found.append(f"{len(alive[name])} jobs at once for {name}: {alive[name]}")
    return found
