"""What questions about runs answer with. The commands' JSON and the API's are these."""

from typing import Literal

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer.messages.records import JsonObject
from streamer.messages.statuses import RunStatus
from streamer.query.message_answers import Event
from streamer.times import Time


class RunSummary(TypedDict):
    """`trigger` is the present name. `group` and `message` are those of the report that gave the run its status."""

    type: Literal["run"]
    run_id: str
    trigger: str
    reason: str
    partition_key: str | None
    revision: int | None
    event_count: int
    rerun_of: str | None
    request_id: str | None
    requested_by: str | None
    request_reason: str | None
    partition_keys: list[str]
    fired_at: Time
    logical_date: Time | None
    started_at: Time | None
    finished_at: Time | None
    ds: str | None
    status: RunStatus
    group: str | None
    message: str | None


class Attempt(TypedDict):
    """`status` is succeeded, failed or cancelled; started, if no end has been reported; interrupted, if its runner was
    stopped; or lost, if its runner died or could not renew its lease.

    `output` is the end of what it printed."""

    run_id: str
    trigger: str
    attempt: int
    status: str
    group: str | None
    started_at: Time | None
    finished_at: Time | None
    message: str | None
    output: str | None


class RunInput(Event):
    """An event, with the first run that listed it."""

    run_id: str
    revision: int | None


class RunDetails(RunSummary):
    """`events` are those that the run lists, and `inputs` has those of its earlier revisions too. `notes` say which
    inputs are not known. Attempts and inputs are oldest first, and reruns newest first."""

    data_interval_start: Time | None
    data_interval_end: Time | None
    events: list[Event]
    inputs: list[RunInput]
    missing: list[str]
    params: JsonObject
    outlets: list[str]
    attempts: list[Attempt]
    reruns: list[RunSummary]
    notes: list[str]


class UsedRun(TypedDict):
    """A run that had used what is retracted."""

    run_id: str
    trigger: str
    partition_key: str | None
    partition_keys: list[str]
    fired_at: Time
    outlets: list[str]


class RunStats(TypedDict):
    """Of a trigger's runs that fired after `since`, up to `until`. A run is queued until it first starts, and running
    from then until it succeeds or fails."""

    trigger: str
    period: Literal["current", "previous"]
    since: Time
    until: Time
    runs: int
    pending: int
    started: int
    succeeded: int
    failed: int
    timed_out: int
    cancelled: int
    queued_median_seconds: float | None
    queued_p95_seconds: float | None
    running_median_seconds: float | None
    running_p95_seconds: float | None


class RunTiming(TypedDict):
    """A run is queued until it first starts. `running_seconds` is null until it has ended."""

    run_id: str
    partition_key: str | None
    status: RunStatus
    fired_at: Time
    queued_seconds: float
    running_seconds: float | None


class Usual(TypedDict):
    """Of the successes among a trigger's latest 1,000 runs in one period."""

    runs: int
    queued_median_seconds: float | None
    running_median_seconds: float | None


class Slowdown(TypedDict):
    """`factor` is the ratio of the two median running times."""

    trigger: str
    factor: float
    current: Usual
    previous: Usual
