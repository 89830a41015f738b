"""How well partitions and triggers are, in words that are ordered from the worst news to the best."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, get_args

from streamer import times
from streamer.messages.records import Row
from streamer.messages.stored import TriggerStatus

PartitionStatus = Literal[
    "failed",
    "timed_out",
    "late",
    "retracted",
    "held",
    "pending",
    "started",
    "waiting",
    "cancelled",
    "succeeded",
    "fired",
    "skipped",
    "idle",
]
STATUSES: tuple[str, ...] = get_args(PartitionStatus)

Health = Literal["failing", "late", "untaken", "paused", "waiting", "new", "idle"]
HEALTHS: tuple[str, ...] = get_args(Health)

_UNTAKEN_AFTER = 5 * times.MINUTE  # A runner that is up and free takes a run within seconds.


def health_of(row: Row, status: TriggerStatus | None, is_at_work: bool) -> list[str]:
    """All that is true of a trigger, the worst first: a pause hides nothing. `is_at_work` if a run of it is running."""
    if status is None:
        return ["new"]
    since = status["pending_since"]
    holds = {
        "failing": status["failing"],
        "late": status["overdue"] or status["late"] or status["is_late"],
        "untaken": since is not None and times.now() - since > _UNTAKEN_AFTER and not is_at_work,
        "paused": row["paused"],
        "waiting": status["waiting"] > status["overdue"],
    }
    return [word for word, is_so in holds.items() if is_so] or ["idle"]


def worst(healths: Iterable[str]) -> str | None:
    return min(healths, key=HEALTHS.index, default=None)
