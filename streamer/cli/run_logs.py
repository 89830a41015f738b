"""Printing a run's log, once or as it grows."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

from streamer.cli.output import print_json, say, short_time, warn
from streamer.errors import KafkaTrouble
from streamer.kafka.errors import AccessDenied
from streamer.query.run_answers import Attempt
from streamer.query.run_logs import LogPage, RunLogs

_POLL_SECONDS = 0.5
_WIND_UP_SECONDS = 10  # A run that is cancelled or has timed out is final before its job has ended.


def print_log(logs: RunLogs, run_id: str, follow: bool, as_json: bool) -> None:
    page, printer, warned = logs.read(run_id), _Printer(), set[str]()
    if page.status == "pending":
        warn(f"No runner has taken this run yet.{' Waiting for one.' * follow}")
    has_shown = False
    for page in _pages(logs, run_id, page) if follow else [page]:  # noqa: B020
        for warning in set(page.warnings) - warned:
            warned.add(warning)
            warn(warning)
        for attempt in page.attempts:
            has_shown = True
            (print_json if as_json else printer.print)(attempt)
    if page.is_final and not has_shown:
        warn(f"No attempt's output was reported: {page.message or page.status}.")
    elif page.is_final and follow:
        warn(f"The run has ended: {page.status}.")
    elif not page.is_final and page.status != "pending":
        warn("The run is not finished; --follow shows the rest as it comes.")


def _pages(logs: RunLogs, run_id: str, page: LogPage) -> Iterator[LogPage]:
    deadline, is_troubled = math.inf, False
    yield page
    while not page.is_final or (page.running and time.monotonic() < deadline):
        if page.is_final:
            deadline = min(deadline, time.monotonic() + _WIND_UP_SECONDS)
        time.sleep(_POLL_SECONDS)
        try:
            page, is_troubled = logs.read(run_id, page.position), False
        except AccessDenied:
            raise
        except KafkaTrouble as trouble:
            if not is_troubled:
                warn(f"{trouble} Trying again.")
            is_troubled = True
        else:
            yield page


class _Printer:
    def __init__(self) -> None:
        self._open: tuple[str | None, int] | None = None

    def print(self, attempt: Attempt) -> None:
        which, is_running = (attempt["group"], attempt["attempt"]), attempt["status"] == "started"
        is_new = which != self._open
        if is_new:
            say(_heading(attempt))
        if attempt["output"] is None:
            warn("Its runner sends no logs.")
        if lines := (attempt["output"] or "").splitlines():
            say("\n".join(line.expandtabs() for line in lines))
        if not (is_new or is_running):
            say(_heading(attempt))
        self._open = which if is_running else None


def _heading(attempt: Attempt) -> str:
    began, ended = attempt["started_at"], attempt["finished_at"]
    period = f"{began} to {ended}" if began and ended else f"since {began}" if began else f"until {ended}"
    status = "running" if attempt["status"] == "started" else attempt["message"] or attempt["status"]
    return f"--- attempt {attempt['attempt']}, {short_time(period)}: {status}"
