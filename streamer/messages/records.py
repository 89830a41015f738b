"""The fields of each Avro record, for the type checker. A test holds them to `schemas/`, which says what they mean."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, final, get_args

Row = dict[str, Any]
"""A record's fields by name, on their way to or from a codec."""

JsonObject = dict[str, Any]
"""JSON whose fields the user chooses, such as an event's `extra`."""

NoticeKind = Literal[
    "overdue",
    "missed",
    "expired",
    "rejected",
    "timed_out",
    "set_aside",
    "late",
    "reopened",
    "retracted",
    "forgetting",
    "untaken",
    "lost",
    "runner_lost",
]
NOTICE_KINDS: tuple[str, ...] = get_args(NoticeKind)


@final
class EventRecord(TypedDict):
    asset: str
    id: str | None
    time: int | None
    partition_key: str | None
    source: str | None
    extra: str | None


@final
class MarkerRecord(TypedDict):
    mark: str | None
    skip: str | None
    complete: str | None
    partition_key: str | None
    through: int | None
    id: str | None
    source: str | None


@final
class RoutedEvent(TypedDict):
    asset: str
    id: str
    time: int
    partition_key: str | None
    source: str | None
    extra: str
    arrived_at: int


@final
class MatchedEvent(TypedDict):
    asset: str
    id: str
    time: int
    partition_key: str | None
    source: str | None
    extra: str
    arrived_at: int
    own_asset: str


AnyEvent = RoutedEvent | MatchedEvent


def own_asset_of(event: AnyEvent) -> str:
    """Empty unless it came by `match`."""
    return event.get("own_asset", "")  # type: ignore[return-value]


@final
class RunRecord(TypedDict):
    run_id: str
    trigger: str
    reason: str
    fired_at: int
    partition_key: str | None
    revision: int | None
    logical_date: int | None
    data_interval_start: int | None
    data_interval_end: int | None
    events: list[RoutedEvent]
    event_count: int
    missing: Sequence[str]
    params: str
    outlets: Sequence[str]
    partition_keys: Sequence[str] | None
    rerun_of: str | None
    request_id: str | None
    requested_by: str | None
    request_reason: str | None


@final
class NoticeRecord(TypedDict):
    kind: str
    trigger: str
    at: int
    partition_key: str | None
    missing: list[str]
    message: str
    run_id: str | None


@final
class RunStatusRecord(TypedDict):
    run_id: str
    trigger: str
    status: str
    group: str | None
    at: int
    message: str | None
    partition_key: str | None
    attempt: int | None
    attempt_started_at: int | None
    output: str | None


class _Order(TypedDict):
    id: str
    trigger: str
    action: str
    partition_key: str | None
    logical_date: int | None
    start: int | None
    end: int | None
    drop: bool
    partition_keys: Sequence[str]
    selects: str
    newest_first: bool
    total: int
    run: bytes | None
    only_failed: bool
    asset: str | None
    operands: Sequence[str]
    target: str | None
    by: str | None
    reason: str | None
    only_missing: bool
    skipped: bool
    runs: Sequence[bytes]


@final
class CommandRecord(_Order):
    verified: bool


class RoutedDefinition(TypedDict):
    project: str
    document: str
    sources: Mapping[str, str]
    renames: Mapping[str, str]
    watched_for: int
    lineage: str
    name: str
    makes: Mapping[str, str]


@final
class Instruction(_Order):
    arrived_at: int
    definition: RoutedDefinition | None
    status: str | None
    in_ledger: Sequence[int]


@final
class Fact(TypedDict):
    kind: str
    asset: str
    own_asset: str
    partition_key: str | None
    id: str
    time: int
    source: str | None
    extra: str
    at: int
    arrived_at: int
    trigger: str
    recall: str


RoutedInput = RoutedEvent | Instruction | MatchedEvent | Fact


class Signals(TypedDict):
    sequence: int
    inputs: list[RoutedInput]
    clock: int
    routed_at: int


class Receipt(TypedDict):
    id: str
    done: bool
    message: str
    run_id: str | None
