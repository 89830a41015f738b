"""What a partition waits for, or why it does not, in one sentence."""

from __future__ import annotations

from streamer.definitions.conditions import SCHEDULE
from streamer.engine import readiness
from streamer.engine.explain_status import state_of
from streamer.engine.explanation import Branch, Hold, Operand
from streamer.engine.inputs.ticks import overdue_tick, ticks_wait
from streamer.engine.state import Partition
from streamer.engine.trigger import TriggerState
from streamer.times import iso

_LISTED_NEEDS = 8


def summary_of(trigger: TriggerState, partition: Partition, condition: Branch | Operand, holds: list[Hold]) -> str:
    state, plan = state_of(partition), trigger.plan
    if state == "held":
        return f"ready, but held back: {'; '.join(hold['message'] for hold in holds) or 'earlier partitions go first'}"
    if plan.manual:
        return "manual: only `triggers fire` and `triggers backfill` start it"
    if partition.key and plan.is_before_first(partition.key):
        return f"before first_partition, {plan.first_partition}, so it never opens"
    if partition.key in trigger.ahead:
        return f"its period has not ended; it will need {_needs(condition)}"
    history = partition.history
    if state == "idle" and history and history.status == "skipped":
        return "skipped: there is nothing new for it"
    if state == "idle" and history and history.by_hand and history.by_hand.is_done:
        return history.message or "done by hand"
    if state == "idle" and partition.known and not condition["met"]:
        return f"it holds only history; to run, it needs {_needs(condition)}"
    if state == "idle" and partition.known and not partition.has_run:
        or_backfill = ", and so does `triggers backfill --missing`" if plan.partitioned else ""
        return f"its inputs exist, but none is news; a new event runs it{or_backfill}"
    if state == "idle" and partition.known:
        return "its inputs exist, and it has been run by hand; a new event runs it again"
    if state == "fired" and (plan.partitioned or trigger.remembers):
        return _after_firing(trigger, partition, condition)
    if ticks_wait(trigger) and (tick := overdue_tick(trigger)) is not None:
        return f"paused, so the tick of {iso(tick)} waits"
    if condition["met"] and partition.doubts:
        return f"all its news is in doubt: {', '.join(partition.waiting)}"
    return f"{'overdue, still waiting' if state == 'overdue' else 'waiting'} for {_needs(condition)}"


def _after_firing(trigger: TriggerState, partition: Partition, condition: Branch | Operand) -> str:
    if readiness.is_closed(trigger, partition):
        again = "later events are ignored"
    elif trigger.plan.on_repeat == "rearm":
        again = "it runs again once the whole condition is met afresh"
    else:
        again = "a new event runs it again" if condition["met"] else f"it runs again after {_needs(condition)}"
    revision = f" (revision {partition.revision})" if partition.revision else ""
    return f"fired {f'at {iso(partition.fired_at)}' if partition.fired_at else 'over 30 days ago'}{revision}; {again}"


def _needs(node: Branch | Operand, nested: bool = False) -> str:
    if "operand" in node:
        run_id = next((each["run_id"] for each in node["doubts"]), None)
        return _amount(node) + (f" (in doubt: {run_id or 'a run'} did not succeed)" if node["doubts"] else "")
    unmet = [child for child in node["children"] if not child["met"]]
    parts = [_needs(child, nested or len(unmet) > 1) for child in unmet[:_LISTED_NEEDS]]
    if len(unmet) > len(parts):
        parts.append(f"{len(unmet) - len(parts):,} more")
    if node["operator"] == "of":
        have = len(node["children"]) - len(unmet)
        return f"{node['needed'] - have:,}{' more' if have else ''} of ({', '.join(parts)})"
    text = (" and " if node["operator"] == "&" else " or ").join(parts)
    return f"({text})" if nested and len(parts) > 1 else text


def _amount(node: Operand) -> str:
    members, completeness = node["members"], node["completeness"]
    if completeness and completeness["needed"] and not completeness["met"]:
        so_far = f"it is through {through}" if (through := completeness["through"]) else "nobody has said how far it is"
        return f"{node['operand']} to be complete through {completeness['needed']} ({so_far})"
    if members and members["present"]:
        return f"{members['needed'] - members['present']:,} more of {node['operand']}"
    if node["needed_events"] and 0 < node["events"] < node["needed_events"]:
        return f"{node['needed_events'] - node['events']:,} more of {node['operand']}"
    return "the schedule's tick" if node["operand"] == SCHEDULE else node["operand"]
