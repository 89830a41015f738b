"""A trigger whose history is still coming cannot yet judge its news."""

from __future__ import annotations

from streamer.definitions.plan import Plan
from streamer.engine.state import Partition
from streamer.engine.trigger import Held, TriggerState


class Recalling:
    per_partition = False

    def applies(self, plan: Plan) -> bool:
        return True

    def hold(self, trigger: TriggerState, partition: Partition) -> Held | None:
        if (recall := trigger.recall) is None:
            return None
        so_far = f", and has got to {recall['after']}" if recall["after"] else ""
        return Held("history", None, lambda: f"it is taking the history of {recall['operands'][0]}{so_far}")
