"""`cooldown`: the least time between two runs."""

from __future__ import annotations

from streamer import times
from streamer.definitions.plan import Plan
from streamer.engine.state import Partition
from streamer.engine.trigger import Held, TriggerState


class Cooldown:
    per_partition = False

    def applies(self, plan: Plan) -> bool:
        return plan.cooldown is not None

    def hold(self, trigger: TriggerState, partition: Partition) -> Held | None:
        cooldown, last_run = trigger.plan.cooldown or 0, trigger.runs.last
        if last_run is None or (until := last_run["fired_at"] + cooldown) <= trigger.context.now:
            return None
        return Held(
            "cooldown", until, lambda: f"cooldown of {times.format_duration(cooldown)} until {times.iso(until)}"
        )
