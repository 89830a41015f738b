"""A pause holds every run, while events are still counted."""

from __future__ import annotations

from streamer import times
from streamer.definitions.plan import Plan
from streamer.engine.faults import SET_ASIDE
from streamer.engine.state import Partition
from streamer.engine.trigger import Held, TriggerState


class Pause:
    per_partition = False

    def applies(self, plan: Plan) -> bool:
        return True

    def hold(self, trigger: TriggerState, partition: Partition) -> Held | None:
        if (since := trigger.paused_at) is None:
            return None
        if trigger.faults.set_aside:
            return Held(
                "set_aside", None, lambda: f"set aside since {times.iso(trigger.faults.failed_at[-1])}: {SET_ASIDE}"
            )
        return Held("paused", None, lambda: f"paused since {times.iso(since)}{trigger.paused_by or ''}")
