"""A run's status, and the one way in which reports change it.

    pending -----> started -----> succeeded, failed or cancelled
       |              |                    ^    ^
       |              v                    |    |
       +--------> timed_out ---------------+    |
       +----------------------------------------+

Runners report `started` and the final statuses, anybody may report `cancelled`, and a shard's notice says `timed_out`.

- The first final status counts. A run is delivered at least once, so a second runner may report on it too.
- A run may end without having started: it was cancelled, or its runner reports only results.
- `timed_out` is not final. The trigger has stopped waiting, but the job may still be running, and its result counts.
- `started` does not undo `timed_out`, nor does `timed_out` undo a result. Notices and reports are on different
  topics, so the status must be the same in whichever order the two are read.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from streamer import limits
from streamer.errors import InputError
from streamer.messages.control import new_status
from streamer.messages.event import check_instant
from streamer.messages.fields import check_text
from streamer.messages.records import NoticeRecord, RunStatusRecord


class RunStatus(StrEnum):
    PENDING = "pending"
    STARTED = "started"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"


# The engine uses these for every run, and a module's constant is quicker to look up than an enum's member.
PENDING, STARTED, SUCCEEDED, FAILED, TIMED_OUT, CANCELLED = RunStatus

FINAL_STATUSES = (SUCCEEDED, FAILED, CANCELLED)
UNFINISHED = (PENDING, STARTED, TIMED_OUT)
FAILURES = (FAILED, TIMED_OUT)
REPORTED = (STARTED, *FINAL_STATUSES)
"""What a record on the control topic may say."""

TRANSITIONS: Mapping[str, tuple[RunStatus, ...]] = {
    PENDING: (STARTED, TIMED_OUT, SUCCEEDED, FAILED, CANCELLED),
    STARTED: (TIMED_OUT, SUCCEEDED, FAILED, CANCELLED),
    TIMED_OUT: (SUCCEEDED, FAILED, CANCELLED),
    SUCCEEDED: (),
    FAILED: (),
    CANCELLED: (),
}
"""The reports that change each status. Any other leaves it as it is."""

_AFTER = {(str(before), str(after)): after for before, afters in TRANSITIONS.items() for after in afters}


def status_after(status: RunStatus, reported: str) -> RunStatus:
    return _AFTER.get((status, reported), status)


@dataclass(slots=True)
class RunOutcome:
    """What has become of a run. The group and the message are those of the report that gave it its status."""

    status: RunStatus = PENDING
    group: str | None = None
    message: str | None = None
    started_at: int | None = None
    finished_at: int | None = None

    @classmethod
    def of(cls, reports: Iterable[RunStatusRecord]) -> RunOutcome:
        outcome = cls()
        for report in reports:
            outcome.take(report)
        return outcome

    def take(self, report: RunStatusRecord) -> None:
        reported, at, message = report["status"], report["at"], report["message"]
        if reported == STARTED and self.started_at is None:
            self.started_at = at
        status = status_after(self.status, reported)
        # A retry changes no status, but its message says why the last attempt failed.
        if status != self.status or (message and reported == status == STARTED):
            self.status, self.group = status, report["group"] or self.group
            self.message = message and message[: limits.MESSAGE_LENGTH]
            self.finished_at = None if status == STARTED else at


LOST, INTERRUPTED = "lost", "interrupted"
"""An attempt that ends in one of these ways has no result. Its report's message starts with the word and a colon."""


def outcome_of_attempt(report: RunStatusRecord) -> str:
    """How the attempt that this report ends has ended. If another follows it, the run's status is still `started`."""
    word = (report["message"] or "").partition(":")[0]
    return word if word in (LOST, INTERRUPTED) else str(FAILED) if report["status"] == STARTED else report["status"]


@dataclass(slots=True)
class Attempts:
    """Those that one group has made at an unfinished run. A report with a number ends one, and any other begins one."""

    number: int = 0
    """The latest one's."""
    start: RunStatusRecord | None = None
    """The report that began the latest one, unless that has ended."""
    failures: int = 0
    lost: int = 0
    latest_lost: int = 0

    @classmethod
    def of(cls, reports: Iterable[RunStatusRecord]) -> Attempts:
        attempts = cls()
        for report in reports:
            attempts.take(report)
        return attempts

    @property
    def is_open(self) -> bool:
        return self.start is not None

    def take(self, report: RunStatusRecord) -> None:
        """A report that a retry has written twice counts once."""
        number = report["attempt"]
        if number is None:
            self.number, self.start = self.number + (not self.is_open), report
        elif self.is_open or number > self.number:
            self.number, self.start = max(number, self.number), None
            self.failures += outcome_of_attempt(report) == FAILED
            if outcome_of_attempt(report) == LOST:
                self.lost, self.latest_lost = self.lost + 1, self.number


def check_status(status: RunStatusRecord) -> None:
    check_text(status["run_id"], "run_id", limits.KEY_LENGTH)
    check_text(status["trigger"], "trigger", limits.KEY_LENGTH)
    check_instant(status["at"], "at")
    if status["attempt_started_at"] is not None:
        check_instant(status["attempt_started_at"], "attempt_started_at")
    if status["status"] not in REPORTED:
        raise InputError(f"the status must be started, succeeded, failed or cancelled, not {status['status']!r:.80}")


def time_out_report(notice: NoticeRecord) -> RunStatusRecord | None:
    """A `timed_out` notice in the form of a report, so that it is folded like one."""
    if notice["kind"] != TIMED_OUT or not notice["run_id"]:
        return None
    return new_status(notice["run_id"], notice["trigger"], TIMED_OUT, notice["at"], None, notice["message"])
