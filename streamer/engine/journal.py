"""What a shard has emitted and changed since it was last saved."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from typing_extensions import TypeIs

from streamer.engine.state import Arrival, Partition, SharedArrival
from streamer.messages.records import (
    AnyEvent,
    CommandRecord,
    Instruction,
    NoticeRecord,
    Receipt,
    RoutedInput,
    RunRecord,
    RunStatusRecord,
)
from streamer.messages.stored import ActiveRunRecord, SettledBlock, Shelved

BYTES_A_WEIGHT = 400
_WAITING_WEIGHT = 4  # Its records cost nothing if it is consumed before they are written.


class Failure(NamedTuple):
    """A step that raised, and was left out. `input` is None for a timer."""

    trigger: str
    input: AnyEvent | Instruction | None
    reason: str


@dataclass(slots=True)
class Journal:
    outputs: list[tuple[str | None, RunRecord | NoticeRecord]] = field(default_factory=list)
    """Runs and notices in order, each with its custom topic if it has one."""
    batching: set[str] = field(default_factory=set)
    """Triggers whose runs may have several keys. All of their runs stay in order, so that those of each key do."""
    notes: list[CommandRecord] = field(default_factory=list)
    statuses: list[RunStatusRecord] = field(default_factory=list)
    """Of the runs that a trigger has cancelled. Like notes, they go to the control topic."""
    receipts: list[Receipt] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    outcomes: defaultdict[tuple[str, str], int] = field(default_factory=lambda: defaultdict(int))
    """How many events each trigger counted, rejected, or ignored for each reason."""

    triggers: set[str] = field(default_factory=set)
    definitions: set[str] = field(default_factory=set)
    partitions: dict[tuple[str, str], Partition | None] = field(default_factory=dict)
    arrivals: dict[tuple[str, int], tuple[str, Arrival | None]] = field(default_factory=dict)
    """By trigger and number: triggers that a reshard has brought together may have the same numbers."""
    shared: dict[SharedArrival, str] = field(default_factory=dict)
    """Each with its trigger."""
    active: dict[tuple[str, str], ActiveRunRecord | None] = field(default_factory=dict)

    unstored: set[tuple[str, str]] = field(default_factory=set)
    """Partitions that have no record. One that settles before it is written needs no deletion."""
    blocks: dict[tuple[str, str], SettledBlock | None] = field(default_factory=dict)
    ids: dict[tuple[str, int, str], bytes | None] = field(default_factory=dict)
    shelved: dict[tuple[str, str, str], Shelved | None] = field(default_factory=dict)
    lags: dict[str, int | None] = field(default_factory=dict)
    """The clock of each trigger that lags, and None for one that has caught up."""
    deferred: dict[tuple[str, int], RoutedInput | None] = field(default_factory=dict)
    weight: int = 0
    """Roughly how much work this is. One weight stands for no more than about `BYTES_A_WEIGHT` to write."""

    def take_outputs(self) -> Journal:
        """As a journal of their own. The changes of state stay."""
        taken = Journal(self.outputs, self.batching)
        self.outputs, self.batching = [], set()
        return taken

    def take_outcomes(self) -> dict[tuple[str, str], int]:
        taken, self.outcomes = self.outcomes, defaultdict(int)
        return taken

    def note_stored(self) -> None:
        """From now on, these records have to be deleted when they end."""
        for _, arrival in self.arrivals.values():
            if arrival is not None:
                arrival.stored = True
        for shared in self.shared:
            shared.stored = True

    def share(self, trigger: str, key: str, arrival: Arrival, shared: SharedArrival) -> None:
        """For a new arrival, in place of `keep`."""
        shared.arrivals[arrival], self.shared[shared] = key, trigger
        self.weight += 1

    def keep(self, trigger: str, key: str, arrival: Arrival) -> None:
        """It is new or has changed, and gets a record of its own."""
        if arrival.shared:
            self.drop(trigger, key, [arrival])
            arrival.shared = None
        if (place := (trigger, arrival.sequence)) not in self.arrivals:
            self.weight += _WAITING_WEIGHT
        self.arrivals[place] = (key, arrival)

    def drop(self, trigger: str, key: str, arrivals: Iterable[Arrival]) -> None:
        weight = self.weight
        for arrival in arrivals:
            weight += 1 + len(arrival.extra) // BYTES_A_WEIGHT  # A run may carry it.
            if shared := arrival.shared:
                del shared.arrivals[arrival]
                weight -= not shared.stored
                if shared.arrivals or shared.stored:
                    self.shared[shared] = trigger
                else:
                    del self.shared[shared]
            elif arrival.stored:
                self.arrivals[trigger, arrival.sequence] = (key, None)
            else:
                del self.arrivals[trigger, arrival.sequence]
                weight -= _WAITING_WEIGHT
        self.weight = weight


def is_notice(output: RunRecord | NoticeRecord) -> TypeIs[NoticeRecord]:
    return "kind" in output
