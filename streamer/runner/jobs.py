"""What a runner does with a run, and how that can end."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from streamer import times
from streamer.errors import Interrupted
from streamer.messages.outputs import Run
from streamer.messages.results import CheckedResult
from streamer.runner.output import Output
from streamer.supervisor import Supervisor

CHECK_SECONDS = 0.05


class JobFailed(Exception):
    """The message goes into the run's status. With `final`, trying again could not help.

    With `explained`, the message says all that the output's last line would.
    """

    def __init__(self, message: str, *, final: bool = False, explained: bool = False) -> None:
        super().__init__(message)
        self.final = final
        self.explained = explained


class InvalidResult(JobFailed):
    """It is final, since the job has done its work, and would only give the same answer again."""

    def __init__(self, cause: object) -> None:
        super().__init__(f"the job's result is not valid: {cause}", final=True, explained=True)


class Cancelled(Exception):
    """Somebody has cancelled the run. It is not delivered again."""


class TimedOut(JobFailed):
    pass


@dataclass(frozen=True, kw_only=True)
class Patience:
    """How long something is waited for."""

    timeout: float | None
    interrupt: threading.Event
    is_cancelled: Callable[[], bool] = lambda: False

    def wait_for(self, has_ended: Callable[[float], bool]) -> None:
        """`has_ended` may block for the seconds it is given. Raises TimedOut, Cancelled or Interrupted."""
        began = time.monotonic()
        while not has_ended(CHECK_SECONDS):
            if self.is_cancelled():
                raise Cancelled
            if self.interrupt.is_set():
                raise Interrupted
            if self.timeout is not None and time.monotonic() - began > self.timeout:
                raise TimedOut(f"timed out after {times.format_duration(round(self.timeout * times.SECOND))}")

    def call(self, function: Callable[[], object], name: str) -> None:
        """Call on another thread, which is left behind if the wait is given up: Python cannot end one."""
        supervisor = Supervisor()
        supervisor.start(f"streamer-{name}", function)
        self.wait_for(supervisor.join)
        supervisor.check()


@dataclass(frozen=True, kw_only=True)
class Attempt(Patience):
    run: Run
    number: int
    output: Output
    results: list[CheckedResult] = field(default_factory=list)
    """The work leaves here what the job answered."""


def subject_of(run: Run) -> str:
    """Its trigger and partitions, for a line of a log."""
    if not run.partition_keys:
        return run.trigger
    first, *others = run.partition_keys
    return f"{run.trigger} [{first if first.isprintable() else repr(first)}{f' +{len(others)}' if others else ''}]"


Work = Callable[[Attempt], None]
"""Returns on success, and otherwise raises JobFailed, Cancelled or Interrupted."""
