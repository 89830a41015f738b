"""A trigger hears of the assets that it makes, so that a failure casts no doubt on what its job did publish."""

from __future__ import annotations

from streamer.engine.doubts import note_lifted
from streamer.engine.partition.transitions import index
from streamer.engine.state import UNPARTITIONED, Outputs
from streamer.engine.trigger import TriggerState
from streamer.messages.records import AnyEvent, Fact


class OutputListener:
    """For one asset in `outlets` or `produces`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def accept(self, trigger: TriggerState, event: AnyEvent) -> None:
        self._note(trigger, event["partition_key"], is_event=True)

    def take_fact(self, trigger: TriggerState, fact: Fact) -> None:
        if fact["kind"] == "mark":
            self._note(trigger, fact["partition_key"], is_event=False)

    def _note(self, trigger: TriggerState, key: str | None, is_event: bool) -> None:
        # The job of an unpartitioned trigger may publish any keys.
        partition = trigger.find((key or "") if trigger.plan.partitioned else UNPARTITIONED)
        if partition is None or (history := partition.history) is None:
            return
        outputs, name = history.outputs or Outputs(), self._name
        if name in outputs.doubted:
            note_lifted(trigger, partition.key, [name], outputs.doubted_by)
            outputs.doubted = tuple(each for each in outputs.doubted if each != name)
            trigger.changed(partition)
            index(trigger, partition)  # It may settle now.
        if is_event and history.unfinished and name not in outputs.published:
            outputs.published += (name,)
            history.outputs = outputs
            trigger.changed(partition)
