"""One trigger's state, and the smallest changes to it. Each change is noted in the journal."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from streamer.definitions.plan import Plan
from streamer.engine.journal import BYTES_A_WEIGHT, Journal
from streamer.engine.readiness import UNPARTITIONED, Arrival, Readiness
from streamer.engine.timers import Timer, Timers
from streamer.messages.formats import Record

_MESSAGE_LENGTH = 2_000


@dataclass(slots=True, eq=False)
class Context:
    """What the triggers of one shard share."""

    timers: Timers
    journal: Journal = field(default_factory=Journal)
    now: int = 0
    routed_at: int = 0
    sequence: int = 0

    def next_number(self) -> int:
        self.sequence += 1
        return self.sequence


@dataclass(slots=True, eq=False)
class TriggerState:
    context: Context
    name: str
    plan: Plan
    sources: Mapping[str, str]
    incarnation: str

    paused_at: int | None = None
    resumed_at: int = 0
    runs: int = 0
    last_run: Record | None = None
    next_tick: int | None = None
    tick_chosen: bool = False
    paced_until: int = 0
    backfills: list[Record] = field(default_factory=list)
    sweep: Record | None = None
    ignored: dict[str, Record] = field(default_factory=dict)
    overdue: int = 0
    active: dict[str, Record] = field(default_factory=dict)
    """By run id, oldest first. Kept only under `max_active_runs`."""

    waiting: dict[str, Readiness] = field(default_factory=dict)
    """Every readiness that has arrivals, in the order they began to wait."""
    idle: dict[str, Readiness] = field(default_factory=dict)

    queue: list[tuple[int, str]] = field(default_factory=list)
    """A heap of the order and key of each readiness that waits only for the trigger's holds."""
    unswept: list[str] | None = None
    removed: bool = False
    timer: Timer | None = None

    def find(self, key: str) -> Readiness | None:
        return self.waiting.get(key) or self.idle.get(key)

    def all_readiness(self) -> Iterator[Readiness]:
        yield from self.waiting.values()
        yield from self.idle.values()

    def opens_at(self) -> int | None:
        """When the holds allow a run. None while that is not a matter of time."""
        plan = self.plan
        if self.paused_at is not None or (plan.max_active_runs and len(self.active) >= plan.max_active_runs):
            return None
        if plan.cooldown and self.last_run:
            return self.last_run["fired_at"] + plan.cooldown  # type: ignore[no-any-return]
        return self.context.now

    def holds_ticks(self) -> bool:
        if self.plan.partitioned:
            return False
        readiness = self.waiting.get(UNPARTITIONED)
        return self.paused_at is not None or (readiness is not None and readiness.ready_order > 0)

    def changed(self, readiness: Readiness | None = None) -> None:
        journal = self.context.journal
        journal.triggers.add(self.name)
        if readiness is not None:
            journal.readiness[self.name, readiness.key] = readiness

    def add(self, readiness: Readiness, arrival: Arrival) -> None:
        if not readiness.waiting:
            self.idle.pop(readiness.key, None)
            self.waiting[readiness.key] = readiness
        if arrival.operand in readiness.waiting:
            readiness.waiting[arrival.operand].append(arrival)
        else:
            readiness.waiting[arrival.operand] = [arrival]  # Appending would make room for four.
        readiness.touched_at = arrival.at
        self.context.journal.keep(self.name, readiness.key, arrival)
        self.changed(readiness)

    def take(self, readiness: Readiness, operand: str, count: int | None = None) -> list[Arrival]:
        """Remove an operand's oldest arrivals, or all of them. The caller mends the rollups."""
        arrivals = readiness.waiting[operand]
        if count is None or count >= len(arrivals):
            del readiness.waiting[operand]
            taken = arrivals if isinstance(arrivals, list) else list(arrivals)
        else:
            if isinstance(arrivals, list):  # Taking a list's first item moves all the others.
                arrivals = readiness.waiting[operand] = deque(arrivals)
            taken = [arrivals.popleft() for _ in range(count)]
        for arrival in taken:
            self.context.journal.drop(self.name, readiness.key, arrival)
        if not readiness.waiting:
            readiness.waiting.clear()  # An emptied dict keeps its table.
            self.idle[readiness.key] = self.waiting.pop(readiness.key)
        self.changed(readiness)
        return taken

    def forget(self, readiness: Readiness) -> None:
        for operand in list(readiness.waiting):
            self.take(readiness, operand)
        self.set_overdue(readiness, False)
        del self.idle[readiness.key]
        self.context.journal.readiness[self.name, readiness.key] = None

    def set_overdue(self, readiness: Readiness, overdue: bool) -> None:
        if readiness.overdue != overdue:
            readiness.overdue = overdue
            self.overdue += 1 if overdue else -1
            self.changed(readiness)

    def end_run(self, run_id: str) -> None:
        if self.active.pop(run_id, None) is not None:
            self.context.journal.active[self.name, run_id] = None

    def notify(
        self, kind: str, key: str | None, message: str, missing: Sequence[str] = (), run_id: str | None = None
    ) -> None:
        notice = {
            "kind": kind,
            "trigger": self.name,
            "at": self.context.now,
            "partition_key": key or None,
            "missing": list(missing),
            "message": shortened(message),
            "run_id": run_id,
        }
        self.context.journal.outputs.append((None, notice))
        self.context.journal.weight += 1 + sum(map(len, missing)) // BYTES_A_WEIGHT

    def acknowledge(self, command_id: str, message: str, *, done: bool = True, run_id: str | None = None) -> None:
        self.context.journal.receipts.append({"id": command_id, "done": done, "message": message, "run_id": run_id})


def shortened(message: str) -> str:
    return message if len(message) <= _MESSAGE_LENGTH else message[: _MESSAGE_LENGTH - 3] + "..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
