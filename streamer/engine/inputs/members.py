"""The input of a rollup: it is met once enough members of one period have arrived."""

from __future__ import annotations

from streamer.definitions.plan import Operand
from streamer.engine.inputs.events import EventInput
from streamer.engine.rollups import Progress
from streamer.engine.state import PRESENT, Partition
from streamer.engine.trigger import Standing, TriggerState


class MemberInput(EventInput):
    __slots__ = ()

    @staticmethod
    def fits(operand: Operand) -> bool:
        return operand.mapper is not None and operand.mapper.is_rollup

    def is_met(self, trigger: TriggerState, partition: Partition) -> bool:
        for (name, _), progress in partition.rollups.items() if partition.rollups else ():
            if name == self.name and progress.complete:
                return True
        return False

    def is_skipped(self, trigger: TriggerState, partition: Partition) -> bool:
        known = partition.known_of(self.name)
        periods = (progress.period for (name, _), progress in (partition.rollups or {}).items() if name == self.name)
        return any(
            period
            and len(known) >= len(period.members)
            and all(known.get(each, PRESENT).is_skipped for each in period.members)
            for period in periods
        )

    def standing(self, trigger: TriggerState, partition: Partition) -> Standing:
        assert self.operand.keys is not None
        started = [progress for (name, _), progress in (partition.rollups or {}).items() if name == self.name]
        progress = max(started, key=lambda each: len(each.present), default=Progress())
        period = progress.period or self.operand.keys.period_for(partition.key)
        if period is None:
            return super().standing(trigger, partition)
        completed_at = None
        so_far = progress.consumed & progress.present if trigger.remembers else set()
        so_far |= progress.present.intersection(partition.known_of(self.name))
        for arrival in partition.waiting.get(self.name, ()):
            if len(so_far) < period.needed and arrival.anchor == period.anchor:
                so_far.update(period.members.intersection(arrival.members))
                completed_at = arrival.at
        return Standing(completed_at, period, frozenset(progress.present))
