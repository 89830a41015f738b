"""Why a trigger has or has not fired. This only puts into words what the inputs, gates and timers answer."""

from __future__ import annotations

from itertools import islice

from streamer.engine import readiness
from streamer.engine.backfills import stopped_by
from streamer.engine.completeness import complete_through
from streamer.engine.explain_condition import condition_of, settings_in_words
from streamer.engine.explain_status import latest_run, run_in_words, state_of, status_of
from streamer.engine.explain_summary import summary_of
from streamer.engine.explanation import Hold, QueuedRerun, Readiness, Timer, TriggerFacts
from streamer.engine.inputs.ticks import ticks_wait
from streamer.engine.lateness import sla_due
from streamer.engine.partition.waking import peek
from streamer.engine.state import Partition
from streamer.engine.timers import Phase
from streamer.engine.trigger import Held, TriggerState
from streamer.messages import keys
from streamer.messages.statuses import SUCCEEDED
from streamer.messages.stored import RunRequest
from streamer.times import iso, iso_or_none

_LISTED_RUNS = 20
_SHOWN_OF_TRIGGER = (
    "first_partition",
    "sla",
    "pool",
    "priority",
    "order",
    "wait_for_upstream",
    "max_events",
    "max_partitions",
    "produces",
    "failure_outlets",
    "tags",
    "retention",
    "formerly",
)
_TIMERS = {Phase.OPEN: "period_end", Phase.FORGET: "forget", Phase.EXPIRE: "expiry", Phase.DEADLINE: "deadline"}


def where_stuck(trigger: TriggerState, partition: Partition) -> str:
    run = latest_run(trigger, partition)
    if run and run["status"] != SUCCEEDED and not partition.ready_order:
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
        "settings": settings_in_words(plan, _SHOWN_OF_TRIGGER),
        "complete_through": {
            each.name: iso_or_none(complete_through(trigger, each.name)) for each in trigger.complete_inputs
        },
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
        "queued_reruns": [queued_rerun(*each) for each in islice(trigger.shelf(keys.RERUN).items(), _LISTED_RUNS)],
        "queued_rerun_count": len(trigger.shelf(keys.RERUN)),
        "ignored": [{**each, "at": iso(each["at"])} for each in trigger.ignored.reasons.values()],
    }


def queued_rerun(run_id: str, request: RunRequest) -> QueuedRerun:
    return {
        "rerun_of": run_id,
        "partition_key": request["partition_key"],
        "requested_by": request["by"],
        "request_reason": request["reason"],
    }


def explain_partition(trigger: TriggerState, key: str) -> Readiness:
    """Nothing need have arrived for it."""
    partition = peek(trigger, key) or Partition(key)
    condition = condition_of(trigger, partition)
    holds = _holds(readiness.trigger_holds(trigger) + readiness.own_holds(trigger, partition))
    return {
        "partition_key": key or None,
        "state": state_of(partition),
        "status": status_of(trigger, partition),
        "latest_run": latest_run(trigger, partition),
        "late": bool(partition.history and partition.history.late) or (trigger.sla.is_late and not key),
        "summary": summary_of(trigger, partition, condition, holds),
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
