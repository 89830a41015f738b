"""`pool`: a run needs a slot, which the router grants. `links` asks for one once the other gates are open."""

from __future__ import annotations

from streamer.definitions.plan import Plan
from streamer.engine.state import Partition
from streamer.engine.trigger import Held, TriggerState
from streamer.messages import keys


class Pool:
    per_partition = False

    def applies(self, plan: Plan) -> bool:
        return plan.pool is not None

    def hold(self, trigger: TriggerState, partition: Partition) -> Held | None:
        if keys.TICKET not in trigger.shelves or trigger.granted_ticket():
            return None
        and_runner = ", and for a runner that has room" if trigger.links.has_runners else ""
        return Held("pool", None, lambda: f"waiting for a slot of the pool {trigger.plan.pool}{and_runner}")
