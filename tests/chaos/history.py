"""What was seen from outside during a run of the harness. Times are in microseconds."""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from tests.support.job_records import Job


class Event(NamedTuple):
    id: str
    asset: str
    key: str | None
    appended_at: int
    says: str = "event"
    """Or it is a marker: "mark", "skip" or "complete". The last has the hour that it reaches in place of a key."""


class Entry(NamedTuple):
    """A record of the ledger."""

    says: str
    asset: str
    key: str | None
    id: str | None
    """An event's, or that of a doubt's run."""
    at: int


class Run(NamedTuple):
    run_id: str
    trigger: str
    key: str | None
    revision: int | None
    logical_date: int | None
    fired_at: int
    event_ids: tuple[str, ...]
    arrivals: tuple[int, ...]
    event_count: int
    version: int
    rerun_of: str | None = None


class Skew(NamedTuple):
    """A worker's clock was ahead by so much, at some time in this span."""

    since: int
    until: int
    ahead: int


@dataclass
class Apply:
    version: int
    began_at: int
    returned_at: int | None = None


@dataclass
class History:
    start: int
    """Where the schedules start."""
    until: int
    """Every shard's clock has passed this, and every event's run was due by then."""
    acknowledged: dict[str, int]
    """When a producer first learnt that Kafka had each event."""
    events: list[Event]
    """The committed events and markers, each partition's in the order of its log."""
    runs: list[Run]
    applies: list[Apply]
    complaints: list[str] = field(default_factory=list)
    """Dead letters, and notices of anything but a lost runner. This workload gives cause for neither."""
    reruns: dict[str, bool] = field(default_factory=dict)
    """Each run that was asked for again, and whether the command confirmed that."""
    executed: set[str] = field(default_factory=set)
    """The runs whose job a runner took to its end."""
    jobs: list[Job] = field(default_factory=list)
    """Every attempt, as it recorded itself. These times are in seconds."""
    succeeded_at: dict[str, int] = field(default_factory=dict)
    """When each run's first report of success was appended."""
    failed_at: dict[str, int] = field(default_factory=dict)
    skews: list[Skew] = field(default_factory=list)
    ledger: list[Entry] | None = None
    """What its topic holds at the end, less what was deleted or replaced. None leaves it unchecked."""

    def by_fastest_clock(self, instant):
        """A router whose clock is ahead takes Streamer's time with it, which then waits for the true time."""
        reached = (min(instant, each.until) + each.ahead for each in self.skews if each.since <= instant)
        return max([instant, *reached])

    def latest_arrival(self, event):
        """An event arrives at its append time. If replication stalled, it may be as late as its acknowledgement."""
        return self.by_fastest_clock(self.acknowledged.get(event.id, inf))
