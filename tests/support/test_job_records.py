"""The tests of leases prove nothing unless jobs that do overlap are seen to."""

import subprocess

import pytest

from tests.support.deployment import wait_for
from tests.support.job_records import Job, job_command, overlaps, read_jobs


def job(run_id, trigger, key, began_at, last_seen_at):
    return Job(run_id, trigger, key, 0, 0, began_at, last_seen_at, True)


@pytest.mark.parametrize(
    ("later", "found"),
    [
        (job("one", "a", "k", 5, 6), []),
        (job("one", "renamed", "k", 4, 6), ["the run one"]),
        (job("three", "a", "k", 1, 1.5), ["the partition 'k' of a"]),
        (job("three", "other", "k", 3, 6), []),
        (job("three", "a", "j", 1, 1.5), []),
        (job("three", "a", "j", 3, 6), ["the 2 slots of a, b"]),
    ],
)
def test_each_rule_is_checked(later, found):
    jobs = [later, job("one", "a", "k", 0, 5), job("two", "b", "k", 2, 5)]
    assert [each.partition(" for ")[2].partition(":")[0] for each in overlaps(jobs, [(2, "ab")])] == found


def test_a_job_that_is_killed_has_said_how_long_it_lived(tmp_path):
    run = {"STREAMER_RUN_ID": "one", "STREAMER_TRIGGER": "t", "STREAMER_PARTITION_KEY": "k"}
    first = subprocess.Popen(job_command(tmp_path), env=run)
    try:
        wait_for(lambda: read_jobs(tmp_path))
        subprocess.run(job_command(tmp_path, 0), env=run, check=True)
        wait_for(lambda: len(overlaps(read_jobs(tmp_path))) == 2)
    finally:
        first.kill()
        first.wait()
    assert [each.is_done for each in read_jobs(tmp_path)] == [False, True]
