"""How a runner is to behave."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta

from streamer import limits, times
from streamer.definitions.problems import Invalid
from streamer.definitions.values import read_duration
from streamer.errors import InputError
from streamer.messages.fields import check_text
from streamer.messages.leases import DEFAULT_LEASE, LONGEST_LEASE, SHORTEST_LEASE

Duration = float | str | timedelta

LEASE_SECONDS = DEFAULT_LEASE / times.SECOND
_LONGEST_DOUBLED_DELAY = 600.0


@dataclass(frozen=True, kw_only=True)
class Options:
    """Durations are in seconds. Without `can_end_jobs`, the job is a thread, which nothing can end."""

    group: str | None = None
    concurrency: int = 1
    retries: int = 0
    retry_delay: float = 10.0
    job_timeout: float | None = None
    report: bool = True
    logs: bool = True
    from_beginning: bool = False
    can_end_jobs: bool = True

    def __post_init__(self) -> None:
        if self.group is not None:
            check_text(self.group, "The group", limits.KEY_LENGTH)
        if type(self.concurrency) is not int or not 1 <= self.concurrency <= limits.RUNNER_SLOTS:
            raise InputError(f"The concurrency must be from 1 to {limits.RUNNER_SLOTS}, not {self.concurrency!r}.")
        if type(self.retries) is not int or self.retries < 0:
            raise InputError(f"The number of retries must be 0 or more, not {self.retries!r}.")
        if self.job_timeout == 0:
            raise InputError("The job time-out must be more than 0; leave it out to have none.")

    def delay_after(self, attempt: int) -> float:
        return max(self.retry_delay, min(self.retry_delay * 2.0 ** min(attempt - 1, 30), _LONGEST_DOUBLED_DELAY))


def seconds(duration: Duration, what: str) -> float:
    """Takes a number of seconds, a timedelta, or text such as `90` or `1h30m`."""
    try:
        if isinstance(duration, int | float):
            duration = timedelta(seconds=duration)
        elif isinstance(duration, str) and duration.replace(".", "", 1).isdecimal():
            duration += "s"
        return read_duration(duration, what) / times.SECOND
    except Invalid as error:
        raise InputError(f"{error}.") from None
    except (ValueError, OverflowError):
        raise InputError(f"{what} must be a finite number of seconds, not {duration}.") from None


def lease_seconds(duration: Duration, what: str) -> float:
    if not SHORTEST_LEASE <= (length := seconds(duration, what)) * times.SECOND <= LONGEST_LEASE:
        shortest, longest = map(times.format_duration, (SHORTEST_LEASE, LONGEST_LEASE))
        raise InputError(f"{what} must be from {shortest} to {longest}. A job may take longer: its lease is renewed.")
    return length


def optional_seconds(duration: Duration | None, what: str) -> float | None:
    return None if duration is None else seconds(duration, what)
