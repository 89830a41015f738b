"""Why a trigger has or has not fired. This only puts into words what the inputs, gates and timers answer."""

from __future__ import annotations

import json
from collections.abc import Container
from itertools import islice

from streamer.definitions.conditions import SCHEDULE, Condition, Leaf
from streamer.definitions.plan import written
from streamer.engine import readiness
from streamer.engine.backfills import stopped_by
from streamer.engine.explanation import Branch, Doubt, Hold, LatestRun, Members, Operand, Readiness, Timer, TriggerFacts
from streamer.engine.inputs.latest import kept
from streamer.engine.inputs.ticks import overdue_tick, ticks_wait
from streamer.engine.lateness import sla_due
from streamer.engine.state import Partition, PastRuns
from streamer.engine.timers import Phase
from streamer.engine.trigger import Held, TriggerState
from streamer.messages.control import FAILURES
from streamer.times import iso, iso_or_none

_LISTED_RUNS = 20
_LISTED_NEEDS = 8
_RUN_WORDS = {
    "pending": "has not been taken by any runner",
    "started": "is still running",
    "timed_out": "timed out",
    "cancelled": "was cancelled",
}
_SHOWN_OF_TRIGGER = (
    "first_partition",
    "sla",
    "pool",
    "wait_for_upstream",
    "max_events",
    "max_partitions",
    "produces",
    "tags",
    "retention",
    "formerly",
)
_SHOWN_OF_OPERAND = ("offsets", "latest", "key_from", "count", "changed", "first_partition", "use_after_failure")
_TIMERS = {Phase.OPEN: "period_end", Phase.FORGET: "forget", Phase.EXPIRE: "expiry", Phase.DEADLINE: "deadline"}


def state_of(partition: Partition) -> str:
    if partition.state == "idle":
        return "fired" if partition.fired_at or partition.revision else "idle"
    return "held" if partition.ready_order else "overdue" if partition.overdue else "waiting"


def status_of(trigger: TriggerState, partition: Partition) -> str:
    is_waiting = bool(partition.waiting) and partition.key not in trigger.ahead
    return whole_status(partition, is_waiting, trigger.sla.is_late)


def whole_status(partition: Partition, is_waiting: bool, is_trigger_late: bool) -> str:
    """Its whole state in one word, with what became of its latest run. The worst news wins."""
    history = partition.history or PastRuns()
    if history.status in FAILURES:
        return history.status
    if partition.ready_order:
        return "held"
    if history.status in ("pending", "started"):
        return history.status
    if history.retracted:
        return "retracted"
    if history.late or partition.overdue or (is_trigger_late and not partition.key):
        return "late"
    if is_waiting:
        return "waiting"
    return history.status or ("fired" if partition.fired_at or partition.revision else "idle")


def latest_run(trigger: TriggerState, partition: Partition) -> LatestRun | None:
    history = partition.history
    if history is None or not history.run:
        return None
    run_id, fired_at = trigger.run_id(history.run), iso(history.fired_at)
    return {"run_id": run_id, "status": history.status, "fired_at": fired_at, "message": history.message or None}


def run_in_words(run: LatestRun) -> str:
    what = _RUN_WORDS.get(run["status"], run["status"]) + (f": {run['message']}" if run["message"] else "")
    return f"its run {run['run_id']} {what}"


def where_stuck(trigger: TriggerState, partition: Partition) -> str:
    run = latest_run(trigger, partition)
    if run and run["status"] != "succeeded" and not partition.ready_order:
        return run_in_words(run)
    if not partition.waiting and (holds := readiness.trigger_holds(trigger)):
        return f"{explain_partition(trigger, partition.key)['summary']}; {holds[0].why()}"
    return explain_partition(trigger, partition.key)["summary"]


def explain_trigger(trigger: TriggerState) -> TriggerFacts:
    """What concerns all of its partitions."""
    plan, last_run = trigger.plan, trigger.runs.last
    return {
        "trigger": trigger.name,
        "project": plan.project,
        "description": plan.description,
        "when": str(plan.condition),
        "partitioned": plan.partitioned,
        "on_repeat": plan.on_repeat if plan.partitioned or trigger.remembers else None,
        "settings": _in_words(plan, _SHOWN_OF_TRIGGER),
        "sla_due": iso_or_none(sla_due(trigger)),
        "schedule": plan.schedule.summary if plan.schedule else None,
        "next_tick": iso_or_none(trigger.ticks.next_at),
        "paused": trigger.paused_at is not None,
        "holds": _holds(readiness.trigger_holds(trigger)),
        "runs": trigger.runs.count,
        "last_run": None if last_run is None else {**last_run, "fired_at": iso(last_run["fired_at"])},
        "active_runs": [
            {
                "run_id": id,
                "partition_key": run["partition_key"],
                "times_out_at": iso(run["fired_at"] + plan.run_timeout),
            }
            for id, run in islice(trigger.runs.active.items(), _LISTED_RUNS if plan.waits_for_runs else 0)
        ],
        "backfills": [
            {
                "from": iso(each["start"]),
                "to": iso(each["end"]),
                "fired": each["fired"],
                "stopped_by": doubt["run_id"] if (doubt := stopped_by(trigger, each)) else None,
            }
            for each in trigger.backfills
        ],
        "ignored": [{**each, "at": iso(each["at"])} for each in trigger.ignored.reasons.values()],
    }


def explain_partition(trigger: TriggerState, key: str) -> Readiness:
    """Nothing need have arrived for it."""
    partition = trigger.find(key) or Partition(key)
    condition = _node(trigger, partition, trigger.plan.condition, readiness.met(trigger, partition))
    holds = _holds(readiness.trigger_holds(trigger) + readiness.own_holds(trigger, partition))
    return {
        "partition_key": key or None,
        "state": state_of(partition),
        "status": status_of(trigger, partition),
        "latest_run": latest_run(trigger, partition),
        "late": bool(partition.history and partition.history.late) or (trigger.sla.is_late and not key),
        "summary": _summary(trigger, partition, condition, holds),
        "condition": condition,
        "missing": readiness.missing(trigger, partition),
        "waiting_since": iso(partition.waiting_since()) if partition.waiting else None,
        "waiting_events": partition.waiting_events(),
        "ready_since": iso(partition.ready_at) if partition.ready_order else None,
        "revision": partition.revision or None,
        "fired_at": iso_or_none(partition.fired_at or None),
        "holds": holds,
        "timers": _timers(trigger, partition),
    }


def _in_words(owner: object, keys: Container[str]) -> list[str]:
    """The settings that have no field of their own here, as they are written."""
    chosen = {key: json.dumps(value, ensure_ascii=False) for key, value in written(owner).items() if key in keys}
    return [f"{key}: {value}".replace('"', "").removesuffix(": true") for key, value in chosen.items()]


def _holds(holds: list[Held]) -> list[Hold]:
    return [{"kind": held.kind, "until": iso_or_none(held.until), "message": held.why()} for held in holds]


def _timers(trigger: TriggerState, partition: Partition) -> list[Timer]:
    timers: list[tuple[int | None, str]] = []
    if partition.ready_order:
        shared = [] if readiness.opens_at(trigger) is None else readiness.trigger_holds(trigger)
        timers += [(held.until, held.kind) for held in readiness.own_holds(trigger, partition) + shared]
    elif partition.waiting or partition.revision:
        dues, forgets = readiness.dues(trigger, partition), readiness.will_forget(trigger, partition)
        timers += [(at, _TIMERS[phase]) for at, phase in dues if forgets or phase is not Phase.FORGET]
    if not partition.key and not ticks_wait(trigger):
        timers.append((trigger.ticks.next_at, "tick"))
    known = sorted(((at, kind) for at, kind in timers if at is not None), key=lambda timer: timer[0])
    return [{"kind": kind, "at": iso(at)} for at, kind in known]


def _summary(trigger: TriggerState, partition: Partition, condition: Branch | Operand, holds: list[Hold]) -> str:
    state, plan = state_of(partition), trigger.plan
    if state == "held":
        return f"ready, but held back: {'; '.join(hold['message'] for hold in holds) or 'earlier partitions go first'}"
    if plan.manual:
        return "manual: only `triggers fire` and `triggers backfill` start it"
    if partition.key and plan.is_before_first(partition.key):
        return f"before first_partition, {plan.first_partition}, so it never opens"
    if partition.key in trigger.ahead:
        return f"its period has not ended; it will need {_needs(condition)}"
    if state == "idle" and partition.history and partition.history.status == "skipped":
        return "skipped: there is nothing new for it"
    if state == "idle" and partition.history and partition.history.by_hand and partition.history.by_hand.is_done:
        return partition.history.message or "done by hand"
    if state == "idle" and partition.known and condition["met"]:
        return "its inputs exist, but none is news; a new event runs it, and so does `triggers backfill --missing`"
    if state == "fired" and (plan.partitioned or trigger.remembers):
        again = {
            "refire": "a new event runs it again" if condition["met"] else f"it runs again after {_needs(condition)}",
            "rearm": "it runs again once the whole condition is met afresh",
            "ignore": "later events are ignored",
        }
        revision = f" (revision {partition.revision})" if partition.revision else ""
        when = f"at {iso(partition.fired_at)}" if partition.fired_at else "over 30 days ago"
        return f"fired {when}{revision}; {again['refire' if plan.on_repeat == 'ignore' and not readiness.is_closed(trigger, partition) else plan.on_repeat]}"
    if ticks_wait(trigger) and (tick := overdue_tick(trigger)) is not None:
        return f"paused, so the tick of {iso(tick)} waits"
    if condition["met"] and partition.doubts:
        return f"all its news is in doubt: {', '.join(name for name in partition.waiting)}"
    return f"{'overdue, still waiting' if state == 'overdue' else 'waiting'} for {_needs(condition)}"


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
    members = node["members"]
    if members and members["present"]:
        return f"{members['needed'] - members['present']:,} more of {node['operand']}"
    if node["needed_events"] and 0 < node["events"] < node["needed_events"]:
        return f"{node['needed_events'] - node['events']:,} more of {node['operand']}"
    return "the schedule's tick" if node["operand"] == SCHEDULE else node["operand"]


def _node(trigger: TriggerState, partition: Partition, node: Condition, met: Container[str]) -> Branch | Operand:
    if isinstance(node, Leaf):
        return _leaf(trigger, partition, node.operand, node.holds(met))
    children = [_node(trigger, partition, child, met) for child in node.children]
    return {"operator": node.operator, "needed": node.needed, "met": node.holds(met), "children": children}


def _met_by(trigger: TriggerState, partition: Partition, name: str) -> str:
    if name in partition.waiting:
        return "news"
    return "skipped" if partition.known_of(name) and trigger.inputs[name].is_skipped(trigger, partition) else "history"


def _doubts(trigger: TriggerState, partition: Partition, name: str) -> list[Doubt]:
    stored = [kept(trigger, name)["doubts"], *(each for _, each in sorted(partition.doubts_of(name).items()))]
    distinct = {each["id"]: each for doubts in stored for each in doubts}.values()
    return [
        {"run_id": each["run_id"] or None, "partition_key": each["partition_key"] or None, "since": iso(each["at"])}
        for each in islice(distinct, _LISTED_RUNS)
    ]


def _leaf(trigger: TriggerState, partition: Partition, name: str, is_met: bool) -> Operand:
    operand, arrivals = trigger.plan.operands[name], partition.waiting.get(name, [])
    since, period, present = trigger.inputs[name].standing(trigger, partition)
    members: Members | None = None
    if period:
        missing = period.describe(period.members - present)
        # What one part has to spare does not make up for another.
        spare = 0 if is_met else sum(max(len(present & part) - needed, 0) for part, needed in period.parts)
        members = {
            "present": len(present),
            "skipped": sum(each.is_skipped for member, each in partition.known_of(name).items() if member in present),
            "in_doubt": len(period.members.intersection(partition.doubts_of(name))),
            "needed": period.needed + spare,
            "total": len(period.members),
            "missing": missing,
        }
    return {
        "operand": name,
        "met": is_met,
        "met_by": _met_by(trigger, partition, name) if is_met else None,
        "doubts": _doubts(trigger, partition, name),
        # An operand that an earlier run consumed has been met since that run, at the latest.
        "since": iso_or_none((partition.fired_at or None) if since is None else since) if is_met else None,
        "consumed": is_met and since is None and bool(partition.fired_at or partition.revision),
        "needed_events": operand.count,
        "settings": _in_words(operand, _SHOWN_OF_OPERAND),
        "events": sum(arrival.count for arrival in arrivals),
        "last_at": iso(arrivals[-1].last_at) if arrivals else None,
        "members": members,
        "mapper": operand.mapper.summary if operand.mapper else None,
        "where": str(operand.where) if operand.where else None,
    }
