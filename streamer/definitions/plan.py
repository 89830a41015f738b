"""A trigger, checked and ready for the engine. Durations are microseconds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from streamer.definitions.conditions import Condition
    from streamer.definitions.mappers.base import Mapper
    from streamer.definitions.schedules.base import Schedule
    from streamer.definitions.where import Where

SCHEDULE = "schedule"
"""The operand that stands for the schedule's tick."""


@dataclass(frozen=True, slots=True)
class Operand:
    name: str
    mapper: Mapper | None
    """None exactly when the trigger is unpartitioned."""
    where: Where | None
    expire_after: int | None


@dataclass(frozen=True, slots=True)
class Plan:
    name: str
    project: str
    description: str | None
    condition: Condition
    operands: Mapping[str, Operand]
    """By declared asset name, and `SCHEDULE` if there is a schedule."""
    schedule: Schedule | None
    partitioned: bool
    on_repeat: Literal["refire", "rearm", "ignore"]
    """`rearm` for an unpartitioned trigger."""
    debounce: int | None
    max_wait: int | None
    cooldown: int | None
    deadline_after: int | None
    deadline_fires: bool
    max_active_runs: int | None
    run_timeout: int
    retention: int
    outlets: tuple[str, ...]
    topic: str | None
    params: str
    """A JSON object."""
    document: str
    """Canonical JSON, from which `build_plan` makes this plan again."""
    waits_for_ever: bool = field(init=False)
    """No deadline or expiry ever ends a wait, so a wait needs no timer."""

    def __post_init__(self) -> None:
        ends = self.deadline_after is not None or any(each.expire_after for each in self.operands.values())
        object.__setattr__(self, "waits_for_ever", not ends)
