"""Runs that a person asks for. Live data goes first, then reruns, then backfills."""

from __future__ import annotations

from streamer import limits
from streamer.definitions.schedules.base import Tick
from streamer.engine import backfills, readiness
from streamer.engine.gates.earlier import earlier_at_work
from streamer.engine.gates.same_partition import must_wait_its_turn
from streamer.engine.giving_back import operands_of, relies_on
from streamer.engine.inputs.events import history_digest
from streamer.engine.inputs.latest import runs_on_retracted_marks
from streamer.engine.partition.launching import launch
from streamer.engine.partition.waking import history_of, peek
from streamer.engine.retracted_keys import retracted_at
from streamer.engine.state import UNPARTITIONED, Arrival, ByHand
from streamer.engine.trigger import Asker, Draft, TriggerState
from streamer.messages import keys
from streamer.messages.formats import RUN
from streamer.messages.outputs import keys_of
from streamer.messages.records import Instruction, RunRecord
from streamer.messages.statuses import FAILURES
from streamer.messages.stored import RunRequest


def fire_by_hand(trigger: TriggerState, command: Instruction) -> None:
    """It keeps to no hold but a pool, whose limit other triggers rely on."""
    request = _request(trigger, command)
    if not trigger.plan.pool:
        _fire(trigger, command["id"], request)
    elif len(trigger.shelf(keys.FIRE)) >= limits.POOL_REQUESTS:
        message = f"{limits.POOL_REQUESTS} runs of {trigger.name} that were fired by hand are waiting for its pool."
        trigger.acknowledge(command["id"], message, done=False)
    else:
        trigger.shelve(keys.FIRE, command["id"], request)


def can_fire_by_hand(trigger: TriggerState) -> bool:
    if keys.FIRE not in trigger.shelves:
        return False
    return not trigger.plan.pool or bool(trigger.granted_ticket() and startable_by_hand(trigger))


def startable_by_hand(trigger: TriggerState) -> list[str]:
    """The ids of the requests to fire that need only a slot."""
    requests = trigger.shelf(keys.FIRE).items()
    return [id for id, request in requests if not must_wait_its_turn(trigger, request["partition_key"])]


def step_by_hand(trigger: TriggerState) -> None:
    request = trigger.shelf(keys.FIRE)[id := startable_by_hand(trigger)[0]]
    trigger.shelve(keys.FIRE, id, None)
    _fire(trigger, id, request)


def _fire(trigger: TriggerState, id: str, request: RunRequest) -> None:
    key, date = request["partition_key"], request["logical_date"]
    draft = Draft("manual", key, [], trigger.plan.logical_date_of(key) if key and date is None else date)
    draft.asker = Asker(id, request["by"], request["reason"])
    run_id = launch(trigger, draft)
    if trigger.runs.count in trigger.runs.unfinished:
        history = history_of(trigger, key or UNPARTITIONED)[1]
        history.by_hand = history.by_hand or ByHand()
        history.by_hand.fired = trigger.runs.count
    trigger.acknowledge(id, f"Fired {run_id}.", run_id=run_id)


def queue_rerun(trigger: TriggerState, command: Instruction) -> None:
    request, queued = _request(trigger, command), trigger.shelf(keys.RERUN)
    run = RUN.decode(request["run"] or b"")
    place = run["run_id"]
    if place in queued:
        trigger.acknowledge(command["id"], f"A rerun of {run['run_id']} is queued already.", done=False)
    elif refusal := _refusal(trigger, request, run):
        trigger.acknowledge(command["id"], refusal, done=False)
    elif len(queued) >= limits.QUEUED_RERUNS:
        trigger.acknowledge(command["id"], f"{trigger.name} has {len(queued):,} reruns queued.", done=False)
    else:
        whys = [held.why() for held in readiness.trigger_holds(trigger)]
        whys += [f"{earlier} goes first" for key in keys_of(run) if (earlier := earlier_at_work(trigger, key))]
        whys = whys or [f"it waits for a slot of the pool {pool}" for pool in filter(None, [trigger.plan.pool])]
        if whys or queued:  # Whoever asked need not wait for that.
            why = "; ".join(whys) or "earlier reruns go first"
            trigger.acknowledge(command["id"], f"Queued a rerun of {run['run_id']}: {why}.")
            request["acknowledged"] = True
        trigger.shelve(keys.RERUN, place, request)


def _refusal(trigger: TriggerState, request: RunRequest, run: RunRecord) -> str | None:
    run_id = run["run_id"]
    if run["trigger"] not in (trigger.name, *(each["name"] for each in trigger.former_names)):
        return f"{run_id} is no run of {trigger.name}."
    if uses_retracted(trigger, run):
        return f"{run_id} used data that has been retracted. Its partition runs when that data comes again."
    if request["only_failed"] and is_latest_failure(trigger, run) is False:
        return f"{run_id} is no longer a failure that is its partition's latest run."
    return None


def is_latest_failure(trigger: TriggerState, run: RunRecord) -> bool | None:
    """None if its partitions cannot tell, as they are forgotten or were last run by 0.1.0."""
    partitions = [peek(trigger, key) for key in keys_of(run) or [UNPARTITIONED]]
    histories = [each.history for each in partitions if each and each.history and each.history.status]
    number = trigger.number_of(run["run_id"])
    return any(each.run == number and each.status in FAILURES for each in histories) if histories else None


def cancel_rerun(trigger: TriggerState, command: Instruction) -> None:
    run_id = command["target"] or ""
    if (request := trigger.shelf(keys.RERUN).get(run_id)) is None:
        trigger.acknowledge(command["id"], f"No rerun of {run_id} is queued. It may have fired already.", done=False)
        return
    trigger.shelve(keys.RERUN, run_id, None)
    if not request["acknowledged"]:
        why = Asker.of(command).said("it was cancelled")
        trigger.acknowledge(request["id"], f"The run was not fired: {why}.", done=False)
    trigger.acknowledge(command["id"], f"Cancelled the queued rerun of {run_id}.")


def uses_retracted(trigger: TriggerState, run: RunRecord) -> bool:
    """Whether a rerun would. A run need not list all that it uses, so it is enough that its partition lacks data."""
    partitions = [peek(trigger, key) for key in keys_of(run) or [UNPARTITIONED]]
    if any(each and each.key and each.history and each.history.retracted for each in partitions):
        return True
    if trigger.retractions is None and not any(each and each.versions for each in partitions):
        return False
    retracted = {name: retracted_at(trigger, history_digest(trigger, name)) for name in trigger.sources}
    unkeyed = {name: {range(1, trigger.runs.count + 1)} for name, at in retracted.items() if at >= run["fired_at"]}
    if relies_on(trigger, run, runs_on_retracted_marks(trigger) | unkeyed):
        return True
    listed = [(trigger.inputs[name], event) for event in run["events"] for name in operands_of(trigger, event)]
    # Only a partition that has had something retracted has versions to look at, and a run may have a thousand.
    suspects = [None, *(each for each in partitions if each and each.versions)]
    return any(input.is_retracted(trigger, each, event) for each in suspects for input, event in listed)


def has_request_ready(trigger: TriggerState) -> bool:
    """Whether a rerun or a backfill would go on if the trigger's gates were open."""
    reruns = trigger.shelves.get(keys.RERUN)
    if not (reruns or trigger.backfills):
        return False
    if not (trigger.plan.builds_on or (trigger.links.has_runners and trigger.links.running)):
        return True
    if not reruns and backfills.current(trigger) is None:
        return False
    key = next(iter(reruns.values()))["partition_key"] if reruns else backfills.next_key(trigger)
    return not must_wait_its_turn(trigger, key) and (key is None or earlier_at_work(trigger, key) is None)


def step_request(trigger: TriggerState) -> None:
    if not (reruns := trigger.shelf(keys.RERUN)):
        backfills.step_backfill(trigger)
        return
    place, request = next(iter(reruns.items()))
    trigger.shelve(keys.RERUN, place, None)
    run = RUN.decode(request["run"] or b"")
    refusal = _refusal(trigger, request, run)
    run_id = None if refusal else launch(trigger, _repeat(run, Asker(request["id"], request["by"], request["reason"])))
    if not request["acknowledged"]:
        message = refusal or f"Fired {run_id}, a rerun of {run['run_id']}."
        trigger.acknowledge(request["id"], message, done=not refusal, run_id=run_id)


def _repeat(run: RunRecord, asker: Asker) -> Draft:
    events = [
        Arrival(0, e["asset"], e["arrived_at"], e["id"], e["time"], e["partition_key"], e["source"], e["extra"], 0)
        for e in run["events"]
    ]
    dates = Tick(0, 0, run["data_interval_start"], run["data_interval_end"], None)
    draft = Draft("rerun", run["partition_key"], events, run["logical_date"], dates, missing=run["missing"])
    draft.asker, draft.repeats = asker, run
    draft.keys = keys_of(run) if run["partition_key"] is None else ()
    return draft


def cancel_requests(trigger: TriggerState, why: str) -> None:
    backfills.cancel_backfills(trigger, why)
    for word in (keys.FIRE, keys.RERUN):
        for place, request in list(trigger.shelf(word).items()):
            trigger.shelve(word, place, None)
            if not request["acknowledged"]:
                trigger.acknowledge(request["id"], f"The run was not fired: {why}.", done=False)


def _request(trigger: TriggerState, command: Instruction) -> RunRequest:
    key = RUN.decode(command["run"])["partition_key"] if command["run"] else command["partition_key"]
    return {
        "order": trigger.context.next_number() if command["run"] or trigger.plan.pool else 0,
        "id": command["id"],
        "run": command["run"],
        "only_failed": command["only_failed"],
        "partition_key": key,
        "logical_date": command["logical_date"],
        "by": command["by"],
        "reason": command["reason"],
        "acknowledged": False,
    }
