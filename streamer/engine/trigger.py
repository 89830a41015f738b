"""One trigger's state, and the protocols of its parts. Each change is noted in the journal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from streamer import limits, times
from streamer.definitions.mappers.targets import Period, Target
from streamer.definitions.plan import Plan
from streamer.definitions.schedules.base import Tick
from streamer.engine.journal import BYTES_A_WEIGHT, Journal
from streamer.engine.settled import Changed, Settled
from streamer.engine.state import Arrival, Partition
from streamer.engine.timers import Timer, Timers
from streamer.engine.trigger_parts import FaultState, IgnoredState, LinkState, RunState, SlaState, TickState
from streamer.messages.control import new_note
from streamer.messages.keys import TICKET, Word
from streamer.messages.records import AnyEvent, Fact, Instruction, NoticeRecord, RoutedEvent, RunRecord
from streamer.messages.stored import BackfillRecord, FormerName, Recall, Shelved, Sweep
from streamer.wording import shortened

_Shelved = TypeVar("_Shelved", bound=Shelved)
_EMPTY: Mapping[str, Any] = {}


class Asker(NamedTuple):
    """A command, who sent it, and why."""

    id: str
    by: str | None
    reason: str | None

    @classmethod
    def of(cls, command: Instruction) -> Asker:
        return cls(command["id"], command["by"], command["reason"])

    def said(self, what: str) -> str:
        return what + (f" by {self.by}" if self.by else "") + (f" ({self.reason})" if self.reason else "")


@dataclass(slots=True)
class Draft:
    """A run, while the inputs are filling it in."""

    reason: str
    key: str | None
    events: list[Arrival]
    logical_date: int | None = None
    tick: Tick | None = None
    revision: int | None = None
    missing: Sequence[str] = ()
    leaves_events: bool = False
    """It is not for the events that wait, so they go on waiting."""
    last_sequence: int | None = None
    """Under `max_events`, that of the last event that it takes."""
    keys: tuple[str, ...] = ()
    """Only if it has several."""
    asker: Asker | None = None
    repeats: RunRecord | None = None


class Standing(NamedTuple):
    """How far an operand has got in one partition."""

    since: int | None
    """When what waits came to meet it. None if nothing that waits did."""
    period: Period | None = None
    present: frozenset[int] = frozenset()


class TakenBack(NamedTuple):
    """What a retraction did to one operand of a partition."""

    dropped: Sequence[Arrival]
    was_used: bool
    """It was met by more than what waited."""
    runs_on_marks: Sequence[range] = ()
    """For a `latest` operand, the numbers of the runs that fired while a retracted mark met it."""


class Listener(Protocol):
    """What a shard tells of an asset."""

    def accept(self, trigger: TriggerState, event: AnyEvent) -> None:
        """Count an event in each partition that it is for, or say why not."""

    def take_fact(self, trigger: TriggerState, fact: Fact) -> None:
        """Take history, a doubt or the end of one, wherever an event with that key would go."""


class Input(Listener, Protocol):
    """One operand of the condition. Its kinds are in `inputs`."""

    name: str
    noun: str
    """What its arrivals are called."""
    is_plain: bool
    """Any arrival meets it, and a run takes them all. The hot path then does not ask it `is_met`."""

    def targets_of(self, trigger: TriggerState, key: str | None) -> Sequence[Target]:
        """Where an event with this key would count. Nowhere, if the mapper refuses it."""

    def digest(self, id: str, own_asset: str, key: str | None) -> bytes:
        """What an event is known by, if it is sent again."""

    def is_skipped(self, trigger: TriggerState, partition: Partition) -> bool:
        """Whether it is met by skips alone, or has no say in that."""

    def is_met(self, trigger: TriggerState, partition: Partition) -> bool: ...

    def standing(self, trigger: TriggerState, partition: Partition) -> Standing: ...

    def consume(self, trigger: TriggerState, partition: Partition, run: Draft) -> None:
        """Take what the run is for, and put it in. Nothing of this input need be waiting."""

    def retract(self, trigger: TriggerState, own_asset: str, key: str | None, is_known: bool) -> dict[str, TakenBack]:
        """Take back the events with this key: under `match`, only those of `own_asset`.

        Unless it `is_known` to the ledger, a key takes back only what is plainly its own. The caller settles the
        partitions in which it changed anything, which are those returned.
        """

    def holds_key(self, trigger: TriggerState, key: str) -> bool:
        """Whether there is a partition that this key names, or names a member of."""

    def is_retracted(self, trigger: TriggerState, partition: Partition | None, event: RoutedEvent) -> bool:
        """Whether an event that a run lists has been taken back since, as the partition or else the trigger knows."""

    def note_expired(self, trigger: TriggerState, partition: Partition, arrival: Arrival) -> None: ...

    def deadline_from(self, trigger: TriggerState, partition: Partition) -> int | None:
        """When its waiting arrivals started the deadline, if they did."""

    def describe(self, arrival: Arrival) -> str:
        """For the start of a notice."""


class WaitsForCompleteness(Protocol):
    """An input with `complete`."""

    name: str

    def is_complete(self, trigger: TriggerState, key: str) -> bool:
        """Whether its asset is complete as far as this partition needs."""

    def note_periods(self, trigger: TriggerState, partition: Partition) -> None:
        """Count what a partition has from an earlier definition as periods that had an event."""

    def skip_empty(self, trigger: TriggerState, partition: Partition) -> None:
        """Skip what the partition lacks, if nothing more is expected. It need not be one of the trigger's yet."""

    def members_with_data(self, partition: Partition) -> set[int]:
        """Those that it has had an event or a mark for, even if that is lost."""

    def note_lost(self, trigger: TriggerState, partition: Partition, members: Iterable[int]) -> None:
        """These members had data that no longer counts, so they are never taken to be empty."""


class Held(NamedTuple):
    kind: str
    until: int | None
    """None while that is not a matter of time."""
    why: Callable[[], str]
    """Not text yet, since only `explain` reads it."""


class Gate(Protocol):
    """Something that holds a ready run back. Its kinds are in `gates`."""

    per_partition: bool
    """Otherwise it holds the whole trigger, backfills too, and does not look at the partition."""

    def applies(self, plan: Plan) -> bool: ...

    def hold(self, trigger: TriggerState, partition: Partition) -> Held | None:
        """None if it is open. It changes nothing, so that `explain` can ask too."""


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
    id: str
    """The name that its state is stored under, which outlasts a rename."""
    name: str
    plan: Plan
    sources: Mapping[str, str]
    incarnation: str
    renames: Mapping[str, str] = field(default_factory=dict)
    first_names: Mapping[str, str] = field(default_factory=dict)
    watched_for: int = 0
    lineage: str = ""
    makes: Mapping[str, str] = field(default_factory=dict)
    former_names: Sequence[FormerName] = ()

    ticks: TickState = field(default_factory=TickState)
    sla: SlaState = field(default_factory=SlaState)
    runs: RunState = field(default_factory=RunState)
    links: LinkState = field(default_factory=LinkState)
    ignored: IgnoredState = field(default_factory=IgnoredState)
    faults: FaultState = field(default_factory=FaultState)

    # What people have asked of it
    paused_at: int | None = None
    paused_by: str | None = None
    resumed_at: int = 0
    commands: bytes | None = None
    retractions: bytes | None = None
    """The latest, packed by `retracted_keys`."""
    backfills: list[BackfillRecord] = field(default_factory=list)
    paced_until: int = 0
    shelves: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Its other records, by the word of their keys. None is empty."""

    # Its partitions
    waiting: dict[str, Partition] = field(default_factory=dict)
    """Those that have arrivals, in the order they began to wait."""
    idle: dict[str, Partition] = field(default_factory=dict)
    settled: Settled = field(default_factory=Settled)
    overdue: int = 0
    queue: list[tuple[tuple[int, ...], int, str]] = field(default_factory=list)
    """A heap of the place, order and key of each queued partition, and of some that no longer are."""
    queued: int = 0
    ahead: set[str] = field(default_factory=set)
    """Those that have only events of earlier periods, and whose own has not ended. They are not shown as waiting."""
    forgotten: int | None = None
    is_forgetting: bool = False
    recall: Recall | None = None
    """History that is still coming."""
    sweep: Sweep | None = None
    unswept: list[str] | None = None
    removed: bool = False
    timer: Timer | None = None

    # Its parts, which follow from the plan
    inputs: Mapping[str, Input] = field(init=False)
    particular_inputs: tuple[Input, ...] = ()
    """Those that are not plain, in the order that they consume."""
    complete_inputs: tuple[WaitsForCompleteness, ...] = ()
    gates: tuple[Gate, ...] = ()
    partition_gates: tuple[Gate, ...] = ()
    remembers: bool = False
    """What a run consumed stays met."""
    waits_for_ever: bool = False
    """No deadline or expiry ever ends a wait, so a wait needs no timer."""
    is_linked: bool = False
    """It has to `converse` after each step."""
    fires_at_once: bool = True
    """A run need not go through the queue."""
    has_offsets: bool = False

    def find(self, key: str) -> Partition | None:
        """Not one that is settled: `wake` finds those too."""
        return self.waiting.get(key) or self.idle.get(key)

    def partitions(self) -> Iterator[Partition]:
        yield from self.waiting.values()
        yield from self.idle.values()

    def changed(self, partition: Partition | None = None) -> None:
        journal = self.context.journal
        journal.triggers.add(self.id)
        if partition is not None:
            journal.partitions[self.id, partition.key] = partition

    def store_blocks(self, changed: Changed) -> None:
        journal = self.context.journal
        journal.triggers.add(self.id)
        for lowest, block in changed.items():
            if (self.id, lowest) not in journal.blocks:
                journal.weight += (
                    1 + (len(block["keys"]) + sum(map(len, block["shapes"])) if block else 0) // BYTES_A_WEIGHT
                )
            journal.blocks[self.id, lowest] = block

    def pace(self, steps: int) -> None:
        """Let the clock move on, or millions of past ticks would keep the shard from every input, even a `clear`."""
        earliest = self.context.now - (limits.BURST_TICKS - 1) * times.MILLISECOND
        self.paced_until = max(self.paced_until, earliest) + steps * times.MILLISECOND

    def notify(
        self, kind: str, key: str | None, message: str, missing: Sequence[str] = (), run_id: str | None = None
    ) -> None:
        notice: NoticeRecord = {
            "kind": kind,
            "trigger": self.name,
            "at": self.context.now,
            "partition_key": key[: limits.KEY_LENGTH] if key else None,
            "missing": list(missing),
            "message": shortened(message, limits.MESSAGE_LENGTH),
            "run_id": run_id,
        }
        self.context.journal.outputs.append((None, notice))
        self.context.journal.weight += 1 + sum(map(len, missing)) // BYTES_A_WEIGHT

    def acknowledge(self, command_id: str, message: str, *, done: bool = True, run_id: str | None = None) -> None:
        self.context.journal.receipts.append({"id": command_id, "done": done, "message": message, "run_id": run_id})

    def note(self, action: str, id: str, **arguments: object) -> None:
        self.context.journal.notes.append(new_note(action, self.id, id=id, **arguments))
        self.context.journal.weight += 1

    def shelf(self, word: Word[_Shelved]) -> Mapping[str, _Shelved]:
        return self.shelves.get(word, _EMPTY)

    def shelve(self, word: Word[_Shelved], id: str, record: _Shelved | None) -> None:
        """None removes it."""
        shelf = self.shelves.setdefault(word, {})
        if record is None:
            shelf.pop(id, None)
        else:
            shelf[id] = record
        if not shelf:
            del self.shelves[word]
        self.context.journal.shelved[word, self.id, id] = record
        self.context.journal.weight += 1
        self.changed()

    def empty_shelf(self, word: Word[Any]) -> None:
        for id in list(self.shelf(word)):
            self.shelve(word, id, None)

    def granted_ticket(self) -> str | None:
        return next((id for id, ticket in self.shelf(TICKET).items() if ticket["granted"]), None)

    def run_id(self, number: int) -> str:
        name = (
            next((each["name"] for each in self.former_names if number <= each["runs"]), self.name)
            if self.former_names
            else self.name
        )
        return f"{name}-{self.incarnation}-{number}"

    def number_of(self, run_id: str) -> int | None:
        """None unless it is one of this trigger's runs, since it was last created."""
        number = run_id.rpartition("-")[2]
        return int(number) if number.isdecimal() and run_id == self.run_id(int(number)) else None
