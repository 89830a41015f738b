"""Every job of some definitions, in one process.

Each trigger has its own slots and group, which is the one that `subscribe TRIGGER` is in. So processes need not agree
on which jobs they have: each shares a trigger's runs with whoever else has its job.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Self

from streamer import times
from streamer.definitions.jobs import Job
from streamer.errors import DefinitionError, InputError, Interrupted
from streamer.kafka.connection import Connection
from streamer.kafka.errors import NoAnswer
from streamer.query.applied_topics import AppliedTopics
from streamer.query.selection import Selection, log
from streamer.retries import retry
from streamer.runner.building import build_work
from streamer.runner.dispatcher import Dispatcher
from streamer.runner.jobs import CHECK_SECONDS, Work
from streamer.runner.options import LEASE_SECONDS, Options
from streamer.runner.processes import Processes
from streamer.runner.stopping import Stopping
from streamer.runner.subscription import Subscription
from streamer.supervisor import Supervisor

if TYPE_CHECKING:
    from streamer.runner.metrics import RunnerMetrics

_OPEN_FILES = 10_240


class Assignment(NamedTuple):
    work: Work
    options: Options


class Fleet:
    """Leaving its `with` block waits for the jobs, and raises what made the dispatcher fail, if anything did.

    Such a failure also sets `stopping.requested`. `variables` are for every job's processes.
    """

    def __init__(
        self,
        connection: Connection,
        variables: Mapping[str, str],
        grace: float | None,
        stopping: Stopping,
        lease: float = LEASE_SECONDS,
        metrics: RunnerMetrics | None = None,
    ) -> None:
        _allow_more_open_files()
        self._connection = connection
        self._variables = variables
        self._stopping = stopping
        self._applied = AppliedTopics(connection)
        self._processes = Processes()
        self._dispatcher = Dispatcher(
            connection, self._applied, stopping, self._processes.watchdog, lease=lease, grace=grace, metrics=metrics
        )
        self._subscriptions: dict[str, Subscription] = {}
        self._has_started = False
        self._supervisor = Supervisor(on_failure=stopping.requested.set)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.requested.set()
        while not self._supervisor.join(CHECK_SECONDS):
            pass
        self._processes.close()
        self._applied.close()
        if exception[0] is None:
            self._supervisor.check()

    def prepare(self, jobs: Mapping[str, Job]) -> dict[str, Assignment]:
        """Raises DefinitionError, with a line for each job that could never run. Nothing is contacted."""
        assignments, problems = {}, []
        for name, job in jobs.items():
            try:
                assignments[name] = Assignment(build_work(job, self._processes, self._variables), _options(job))
            except InputError as error:
                problems.append(f"{job.file}: the job of {name}: {error}")
        if problems:
            raise DefinitionError("\n".join(problems))
        return assignments

    def assign(self, assignments: Mapping[str, Assignment]) -> None:
        """From now on, do these and no others. Attempts that are under way go on as they began."""
        if assignments:
            try:
                retry(lambda: self._applied.refresh(wait=True), self._stopping.requested, log, on=NoAnswer)
            except Interrupted:
                return
        before, self._subscriptions = self._subscriptions, {}
        for name, (work, options) in assignments.items():
            selection = Selection(self._connection, [name], applied_topics=self._applied)
            self._subscriptions[name] = subscription = before.get(name) or Subscription(selection, work, options)
            subscription.work, subscription.options = work, options
        if assignments or self._has_started:
            self._dispatcher.subscribe(self._subscriptions.values())
        if assignments and not self._has_started:
            self._has_started = True
            self._supervisor.start("streamer-dispatcher", self._dispatcher.run)


def _options(job: Job) -> Options:
    return Options(
        concurrency=job.concurrency,
        retries=job.retries,
        retry_delay=job.retry_delay / times.SECOND,
        job_timeout=job.timeout and job.timeout / times.SECOND,
        logs=job.logs,
    )


def _allow_more_open_files() -> None:
    """Each running job takes a few, and a process may start out with 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES if hard < 0 else min(_OPEN_FILES, hard), hard))
