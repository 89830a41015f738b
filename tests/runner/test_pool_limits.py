"""A pool and `max_active_runs` bound real processes, and no slot idles. The `jobs` fixture checks the bounds."""

import pytest

from tests.support.deployment import wait_for


def test_runs_that_timed_out_with_no_runner_still_keep_to_their_bounds(jobs):
    brief = {"run_timeout": "1s"}
    pooled = brief | {"pool": "pool"}
    jobs.define({"pool": 1}, a=pooled, b=pooled, c=brief | {"max_active_runs": 2}, concurrency=5, seconds=[0.4])
    jobs.publish("1", "2", "3", trigger="a")
    jobs.publish("1", "2", trigger="b")
    jobs.publish("1", "2", "3", "4", "5", trigger="c")
    jobs.deployment.runs(10)

    for _ in range(2):
        jobs.start("streamer", "run", jobs.file)
    jobs.succeeded(10)

    assert len(jobs.all()) == 10
    assert jobs.overlaps() == []


def test_a_cancelled_job_that_is_slow_to_die_keeps_its_slot(jobs):
    triggers = {"pooled": {"pool": "pool"}, "limited": {"max_active_runs": 1}}
    jobs.define({"pool": 1}, **triggers, concurrency=5)
    for _ in range(2):
        jobs.runner()
    for trigger in triggers:
        jobs.publish("stubborn", "next", trigger=trigger)
    jobs.let_go("next")

    jobs.terminal("runs", "cancel", *(job.run_id for job in jobs.started(2)))
    last_fired_at = jobs.deployment.runs(4)[-1].fired_at.timestamp()
    jobs.succeeded(2)

    assert [(job.key, job.is_done) for job in jobs.all()] == [("stubborn", False)] * 2 + [("next", True)] * 2
    assert jobs.overlaps() == []
    assert all(job.last_seen_at > last_fired_at for job in jobs.all()[:2]), "only the runners were to hold them back"
    assert jobs.outlets() == ["next", "next"]


@pytest.mark.parametrize("is_runner_late", [False, True])
def test_a_backlog_that_can_use_one_slot_leaves_the_other_free(jobs, is_runner_late):
    jobs.define({"pool": 2}, backlog={"pool": "pool"}, other={"pool": "pool"})
    if not is_runner_late:
        jobs.runner()
    jobs.publish("1", "2", "3", "4", trigger="backlog")
    jobs.deployment.settle()
    jobs.publish("k", trigger="other")
    if is_runner_late:
        jobs.runner()

    assert {job.trigger for job in jobs.started(2)} == {"backlog", "other"}
    jobs.let_go("k")
    jobs.succeeded(1)

    # With a second runner, the backlog can use both.
    jobs.runner()
    assert [job.key for job in jobs.started(3) if job.trigger == "backlog"] == ["1", "2"]
    jobs.let_go()
    wait_for(lambda: len(jobs.outlets()) == 5, "the whole backlog")
