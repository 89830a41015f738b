"""Kafka goes away during a job, for less than the lease and for more. That takes a broker of their own."""

import time
from contextlib import contextmanager

import pytest

from tests.support.deployment import wait_for
from tests.support.freezing import frozen
from tests.support.recorded_jobs import SHORT_LEASE, fetch, is_alive, metric


@pytest.fixture
def kafka(own_kafka):
    return own_kafka


@contextmanager
def killed(kafka):
    kafka.kill()
    try:
        yield
    finally:
        kafka.start()


def stopped(kafka):
    return frozen(kafka.pid)


@pytest.mark.parametrize(
    ("outage", "seconds", "options"),
    [
        pytest.param(stopped, 5, ["--lease", "20s"], marks=pytest.mark.extended),
        pytest.param(stopped, 20, [], marks=pytest.mark.thorough),
        pytest.param(killed, 20, [], marks=pytest.mark.thorough),
    ],
)
def test_an_outage_shorter_than_the_lease_ends_and_repeats_nothing(jobs, kafka, outage, seconds, options):
    jobs.define({"pool": 1}, t={"pool": "pool"}, free={}, concurrency=2)
    runners = [jobs.runner(*options, "--metrics-port", 0) for _ in range(2)]
    jobs.publish("long", "next")
    jobs.publish("ends-meanwhile", trigger="free")
    jobs.started(2)

    with outage(kafka):
        jobs.let_go("ends-meanwhile")
        time.sleep(seconds)
        for runner in runners:
            fetch(runner, "/healthz")
            wait_for(lambda runner=runner: metric(runner, "runner_heartbeat_age_seconds") >= seconds - 1)
    jobs.succeeded(1)
    # Once both are back and have done other work, either might have begun the long run again.
    wait_for(lambda: all(metric(each, "runner_heartbeat_age_seconds") < 4 for each in runners), "both to be back")
    jobs.fire("ends-meanwhile", trigger="free")
    jobs.succeeded(2)
    jobs.let_go()
    jobs.succeeded(4)

    keys = ["ends-meanwhile", "ends-meanwhile", "long", "next"]
    assert sorted(job.key for job in jobs.all() if job.is_done) == sorted(job.key for job in jobs.all()) == keys
    assert [jobs.attempts(job.run_id) for job in jobs.all()] == [["succeeded"]] * 4
    assert jobs.deployment.notices() == []


@pytest.mark.extended
def test_past_the_lease_the_job_is_ended_and_the_run_is_done_again(jobs, kafka):
    jobs.define({"pool": 1}, t={"pool": "pool"})
    runners = [jobs.runner("--lease", SHORT_LEASE) for _ in range(2)]
    jobs.publish("stubborn", "next")
    (first,) = jobs.started(1)

    with frozen(kafka.pid):
        frozen_at = time.time()
        wait_for(lambda: not is_alive(first.pid), "the job to be ended")
    jobs.started(2)
    jobs.let_go()
    jobs.succeeded(2)

    assert [(job.key, job.is_done) for job in jobs.all()] == [("stubborn", False), ("stubborn", True), ("next", True)]
    assert jobs.all()[0].last_seen_at < frozen_at + SHORT_LEASE
    assert jobs.attempts(first.run_id) == ["lost", "succeeded"]
    assert jobs.outlets() == ["stubborn", "next"]
    assert [runner.poll() for runner in runners] == [None, None]
