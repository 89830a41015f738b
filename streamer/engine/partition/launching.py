"""Runs that come from the queue or from a request, and may be for several partitions."""

from __future__ import annotations

from streamer.engine import readiness
from streamer.engine.gates.upstream import warn_if_given_up
from streamer.engine.history import note_run
from streamer.engine.partition.transitions import consume, drop_if_closed, settle
from streamer.engine.partition.waking import history_of
from streamer.engine.runs import emit_run, has_room, merged
from streamer.engine.state import UNPARTITIONED, Partition
from streamer.engine.trigger import Draft, TriggerState


def fire_queue(trigger: TriggerState) -> None:
    """One run for the first in the queue or, under `max_partitions`, for the first few."""
    partitions, drafts = list[Partition](), list[Draft]()
    while len(drafts) < (trigger.plan.max_partitions or 1) and has_room(drafts):
        partition = readiness.first_in_queue(trigger)
        if partition is None or (
            drafts and trigger.plan.wait_for_upstream and partition.ready_order > trigger.links.probed
        ):
            break
        if trigger.plan.wait_for_upstream:
            warn_if_given_up(trigger, partition)
        partitions.append(partition)
        drafts.append(consume(trigger, partition))
    launch(trigger, merged(drafts))
    for partition in partitions:
        drop_if_closed(trigger, partition)
        settle(trigger, partition)


def launch(trigger: TriggerState, run: Draft) -> str:
    """Emit a run, and follow it in the history of each of its partitions."""
    run_id, keys = emit_run(trigger, run), run.keys or (run.key or UNPARTITIONED,)
    if bool(keys[0]) == trigger.plan.partitioned:  # One that was fired by hand may be for none.
        runs = trigger.runs
        runs.unfinished[runs.count], runs.pending[runs.count] = keys, trigger.context.now
        for key in keys:
            note_run(trigger, key, history_of(trigger, key)[1])
    return run_id
