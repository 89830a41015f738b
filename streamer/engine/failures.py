"""`failure_outlets`: events for a run that fails or times out, whoever reported that.

The run is followed in a record of its own, which goes with its first end. So each failure is published once, though a
run that has timed out may yet be reported, and a partition's history may have let it go.
"""

from __future__ import annotations

from collections.abc import Sequence

from streamer import times
from streamer.definitions.plan import Plan
from streamer.engine.trigger import TriggerState
from streamer.messages import keys
from streamer.messages.outputs import outlet_ids
from streamer.messages.statuses import FAILURES, TIMED_OUT

_FOLLOWED_FOR = 30 * times.DAY  # Or a consumer that reports nothing would cost ever more memory.
_DROPPED_A_RUN = 2
_FOLLOWED_AT_A_CHANGE = 20_000  # They are written in one transaction.


def follow_run(trigger: TriggerState, number: int, partition_keys: Sequence[str]) -> None:
    now = trigger.context.now
    for _ in range(_DROPPED_A_RUN):
        oldest = next(iter(trigger.shelf(keys.FOLLOWED).items()), None)
        if oldest and oldest[1]["fired_at"] + _FOLLOWED_FOR <= now and oldest[0] not in trigger.runs.active:
            trigger.shelve(keys.FOLLOWED, oldest[0], None)
    listed = list(filter(None, partition_keys))
    trigger.shelve(keys.FOLLOWED, trigger.run_id(number), {"order": number, "fired_at": now, "partition_keys": listed})


def follow_unfinished(trigger: TriggerState, old: Plan) -> None:
    """After a new definition, since `failure_outlets` also holds for the runs that are under way."""
    if not trigger.plan.failure_outlets:
        trigger.empty_shelf(keys.FOLLOWED)
    elif not old.failure_outlets:
        for number, its_keys in sorted(trigger.runs.unfinished.items())[-_FOLLOWED_AT_A_CHANGE:]:
            partition = trigger.find(min(its_keys))
            history = partition and partition.history
            if not (history and (history.run, history.status) == (number, TIMED_OUT)):
                follow_run(trigger, number, sorted(its_keys))


def note_end(trigger: TriggerState, run_id: str, status: str, message: str) -> None:
    if (run := trigger.shelf(keys.FOLLOWED).get(run_id)) is None:
        return
    trigger.shelve(keys.FOLLOWED, run_id, None)
    for asset in trigger.plan.failure_outlets if status in FAILURES else ():
        for id, key in outlet_ids(run_id, run["partition_keys"]):
            trigger.note("failed", id, asset=asset, partition_key=key, target=run_id, reason=message or None)
