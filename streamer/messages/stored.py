"""The fields of the records on the compacted topics, as `records` has those of the others."""

from collections.abc import Mapping, Sequence
from typing import TypedDict, final

from streamer.messages.records import MatchedEvent, RoutedDefinition, RoutedEvent


@final
class Revision(TypedDict):
    id: str
    number: int
    format: int
    shards: int
    event_topics: list[str]


@final
class AppliedAsset(TypedDict):
    name: str
    project: str
    uri: str | None
    group: str | None
    description: str | None
    match: str | None
    formerly: str | None
    extra: str | None
    remember: bool


class TriggerRecord(TypedDict):
    """Its schema stays as it is, since a runner of any release reads it to find the trigger's `topic`."""

    name: str
    project: str
    document: str
    operands: list[str]
    outlets: list[str]


@final
class AppliedTrigger(TriggerRecord):
    """With what else its document says of its place among the others."""

    produces: list[str]
    failure_outlets: list[str]
    complete_operands: list[str]
    priority: int
    builds_on: list[str]
    pool: str | None
    upstream_wait: int
    formerly: str | None


@final
class AppliedPool(TypedDict):
    name: str
    project: str
    slots: int


@final
class AppliedName(TypedDict):
    name: str
    project: str
    id: str
    former_names: list[str]


Applied = AppliedAsset | AppliedTrigger | AppliedPool | AppliedName


class Position(TypedDict):
    topic: str
    partition: int
    offset: int


class RouteCheckpoint(TypedDict):
    clock: int
    sent: list[int]
    positions: list[Position]


class ReshardRecord(TypedDict):
    shards: int
    is_moving: bool
    replicas: int
    settings: Mapping[str, str]


class OpenTransaction(Position):
    since: int
    seen_at: int
    is_passed: bool


class AssetActivity(TypedDict):
    count: int
    updated_at: int
    recent: list[RoutedEvent]


class ShardCheckpoint(TypedDict):
    offset: int
    inputs: int
    clock: int
    sequence: int
    delivered: int


class TriggerLag(TypedDict):
    clock: int


class DeferredInput(TypedDict):
    signals: bytes


class Emitted(TypedDict):
    offset: int
    runs: int
    checksum: int


class LedgerFact(TypedDict):
    at: int
    own_asset: str
    by: str | None
    reason: str | None


class LedgerAsset(TypedDict):
    former_names: Mapping[str, int]


class HeldCompleteness(TypedDict):
    through: int
    until: int
    by: str | None


class CompletenessRecord(TypedDict):
    through: int | None
    at: int
    by: str | None
    reason: str | None
    held: list[HeldCompleteness]


class Stretch(Position):
    end: int


class LedgerStatus(TypedDict):
    commands: bytes
    backlog: list[Stretch]


class RecallRequest(TypedDict):
    id: str
    assets: Sequence[str]
    after: str | None
    size: int


class FormerName(TypedDict):
    name: str
    runs: int


class TriggerDefinition(RoutedDefinition):
    incarnation: str
    first_names: Mapping[str, str]
    former_names: Sequence[FormerName]


class LastRunRecord(TypedDict):
    run_id: str
    fired_at: int
    reason: str
    partition_key: str | None


class BackfillRecord(TypedDict):
    id: str
    start: int
    end: int
    after: int | None
    position: int
    last_key: str | None
    fired: int
    selects: str
    newest_first: bool
    partition_keys: Sequence[str]
    total: int
    done: int
    last_run: int
    by: str | None
    reason: str | None
    only_missing: bool


class Sweep(TypedDict):
    action: str
    id: str
    dropped: list[str]
    after: str | None
    count: int
    renamed: Mapping[str, str]
    remapped: list[str]
    refiltered: list[str]
    document: str
    is_deep: bool


class Recall(TypedDict):
    id: str
    operands: list[str]
    only_doubts: list[str]
    after: str | None
    since: int
    has_skips: bool


class IgnoredRecord(TypedDict):
    reason: str
    count: int
    at: int
    asset: str
    id: str
    partition_key: str | None
    detail: str


class Streak(TypedDict):
    asset: str
    count: int
    detail: str


class TriggerStatus(TypedDict):
    paused_at: int | None
    resumed_at: int
    runs: int
    last_run: LastRunRecord | None
    next_tick: int | None
    tick_chosen: bool
    backfills: list[BackfillRecord]
    sweep: Sweep | None
    ignored: list[IgnoredRecord]
    waiting: int
    overdue: int
    paced_until: int
    failed_at: list[int]
    set_aside: bool
    streaks: list[Streak]
    verdicts: bytes | None
    commands: bytes | None
    paused_by: str | None
    forgotten: int | None
    sla_from: int | None
    is_late: bool
    probing: int
    echoes: int
    probed: int
    ahead: int
    pending: int
    pending_since: int | None
    failing: int
    late: int
    recall: Recall | None
    is_forgetting: bool
    retractions: bytes | None
    has_runners: bool
    started: int


class ActiveRunRecord(TypedDict):
    number: int
    fired_at: int
    partition_key: str | None
    partition_keys: Sequence[str]
    ticket: str | None


class ParkedRun(TypedDict):
    topic: str
    key: str
    run: bytes
    order: int


class Shelved(TypedDict):
    """One of several records that a trigger, or the router, keeps in order."""

    order: int


class SlotRecord(Shelved):
    pool: str
    trigger: str
    granted: bool
    rank: int


class Ticket(Shelved):
    granted: bool
    rank: int


class UpstreamWork(Shelved):
    partition_keys: Sequence[str]


class Doubt(TypedDict):
    id: int
    at: int
    run_id: str
    partition_key: str


class UsedMark(TypedDict):
    partition_key: str | None
    own_asset: str
    runs_before: int
    runs_by_end: int | None
    is_retracted: bool


class LatestEvent(Shelved):
    event: MatchedEvent | None
    seen: bytes
    version: int | None
    doubts: Sequence[Doubt]
    marks: Sequence[UsedMark]


class Gap(TypedDict):
    start: int
    end: int
    line: str | None


class InputCompleteness(Shelved):
    through: int
    is_new: bool
    unknown_until: int
    first: int | None
    next: int | None
    gaps: Sequence[Gap]
    lines: Sequence[str]
    has_more_lines: bool
    paced_until: int
    check_at: int | None


class FollowedRun(Shelved):
    fired_at: int
    partition_keys: Sequence[str]


class ChainCheck(Shelved):
    check_at: int


class MovedArrival(Shelved):
    arrival: bytes


class SharedArrivalRecord(TypedDict):
    arrival: bytes
    partition_keys: list[str]
    steps: list[int]
    anchors: list[int]


class SeenIdsRecord(TypedDict):
    digests: bytes


class SettledBlock(TypedDict):
    keys: str
    rows: str
    shapes: list[bytes]
    untimed: int
    oldest: int


class RunRequest(Shelved):
    id: str
    run: bytes | None
    only_failed: bool
    partition_key: str | None
    logical_date: int | None
    by: str | None
    reason: str | None
    acknowledged: bool


class HistoryPack(TypedDict):
    offsets: list[int]
    times: list[int]
    keys: list[bytes]
    values: list[bytes]


class SourceOffset(TypedDict):
    topic: str
    topic_id: str
    partition: int
    offset: int


class HistoryCheckpoint(TypedDict):
    offsets: list[SourceOffset]
    run_topics: list[str]
    deleted_topics: list[str]
    reports_since: int
    checked_until: int
