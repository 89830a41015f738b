"""`offsets`: an input that waits for other periods than the partition's own, as a rollup does for its members."""

from __future__ import annotations

from streamer.definitions.plan import Operand
from streamer.engine.inputs.members import MemberInput
from streamer.engine.readiness import own_members
from streamer.engine.state import Partition
from streamer.engine.trigger import TriggerState


class OffsetInput(MemberInput):
    __slots__ = ()

    @staticmethod
    def fits(operand: Operand) -> bool:
        return operand.shifted is not None

    def is_met(self, trigger: TriggerState, partition: Partition) -> bool:
        return self._awaits_nothing(partition) or super().is_met(trigger, partition)

    def is_skipped(self, trigger: TriggerState, partition: Partition) -> bool:
        return self._awaits_nothing(partition) or super().is_skipped(trigger, partition)

    def _awaits_nothing(self, partition: Partition) -> bool:
        """All its periods are before `first_partition`."""
        assert self.operand.shifted is not None
        span = self.operand.shifted.period_for(partition.key)
        return span is not None and not span.members

    def deadline_from(self, trigger: TriggerState, partition: Partition) -> int | None:
        """Yesterday's data being there does not make today's late."""
        own = own_members(partition, self.name)
        if not own or super().deadline_from(trigger, partition) is None:
            return None
        return next(each.at for each in partition.waiting[self.name] if not own.isdisjoint(each.members))
