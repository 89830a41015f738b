"""The runner's loop: poll, start jobs in free slots, commit what is finished.

It never waits for a job, so the group keeps it however long one takes. A job outlasts a rebalance: the next owner of
its partition, which may be this runner again, waits for it and does not start it a second time.
"""

from __future__ import annotations

import math
import queue
import threading
import time
from collections import Counter, OrderedDict
from contextlib import ExitStack, closing, suppress

from streamer.errors import InputError, Interrupted, StreamerError
from streamer.messages.outputs import Run
from streamer.query.selection import Selection, log, usable_run
from streamer.retries import Backoff
from streamer.runner.backlog import Backlog, Delivery
from streamer.runner.control_listener import ControlListener
from streamer.runner.execution import Execution
from streamer.runner.handover import Handover
from streamer.runner.intake import Intake
from streamer.runner.jobs import CHECK_SECONDS, Work
from streamer.runner.membership import Membership
from streamer.runner.options import Options
from streamer.runner.statuses import FinishedRuns
from streamer.runner.stopping import Stopping

_REMEMBERED_RUNS = 10_000
_CHORE_SECONDS = 1.0
_IDLE_SECONDS = 0.25


class Dispatcher:
    """Runs once, in one group. `tally` counts the runs that it began, by their final status."""

    def __init__(
        self, listener: ControlListener, selection: Selection, work: Work, options: Options, stopping: Stopping
    ) -> None:
        self.tally: Counter[str] = Counter()
        self._listener = listener
        self._selection = selection
        self._options = options
        self._stopping = stopping
        self._group_name = options.group or selection.default_group(options.report)
        self._execution = Execution(listener, work, self._group_name, options, stopping)
        self._backlog = Backlog()
        self._running: dict[str, threading.Thread] = {}
        self._elsewhere: dict[Delivery, int] = {}  # Each has its time.
        self._recent: OrderedDict[str, None] = OrderedDict()
        self._ended: queue.SimpleQueue[tuple[str, str | BaseException | None]] = queue.SimpleQueue()
        self._unknown: list[str] = []
        self._renames = selection.renames
        self._next_chores = self._committed_at = 0.0
        self._backoff = Backoff()

    def change(self, work: Work, options: Options) -> None:
        """Any thread may call this. It changes the attempts that have yet to start, and never the group."""
        self._execution.work, self._execution.options, self._options = work, options, options

    def run(self, count: int | None = None, timeout: float | None = None) -> None:
        """Runs until it is stopped, `count` runs are finished, or `timeout` seconds have passed."""
        if count is not None and count < 1:
            raise InputError(f"The count must be 1 or more, not {count}.")
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with ExitStack() as resources:
            self._open(resources)
            resources.callback(self._end_jobs)
            most = math.inf if count is None else count
            while not self._stopping.requested.is_set() and self.tally.total() < most and time.monotonic() < deadline:
                self._step(most)
            self._drain()

    def _open(self, resources: ExitStack) -> None:
        connection, selection, group = self._listener.connection, self._selection, self._group_name
        resources.enter_context(closing(selection)).topics()
        self._warn_of_unknown()
        if self._options.report:
            self._listener.register(selection, group)
        self._finished = resources.enter_context(closing(FinishedRuns(connection, selection, group)))
        self._handover = Handover(self._listener, selection, self._finished)
        self._group = Membership(
            connection,
            selection,
            group,
            self._options,
            self._stopping,
            self._finished.latest_time,
            self._listener.commits,
            self._drop,
        )
        resources.callback(self._group.close)
        self._intake = Intake(connection, selection, self._group, lambda: self._backlog, self._admit)
        resources.callback(self._intake.close)
        self._group.follow_topics()

    def _warn_of_unknown(self) -> None:
        self._renames = self._selection.renames
        before, self._unknown = self._unknown, self._selection.unknown()
        for sentence in self._unknown:
            if sentence not in before:
                log.warning("%s Waiting for it all the same.", sentence)

    def _step(self, most: float) -> None:
        is_busy = bool(self._running or self._backlog.has_offers or self._intake.with_room_again())
        self._group.poll(0 if is_busy and self._backoff.is_due else self._idle_seconds())
        had_news = bool(self._group.inbox)
        if self._backoff.is_due:
            try:
                self._read()
                self._do_chores()
            except StreamerError as error:
                log.warning("%s Trying again.", error)
                self._backoff.fail()
        slots = min(self._options.concurrency, most - self.tally.total())
        while len(self._running) < slots and self._backlog.has_offers and not self._stopping.requested.is_set():
            self._start(self._backlog.take())
        self._intake.is_idle = bool(self._backlog.counts) and len(self._running) < self._options.concurrency
        self._group.pause(bool(self._group.inbox))
        # Passing over other triggers' runs is no reason to commit often.
        if time.monotonic() - self._committed_at >= (CHECK_SECONDS if self._running else _CHORE_SECONDS):
            self._group.commit()
            self._committed_at = time.monotonic()
        self._collect(CHECK_SECONDS if self._running and not had_news else 0)

    def _idle_seconds(self) -> float:
        return CHECK_SECONDS if self._running else _IDLE_SECONDS

    def _read(self) -> None:
        self._listener.listen()
        self._group.head_for(self._listener.landmark(self._group.owned))
        self._intake.read_new()
        for trigger in self._intake.with_room_again():
            self._finished.refresh()  # Its runs may have waited for hours.
            self._intake.read_again(trigger)

    def _admit(self, delivery: Delivery, appended_at: int) -> None:
        if delivery.run_id in self._recent or self._backlog.get(delivery.run_id):
            return
        progress, offset = self._group.owned[delivery.partition], delivery.offset
        member = progress.bookmark.running.get(offset)
        if delivery.run_id in self._running:
            delivery.member = progress.bookmark.running[offset] = self._group.member
        elif self._options.report and offset < progress.inherited_until:
            fired_at = min(delivery.run["fired_at"], appended_at)
            member = member or self._handover.member_at(delivery)
            if self._finished.includes(delivery.run_id, fired_at, progress.bookmark):
                progress.bookmark.running.pop(offset, None)
                return
            if member not in (None, self._group.member):
                delivery.member, self._elsewhere[delivery] = member, fired_at
                self._next_chores = 0
        progress.unfinished.add(offset)
        self._backlog.add(delivery)

    def _do_chores(self) -> None:
        if time.monotonic() < self._next_chores:
            return
        self._next_chores = time.monotonic() + _CHORE_SECONDS
        self._group.follow_topics()
        if self._selection.renames is not self._renames:
            self._warn_of_unknown()
        if self._elsewhere:
            self._check_on_others()
        elif all(progress.first_unread >= progress.inherited_until for progress in self._group.owned.values()):
            self._finished.forget()

    def _check_on_others(self) -> None:
        members = self._group.members(self._handover.groups)  # First, since a member reports before it leaves.
        self._finished.refresh()
        for delivery, fired_at in list(self._elsewhere.items()):
            bookmark = self._group.owned[delivery.partition].bookmark
            if self._finished.includes(delivery.run_id, fired_at, bookmark):
                self._settle(delivery)
            elif delivery.member not in members:
                del self._elsewhere[delivery]
                delivery.member = None
                self._backlog.offer(delivery)

    def _start(self, delivery: Delivery) -> None:
        run = usable_run(delivery.run)
        # A rename may have given it to another runner since it was read.
        if run is None or not self._selection.selects(delivery.naming):
            self._settle(delivery)
            return
        delivery.member = self._group.member
        if self._options.report:
            self._group.owned[delivery.partition].bookmark.running[delivery.offset] = delivery.member
        self._running[run.run_id] = thread = threading.Thread(target=self._execute, args=(run,), daemon=True)
        thread.start()

    def _execute(self, run: Run) -> None:
        try:
            self._ended.put((run.run_id, self._execution.execute(run)))
        except BaseException as error:
            self._ended.put((run.run_id, error))

    def _collect(self, timeout: float) -> None:
        with suppress(queue.Empty):
            while True:
                run_id, outcome = self._ended.get(timeout=timeout)
                timeout = 0
                del self._running[run_id]
                if isinstance(outcome, Interrupted):
                    log.warning("Left %s unfinished. It will be delivered again.", run_id)
                elif isinstance(outcome, BaseException):
                    raise outcome
                else:
                    if outcome:
                        self.tally[outcome] += 1
                    self._recent[run_id] = None
                    if len(self._recent) > _REMEMBERED_RUNS:
                        self._recent.popitem(last=False)
                    if delivery := self._backlog.get(run_id):
                        self._settle(delivery)

    def _settle(self, delivery: Delivery) -> None:
        progress = self._group.owned[delivery.partition]
        progress.unfinished.remove(delivery.offset)
        progress.bookmark.running.pop(delivery.offset, None)
        self._elsewhere.pop(delivery, None)
        self._backlog.remove(delivery)

    def _drop(self) -> None:
        """The partitions are going. What waits is read again by their next owner."""
        self._backlog, self._elsewhere = Backlog(), {}
        self._handover.forget()
        self._finished.forget()

    def _drain(self) -> None:
        self._stopping.requested.set()
        grace = self._options.grace
        deadline = time.monotonic() + (math.inf if grace is None else grace)
        self._collect(0)
        if self._running:
            limit = "" if grace is None else f" up to {grace:g} s"
            log.info("Stopping: waiting%s for %s. Press Ctrl-C to wait no longer.", limit, ", ".join(self._running))
        while self._running:
            if time.monotonic() > deadline:
                self._stopping.interrupt.set()
            self._group.pause(True)
            self._group.poll(0)
            self._listener.listen()
            self._group.commit()
            self._collect(CHECK_SECONDS)
        self._group.head_for(self._listener.landmark(()))
        self._group.commit()

    def _end_jobs(self) -> None:
        """This also runs after an error, so that no job is left running."""
        self._stopping.requested.set()
        self._stopping.interrupt.set()
        for thread in self._running.values():
            thread.join()
