"""Instructions to a trigger: commands, and what the router passes on."""

from __future__ import annotations

from collections.abc import Callable

from streamer.engine import links
from streamer.engine.backfills import cancel_backfill, queue_backfill
from streamer.engine.by_hand import mark_done
from streamer.engine.completeness import note_missed_events
from streamer.engine.defining import forget_runs
from streamer.engine.inputs.ticks import go_on_after, overdue_tick
from streamer.engine.operand_changes import operand_changes
from streamer.engine.partition.discarding import clear_partition
from streamer.engine.partition.waking import wake
from streamer.engine.recalling import end_piece, start_recall
from streamer.engine.reports import take_report
from streamer.engine.requests import cancel_requests, cancel_rerun, fire_by_hand, queue_rerun
from streamer.engine.retractions import retract
from streamer.engine.seen_ids import with_command
from streamer.engine.sweeps import start_sweep
from streamer.engine.trigger import Asker, TriggerState
from streamer.messages import control, keys
from streamer.messages.records import Instruction
from streamer.wording import counted


def _remove(trigger: TriggerState, instruction: Instruction) -> None:
    cancel_requests(trigger, "the trigger was removed")
    forget_runs(trigger)
    trigger.recall = None
    links.free_tickets(trigger)
    for word in keys.SHELVES:
        trigger.empty_shelf(word)
    start_sweep(trigger, "remove", instruction["id"])


def obey(trigger: TriggerState, instruction: Instruction) -> None:
    if instruction["action"] in control.ACTIONS:
        if (commands := with_command(trigger.commands or b"", instruction["id"])) is None:
            trigger.acknowledge(instruction["id"], "This command was received before, so it changes nothing now.")
            return
        trigger.commands = commands
        trigger.changed()
    ACTIONS[instruction["action"]](trigger, instruction)


def _withdraw(trigger: TriggerState, early: Instruction) -> None:
    """A cancellation that the router has read ahead to. It comes again in its own place, where it finds nothing.

    `operands` has the id of a request that follows at once. With no `target`, it cancels all of the trigger's requests.
    """
    id, target, why = early["id"], early["target"], Asker.of(early).said("it was cancelled")
    if with_command(trigger.commands or b"", id) is None:
        return
    for request in early["operands"]:
        if commands := with_command(trigger.commands or b"", request):  # It is then taken for a repeat.
            trigger.commands = commands
            trigger.changed()
            trigger.acknowledge(request, f"Nothing was fired: {why} before a worker took it.", done=False)
            if target:
                what = "backfill" if target == request else f"rerun of {target}"
                trigger.acknowledge(id, f"Cancelled the {what} before it fired anything.")
    if target is None:
        cancel_requests(trigger, why)
    elif target in trigger.shelf(keys.RERUN):
        cancel_rerun(trigger, early)
    elif any(each["id"] == target for each in trigger.backfills):
        cancel_backfill(trigger, early)


def _pause(trigger: TriggerState, command: Instruction) -> None:
    if trigger.paused_at is not None:
        trigger.acknowledge(command["id"], f"{trigger.name} was paused already.")
        return
    trigger.paused_at, trigger.paused_by = trigger.context.now, Asker.of(command).said("") or None
    trigger.changed()
    trigger.acknowledge(command["id"], f"Paused {trigger.name}. Its events are still counted.")


def _resume(trigger: TriggerState, command: Instruction) -> None:
    was_paused = trigger.paused_at is not None
    if was_paused:
        trigger.paused_at, trigger.paused_by, trigger.resumed_at = None, None, trigger.context.now
        trigger.changed()
    if command["drop"]:
        _discard_pending(trigger, "what waited was dropped")
        start_sweep(trigger, "drop", command["id"])
        return
    if trigger.faults.set_aside:
        start_sweep(trigger, "define", command["id"])
        start_recall(trigger, operand_changes(trigger.plan, trigger.plan, {}), ())
    elif was_paused and trigger.plan.deadline:
        start_sweep(trigger, "resume", command["id"])
    trigger.acknowledge(command["id"], f"Resumed {trigger.name}." if was_paused else f"{trigger.name} was not paused.")


def _clear(trigger: TriggerState, command: Instruction) -> None:
    key = command["partition_key"]
    if key is None:
        _discard_pending(trigger, "the trigger was cleared")
        trigger.empty_shelf(keys.LATEST)
        if trigger.recall:
            note_missed_events(trigger)
        trigger.recall = None
        # A settled partition has to leave word that its period had data.
        start_sweep(trigger, "clear", command["id"], is_deep=bool(trigger.complete_inputs))
    elif partition := wake(trigger, key):
        discarded = counted(partition.waiting_events(), "event")
        clear_partition(trigger, partition)
        trigger.acknowledge(command["id"], f"Cleared {trigger.name} [{key}], discarding {discarded}.")
    else:
        trigger.acknowledge(command["id"], f"{trigger.name} has no partition {key} to clear.", done=False)


def _discard_pending(trigger: TriggerState, why: str) -> None:
    cancel_requests(trigger, why)
    if overdue_tick(trigger) is not None:
        go_on_after(trigger, trigger.context.now)


ACTIONS: dict[str, Callable[[TriggerState, Instruction], None]] = {
    "pause": _pause,
    "resume": _resume,
    "fire": fire_by_hand,
    "backfill": queue_backfill,
    "cancel_backfill": cancel_backfill,
    "clear": _clear,
    "rerun": queue_rerun,
    "cancel_rerun": cancel_rerun,
    "retract": retract,
    "done": mark_done,
    # The router's own
    "remove": _remove,
    "withdraw": _withdraw,
    "finish": take_report,
    "start": take_report,
    "grant": links.take_grant,
    "runners": links.take_runners,
    "busy": links.take_busy,
    "idle": links.take_idle,
    "recalled": end_piece,
    "echo": links.take_echo,
}
