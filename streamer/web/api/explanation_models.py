"""The shape of `streamer explain --json`."""

from __future__ import annotations

from pydantic import BaseModel, Field

from streamer.web.api.models import JsonObject, Time


class Members(BaseModel):
    present: int
    needed: int
    total: int
    missing: list[str]


class Operand(BaseModel):
    operand: str
    met: bool
    since: Time | None
    consumed: bool
    events: int
    last_at: Time | None
    members: Members | None
    mapper: str | None
    where: str | None


class Branch(BaseModel):
    operator: str = Field(description="& or |.")
    met: bool
    children: list[Branch | Operand]


class Hold(BaseModel):
    kind: str
    until: Time | None
    message: str


class Timer(BaseModel):
    kind: str
    at: Time


class Readiness(BaseModel):
    partition_key: str | None
    state: str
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


class LastRun(BaseModel):
    run_id: str
    fired_at: Time
    reason: str
    partition_key: str | None


class ActiveRun(BaseModel):
    run_id: str
    partition_key: str | None
    times_out_at: Time


class Backfill(BaseModel):
    start: Time = Field(alias="from")
    to: Time
    fired: int


class Ignored(BaseModel):
    reason: str
    count: int
    at: Time
    asset: str
    id: str
    partition_key: str | None
    detail: str


class NearMiss(BaseModel):
    asset: str
    meant: str
    event_count: int
    updated_at: Time


class TriggerFacts(BaseModel):
    trigger: str
    project: str
    description: str | None
    when: str
    partitioned: bool
    on_repeat: str | None
    schedule: str | None
    next_tick: Time | None
    new: bool = Field(description="No worker has taken it up yet.")
    paused: bool
    holds: list[Hold]
    runs: int
    last_run: LastRun | None
    active_runs: list[ActiveRun]
    backfills: list[Backfill]
    ignored: list[Ignored]
    waiting: int
    overdue: int
    near_misses: list[NearMiss]
    notes: list[str]
    as_of: Time | None
    lag_seconds: float | None
    definition: JsonObject


class Explanation(Readiness, TriggerFacts):
    """Of an unpartitioned trigger, or of one partition."""


class PartitionedExplanation(TriggerFacts):
    """Of a partitioned trigger, with the partitions that have waited longest."""

    partition_key: None
    summary: str
    missing: list[str]
    partitions: list[Readiness]
