"""`triggers mark`: a partition's work was done, or found to be nothing, with no run."""

from __future__ import annotations

from streamer.engine.doubts import lift_doubts
from streamer.engine.history import note_success, set_status
from streamer.engine.partition.knowledge import skip
from streamer.engine.partition.transitions import consume_by_hand, settle
from streamer.engine.partition.waking import history_of
from streamer.engine.sla import note_succeeded
from streamer.engine.state import UNPARTITIONED, ByHand
from streamer.engine.trigger import Asker, TriggerState
from streamer.messages.records import Instruction
from streamer.messages.statuses import SUCCEEDED
from streamer.wording import counted


def mark_done(trigger: TriggerState, command: Instruction) -> None:
    key = command["partition_key"] or UNPARTITIONED
    if bool(key) != trigger.plan.partitioned or trigger.plan.is_before_first(key):
        trigger.acknowledge(command["id"], f"{trigger.name} has no such partition.", done=False)
        return
    partition, history = history_of(trigger, key)
    events = partition.waiting_events()
    consume_by_hand(trigger, partition)
    # No run is its latest any more, so what an unfinished one reports does not undo this.
    history.run, history.earlier, history.retracted = 0, None, False
    history.by_hand = history.by_hand or ByHand()
    history.by_hand.is_done = True
    note_success(trigger, history)
    if command["skipped"]:
        skip(trigger, partition)
    else:
        set_status(trigger, history, SUCCEEDED, Asker.of(command).said("done"))
        for outlet in trigger.plan.outlets:
            trigger.note("publish", f"done-{command['id']}"[-200:], asset=outlet, partition_key=key or None)
    # The outlets go first, or a reader would fire once on the old data and again on the new.
    lift_doubts(trigger, key, history)
    if trigger.plan.sla:
        note_succeeded(trigger, [key])
    settle(trigger, partition)
    what = f"{trigger.name}{f' [{key}]' if key else ''} as {'skipped' if command['skipped'] else 'done'}"
    trigger.acknowledge(command["id"], f"Marked {what}, consuming {counted(events, 'event')}.")
