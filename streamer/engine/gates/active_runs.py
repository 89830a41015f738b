"""`max_active_runs`: no new run while so many are unfinished."""

from __future__ import annotations

from streamer.definitions.plan import Plan
from streamer.engine.state import Partition
from streamer.engine.trigger import Held, TriggerState
from streamer.wording import counted


class ActiveRuns:
    per_partition = False

    def applies(self, plan: Plan) -> bool:
        return plan.max_active_runs is not None

    def hold(self, trigger: TriggerState, partition: Partition) -> Held | None:
        if (count := len(trigger.runs.active)) < (trigger.plan.max_active_runs or 0):
            return None
        why = "not reported finished, and max_active_runs allows no more"
        return Held("max_active_runs", None, lambda: f"{counted(count, 'run')} {why}")
