"""The shape of `streamer explain --json`, which the HTTP API also answers with. Times are ISO 8601."""

from typing import final

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer.messages.records import JsonObject
from streamer.times import Time


class Members(TypedDict):
    """`present` counts those that are `skipped`, and not those `in_doubt`."""

    present: int
    skipped: int
    in_doubt: int
    needed: int
    total: int
    missing: list[str]


class Completeness(TypedDict):
    """How far the asset is complete, if anybody has said, and how far the partition needs it to be."""

    through: Time | None
    needed: Time | None
    met: bool


class Doubt(TypedDict):
    """The run that failed, and the key that it would have published. Neither is named beyond the first hundred."""

    run_id: str | None
    partition_key: str | None
    since: Time


@final
class Operand(TypedDict):
    """`met_by` is news, history or skipped; None if it is not met, or has nothing to wait for.

    `doubts` has the first few that keep it from counting. `consumed` says that its history is what a run has used.
    """

    operand: str
    met: bool
    met_by: str | None
    doubts: list[Doubt]
    since: Time | None
    consumed: bool
    needed_events: int | None
    settings: list[str]
    events: int
    last_at: Time | None
    members: Members | None
    completeness: Completeness | None
    mapper: str | None
    where: str | None


@final
class Branch(TypedDict):
    """The operator is &, |, or `of` for a number between one and all. `needed` of the children must be met."""

    operator: str
    needed: int
    met: bool
    children: "list[Branch | Operand]"


class Hold(TypedDict):
    kind: str
    until: Time | None
    message: str


class Timer(TypedDict):
    kind: str
    at: Time


class LatestRun(TypedDict):
    """`status` is in the words of `runs list`, or fired. A partition that has settled no longer knows `fired_at`."""

    run_id: str
    status: str
    fired_at: Time | None
    message: str | None


class Readiness(TypedDict):
    """`state` is about its condition alone. `status` is the whole: a status of its latest run; or held, retracted,
    late, waiting, skipped or idle; or fired, if no runner said how its last run went."""

    partition_key: str | None
    state: str
    status: str
    latest_run: LatestRun | None
    late: bool
    summary: str
    condition: Branch | Operand
    missing: list[str]
    waiting_since: Time | None
    waiting_events: int
    ready_since: Time | None
    revision: int | None
    fired_at: Time | None
    holds: list[Hold]
    timers: list[Timer]


class LastRun(TypedDict):
    run_id: str
    fired_at: Time
    reason: str
    partition_key: str | None


class ActiveRun(TypedDict):
    run_id: str
    partition_key: str | None
    times_out_at: Time


Backfill = TypedDict("Backfill", {"from": Time, "to": Time, "fired": int, "stopped_by": str | None})


class QueuedRerun(TypedDict):
    """It has no run of its own until the trigger's holds let it fire. Only the first few are listed."""

    rerun_of: str
    partition_key: str | None
    requested_by: str | None
    request_reason: str | None


class Ignored(TypedDict):
    reason: str
    count: int
    at: Time
    asset: str
    id: str
    partition_key: str | None
    detail: str


class TriggerFacts(TypedDict):
    """`complete_through` has each input with `complete`, and null for one of which nothing has been said."""

    trigger: str
    project: str
    description: str | None
    when: str
    partitioned: bool
    on_repeat: str | None
    settings: list[str]
    complete_through: dict[str, Time | None]
    sla_due: Time | None
    schedule: str | None
    next_tick: Time | None
    paused: bool
    holds: list[Hold]
    runs: int
    last_run: LastRun | None
    active_runs: list[ActiveRun]
    backfills: list[Backfill]
    queued_reruns: list[QueuedRerun]
    queued_rerun_count: int
    ignored: list[Ignored]


class NearMiss(TypedDict):
    asset: str
    meant: str
    event_count: int
    updated_at: Time


class PoolHolder(TypedDict):
    """Without a run, the slot has only just been granted."""

    trigger: str
    run_id: str | None
    partition_key: str | None
    since: Time | None


class PoolReport(TypedDict):
    """`queued` has how many runs of each trigger wait for a slot, the next one's first."""

    name: str
    slots: int
    holders: list[PoolHolder]
    queued: dict[str, int]


class Troubles(TypedDict):
    """How many partitions' latest runs failed or timed out, how many missed the `sla`, and how many runs no runner
    has taken."""

    failing: int
    sla_missed: int
    pending: int
    pending_since: Time | None


class TriggerReport(TriggerFacts, Troubles):
    """`new` says that no worker has taken it up yet."""

    new: bool
    pool: PoolReport | None
    waiting: int
    overdue: int
    near_misses: list[NearMiss]
    notes: list[str]
    as_of: Time | None
    lag_seconds: float | None
    definition: JsonObject


@final
class Explanation(Readiness, TriggerReport):
    """Of an unpartitioned trigger, or of one partition."""


@final
class PartitionedExplanation(TriggerReport):
    """Of a partitioned trigger, with the partitions that have waited longest.

    `troubled` has the first few that failed, are late or have a pending run. `status` is that of `triggers list`.
    """

    partition_key: None
    status: str
    troubled: list[Readiness]
    summary: str
    missing: list[str]
    partitions: list[Readiness]
