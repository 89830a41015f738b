"""The runner's loop: choose the runs that may start, ask for their leases, and start those that are granted.

`run`, `subscribe` and `Runner` each have one dispatcher. Its thread never waits for Kafka or for a job. Other threads
read the runs, the reports and the leases, and each job has one of its own.
"""

from __future__ import annotations

import heapq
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

from streamer import times
from streamer.errors import InputError, Interrupted, KafkaTrouble
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingTopic
from streamer.kafka.topics import Topics
from streamer.messages.formats import RUN
from streamer.messages.groups import share_of
from streamer.messages.leases import Bounds, Claim, Done, Held, Offer, lock
from streamer.publish.sending import Sender
from streamer.query.applied_topics import AppliedTopics
from streamer.query.runners import rivalry
from streamer.query.selection import log, usable_run
from streamer.retries import retry
from streamer.runner.backlog import Backlog, Delivery
from streamer.runner.execution import MOST_LOST_ATTEMPTS, Execution, Services
from streamer.runner.intake import Intake
from streamer.runner.leaseholder import Lease, Leaseholder
from streamer.runner.live_logs import LiveLogs
from streamer.runner.options import LEASE_SECONDS
from streamer.runner.reports import Reports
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
        self._last_attempts: set[Lease] = set()
        self._turns: dict[str, int] = {}
        self._numbers = itertools.count()
        self._rivals: set[tuple[str, str]] = set()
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
        with ExitStack() as resources:
            self._open(resources)
            resources.callback(self._end_jobs)
            while not self._stopping.requested.is_set() and self._left > 0 and time.monotonic() < deadline:
                self._step()
            self._drain()

    def _open(self, resources: ExitStack) -> None:
        connection, closed = self._connection, threading.Event()
        connection.wire  # noqa: B018  It is made here, before threads can race to make it.
        self._watchdog.start()
        first = self._subscriptions[0]
        first.selection.topics()  # This says if there is no such deployment.
        reports = None
        if first.options.report:
            reports = Reports(connection, self._lock, self._finish, self._warn_of_rival)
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
        self._services = Services(connection, leases, reports, sender, logs, self._stopping, self._metrics)
        self._supervisor.start("streamer-intake", partial(intake.run, closed))
        if reports:
            self._supervisor.start("streamer-reports", partial(reports.follow, closed))

    def _leaseholder(self, hears_done: bool) -> Leaseholder:
        arguments = self._connection, self._lease_seconds, self._watchdog, self._supervisor, self._wake.set
        open = partial(Leaseholder, *arguments, self._take_done if hears_done else None)
        try:
            return open()
        except MissingTopic as missing:
            try:  # The deployment may not have been applied since it was upgraded.
                Topics(self._connection).create_if_missing(self._connection.names.leases)
            except KafkaTrouble:
                raise missing from None
            return open()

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
        """The highest priority goes first, then live runs before reruns and backfills. Equal triggers take turns."""
        assert self._intake is not None
        in_hand = [*self._asked.values(), *self._running.values()]
        taken = Counter(each.subscription for each in in_hand)
        with self._lock:
            backlog = self._intake.backlog
            firsts = [each for each in backlog.firsts() if self._has_slot(each, taken)] if backlog else []
        if backlog is None or not firsts:
            return
        held, mine = self._services.leases.held(), {each.run_id for each in in_hand}
        choices = [choice for each in firsts if (choice := self._choice(backlog, each.trigger, held, mine))]
        heapq.heapify(choices)
        while choices and len(self._asked) + len(self._running) < self._left:
            *_, delivery, lease = heapq.heappop(choices)
            if not self._has_slot(delivery, taken):
                continue
            if self._may_start(delivery, lease, held):  # An earlier choice may have filled its pool.
                if not self._services.leases.ask(lease):
                    return
                self._asked[lease], self._turns[delivery.trigger] = delivery, next(self._numbers)
                if self._is_last_attempt(delivery):
                    self._last_attempts.add(lease)
                taken[delivery.subscription] += 1
                held.add(lease.claim)
                mine.add(delivery.run_id)
            if self._has_slot(delivery, taken) and (choice := self._choice(backlog, delivery.trigger, held, mine)):
                heapq.heappush(choices, choice)

    def _choice(
        self, backlog: Backlog, trigger: str, held: Held, mine: set[str]
    ) -> tuple[int, int, int, object, int, Delivery, Lease] | None:
        """The trigger's next run, after what it is sorted by."""
        queueing = self._applied.queueing(trigger)
        bounds, lease = Bounds(queueing.max_active_runs, queueing.pool_slots), None

        def may_start(delivery: Delivery) -> bool:
            nonlocal lease
            if delivery.run_id in mine:
                return False
            lease = Lease(_claim_on(delivery, queueing.pool), bounds)
            return self._may_start(delivery, lease, held)

        # Without this, a full pool would have every run of a long backlog looked at in vain.
        if self._services.reports and held.is_full(trigger, queueing.pool, bounds):
            return None
        with self._lock:
            delivery = backlog.first(trigger, may_start)
        if delivery is None or lease is None:
            return None
        turn = self._turns.get(trigger, -1)
        return -queueing.priority, delivery.rank, turn, delivery.order, next(self._numbers), delivery, lease

    def _has_slot(self, delivery: Delivery, taken: Counter[Subscription]) -> bool:
        subscription = delivery.subscription
        return subscription.may_start and taken[subscription] < subscription.options.concurrency

    def _may_start(self, delivery: Delivery, lease: Lease, held: Held) -> bool:
        return held.allows(lease.claim, lease.bounds) and not (self._last_attempts and self._is_last_attempt(delivery))

    def _is_last_attempt(self, delivery: Delivery) -> bool:
        """These go one at a time, so that a run which kills its runner does not make its neighbours fail too."""
        if (reports := self._services.reports) is None or delivery.subscription.outlives_runner:
            return False
        past = reports.attempts(delivery.run_id)
        return past.lost + past.is_open == MOST_LOST_ATTEMPTS - 1

    def _start_granted(self) -> None:
        for lease, delivery in list(self._asked.items()):
            if lease.is_lost or self._stopping.requested.is_set():
                del self._asked[lease]
                self._release(lease)
            elif lease.is_granted:
                self._running[lease] = self._asked.pop(lease)
                threading.Thread(target=self._execute, args=(lease, delivery), daemon=True).start()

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
            elif not isinstance(outcome, BaseException):
                with self._lock:
                    subscription.finished.add(delivery.run_id)
                    self._finish(delivery.run_id)
                if outcome:
                    subscription.tally[outcome] += 1
                    self._left -= 1
                if not subscription.options.report:
                    done = Done(group=subscription.group, run_id=delivery.run_id)
            self._release(lease, done)
            if isinstance(outcome, BaseException) and not isinstance(outcome, Interrupted):
                raise outcome

    def _release(self, lease: Lease, done: Done | None = None) -> None:
        self._last_attempts.discard(lease)
        self._services.leases.release(lease, done)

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
            self._look_for_rivals([offer for other in leases.others() for offer in other["offers"] if offer["reports"]])

    def _look_for_rivals(self, offers: list[Offer]) -> None:
        applied, groups = self._applied.triggers(), dict[str, set[str]]()
        for offer in offers:
            for trigger in offer["triggers"] or applied:
                groups.setdefault(trigger, set()).add(offer["group"])
        for subscription in self._subscriptions:
            for trigger in groups.keys() & (subscription.selection.triggers or applied):
                for group in groups[trigger]:
                    self._warn_of_rival(subscription, trigger, group)

    def _warn_of_rival(self, subscription: Subscription, trigger: str, group: str) -> None:
        if (group, trigger) not in self._rivals and share_of(group, trigger) != share_of(subscription.group, trigger):
            self._rivals.add((group, trigger))
            log.warning("WARNING: %s", rivalry(trigger, [subscription.group, group]))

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


def _claim_on(delivery: Delivery, pool: str | None) -> Claim:
    subscription, trigger = delivery.subscription, delivery.trigger
    share = share_of(subscription.group, trigger)
    keys = (lock(share, trigger) if key is None else lock(share, trigger, key) for key in delivery.keys)
    return Claim(
        run_id=delivery.run_id,
        trigger=trigger,
        partition_key=delivery.keys[0],
        reports=subscription.options.report,
        pool=pool,
        locks=list(keys),
        since=times.now(),
    )
