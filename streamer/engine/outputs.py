"""A trigger hears of the assets that it makes, so that a failure casts no doubt on what its job did publish."""

from __future__ import annotations

from streamer.engine.doubts import note_lifted
from streamer.engine.partition.transitions import index
from streamer.engine.state import UNPARTITIONED, Outputs, Partition
from streamer.engine.trigger import TriggerState
from streamer.messages.records import AnyEvent, Fact


class OutputListener:
    """For one asset in `outlets` or `produces`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def accept(self, trigger: TriggerState, event: AnyEvent) -> None:
        """Each reader that counts the event ends its doubt itself, unless that doubt has yet to reach it."""
        partition = _partition_for(trigger, event["partition_key"])
        if partition is None or (history := partition.history) is None:
            return
        outputs = history.outputs or Outputs()
        if self._name in outputs.underway:
            self._lift(trigger, partition, outputs)
        if history.unfinished and self._name not in outputs.published:
            outputs.published += (self._name,)
            history.outputs = outputs
            trigger.changed(partition)

    def take_fact(self, trigger: TriggerState, fact: Fact) -> None:
        partition = _partition_for(trigger, fact["partition_key"])
        outputs = partition and partition.history and partition.history.outputs
        if not (partition and outputs and self._name in outputs.doubted):
            return
        if fact["kind"] == "mark":
            self._lift(trigger, partition, outputs)
        elif fact["kind"] == "doubt" and fact["id"] == trigger.run_id(outputs.doubted_by):
            outputs.underway = self._without(outputs.underway)
            trigger.changed(partition)

    def _lift(self, trigger: TriggerState, partition: Partition, outputs: Outputs) -> None:
        note_lifted(trigger, partition.key, [self._name], outputs.doubted_by)
        outputs.doubted, outputs.underway = self._without(outputs.doubted), self._without(outputs.underway)
        trigger.changed(partition)
        index(trigger, partition)  # It may settle now.

    def _without(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(each for each in names if each != self._name)


def _partition_for(trigger: TriggerState, key: str | None) -> Partition | None:
    """The job of an unpartitioned trigger may publish any keys."""
    return trigger.find((key or "") if trigger.plan.partitioned else UNPARTITIONED)
