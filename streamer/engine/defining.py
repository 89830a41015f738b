"""Giving a trigger its first definition, or a new one."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.plan import Plan
from streamer.engine import links
from streamer.engine.backfills import cancel_backfills
from streamer.engine.failures import follow_unfinished
from streamer.engine.gates import GATES
from streamer.engine.inputs import inputs_of
from streamer.engine.inputs.complete import CompleteInput
from streamer.engine.inputs.ticks import follow_schedule, has_same_keys
from streamer.engine.operand_changes import OperandChanges, operand_changes
from streamer.engine.partition.transitions import reorder_queue
from streamer.engine.runs import end_run
from streamer.engine.sla import follow_sla
from streamer.engine.sweeps import start_sweep
from streamer.engine.trigger import TriggerState
from streamer.messages import keys
from streamer.messages.records import RoutedDefinition


def assemble(trigger: TriggerState) -> None:
    """Give it the parts that its plan asks for."""
    plan = trigger.plan
    trigger.inputs = inputs_of(trigger)
    trigger.particular_inputs = tuple(each for each in trigger.inputs.values() if not each.is_plain)
    trigger.complete_inputs = tuple(each for each in trigger.inputs.values() if isinstance(each, CompleteInput))
    trigger.gates = tuple(gate for gate in GATES if gate.applies(plan) and not gate.per_partition)
    trigger.partition_gates = tuple(gate for gate in GATES if gate.applies(plan) and gate.per_partition)
    trigger.remembers = plan.on_repeat != "rearm"  # Under `ignore` that matters after a retraction.
    trigger.has_offsets = any(each.shifted for each in plan.operands.values())
    has_timers = plan.deadline or trigger.has_offsets or any(each.expire_after for each in plan.operands.values())
    trigger.waits_for_ever = not has_timers
    trigger.links.stirred = set() if plan.builds_on or plan.pool or trigger.watched_for else None
    trigger.is_linked = plan.wait_for_upstream or trigger.links.stirred is not None
    trigger.fires_at_once = not (plan.pool or plan.wait_for_upstream or plan.builds_on or plan.max_partitions)


def redefine(trigger: TriggerState, plan: Plan, definition: RoutedDefinition, revision_id: str) -> OperandChanges:
    old, trigger.plan = trigger.plan, plan
    if plan.name != trigger.name:
        trigger.former_names = [*trigger.former_names, {"name": trigger.name, "runs": trigger.runs.count}]
        trigger.name = plan.name
    if trigger.lineage.partition("/")[0] != definition["lineage"].partition("/")[0]:
        links.forget_upstream(trigger)
    trigger.sources, trigger.renames, trigger.makes = definition["sources"], definition["renames"], definition["makes"]
    trigger.watched_for, trigger.lineage = definition["watched_for"], definition["lineage"]
    changes = operand_changes(old, plan, trigger.renames)
    _carry_over(trigger, changes.dropped, changes.renamed)
    streaks = trigger.ignored.streaks.items()
    trigger.ignored.streaks = {
        name: each for name, each in streaks if old.operands.get(name) == plan.operands.get(name)
    }
    if not follow_schedule(trigger, old) and old.schedule:
        changes.dropped.add(SCHEDULE)
    has_other_ticks = old.schedule and plan.schedule and old.schedule.identity != plan.schedule.identity
    if has_other_ticks or SCHEDULE in changes.dropped | changes.remapped:
        cancel_backfills(trigger, "the schedule changed", lambda each: each["selects"] == "tick")
    has_same_periods = _partitioning(old) == _partitioning(plan)
    if not has_same_periods:
        cancel_backfills(trigger, "the partitions changed", lambda each: each["selects"] != "tick")
    if not (plan.waits_for_runs or trigger.watched_for):
        forget_runs(trigger)
    (links.repeat_tickets if old.pool == plan.pool else links.free_tickets)(trigger)
    follow_sla(trigger, old if has_same_periods or has_same_keys(old, plan) else None)
    follow_unfinished(trigger, old)
    reorder_queue(trigger)
    trigger.ahead.clear()
    start_sweep(trigger, "define", revision_id, changes, old.document, _concerns_settled(old, plan, changes))
    return changes


def _concerns_settled(old: Plan, new: Plan, changes: OperandChanges) -> bool:
    """Most edits leave the settled partitions as they are, and there may be millions."""
    has_changed = changes.dropped or changes.renamed or changes.remapped or changes.refiltered
    was_complete = {changes.renamed.get(name, name) for name, each in old.operands.items() if each.complete}
    is_newly_complete = any(each.complete and name not in was_complete for name, each in new.operands.items())
    return bool(has_changed or is_newly_complete) or any(
        getattr(old, name) != getattr(new, name) for name in ("partitioned", "first_start", "retention")
    )


def _partitioning(plan: Plan) -> object:
    return plan.timeline.periods.identity if plan.timeline else plan.partitioned


def _carry_over(trigger: TriggerState, dropped: Collection[str], renamed: Mapping[str, str]) -> None:
    """What the trigger itself keeps by operand."""
    first_names = {**trigger.first_names, **{new: trigger.first_names.get(old, old) for old, new in renamed.items()}}
    trigger.first_names = {name: first for name, first in first_names.items() if name in trigger.plan.operands}
    for name, latest in list(trigger.shelf(keys.LATEST).items()):
        if name in dropped or name in renamed:
            trigger.shelve(keys.LATEST, name, None)
        if (
            name not in dropped
            and latest["doubts"]
            and trigger.plan.operands[renamed.get(name, name)].use_after_failure
        ):
            latest = {**latest, "doubts": ()}
            trigger.shelve(keys.LATEST, renamed.get(name, name), latest)
        if name in renamed:
            trigger.shelve(keys.LATEST, renamed[name], latest)
        elif name in dropped and latest["event"]:
            trigger.notify("expired", None, f"Dropped because the definition changed: the latest event of {name}")


def forget_runs(trigger: TriggerState) -> None:
    for run_id in list(trigger.runs.active):
        end_run(trigger, run_id)
