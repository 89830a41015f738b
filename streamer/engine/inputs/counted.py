"""`count`: an input that is met once so many of its events wait."""

from __future__ import annotations

from streamer.definitions.plan import Operand
from streamer.engine.inputs.events import EventInput
from streamer.engine.state import Partition
from streamer.engine.trigger import Standing, TriggerState


class CountedInput(EventInput):
    __slots__ = ()

    @staticmethod
    def fits(operand: Operand) -> bool:
        return operand.count is not None

    def is_met(self, trigger: TriggerState, partition: Partition) -> bool:
        if partition.doubts_of(self.name):
            return False
        if arrivals := partition.waiting.get(self.name):  # Only the oldest can be a tally.
            return arrivals[0].count + len(arrivals) - 1 >= (self.operand.count or 1)
        return super().is_met(trigger, partition)

    def standing(self, trigger: TriggerState, partition: Partition) -> Standing:
        if not (arrivals := partition.waiting.get(self.name)):
            return Standing(None)
        completing = max((self.operand.count or 1) - arrivals[0].count, 0)
        return Standing(arrivals[min(completing, len(arrivals) - 1)].at)
