"""Instructions to a trigger that exists: new definitions, commands and finished runs."""

from __future__ import annotations

from streamer.definitions.plan import SCHEDULE, Operand, Plan
from streamer.engine.firing import emit_run
from streamer.engine.settling import index
from streamer.engine.state import TriggerState, counted
from streamer.engine.sweeps import start_sweep
from streamer.engine.ticks import cancel_backfills
from streamer.messages.formats import Record

_QUEUED_BACKFILLS = 100  # They share one record.


def redefine(trigger: TriggerState, plan: Plan, revision_id: str) -> None:
    old, now = trigger.plan, trigger.context.now
    dropped = {name for name, operand in old.operands.items() if _counts_otherwise(operand, plan.operands.get(name))}
    trigger.plan = plan
    if plan.schedule is None or old.schedule is None or plan.schedule.identity != old.schedule.identity:
        dropped.add(SCHEDULE)
        trigger.next_tick, trigger.tick_chosen = plan.schedule.tick_after(now) if plan.schedule else None, False
    else:
        # The end date may have moved either way.
        trigger.next_tick = plan.schedule.tick_after(now if trigger.next_tick is None else trigger.next_tick - 1)
    if SCHEDULE in dropped:
        cancel_backfills(trigger, "the schedule changed")
    if not plan.max_active_runs:
        _forget_runs(trigger)
    start_sweep(trigger, "define", revision_id, dropped)


def _counts_otherwise(old: Operand, new: Operand | None) -> bool:
    return new is None or (old.mapper and old.mapper.identity) != (new.mapper and new.mapper.identity)


def _forget_runs(trigger: TriggerState) -> None:
    for run_id in list(trigger.active):
        trigger.end_run(run_id)


def _remove(trigger: TriggerState, instruction: Record) -> None:
    cancel_backfills(trigger, "the trigger was removed")
    _forget_runs(trigger)
    start_sweep(trigger, "remove", instruction["id"])


def _finish(trigger: TriggerState, instruction: Record) -> None:
    trigger.end_run(instruction["id"])


def _pause(trigger: TriggerState, command: Record) -> None:
    if trigger.paused_at is not None:
        trigger.acknowledge(command["id"], f"{trigger.name} was paused already.")
        return
    trigger.paused_at = trigger.context.now
    trigger.changed()
    trigger.acknowledge(command["id"], f"Paused {trigger.name}. Its events are still counted.")


def _resume(trigger: TriggerState, command: Record) -> None:
    was_paused = trigger.paused_at is not None
    if was_paused:
        trigger.paused_at, trigger.resumed_at = None, trigger.context.now
        trigger.changed()
    if command["drop"]:
        _discard_pending(trigger, "what waited was dropped")
        start_sweep(trigger, "drop", command["id"])
        return
    if was_paused and trigger.plan.deadline_after is not None:
        for readiness in trigger.waiting.values():
            index(trigger, readiness)
    trigger.acknowledge(command["id"], f"Resumed {trigger.name}." if was_paused else f"{trigger.name} was not paused.")


def _fire(trigger: TriggerState, command: Record) -> None:
    run_id = emit_run(trigger, "manual", command["partition_key"], logical_date=command["logical_date"])
    trigger.acknowledge(command["id"], f"Fired {run_id}.", run_id=run_id)


def _backfill(trigger: TriggerState, command: Record) -> None:
    if trigger.plan.schedule is None:
        trigger.acknowledge(command["id"], f"{trigger.name} has no schedule, so no ticks to backfill.", done=False)
    elif len(trigger.backfills) >= _QUEUED_BACKFILLS:
        trigger.acknowledge(command["id"], f"{trigger.name} has {_QUEUED_BACKFILLS} backfills queued.", done=False)
    else:
        progress = {"after": None, "position": 0, "last_key": None, "fired": 0}
        trigger.backfills.append({"id": command["id"], "start": command["start"], "end": command["end"], **progress})
        trigger.changed()


def _clear(trigger: TriggerState, command: Record) -> None:
    key = command["partition_key"]
    if key is None:
        _discard_pending(trigger, "the trigger was cleared")
        start_sweep(trigger, "clear", command["id"])
    elif readiness := trigger.find(key):
        discarded = counted(readiness.waiting_events(), "event")
        trigger.forget(readiness)
        trigger.acknowledge(command["id"], f"Cleared {trigger.name} [{key}], discarding {discarded}.")
    else:
        trigger.acknowledge(command["id"], f"{trigger.name} has no partition {key} to clear.", done=False)


def _discard_pending(trigger: TriggerState, why: str) -> None:
    cancel_backfills(trigger, why)
    schedule, now = trigger.plan.schedule, trigger.context.now
    if schedule and trigger.next_tick is not None and trigger.next_tick <= now:
        trigger.next_tick, trigger.tick_chosen = schedule.tick_after(now), False


ACTIONS = {
    "remove": _remove,
    "finish": _finish,
    "pause": _pause,
    "resume": _resume,
    "fire": _fire,
    "backfill": _backfill,
    "clear": _clear,
}
