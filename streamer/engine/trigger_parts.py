"""The parts of a trigger's state. Each names the module that changes it."""

from __future__ import annotations

from dataclasses import dataclass, field

from streamer.messages.stored import ActiveRunRecord, IgnoredRecord, LastRunRecord, Streak


@dataclass(slots=True, eq=False)
class TickState:
    """Where the schedule has got to. `inputs.ticks` changes it."""

    next_at: int | None = None
    is_chosen: bool = False
    """Earlier ticks were skipped in its favour, so a backlog cannot skip it in turn."""


@dataclass(slots=True, eq=False)
class SlaState:
    """`sla` changes it."""

    since: int | None = None
    """In the next period to check: as far past its start as a change has put its tick off.

    Without periods, it is the apply or the last success.
    """
    is_late: bool = False


@dataclass(slots=True, eq=False)
class RunState:
    """`runs` counts them, and `history` follows what becomes of them."""

    count: int = 0
    last: LastRunRecord | None = None
    active: dict[str, ActiveRunRecord] = field(default_factory=dict)
    """By run id, oldest first. They are kept only where they hold others back."""
    unfinished: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """The partitions of each run that their histories follow, by its number."""
    pending: dict[int, int] = field(default_factory=dict)
    """When each of those fired that no runner has taken, oldest first."""
    started: int = 0
    """How many partitions' latest runs have started, and not ended."""
    failing: int = 0
    late: int = 0


@dataclass(slots=True, eq=False)
class LinkState:
    """What it tells and hears of other triggers. `links` changes it. The first four fields are stored."""

    probing: int = 0
    echoes: int = 0
    probed: int = 0
    has_runners: bool = False
    """It has a pool, and live runners, which do the runs of a partition one at a time."""
    freed: list[str] = field(default_factory=list)
    """The tickets of the runs that have ended in this step."""
    stirred: set[str] | None = None
    """The partitions that this step may have made busy or idle. None unless that matters to any."""
    busy: set[str] = field(default_factory=set)
    """Those that are ready or running."""
    running: dict[str, int] = field(default_factory=dict)
    lines: dict[tuple[str, ...], list[tuple[int, str]]] = field(default_factory=dict)
    """The busy ones in order of time, by their other segments."""
    blockers: dict[str | None, dict[str, None]] = field(default_factory=dict)
    """The work upstream that leads to each partition; under None, to all."""

    def count_running(self, run: ActiveRunRecord, change: int) -> None:
        if self.stirred is not None:
            for key in run["partition_keys"] or [run["partition_key"] or ""]:
                self.stirred.add(key)
                if count := self.running.pop(key, 0) + change:
                    self.running[key] = count


@dataclass(slots=True, eq=False)
class IgnoredState:
    """The events that did not count. `ignoring` changes it."""

    reasons: dict[str, IgnoredRecord] = field(default_factory=dict)
    streaks: dict[str, Streak] = field(default_factory=dict)
    verdicts: bytes | None = None
    """The latest, packed by `verdicts`."""


@dataclass(slots=True, eq=False)
class FaultState:
    """When the engine lately failed on the trigger. `faults` changes it."""

    failed_at: list[int] = field(default_factory=list)
    set_aside: bool = False
