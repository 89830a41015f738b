"""Instructions to a trigger: definitions, commands, and what the router passes on."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from hashlib import blake2b

from streamer import limits
from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.plan import Plan
from streamer.engine import links
from streamer.engine.backfills import cancel_backfill, cancel_backfills, queue_backfill
from streamer.engine.gates import GATES
from streamer.engine.inputs import inputs_of
from streamer.engine.inputs.ticks import follow_schedule, go_on_after, overdue_tick
from streamer.engine.partition.transitions import forget
from streamer.engine.reports import take_report
from streamer.engine.requests import cancel_requests, fire_by_hand, queue_rerun
from streamer.engine.retractions import retract
from streamer.engine.runs import end_run
from streamer.engine.sla import follow_sla
from streamer.engine.sweeps import start_sweep
from streamer.engine.trigger import Asker, TriggerState
from streamer.messages import control, keys
from streamer.messages.records import Instruction, RoutedDefinition
from streamer.wording import counted


def assemble(trigger: TriggerState) -> None:
    """Give it the parts that its plan asks for."""
    plan = trigger.plan
    trigger.inputs = inputs_of(trigger)
    trigger.particular_inputs = tuple(each for each in trigger.inputs.values() if not each.is_plain)
    trigger.gates = tuple(gate for gate in GATES if gate.applies(plan) and not gate.per_partition)
    trigger.partition_gates = tuple(gate for gate in GATES if gate.applies(plan) and gate.per_partition)
    trigger.remembers = plan.on_repeat == "refire"
    trigger.has_offsets = any(each.shifted for each in plan.operands.values())
    has_timers = plan.deadline or trigger.has_offsets or any(each.expire_after for each in plan.operands.values())
    trigger.waits_for_ever = not has_timers
    trigger.links.stirred = set() if plan.builds_on or trigger.watched_for else None
    trigger.is_linked = bool(plan.pool or plan.wait_for_upstream or trigger.links.stirred is not None)
    trigger.fires_at_once = not (plan.pool or plan.wait_for_upstream or plan.builds_on or plan.max_partitions)


def operand_changes(old: Plan, new: Plan, renames: Mapping[str, str]) -> tuple[set[str], dict[str, str]]:
    """The old operands whose events no longer count, and the new names of those that do."""
    renamed = {
        former: name
        for name, former in renames.items()
        if former in old.operands and former not in new.operands and name in new.operands.keys() - old.operands.keys()
    }
    successors = {name: new.operands.get(renamed.get(name, name)) for name in old.operands}
    dropped = {
        name for name, each in successors.items() if each is None or each.identity != old.operands[name].identity
    }
    return dropped, {former: name for former, name in renamed.items() if former not in dropped}


def redefine(trigger: TriggerState, plan: Plan, definition: RoutedDefinition, revision_id: str) -> None:
    old, trigger.plan = trigger.plan, plan
    if trigger.lineage.partition("/")[0] != definition["lineage"].partition("/")[0]:
        links.forget_upstream(trigger)
    trigger.sources, trigger.renames = definition["sources"], definition["renames"]
    trigger.watched_for, trigger.lineage = definition["watched_for"], definition["lineage"]
    dropped, renamed = operand_changes(old, plan, trigger.renames)
    _carry_over(trigger, dropped, renamed)
    trigger.ignored.streaks = {
        name: streak
        for name, streak in trigger.ignored.streaks.items()
        if old.operands.get(name) == plan.operands.get(name)
    }
    if not follow_schedule(trigger, old):
        dropped.add(SCHEDULE)
    if SCHEDULE in dropped:
        cancel_backfills(trigger, "the schedule changed", lambda each: each["selects"] == "tick")
    if _partitioning(old) != _partitioning(plan):
        cancel_backfills(trigger, "the partitions changed", lambda each: each["selects"] != "tick")
    if not (plan.waits_for_runs or trigger.watched_for):
        _forget_runs(trigger)
    (links.repeat_tickets if old.pool == plan.pool else links.free_tickets)(trigger)
    follow_sla(trigger, old if _partitioning(old) == _partitioning(plan) else None)
    trigger.ahead.clear()
    start_sweep(trigger, "define", revision_id, dropped, renamed)


def _partitioning(plan: Plan) -> object:
    return plan.timeline.periods.identity if plan.timeline else plan.partitioned


def _carry_over(trigger: TriggerState, dropped: Collection[str], renamed: Mapping[str, str]) -> None:
    """What the trigger itself keeps by operand."""
    first_names = {**trigger.first_names, **{new: trigger.first_names.get(old, old) for old, new in renamed.items()}}
    trigger.first_names = {name: first for name, first in first_names.items() if name in trigger.plan.operands}
    for name, latest in list(trigger.shelf(keys.LATEST).items()):
        if name in dropped or name in renamed:
            trigger.shelve(keys.LATEST, name, None)
        if name in renamed:
            trigger.shelve(keys.LATEST, renamed[name], latest)
        elif name in dropped and latest["event"]:
            trigger.notify("expired", None, f"Dropped because the definition changed: the latest event of {name}")


def _forget_runs(trigger: TriggerState) -> None:
    for run_id in list(trigger.runs.active):
        end_run(trigger, run_id)


def _remove(trigger: TriggerState, instruction: Instruction) -> None:
    cancel_requests(trigger, "the trigger was removed")
    _forget_runs(trigger)
    links.free_tickets(trigger)
    for word in keys.SHELVES:
        trigger.empty_shelf(word)
    start_sweep(trigger, "remove", instruction["id"])


def obey(trigger: TriggerState, instruction: Instruction) -> None:
    if instruction["action"] in control.ACTIONS:
        digest = blake2b(instruction["id"].encode(), digest_size=limits.ID_DIGEST_BYTES).digest()
        if digest in (earlier := trigger.commands or b""):
            trigger.acknowledge(instruction["id"], "This command was received before, so it changes nothing now.")
            return
        trigger.commands = (earlier + digest)[-limits.REMEMBERED_COMMANDS * limits.ID_DIGEST_BYTES :]
        trigger.changed()
    ACTIONS[instruction["action"]](trigger, instruction)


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
    elif was_paused and trigger.plan.deadline:
        start_sweep(trigger, "resume", command["id"])
    trigger.acknowledge(command["id"], f"Resumed {trigger.name}." if was_paused else f"{trigger.name} was not paused.")


def _clear(trigger: TriggerState, command: Instruction) -> None:
    key = command["partition_key"]
    if key is None:
        _discard_pending(trigger, "the trigger was cleared")
        trigger.empty_shelf(keys.LATEST)
        start_sweep(trigger, "clear", command["id"])
    elif partition := trigger.find(key):
        discarded = counted(partition.waiting_events(), "event")
        forget(trigger, partition)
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
    "retract": retract,
    # The router's own
    "remove": _remove,
    "finish": take_report,
    "start": take_report,
    "grant": links.take_grant,
    "busy": links.take_busy,
    "idle": links.take_idle,
    "echo": links.take_echo,
}
