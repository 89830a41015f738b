"""A job that is a function in the runner's own process."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from dataclasses import replace

from streamer.errors import InputError
from streamer.messages.outputs import Run
from streamer.messages.results import returned_results
from streamer.query.selection import log
from streamer.runner import prints
from streamer.runner.calling import call_to_the_end
from streamer.runner.jobs import Attempt, InvalidResult, JobFailed, TimedOut


def failure_from(error: BaseException, attempt: Attempt, raiser: str) -> JobFailed:
    """Its traceback goes to the attempt's output, and to the log as text: a log handler would not mask an exception."""
    trace = "".join(traceback.format_exception(error))
    if not isinstance(error, InputError):
        log.error("The %s of %s raised:\n%s", raiser, attempt.run.run_id, attempt.output.secrets.masked(trace).rstrip())
    attempt.output.add(trace.encode(errors="backslashreplace"))
    return JobFailed(f"{type(error).__name__}: {error}", explained=True)


def call_handler(handler: Callable[[Run], object], attempt: Attempt) -> None:
    def handle() -> None:
        try:
            with prints.copied_to(attempt.output):
                value = call_to_the_end(handler, attempt.run)
        except BaseException as error:
            if isinstance(error, SystemExit) and not error.code:
                return
            raise failure_from(error, attempt, "handler") from None
        try:
            attempt.results.extend(returned_results(value))
        except InputError as error:
            raise InvalidResult(error) from None

    try:
        # A thread cannot be ended, so a cancelled one keeps its slot until it returns.
        replace(attempt, is_cancelled=lambda: False).call(handle, attempt.run.run_id)
    except TimedOut as error:
        raise JobFailed(str(error), final=True) from None  # A second try would run beside the first.
