"""Firing past ticks or partitions. A backfill keeps to the trigger's gates, and leaves what waits alone."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from streamer import limits, times
from streamer.definitions.mappers.targets import KeyRefused
from streamer.engine.missing import is_missing
from streamer.engine.partition.launching import launch
from streamer.engine.runs import has_room, merged
from streamer.engine.selecting import draft_for, keys_at, new_backfill, stops
from streamer.engine.trigger import Asker, Draft, TriggerState
from streamer.messages.records import Instruction
from streamer.messages.stored import BackfillRecord, Doubt
from streamer.wording import counted

# They share one record.
_QUEUED_BACKFILLS = 100
_LISTED_BYTES = 256 * limits.KIB


def queue_backfill(trigger: TriggerState, command: Instruction) -> None:
    backfill = new_backfill(command)
    if refusal := _refusal(trigger, backfill):
        trigger.acknowledge(command["id"], f"{trigger.name} {refusal}.", done=False)
    else:
        trigger.backfills.append(backfill)
        trigger.changed()


def _refusal(trigger: TriggerState, backfill: BackfillRecord) -> str | None:
    plan, selects = trigger.plan, backfill["selects"]
    if selects == "tick" and plan.schedule is None:
        return "has no schedule, so no ticks to backfill"
    if selects != "tick" and not (plan.timeline if selects == "period" else plan.partitioned):
        return "has no such partitions"
    if backfill["newest_first"] and plan.builds_on:
        return "builds on its own earlier partitions, so it cannot be backfilled newest first"
    listed = sum(len(key.encode()) for each in (*trigger.backfills, backfill) for key in each["partition_keys"])
    if len(trigger.backfills) >= _QUEUED_BACKFILLS or listed > _LISTED_BYTES:
        return f"has {counted(len(trigger.backfills), 'backfill')} queued, and room for no more"
    return None


def current(trigger: TriggerState) -> BackfillRecord | None:
    """The oldest that has not stopped. A later one may be the repair of the failure that an earlier one waits for."""
    return next((each for each in trigger.backfills if not stopped_by(trigger, each)), None)


def stopped_by(trigger: TriggerState, backfill: BackfillRecord) -> Doubt | None:
    """In a chain, a partition is not built on an earlier one that has failed."""
    key = _next_key(trigger, backfill) if trigger.plan.builds_on else None
    partition = None if key is None else trigger.find(key)
    doubts = (
        (each for name in trigger.plan.builds_on for each in partition.doubts_of(name).values()) if partition else ()
    )
    return next((each[-1] for each in doubts), None)


def next_key(trigger: TriggerState) -> str | None:
    """That of the current backfill's next run, if its next step fires one."""
    backfill = current(trigger)
    return backfill and _next_key(trigger, backfill)


def _next_key(trigger: TriggerState, backfill: BackfillRecord) -> str | None:
    with suppress(KeyRefused):
        if (stop := next(stops(trigger.plan, backfill), None)) is not None:
            return next(iter(keys_at(trigger.plan, backfill, stop)[backfill["position"] :]), None)
    return None


def step_backfill(trigger: TriggerState) -> None:
    """Fire the current backfill's next run."""
    backfill, drafts = current(trigger), list[Draft]()
    assert backfill is not None
    trigger.changed()
    has_more = True
    for _ in range(trigger.plan.max_partitions or 1):
        if has_more and has_room(drafts):
            trigger.pace(1)
            has_more = _move_on(trigger, backfill, drafts.append)
    if drafts:
        run = merged(drafts)
        run.asker = Asker(backfill["id"], backfill["by"], backfill["reason"])
        launch(trigger, run)
        backfill.update({"fired": backfill["fired"] + 1, "last_run": trigger.runs.count})
    if not has_more:
        trigger.backfills = [each for each in trigger.backfills if each is not backfill]
        trigger.acknowledge(backfill["id"], f"Backfilled {trigger.name}: {counted(backfill['fired'], 'run')}.")


def _move_on(trigger: TriggerState, backfill: BackfillRecord, take: Callable[[Draft], None]) -> bool:
    """Past one partition, or one stop that has none. Returns whether there is more to do."""
    coming = stops(trigger.plan, backfill)
    if (stop := next(coming, None)) is None:
        return False
    try:
        keys = keys_at(trigger.plan, backfill, stop)[backfill["position"] :]
    except KeyRefused as refusal:
        assert trigger.plan.schedule is not None
        key, keys = trigger.plan.schedule.tick(stop).key, []
        trigger.notify("rejected", key, f"The tick of {times.iso(stop)} was rejected: {refusal}")
    if keys:
        is_wanted = not backfill["only_missing"] or is_missing(trigger, keys[0])
        if is_wanted and not _has_followed(trigger, backfill, keys[0]):
            take(draft_for(trigger.plan, backfill, stop, keys[0]))
        backfill.update({"last_key": keys[0], "done": backfill["done"] + 1, "position": backfill["position"] + 1})
    if len(keys) > 1:
        return True
    backfill.update({"after": stop, "position": 0})
    return next(coming, None) is not None


def _has_followed(trigger: TriggerState, backfill: BackfillRecord, key: str) -> bool:
    """Where partitions build on one another, the backfill's last run may have started this one by its outlet."""
    partition = trigger.find(key) if trigger.plan.builds_on and backfill["last_run"] else None
    if partition is None or partition.history is None or partition.history.run <= backfill["last_run"]:
        return False
    backfill["last_run"] = partition.history.run
    return True


def cancel_backfill(trigger: TriggerState, command: Instruction) -> None:
    found = [each for each in trigger.backfills if each["id"] == command["target"]]
    if not found:
        trigger.acknowledge(command["id"], f"{trigger.name} has no backfill {command['target']} under way.", done=False)
        return
    cancel_backfills(trigger, Asker.of(command).said("it was stopped"), lambda each: each is found[0])
    trigger.acknowledge(command["id"], f"Cancelled the backfill after {counted(found[0]['fired'], 'run')}.")


def cancel_backfills(
    trigger: TriggerState, why: str, which: Callable[[BackfillRecord], bool] = lambda backfill: True
) -> None:
    for backfill in filter(which, trigger.backfills):
        message = f"The backfill was cancelled after {counted(backfill['fired'], 'run')}: {why}."
        trigger.acknowledge(backfill["id"], message, done=False)
    trigger.backfills = [each for each in trigger.backfills if not which(each)]
    trigger.changed()
