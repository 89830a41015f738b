"""A run that retention has taken from its topic is still done, once and in order."""

import threading

from streamer.errors import KafkaTrouble
from streamer.query.selection import Selection
from streamer.runner import admission
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.histories import expire, fire_long_ago, record, recording, wait_until_recorded
from tests.support.ledgers import define
from tests.support.runs import Stage, run_record, running
from tests.support.terminal import Terminal
from tests.support.workers import worker_here


def taken(stage, until, **options):
    """What a runner does, up to this run."""
    seen = []
    with running(stage.runner(lambda run: seen.append(run.run_id), **options)):
        wait_for(lambda: until in seen, "the last run")
    return seen


def test_a_runner_that_comes_late_does_the_pending_runs_and_no_others(deployment, registry):
    stage = Stage(deployment)
    done, first, cancelled, second, cancelled_later = (stage.fire() for _ in range(5))
    stage.fire("other")
    stage.report(done, "succeeded", group="another")
    stage.report(cancelled, "cancelled")
    record(deployment)
    expire(deployment, stage.names.triggers, stage.names.control)
    stage.report(cancelled_later, "cancelled")
    third = stage.fire()

    assert taken(stage, third) == [first, second, third]
    fourth = stage.fire()
    assert taken(stage, fourth) == [fourth]
    record(deployment)
    expire(deployment, stage.names.triggers, stage.names.control)
    fifth = stage.fire()
    assert taken(stage, fifth, group=stage.group("new")) == [fifth]


def test_a_group_that_was_away_goes_on_from_its_commit_and_one_that_does_not_report_gets_nothing_old(deployment):
    stage = Stage(deployment)
    before = stage.fire()
    assert taken(stage, before) == taken(stage, before, report=False, from_beginning=True) == [before]
    missed = stage.fire()
    record(deployment)
    expire(deployment, stage.names.triggers)
    after = stage.fire()

    assert taken(stage, after, report=False) == [after]
    assert taken(stage, after) == [missed, after]


def test_runs_that_expire_while_they_wait_behind_a_slow_job_are_done(deployment, monkeypatch):
    monkeypatch.setattr(admission, "READ_AHEAD_BYTES", 4_000)
    stage, seen, go_on = Stage(deployment), [], threading.Event()
    fired = stage.fire_all([run_record() for _ in range(12)])
    record(deployment)

    def work(run):
        seen.append(run.run_id)
        assert go_on.wait(PATIENCE_SECONDS)

    with running(stage.runner(work)):
        wait_for(lambda: seen, "the first run")
        expire(deployment, stage.names.triggers)
        fired.append(stage.fire())
        go_on.set()
        wait_for(lambda: fired[-1] in seen, "the last run")
    assert seen == fired


def test_an_expired_run_can_be_cancelled_and_rerun(deployment):
    terminal = Terminal(deployment)
    define(deployment, {"t": {"when": "a"}})
    with worker_here(deployment):
        for number in "12":
            deployment.publish("a", id=number)
        cancelled, pending = (run.run_id for run in deployment.runs(2))
        wait_until_recorded(deployment)
        expire(deployment, deployment.names.triggers)
        terminal("runs", "cancel", cancelled)
        terminal("runs", "rerun", cancelled)
        rerun = deployment.runs(3)[-1]

    assert (rerun.rerun_of, rerun.events[0].id) == (cancelled, "1")
    assert taken(Stage(deployment), rerun.run_id) == [pending, rerun.run_id]


def test_a_run_whose_reports_were_gone_before_the_history_began_is_not_done_again(deployment):
    stage = Stage(deployment)
    stage.report(fire_long_ago(stage, 37), "succeeded")
    pending = fire_long_ago(stage, 20)
    expire(deployment, stage.names.control)
    record(deployment)
    expire(deployment, stage.names.triggers)

    assert taken(stage, pending) == [pending]


def test_a_run_whose_report_expired_while_no_worker_ran_is_not_done_again_and_a_notice_names_it(deployment, caplog):
    stage = Stage(deployment)
    done = stage.fire()
    record(deployment)
    stage.report(done, "succeeded")
    expire(deployment, stage.names.triggers, stage.names.control)
    later = stage.fire()

    assert taken(stage, later) == [later]
    assert "Rerun or cancel" in caplog.text
    with recording(deployment):
        deployment.notices(2)
    record(deployment)
    notices = sorted(deployment.notices(), key=lambda notice: notice.kind)
    assert [(each.kind, each.run_id) for each in notices] == [("lost", None), ("untaken", done)]
    assert "Rerun or cancel" in notices[1].message


def test_runs_that_expire_while_the_runner_cannot_read_are_done(deployment, monkeypatch):
    stage, seen, is_paused, is_mended = Stage(deployment), [], threading.Event(), threading.Event()
    read = Selection.read

    def read_unless_in_trouble(self, message):
        if seen and not is_mended.is_set():
            is_paused.set()
            raise KafkaTrouble("The registry is down.")
        return read(self, message)

    monkeypatch.setattr(Selection, "read", read_unless_in_trouble)
    fired = [stage.fire(partition=0)]
    with running(stage.runner(lambda run: seen.append(run.run_id))):
        wait_for(lambda: seen, "the first run")
        fired.append(stage.fire(partition=0))
        assert is_paused.wait(PATIENCE_SECONDS)
        fired += [stage.fire(partition=0) for _ in range(2)]
        record(deployment)
        expire(deployment, stage.names.triggers)
        fired.append(stage.fire(partition=0))
        is_mended.set()
        wait_for(lambda: fired[-1] in seen, "the last run")
    assert seen == fired


def test_a_group_that_began_before_any_status_gets_the_runs_that_another_did_long_ago(deployment):
    stage = Stage(deployment)
    first = stage.fire()
    assert taken(stage, first) == [first]
    missed = stage.fire()
    stage.report(missed, "succeeded", group="another")
    record(deployment)
    expire(deployment, stage.names.triggers, stage.names.control)
    last = stage.fire()

    assert taken(stage, last) == [missed, last]
