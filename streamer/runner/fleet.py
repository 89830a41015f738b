"""Every job of some definitions, in one process.

Each trigger has its own dispatcher, slots and consumer group, which is the one that `subscribe TRIGGER` joins. So
processes need not agree on which jobs they have: each shares a trigger's runs with whoever else has its job.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, Self

from streamer import times
from streamer.definitions.jobs import Job
from streamer.errors import DefinitionError, InputError
from streamer.kafka.connection import Connection
from streamer.query.applied_topics import AppliedTopics
from streamer.query.selection import Selection
from streamer.runner import kinds, log_forwarding
from streamer.runner.commands import Launcher
from streamer.runner.control_listener import ControlListener
from streamer.runner.dispatching import Dispatcher
from streamer.runner.jobs import CHECK_SECONDS, Work
from streamer.runner.options import Options
from streamer.runner.processes import Processes
from streamer.runner.stopping import Stopping
from streamer.supervisor import Supervisor

_OPEN_FILES = 10_240


class Assignment(NamedTuple):
    work: Work
    options: Options


class _Lane(NamedTuple):
    dispatcher: Dispatcher
    stopping: Stopping


class Fleet:
    """Leaving its `with` block waits for the jobs, and raises what made a dispatcher fail, if anything did.

    Such a failure also sets `stopping.requested`. `variables` are for every job's processes.
    """

    def __init__(self, connection: Connection, variables: Mapping[str, str], grace: float, stopping: Stopping) -> None:
        connection.wire  # noqa: B018  It is made here, before threads can race to make it.
        _allow_more_open_files()
        self._connection = connection
        self._variables = variables
        self._grace = grace
        self._stopping = stopping
        self._listener = ControlListener(connection)
        self._applied = AppliedTopics(connection)
        self._processes = Processes()
        self._lanes: dict[str, _Lane] = {}
        self._leaving: list[_Lane] = []
        self._supervisor = Supervisor(on_failure=stopping.requested.set)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.assign({})
        while not self._supervisor.join(CHECK_SECONDS):
            for lane in self._leaving if self._stopping.interrupt.is_set() else ():
                lane.stopping.interrupt.set()
        for resource in (self._processes, self._applied, self._listener):
            resource.close()
        if exception[0] is None:
            self._supervisor.check()

    def prepare(self, jobs: Mapping[str, Job]) -> dict[str, Assignment]:
        """Raises DefinitionError, with a line for each job that could never run. Nothing is contacted."""
        assignments, problems = {}, []
        for name, job in jobs.items():
            try:
                assignments[name] = Assignment(self._work(job), self._options(job))
            except InputError as error:
                problems.append(f"{job.file}: the job of {name}: {error}")
        if problems:
            raise DefinitionError("\n".join(problems))
        return assignments

    def assign(self, assignments: Mapping[str, Assignment]) -> None:
        """From now on, do these and no others. Attempts that are under way go on as they began."""
        for name in self._lanes.keys() - assignments.keys():
            self._leaving.append(self._lanes.pop(name))
            self._leaving[-1].stopping.requested.set()
        if assignments:
            self._applied.refresh(wait=True)
        for name, (work, options) in assignments.items():
            if name in self._lanes:
                self._lanes[name].dispatcher.change(work, options)
                continue
            selection, stopping = Selection(self._connection, [name], applied_topics=self._applied), Stopping()
            dispatcher = Dispatcher(self._listener, selection, work, options, stopping)
            self._lanes[name] = _Lane(dispatcher, stopping)
            self._supervisor.start(f"streamer-{name}", dispatcher.run)

    def _work(self, job: Job) -> Work:
        if not job.folder.is_dir():
            raise InputError(f"Its cwd, {job.folder}, is not a folder.")
        launcher = Launcher(self._processes, {**self._variables, **job.env}, log_forwarding.labelled, job.folder)
        work: Work = importlib.import_module(f"{kinds.__name__}.{job.kind}").build(job, launcher)
        return work

    def _options(self, job: Job) -> Options:
        return Options(
            concurrency=job.concurrency,
            retries=job.retries,
            retry_delay=job.retry_delay / times.SECOND,
            job_timeout=job.timeout and job.timeout / times.SECOND,
            grace=self._grace,
            logs=job.logs,
        )


def _allow_more_open_files() -> None:
    """Each job's Kafka client takes eight or more, and a process may start out with 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES if hard < 0 else min(_OPEN_FILES, hard), hard))
