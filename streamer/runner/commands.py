"""A job that is a command."""

from __future__ import annotations

import json
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from streamer.errors import InputError
from streamer.redact import Secrets
from streamer.runner import result_files
from streamer.runner.jobs import Attempt, InvalidResult, JobFailed
from streamer.runner.log_forwarding import inherited
from streamer.runner.processes import PipeReader, Processes
from streamer.templates.commands import CommandTemplate

_VARIABLES = (
    *("run_id", "trigger", "reason", "fired_at", "partition_key", "revision", "event_count"),
    *("logical_date", "ds", "data_interval_start", "data_interval_end", "rerun_of"),
)
_LONGEST_VARIABLE = 120 * 1024  # Linux starts no process with one of 128 KiB.


@dataclass(frozen=True)
class Launcher:
    """Starts a job's processes. `variables` go on top of the runner's own; `log_forwarding` has each `forwarding`."""

    processes: Processes
    variables: Mapping[str, str]
    forwarding: Callable[[Attempt], list[PipeReader]]
    folder: Path | None = None

    @cached_property
    def environment(self) -> dict[str, str]:
        # Into a pipe, Python would hold its output back, and lose it when it is ended.
        buffering = {} if self.forwarding is inherited else {"PYTHONUNBUFFERED": "1"}
        return {**buffering, **os.environ, **self.variables}

    def check(self, program: str) -> None:
        path = str((self.folder or Path()).absolute() / program) if os.sep in program else program
        if shutil.which(path, path=self.environment.get("PATH")) is None:
            where = f" in {self.folder}" if self.folder and program.startswith(".") else ""
            hint = " No shell is used: give each argument on its own, without quotes around them all."
            raise InputError(
                f"The command {program!r} was not found{where}, or is not executable.{hint * (' ' in program)}"
            )

    def run(
        self,
        arguments: Sequence[str],
        attempt: Attempt,
        subject: str = "the command",
        input: bytes | None = None,
        *,
        interrupt_first: bool = False,
    ) -> None:
        """Raises JobFailed unless it exits with 0. Its standard input is the run as JSON, unless `input` is given.

        The results that it writes are added to the attempt's. `interrupt_first` is for a program that cleans up only
        on SIGINT, which its whole group then gets first.
        """
        attempt.output.secrets = Secrets(self.environment)
        with ExitStack() as files:
            try:
                result_file = files.enter_context(result_files.new_result_file())
                # A pipe would fill up under a command that does not read it.
                file = files.enter_context(tempfile.TemporaryFile())
                file.write(input or f"{json.dumps(attempt.run.to_dict())}\n".encode())
                file.seek(0)
                environment = self.environment | run_variables(attempt) | {result_files.VARIABLE: str(result_file)}
                readers = self.forwarding(attempt)
                code = self.processes.run(arguments, environment, self.folder, file, readers, attempt, interrupt_first)
            except (OSError, ValueError) as error:
                raise JobFailed(f"{subject} could not start: {getattr(error, 'strerror', None) or error}") from None
            if code < 0:
                raise JobFailed(f"{subject} was ended by signal {-code} ({signal.strsignal(-code)})")
            if code:
                raise JobFailed(f"{subject} exited with {code}")
            try:
                attempt.results.extend(result_files.read_results(result_file))
            except InputError as error:
                raise InvalidResult(error) from None


def run_variables(attempt: Attempt) -> dict[str, str]:
    """What a job's process is told of its run."""
    run = attempt.run.to_dict()
    variables = {f"STREAMER_{name.upper()}": "" if run[name] is None else str(run[name]) for name in _VARIABLES}
    variables["STREAMER_PARAMS"] = json.dumps(run["params"], ensure_ascii=False, separators=(",", ":"))
    keys = json.dumps(run["partition_keys"], ensure_ascii=False, separators=(",", ":"))
    variables["STREAMER_PARTITION_KEYS"] = keys if len(keys.encode()) <= _LONGEST_VARIABLE else ""
    variables["STREAMER_ATTEMPT"] = str(attempt.number)
    return variables


class Command:
    """Each argument is a template of its own, and no shell sees the result."""

    def __init__(self, arguments: Sequence[str], launcher: Launcher) -> None:
        if "{" not in arguments[0]:
            launcher.check(arguments[0])
        self._template = CommandTemplate(arguments)
        self._launcher = launcher

    def __call__(self, attempt: Attempt) -> None:
        self._launcher.run(self.arguments(attempt), attempt)

    def arguments(self, attempt: Attempt) -> list[str]:
        try:
            return self._template.render(attempt.run)
        except InputError as error:
            raise JobFailed(str(error), final=True) from None
