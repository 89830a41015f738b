"""`complete`: an input that is met only once its asset is complete through the period's end.

What has not come for a partition by then is skipped. That is done here for a partition that holds news, and by
`empty_periods` for the others.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from streamer.definitions.completion import Completion
from streamer.definitions.mappers.targets import KeyRefused, Target
from streamer.definitions.plan import Operand
from streamer.engine.completeness import PATIENCE, end_of_readers, keep, kept, note_period
from streamer.engine.inputs.counted import CountedInput
from streamer.engine.inputs.events import EventInput, number_of
from streamer.engine.inputs.members import MemberInput
from streamer.engine.inputs.offsets import OffsetInput
from streamer.engine.ledger.completeness import UNREMEMBERED
from streamer.engine.partition.knowledge import learn
from streamer.engine.partition.memory import set_version
from streamer.engine.partition.waking import history_of
from streamer.engine.state import NO_MEMBERS, SKIPPED, Arrival, Partition
from streamer.engine.sweeps import start_completing
from streamer.engine.trigger import TakenBack, TriggerState
from streamer.messages.records import AnyEvent, Fact
from streamer.times import EARLIEST, SECOND


class CompleteInput(EventInput):
    __slots__ = ()

    @staticmethod
    def fits(operand: Operand) -> bool:
        return operand.complete

    @property
    def _completion(self) -> Completion:
        assert self.operand.completion is not None
        return self.operand.completion

    def is_complete(self, trigger: TriggerState, key: str) -> bool:
        return self._completion.needed_for(key) <= kept(trigger, self.name)["through"]

    def is_met(self, trigger: TriggerState, partition: Partition) -> bool:
        return self.is_complete(trigger, partition.key) and super().is_met(trigger, partition)

    def is_skipped(self, trigger: TriggerState, partition: Partition) -> bool:
        return self.is_complete(trigger, partition.key) and super().is_skipped(trigger, partition)

    def _accept_by_key(self, trigger: TriggerState, event: AnyEvent, key: str) -> None:
        self._note_key(trigger, key)
        super()._accept_by_key(trigger, event, key)

    def _reject(self, trigger: TriggerState, event: AnyEvent, key: str | None, why: str) -> None:
        super()._reject(trigger, event, key, why)
        for target in self.targets_of(trigger, event["partition_key"]):
            if target.key == key:
                self.note_lost(trigger, history_of(trigger, target.key)[0], target.members)

    def take_fact(self, trigger: TriggerState, fact: Fact) -> None:
        kind, key = fact["kind"], fact["partition_key"]
        if kind == "complete":
            self._advance(trigger, fact)
            return
        if kind == "retraction":
            for target in self.targets_of(trigger, key):
                partition, history = history_of(trigger, target.key)
                history.retracted |= not partition.has_run  # This also keeps it from being dropped as blank.
                self.note_lost(trigger, partition, target.members)
        elif key and kind not in ("doubt", "lift") and not self.operand.key_from and self._heeds(trigger, fact):
            self._note_key(trigger, key)
        super().take_fact(trigger, fact)

    def _note_key(self, trigger: TriggerState, key: str) -> None:
        with suppress(KeyRefused):
            for target in self._completion.mapper.map(key):
                note_period(trigger, self.name, target.key)

    def _advance(self, trigger: TriggerState, fact: Fact) -> None:
        state, operand, through = kept(trigger, self.name), self.operand, fact["time"]
        before = state["through"]
        if through > before:
            keep(trigger, self.name, through=through, check_at=trigger.context.now + PATIENCE)
        if state["is_new"] and fact["trigger"] == trigger.id:
            lacks_history = fact["id"] == UNREMEMBERED or operand.key_from or operand.count or operand.expire_after
            unknown_until = max(through, end_of_readers(self._completion, fact["at"])) if lacks_history else EARLIEST
            keep(trigger, self.name, is_new=False, unknown_until=unknown_until)
            start_completing(trigger, self.name, EARLIEST)
        elif through > before and self._ends_a_period(before, through):
            start_completing(trigger, self.name, before)

    def _ends_a_period(self, before: int, through: int) -> bool:
        """A stream says how far it is after every batch, and mostly that is within the same period."""
        periods = self._completion.timeline.periods
        with suppress(OverflowError, ValueError):
            if before != EARLIEST and (start := periods.containing(before // SECOND)) is not None:
                return (end := periods.end_of(start)) is None or end * SECOND <= through
        return True

    def note_periods(self, trigger: TriggerState, partition: Partition) -> None:
        completion, key, had = self._completion, partition.key, self._members_had(partition)
        if had and (own := completion.timeline.start_of(key)) is not None:
            for start in completion.awaited_at(own):
                if not had.isdisjoint(self._members_in(key, start)):
                    note_period(trigger, self.name, completion.timeline.moved(key, start))
                    return

    def skip_empty(self, trigger: TriggerState, partition: Partition) -> None:
        completion, key, first = self._completion, partition.key, kept(trigger, self.name)["first"]
        own = completion.timeline.start_of(key)
        # What seems empty may be in the history that is still to come.
        if first is None or own is None or trigger.recall or not self.is_complete(trigger, key):
            return
        awaited = (self._members_in(key, start) for start in completion.awaited_at(own) if start >= first)
        empty = set[int]().union(*awaited) - self._members_had(partition)
        if partition.versions:
            empty = {member for member in empty if self._loss(member) not in partition.versions}
        if empty:
            period = completion.period_for(key)
            target = Target(key, period, tuple(sorted(empty)) if period else ())
            learn(trigger, self.name, target, SKIPPED, ends_doubts=False)

    def _members_in(self, key: str, start: int) -> Iterable[int]:
        return self._completion.members_in(key, start) if isinstance(self, MemberInput) else NO_MEMBERS

    def members_with_data(self, partition: Partition) -> set[int]:
        skipped = {member for member, known in partition.known_of(self.name).items() if known.is_skipped}
        period, versions = self._completion.period_for(partition.key), partition.versions or ()
        possible = (period.members if period else NO_MEMBERS) if versions else ()
        return self._members_had(partition) - skipped | {each for each in possible if self._loss(each) in versions}

    def _members_had(self, partition: Partition) -> set[int]:
        had = set(partition.known_of(self.name))
        if not isinstance(self, MemberInput):
            return {*NO_MEMBERS} if self.name in partition.waiting or self.name in partition.consumed else had
        for (name, _), progress in (partition.rollups or {}).items():
            if name == self.name:
                had.update(progress.waiting, progress.consumed)
        return had

    def retract(self, trigger: TriggerState, own_asset: str, key: str | None, is_known: bool) -> dict[str, TakenBack]:
        touched = super().retract(trigger, own_asset, key, is_known)
        for target in self.targets_of(trigger, key):
            if target.key in touched and (partition := trigger.find(target.key)):
                is_whole = target.key == key and not self.operand.shifted
                members = target.period.members if target.period and is_whole else target.members
                self.note_lost(trigger, partition, members)
        return touched

    def note_expired(self, trigger: TriggerState, partition: Partition, arrival: Arrival) -> None:
        super().note_expired(trigger, partition, arrival)
        self.note_lost(trigger, partition, arrival.members)

    def note_lost(self, trigger: TriggerState, partition: Partition, members: Iterable[int]) -> None:
        """Data that was retracted, rejected, discarded or has expired is missing. That is not the same as none."""
        for member in sorted(members) or NO_MEMBERS:
            set_version(trigger, partition, self._loss(member), 1)

    def _loss(self, member: int) -> int:
        return number_of("lost", self._first_name, member)


class CompleteOffsetInput(CompleteInput, OffsetInput):
    __slots__ = ()

    @staticmethod
    def fits(operand: Operand) -> bool:
        return operand.complete and OffsetInput.fits(operand)


class CompleteMemberInput(CompleteInput, MemberInput):
    __slots__ = ()

    @staticmethod
    def fits(operand: Operand) -> bool:
        return operand.complete and MemberInput.fits(operand)


class CompleteCountedInput(CompleteInput, CountedInput):
    __slots__ = ()

    @staticmethod
    def fits(operand: Operand) -> bool:
        return operand.complete and CountedInput.fits(operand)
