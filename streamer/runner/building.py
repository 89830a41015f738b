"""From a job's definition to the work that does it."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping

from streamer.definitions.jobs import Job
from streamer.errors import InputError
from streamer.runner import kinds, log_forwarding
from streamer.runner.commands import Launcher
from streamer.runner.jobs import Attempt, Work
from streamer.runner.processes import PipeReader, Processes


def build_work(
    job: Job,
    processes: Processes,
    variables: Mapping[str, str],
    forwarding: Callable[[Attempt], list[PipeReader]] = log_forwarding.labelled,
) -> Work:
    """Raises InputError for a job that could never run. Its own `env` goes on top of `variables`."""
    if not job.folder.is_dir():
        raise InputError(f"Its cwd, {job.folder}, is not a folder.")
    launcher = Launcher(processes, {**variables, **job.env}, forwarding, job.folder)
    work: Work = importlib.import_module(f"{kinds.__name__}.{job.kind}").build(job, launcher)
    return work
