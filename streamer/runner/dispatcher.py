"""The runner's loop: ask for leases, start the runs that are granted, and give up the leases of those that end.

`run`, `subscribe` and `Runner` each have one dispatcher. Its thread never waits for Kafka or for a job. Other threads
read the runs, the reports and the leases, and each job has one of its own.
"""

from __future__ import annotations

import itertools
import math
import queue
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING

from streamer.errors import InputError, Interrupted, KafkaTrouble
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingTopic, NoAnswer
from streamer.kafka.topics import Topics
from streamer.messages.formats import RUN
from streamer.messages.leases import Done, Offer
from streamer.publish.sending import Sender
from streamer.query.applied_topics import AppliedTopics
from streamer.query.selection import log, usable_run
from streamer.retries import retry
from streamer.runner.backlog import Delivery
from streamer.runner.choosing import Chooser
from streamer.runner.execution import Execution, Services
from streamer.runner.intake import Intake
from streamer.runner.job_threads import JobThreads
from streamer.runner.leaseholder import Lease, Leaseholder
from streamer.runner.live_logs import LiveLogs
from streamer.runner.options import LEASE_SECONDS
from streamer.runner.outlets import CurrentCatalogue
from streamer.runner.reports import Reports
from streamer.runner.rivals import Rivals
from streamer.runner.status_writer import StatusWriter
from streamer.runner.stopping import Stopping
from streamer.runner.subscription import Subscription
from streamer.runner.watchdog import Watchdog
from streamer.supervisor import Supervisor

if TYPE_CHECKING:
    from streamer.runner.metrics import RunnerMetrics

_IDLE_SECONDS = 0.1
_CHORE_SECONDS = 1.0
_CLOSING_SECONDS = 5


class Dispatcher:
    """It runs once. All its subscriptions report, or none does. `lease` and `grace` are in seconds.

    `applied` is what the subscriptions' selections share. With no `grace`, a stop waits for as long as the jobs take.
    """

    def __init__(
        self,
        connection: Connection,
        applied: AppliedTopics,
        stopping: Stopping,
        watchdog: Watchdog,
        *,
        lease: float = LEASE_SECONDS,
        grace: float | None = None,
        metrics: RunnerMetrics | None = None,
    ) -> None:
        self._connection, self._applied, self._stopping, self._watchdog = connection, applied, stopping, watchdog
        self._lease_seconds, self._grace, self._metrics = lease, grace, metrics
        self._subscriptions: list[Subscription] = []
        self._intake: Intake | None = None
        self._lock = threading.Condition()
        self._wake = threading.Event()
        self._supervisor = Supervisor(on_failure=self._wake.set)
        self._asked: dict[Lease, Delivery] = {}
        self._running: dict[Lease, Delivery] = {}
        self._ended: queue.SimpleQueue[tuple[Lease, str | BaseException | None]] = queue.SimpleQueue()
        self._threads = JobThreads()
        self._rivals = Rivals()
        self._next_chores = -math.inf
        self._left = math.inf

    def subscribe(self, subscriptions: Iterable[Subscription]) -> None:
        """From now on, do these and no others. Any thread may call it. Runs that are under way go on."""
        with self._lock:
            self._subscriptions, self._next_chores = list(subscriptions), -math.inf
            if self._intake:
                self._intake.subscribe(self._subscriptions)

    def run(self, count: int | None = None, timeout: float | None = None) -> None:
        """Runs until it is stopped, `count` runs are finished, or `timeout` seconds have passed."""
        if count is not None and count < 1:
            raise InputError(f"The count must be 1 or more, not {count}.")
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._left = math.inf if count is None else count
        try:
            start = partial(self._opened, self._subscriptions[0])  # A reload may remove it meanwhile.
            resources = retry(start, self._stopping.requested, log, NoAnswer, deadline)
        except Interrupted:
            return
        with resources:
            resources.callback(self._end_jobs)
            while not self._stopping.requested.is_set() and self._left > 0 and time.monotonic() < deadline:
                self._step()
            self._drain()

    def _opened(self, first: Subscription) -> ExitStack:
        """A runner is often restarted along with a broker, so a failure must leave it fit to try again."""
        with ExitStack() as resources:
            self._open(first, resources)
            return resources.pop_all()

    def _open(self, first: Subscription, resources: ExitStack) -> None:
        connection, closed = self._connection, threading.Event()
        connection.wire  # noqa: B018  It is made here, before threads can race to make it.
        self._watchdog.start()
        first.selection.topics()  # This says if there is no such deployment.
        reports = None
        if first.options.report:
            reports = Reports(connection, self._lock, self._finish, self._rivals.note)
            resources.callback(reports.close)
        with self._lock:
            self._intake = intake = Intake(connection, self._applied, reports, self._lock, self._wake.set)
            intake.subscribe(self._subscriptions)
        resources.callback(self._supervisor.join, _CLOSING_SECONDS)
        resources.callback(closed.set)
        with ExitStack() as until_it_runs:
            until_it_runs.callback(intake.close)
            leases = resources.enter_context(closing(self._leaseholder(reports is None)))
            resources.callback(closed.set)  # The last checkpoint is then written while the leases are given up.
            intake.open()
            until_it_runs.pop_all()
        sender = resources.enter_context(closing(Sender(connection, leases.send_seconds, linger_ms=0)))
        logs = resources.enter_context(closing(LiveLogs(connection)))
        catalogue = CurrentCatalogue(connection, self._applied)
        statuses = resources.enter_context(closing(StatusWriter(connection, leases.send_seconds, self._supervisor)))
        self._services = Services(
            connection, leases, reports, sender, statuses, logs, catalogue, self._stopping, self._metrics
        )
        self._chooser = Chooser(self._applied, leases, reports, self._lock)
        self._supervisor.start("streamer-intake", partial(intake.run, closed))
        if reports:
            self._supervisor.start("streamer-reports", partial(reports.follow, closed))

    def _leaseholder(self, hears_done: bool) -> Leaseholder:
        arguments = self._connection, self._lease_seconds, self._watchdog, self._supervisor, self._wake.set
        connect = partial(Leaseholder, *arguments, self._take_done if hears_done else None)
        try:
            return connect()
        except MissingTopic as missing:
            try:  # The deployment may not have been applied since it was upgraded.
                Topics(self._connection).create_if_missing(self._connection.names.leases)
            except KafkaTrouble:
                raise missing from None
            return connect()

    def _step(self) -> None:
        self._wake.wait(_IDLE_SECONDS)
        self._wake.clear()
        self._supervisor.check()
        self._collect()
        self._start_granted()
        if not self._stopping.requested.is_set():
            self._ask()
        self._services.leases.flush()
        if time.monotonic() >= self._next_chores:
            self._next_chores = time.monotonic() + _CHORE_SECONDS
            self._do_chores()

    def _ask(self) -> None:
        assert self._intake is not None
        if backlog := self._intake.backlog:
            self._asked |= self._chooser.ask(backlog, self._asked | self._running, self._left)

    def _start_granted(self) -> None:
        for lease, delivery in list(self._asked.items()):
            if lease.is_lost or self._stopping.requested.is_set():
                self._put_back(self._asked.pop(lease))
                self._services.leases.release(lease)
            elif lease.is_granted:
                # The thread starts first. If the system refuses it, a stop must not wait for its end.
                self._threads.start(partial(self._execute, lease, delivery))
                self._running[lease] = self._asked.pop(lease)

    def _execute(self, lease: Lease, delivery: Delivery) -> None:
        try:
            record = retry(partial(self._connection.wire.read_output, RUN, delivery.value), lease.interrupt, log)
            # A rename may have given it to another runner since it was read.
            if not delivery.subscription.selection.now_gives(delivery.naming, delivery.trigger):
                raise Interrupted
            run = usable_run(record | {"trigger": delivery.trigger})
            status = Execution(self._services, delivery.subscription, run, lease).execute() if run else None
            self._ended.put((lease, status))
        except BaseException as error:
            self._ended.put((lease, error))
        self._wake.set()

    def _collect(self) -> None:
        while not self._ended.empty():
            lease, outcome = self._ended.get()
            delivery, done = self._running.pop(lease), None
            subscription = delivery.subscription
            if isinstance(outcome, Interrupted):
                what = "Lost the lease on %s" if lease.is_lost else "Left %s unfinished"
                log.warning(f"{what}. It will be delivered again.", delivery.run_id)
                self._put_back(delivery)
            elif not isinstance(outcome, BaseException):
                with self._lock:
                    subscription.finished.add(delivery.run_id)
                    self._finish(delivery.run_id)
                if outcome:
                    subscription.tally[outcome] += 1
                    self._left -= 1
                if not subscription.options.report:
                    done = Done(group=subscription.group, run_id=delivery.run_id)
            self._services.leases.release(lease, done)
            if isinstance(outcome, BaseException) and not isinstance(outcome, Interrupted):
                raise outcome

    def _put_back(self, delivery: Delivery) -> None:
        assert self._intake is not None
        with self._lock:
            self._intake.put_back(delivery)

    def _finish(self, run_id: str) -> None:
        if self._intake:
            self._intake.finish(run_id)

    def _take_done(self, dones: list[Done]) -> None:
        with self._lock:
            for done, subscription in itertools.product(dones, self._subscriptions):
                if subscription.group == done["group"]:
                    subscription.finished.add(done["run_id"])
                    self._finish(done["run_id"])

    def _do_chores(self) -> None:
        leases, is_stopping = self._services.leases, self._stopping.requested.is_set()
        jobs = Counter(delivery.subscription for delivery in self._running.values())
        # A runner that is stopping offers the slots that its jobs fill, since those jobs count against a pool's queue.
        slots = jobs if is_stopping else {each: each.options.concurrency for each in self._subscriptions}
        offers = [
            Offer(group=each.group, triggers=sorted(each.selection.triggers), slots=count, reports=each.options.report)
            for each, count in slots.items()
        ]
        leases.offer("stopping" if is_stopping else "working", offers)
        if self._metrics:
            self._metrics.show(offers, [each.trigger for each in self._running.values()], leases.confirmed_at)
        if self._services.reports:
            self._rivals.look_among(leases.others(), self._subscriptions, self._applied.triggers())

    def _drain(self) -> None:
        """Its leases hold back only the runs that must wait for these jobs. Other runners take the rest."""
        self._stopping.requested.set()
        self._next_chores = -math.inf
        deadline = time.monotonic() + (math.inf if self._grace is None else self._grace)
        self._collect()
        if self._running:
            limit = "" if self._grace is None else f" up to {self._grace:g} s"
            names = ", ".join(delivery.run_id for delivery in self._running.values())
            log.info("Stopping: waiting%s for %s. Press Ctrl-C to wait no longer.", limit, names)
        while self._running:
            if self._stopping.interrupt.is_set() or time.monotonic() > deadline:
                for lease in self._running:
                    lease.interrupt.set()
            self._step()

    def _end_jobs(self) -> None:
        """This also runs after an error, so that no job is left running when the leases are given up."""
        self._stopping.requested.set()
        for lease in self._running:
            lease.interrupt.set()
        while self._running:
            self._running.pop(self._ended.get()[0])
