"""A run's next holder, when the last one has left its job running or has only lost touch."""

import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from streamer.errors import Interrupted
from streamer.messages.leases import Bounds
from streamer.messages.statuses import Attempts
from streamer.query.applied_topics import AppliedTopics
from streamer.query.selection import Selection
from streamer.runner.dispatcher import Dispatcher
from streamer.runner.execution import Execution, Services
from streamer.runner.jobs import JobFailed
from streamer.runner.leaseholder import Lease
from streamer.runner.options import Options
from streamer.runner.stopping import Stopping
from streamer.runner.subscription import Subscription
from streamer.runner.watchdog import Watchdog
from tests.support.deployment import PATIENCE_SECONDS
from tests.support.runs import Stage, a_run


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_job_that_was_left_running_is_taken_over_before_any_other_starts(deployment, is_cancelled):
    stage, seen = Stage(deployment), []
    left, live = stage.fire("t", "old", reason="backfill"), stage.fire("t", "new")
    stage.report(left, "started", group=stage.group("runners.t"))
    if is_cancelled:
        stage.report(left, "cancelled")

    def work(attempt):
        seen.append((attempt.run.run_id, attempt.number, attempt.is_cancelled()))

    work.outlives_runner = True
    connection = deployment.connection
    with closing(AppliedTopics(connection)) as applied, closing(Watchdog()) as watchdog:
        runner = Dispatcher(connection, applied, Stopping(), watchdog)
        runner.subscribe([Subscription(Selection(connection, ["t"], applied_topics=applied), work, Options())])
        runner.run(count=2, timeout=PATIENCE_SECONDS)

    assert seen == [(left, 1, is_cancelled), (live, 1, False)]


def test_a_lease_that_lapsed_is_given_up_if_another_runner_has_made_an_attempt():
    written, attempts, lease = [], [], Lease({}, Bounds(), is_granted=True)

    def confirm(lease):
        if lease.is_lost:
            raise Interrupted

    def write(status, is_leased):
        written.append(status)
        if len(written) == 2:  # It is cut off while it waits to retry, and another runner makes the second attempt.
            written.extend([written[0], written[1] | {"attempt": 2}])
            lease.lapses += 1

    def fail(attempt):
        attempts.append(attempt.number)
        raise JobFailed("no")

    reports = SimpleNamespace(
        catch_up=lambda *_: None,
        is_finished=lambda *_: False,
        cancellation=lambda run_id: None,
        attempts=lambda run_id: Attempts.of(written),
    )
    connection, leases = SimpleNamespace(names=SimpleNamespace(control="c")), SimpleNamespace(confirm=confirm)
    services = Services(connection, leases, reports, None, SimpleNamespace(write=write), None, None, Stopping(), None)
    options = Options(group="g", retries=2, retry_delay=0, logs=False, can_end_jobs=False)

    with pytest.raises(Interrupted):
        Execution(services, Subscription(None, fail, options), a_run(), lease).execute()

    assert (attempts, len(written)) == ([1], 4)


def test_a_runner_that_can_start_no_thread_stops_and_gives_its_run_up(deployment, monkeypatch):
    stage, done, start = Stage(deployment), [], threading.Thread.start
    run_id = stage.fire()

    def refuse(thread):
        if thread.name == "streamer-job":
            raise RuntimeError("can't start new thread")
        start(thread)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="new thread"):
        patch.setattr(threading.Thread, "start", refuse)
        stage.runner(done.append).run(timeout=PATIENCE_SECONDS)
    stage.runner(lambda run: done.append(run.run_id)).run(count=1, timeout=PATIENCE_SECONDS)

    assert done == [run_id]
