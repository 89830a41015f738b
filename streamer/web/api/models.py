"""The shapes of the API's answers. They are those of the commands' `--json` lines."""

from __future__ import annotations

from typing import Generic, TypeVar

from pydantic import BaseModel, Field

from streamer.engine.explanation import NearMiss
from streamer.messages.records import Row
from streamer.query.assets import ListedAsset
from streamer.query.health import Health
from streamer.query.key_ranges import KeyRange
from streamer.query.run_answers import RunSummary
from streamer.query.triggers import FailingPartition, PartitionSummary
from streamer.times import Time
from streamer.web.data.triggers import TriggerWithHealth

Item = TypeVar("Item")


class Problem(BaseModel):
    error: str


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    total: int = Field(description="How many match, over all pages.")
    offset: int
    limit: int
    did_you_mean: str | None = Field(None, description="Where a search found nothing.")


class Status(BaseModel):
    prefix: str
    state: str = Field(description="live, stale, loading, not_applied or unreachable.")
    message: str | None
    read_at: Time | None = Field(description="When this server last read the state.")
    as_of: Time | None = Field(description="Inputs up to this time are in what the API answers.")
    lag_seconds: float | None


class PublishedEvent(BaseModel):
    asset: str
    id: str
    partition_key: str | None


class Event(PublishedEvent):
    time: Time
    source: str | None
    extra: Row
    arrived_at: Time


class Verdict(BaseModel):
    reason: str
    detail: str
    triggers: list[str] = Field(description="Those that ignored it for this reason.")


class JudgedEvent(Event):
    ignored: list[Verdict] = Field(description="A trigger remembers only the latest 100 events that it ignored.")


class Asset(ListedAsset):
    """`health` is failing, late or untaken, if a trigger that updates it is."""

    health: Health | None


class AssetDetails(Asset):
    """`events` has the latest few, newest first."""

    match: str | None
    formerly: list[str]
    near_misses: list[NearMiss]
    events: list[Event]


class KeyRanges(Page[KeyRange]):
    asset: str
    warnings: list[str] = Field(description="Why the ledger may not have all of the asset's keys.")


class Trigger(TriggerWithHealth):
    """`health` has all that holds. `status` is the worst news: failed, late, lost, pending or running; else `state`.

    `failing` counts the partitions whose latest run failed or timed out, `sla_missed` those that missed the sla and
    have had no success since, and `pending` the runs that no runner has taken.
    """


class Partition(PartitionSummary):
    """`state` is overdue, waiting, held, fired or idle. `status` also tells what became of its latest run."""


class Run(RunSummary):
    """`trigger` is the present name. `group` and `message` are those of the report that gave the run its status."""


class Notice(BaseModel):
    kind: str
    trigger: str
    at: Time
    partition_key: str | None
    missing: list[str]
    message: str
    run_id: str | None


class DeadLetter(BaseModel):
    id: int
    at: Time
    reason: str | None
    topic: str | None
    partition: int | None
    offset: int | None
    trigger: str | None
    truncated: bool
    replayed: bool
    failed_again_as: int | None = Field(description="The dead letter that its replay became.")
    replay_of: int | None
    size: int
    preview: str


class DeadLetterDetails(DeadLetter):
    content: str | None = Field(description="Bytes that are not UTF-8 are escaped. Null once Kafka has let it go.")


class WaitingTrigger(Trigger):
    """`summary` is about the partition that has `partition_key`, and `late` counts those with that status."""

    partition_key: str | None
    summary: str
    waiting_since: Time | None
    late: int


class Counts(BaseModel):
    triggers: int
    overdue: int = Field(description="Triggers in this state, as are `waiting` and `paused`.")
    waiting: int
    paused: int
    failing_partitions: int = Field(description="Those whose latest run failed or timed out.")
    failed_runs: int = Field(description="Runs that failed or timed out in the last 24 hours.")
    dead_letters: int = Field(description="Those not replayed.")
    lost_runners: int = Field(description="Those with runs that nobody has taken over.")
    undeclared_assets: int


class Overview(BaseModel):
    counts: Counts
    health: dict[str, int] = Field(description="How many triggers have each health.")
    failing_partitions: list[FailingPartition]
    late: list[WaitingTrigger] = Field(description="Past a deadline or an sla, whether paused or not.")
    untaken: list[Trigger]
    overdue: list[WaitingTrigger]
    waiting: list[WaitingTrigger]
    failed_runs: list[Run]
    latest_runs: list[Run]


class Node(BaseModel):
    kind: str = Field(description="asset or trigger.")
    name: str
    state: str | None
    health: str | None = Field(description="A trigger's worst, or an asset's.")
    at: Time | None = Field(description="An asset's last update, or a trigger's last run.")
    hidden_neighbours: int


class Edge(BaseModel):
    source: int = Field(description="A position in `nodes`, as are `target` and the graph's `focus`.")
    target: int


class Neighbours(BaseModel):
    """Which of the focus's neighbours are among the nodes. `total` is that of the side that has more."""

    total: int
    offset: int
    limit: int


class Graph(BaseModel):
    nodes: list[Node]
    edges: list[Edge]
    focus: int | None
    total: int = Field(description="How many nodes the whole graph has.")
    neighbours: Neighbours


class Published(BaseModel):
    events: list[PublishedEvent]
    notes: list[str] = Field(description="What was left out and why, and names that look mistyped.")
