"""Runners do a partition's runs one at a time. In a pool, the next one would hold a slot only to wait."""

from __future__ import annotations

from streamer.definitions.plan import Plan
from streamer.engine.state import Partition
from streamer.engine.trigger import Held, TriggerState


def must_wait_its_turn(trigger: TriggerState, key: str | None) -> bool:
    links = trigger.links
    return links.has_runners and trigger.plan.pool is not None and (key or "") in links.running


class SamePartition:
    per_partition = True

    def applies(self, plan: Plan) -> bool:
        return plan.pool is not None

    def hold(self, trigger: TriggerState, partition: Partition) -> Held | None:
        if not partition.ready_order or not must_wait_its_turn(trigger, partition.key):
            return None
        why = f"its earlier run is unfinished, so it leaves the slots of the pool {trigger.plan.pool} to others"
        return Held("earlier_run", None, lambda: why)
