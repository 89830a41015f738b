"""Why a trigger has or has not fired, as plain JSON data."""

from __future__ import annotations

from streamer import times
from streamer.definitions.conditions import Condition
from streamer.definitions.mappers.base import KeyRefused
from streamer.definitions.plan import SCHEDULE, Plan
from streamer.engine.readiness import UNPARTITIONED, Readiness
from streamer.engine.settling import readiness_due
from streamer.engine.state import TriggerState, counted
from streamer.engine.timers import Phase
from streamer.messages.formats import Record

_LISTED_RUNS = 20
_TIMERS = {Phase.FORGET: "forget", Phase.EXPIRE: "expiry", Phase.DEADLINE: "deadline", Phase.QUIET: "debounce"}


def iso(instant: int | None) -> str | None:
    return None if instant is None else times.iso(instant)


def state_of(readiness: Readiness) -> str:
    if readiness.ready_order:
        return "held"
    if readiness.waiting:
        return "overdue" if readiness.overdue else "waiting"
    return "fired" if readiness.fired_at else "idle"


def explain_trigger(trigger: TriggerState) -> Record:
    """What concerns all of its partitions."""
    plan, last_run = trigger.plan, trigger.last_run
    active = list(trigger.active.items())[:_LISTED_RUNS]
    return {
        "trigger": trigger.name,
        "project": plan.project,
        "description": plan.description,
        "when": str(plan.condition),
        "partitioned": plan.partitioned,
        "on_repeat": plan.on_repeat if plan.partitioned else None,
        "schedule": plan.schedule.summary if plan.schedule else None,
        "next_tick": iso(trigger.next_tick),
        "paused": trigger.paused_at is not None,
        "holds": _trigger_holds(trigger),
        "runs": trigger.runs,
        "last_run": last_run and last_run | {"fired_at": iso(last_run["fired_at"])},
        "active_runs": [
            {
                "run_id": run_id,
                "partition_key": run["partition_key"],
                "times_out_at": iso(run["fired_at"] + plan.run_timeout),
            }
            for run_id, run in active
        ],
        "backfills": [
            {"from": iso(each["start"]), "to": iso(each["end"]), "fired": each["fired"]} for each in trigger.backfills
        ],
        "ignored": [each | {"at": iso(each["at"])} for each in trigger.ignored.values()],
    }


def explain_readiness(trigger: TriggerState, key: str) -> Record:
    """One partition, or with the empty key an unpartitioned trigger. Nothing need have arrived for it."""
    plan = trigger.plan
    readiness = trigger.find(key) or Readiness(key)
    condition = _node(plan, plan.condition, readiness)
    return {
        "partition_key": key or None,
        "state": state_of(readiness),
        "summary": _summary(trigger, readiness, condition),
        "condition": condition,
        "missing": readiness.missing(plan),
        "waiting_since": iso(readiness.waiting_since()) if readiness.waiting else None,
        "waiting_events": readiness.waiting_events(),
        "ready_since": iso(readiness.ready_at) if readiness.ready_order else None,
        "revision": readiness.revision or None,
        "fired_at": iso(readiness.fired_at or None),
        "holds": _holds(trigger, readiness),
        "timers": _timers(trigger, readiness),
    }


def keys_mapped_from(plan: Plan, upstream_key: str) -> list[str]:
    """The partitions that an event with this key would count for."""
    mapped: dict[str, None] = {}
    for operand in plan.operands.values():
        try:
            mapped |= dict.fromkeys(
                target.key for target in (operand.mapper.map(upstream_key) if operand.mapper else ())
            )
        except KeyRefused:
            continue
    return list(mapped)


def _hold(kind: str, message: str, until: int | None = None) -> Record:
    return {"kind": kind, "until": iso(until), "message": message}


def _trigger_holds(trigger: TriggerState) -> list[Record]:
    plan, holds = trigger.plan, []
    if trigger.paused_at is not None:
        holds.append(_hold("paused", f"paused since {times.iso(trigger.paused_at)}"))
    if plan.max_active_runs and len(trigger.active) >= plan.max_active_runs:
        unfinished = counted(len(trigger.active), "run")
        holds.append(
            _hold("max_active_runs", f"{unfinished} not reported finished, and max_active_runs allows no more")
        )
    if (
        plan.cooldown
        and trigger.last_run
        and (until := trigger.last_run["fired_at"] + plan.cooldown) > trigger.context.now
    ):
        holds.append(
            _hold("cooldown", f"cooldown of {times.format_duration(plan.cooldown)} until {times.iso(until)}", until)
        )
    return holds


def _holds(trigger: TriggerState, readiness: Readiness) -> list[Record]:
    holds, plan = _trigger_holds(trigger), trigger.plan
    if readiness.ready_order and plan.debounce and (until := readiness.quiet_at(plan)) > trigger.context.now:
        holds.append(
            _hold("debounce", f"debounce of {times.format_duration(plan.debounce)} until {times.iso(until)}", until)
        )
    return holds


def _timers(trigger: TriggerState, readiness: Readiness) -> list[Record]:
    plan, timers = trigger.plan, {}
    if (readiness.waiting or readiness.revision) and (due := readiness_due(trigger, readiness)):
        timers[_TIMERS[due[1]]] = due[0]
    if not readiness.ready_order:
        if expiry := readiness.next_expiry(plan):
            timers["expiry"] = expiry[0]
        deadline = readiness.deadline_at(plan, trigger.resumed_at)
        if deadline is not None and not readiness.overdue and trigger.paused_at is None:
            timers["deadline"] = deadline
    elif (opens_at := trigger.opens_at()) is not None and opens_at > trigger.context.now:
        timers["cooldown"] = opens_at
    if readiness.key == UNPARTITIONED and trigger.next_tick is not None and not trigger.holds_ticks():
        timers["tick"] = trigger.next_tick
    return [{"kind": kind, "at": iso(at)} for kind, at in sorted(timers.items(), key=lambda timer: timer[1])]


def _summary(trigger: TriggerState, readiness: Readiness, condition: Record) -> str:
    state, plan = state_of(readiness), trigger.plan
    if state == "held":
        holds = "; ".join(hold["message"] for hold in _holds(trigger, readiness))
        return f"ready, but held back: {holds or 'earlier partitions go first'}"
    if state == "fired" and plan.partitioned:
        again = {
            "refire": "a new event runs it again" if condition["met"] else f"it runs again after {_needs(condition)}",
            "rearm": "it runs again once the whole condition is met afresh",
            "ignore": "later events are ignored",
        }
        return f"fired at {times.iso(readiness.fired_at)} (revision {readiness.revision}); {again[plan.on_repeat]}"
    if (tick := _held_tick(trigger)) is not None:
        return f"paused, so the tick of {times.iso(tick)} waits"
    return f"{'overdue, still waiting' if state == 'overdue' else 'waiting'} for {_needs(condition)}"


def _held_tick(trigger: TriggerState) -> int | None:
    tick = trigger.next_tick
    return tick if trigger.holds_ticks() and tick is not None and tick <= trigger.context.now else None


def _needs(node: Record, nested: bool = False) -> str:
    if "operand" in node:
        members = node["members"]
        if members and members["present"]:
            return f"{members['needed'] - members['present']:,} more of {node['operand']}"
        return "the schedule's tick" if node["operand"] == SCHEDULE else str(node["operand"])
    unmet = [child for child in node["children"] if not child["met"]]
    parts = [_needs(child, nested or len(unmet) > 1) for child in unmet[:8]]
    if len(unmet) > len(parts):
        parts.append(f"{len(unmet) - len(parts):,} more")
    text = (" and " if node["operator"] == "&" else " or ").join(parts)
    return f"({text})" if nested and len(parts) > 1 else text


def _node(plan: Plan, condition: Condition, readiness: Readiness) -> Record:
    met = readiness.met(plan)

    def build(node: Condition) -> Record:
        if node.operand is None:
            return {"operator": node.operator, "met": node.holds(met), "children": list(map(build, node.children))}
        return _leaf(plan, node.operand, readiness, node.operand in met)

    return build(condition)


def _leaf(plan: Plan, name: str, readiness: Readiness, is_met: bool) -> Record:
    operand, arrivals = plan.operands[name], readiness.waiting.get(name, [])
    members, completed_at = _members(plan, name, readiness)
    since = completed_at if members else arrivals[0].at if arrivals else None
    return {
        "operand": name,
        "met": is_met,
        # An operand that an earlier run consumed has been met since that run, at the latest.
        "since": iso(readiness.fired_at if since is None else since) if is_met else None,
        "consumed": is_met and since is None,
        "events": sum(arrival.count for arrival in arrivals),
        "last_at": iso(arrivals[-1].last_at) if arrivals else None,
        "members": members,
        "mapper": operand.mapper.summary if operand.mapper else None,
        "where": str(operand.where) if operand.where else None,
    }


def _members(plan: Plan, name: str, readiness: Readiness) -> tuple[Record | None, int | None]:
    """A rollup's progress, and when a waiting event completed it."""
    mapper = plan.operands[name].mapper
    if mapper is None or not mapper.is_rollup:
        return None, None
    started = [progress for (operand, _), progress in (readiness.rollups or {}).items() if operand == name]
    progress = max(started, key=lambda each: len(each.present), default=None)
    period = progress.period if progress else mapper.period_for(readiness.key)
    if period is None:
        return None, None
    present = progress.present if progress else set()
    completed_at = None
    so_far = set(progress.consumed & present) if progress and plan.on_repeat == "refire" else set()
    for arrival in readiness.waiting.get(name, []):
        if len(so_far) < period.needed and arrival.anchor == period.anchor:
            so_far.update(period.members.intersection(arrival.members))
            completed_at = arrival.at
    counts = {"present": len(present), "needed": period.needed, "total": len(period.members)}
    return counts | {"missing": period.describe(period.members - present)}, completed_at
