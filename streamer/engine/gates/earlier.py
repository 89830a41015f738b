"""A trigger that waits for its own outlet runs its partitions in order of time, so that each is rerun only once."""

from __future__ import annotations

from streamer.definitions.plan import Plan
from streamer.engine.state import Partition
from streamer.engine.trigger import Held, TriggerState


def earlier_at_work(trigger: TriggerState, key: str) -> str | None:
    """The first partition with the same other segments that is ready or unfinished, if it is earlier."""
    timeline = trigger.plan.timeline
    if not trigger.links.lines or timeline is None or (start := timeline.start_of(key)) is None:
        return None
    line = trigger.links.lines.get(timeline.line_of(key))
    return line[0][1] if line and line[0][0] < start else None


class EarlierPartitions:
    per_partition = True

    def applies(self, plan: Plan) -> bool:
        return bool(plan.builds_on)

    def hold(self, trigger: TriggerState, partition: Partition) -> Held | None:
        if not partition.ready_order or (earlier := earlier_at_work(trigger, partition.key)) is None:
            return None
        doing = "has an unfinished run" if earlier in trigger.links.running else "is ready"
        return Held("earlier_partition", None, lambda: f"it builds on earlier partitions, and {earlier} {doing}")
