"""Counting an event towards a trigger, or saying why it does not count."""

from __future__ import annotations

import json
from functools import lru_cache
from hashlib import blake2b

from streamer import limits
from streamer.definitions.mappers.base import KeyRefused, Target
from streamer.definitions.plan import Operand
from streamer.engine.journal import BYTES_A_WEIGHT
from streamer.engine.readiness import UNPARTITIONED, Arrival, Readiness
from streamer.engine.settling import settle
from streamer.engine.state import TriggerState, shortened
from streamer.messages.fields import NO_EXTRA
from streamer.messages.formats import Record

WHOLE = (Target(UNPARTITIONED),)

_DIGEST_BYTES = 8
_SEEN_BYTES = limits.REMEMBERED_IDS * _DIGEST_BYTES
_parsed = lru_cache(maxsize=1)(json.loads)  # One event goes to many triggers in a row.
_shared = lru_cache(maxsize=4_096)(str)  # Many assets publish the same key.


def count_event(trigger: TriggerState, operand: Operand, event: Record) -> None:
    key = event["partition_key"]
    if operand.where is not None and (failure := operand.where.failure(_parsed(event["extra"]))):
        _ignore(trigger, operand, event, "filtered", failure)
    elif operand.mapper is None:
        _count(trigger, operand, event, WHOLE[0])
    elif key is None:
        _ignore(trigger, operand, event, "no_key", "it has no partition key, and this trigger is partitioned")
    else:
        try:
            targets = operand.mapper.map(key)
        except KeyRefused as refusal:
            _reject(trigger, operand, event, key, str(refusal))
            return
        if not targets:
            _ignore(trigger, operand, event, "outside_window", "its key is not a member of the rollup's window")
        for target in targets:
            _count(trigger, operand, event, target)


def no_room(trigger: TriggerState, key: str) -> str | None:
    if len(trigger.waiting) < limits.WAITING_PARTITIONS or key in trigger.waiting:
        return None
    return f"{limits.WAITING_PARTITIONS:,} partitions are waiting already; `clear` or `expire_after` makes room"


def place(trigger: TriggerState, readiness: Readiness, arrival: Arrival, target: Target) -> None:
    if target.period is not None:
        arrival.anchor, arrival.members = target.period.anchor, target.members
        progress = readiness.progress(arrival.operand, arrival.anchor)
        progress.period = target.period
        progress.add(target.members)
    trigger.add(readiness, arrival)


def _count(trigger: TriggerState, operand: Operand, event: Record, target: Target) -> None:
    context, name = trigger.context, operand.name
    context.journal.weight += 1 + len(event["extra"]) // BYTES_A_WEIGHT
    readiness = trigger.find(target.key) or Readiness(target.key)
    digest = blake2b(f"{name}\0{event['id']}".encode(), digest_size=_DIGEST_BYTES).digest()
    if digest in readiness.seen:
        _ignore(trigger, operand, event, "duplicate", "an event with this id was counted already")
    elif readiness.revision and trigger.plan.on_repeat == "ignore":
        readiness.touched_at = context.now  # Or steady repeats would outlast `retention`, and fire it again.
        trigger.changed(readiness)
        _ignore(trigger, operand, event, "already_fired", f"{target.key} has fired, and on_repeat is ignore")
    elif refusal := no_room(trigger, target.key):
        _reject(trigger, operand, event, target.key, refusal)
    else:
        now = context.now
        readiness.seen = (readiness.seen + digest)[-_SEEN_BYTES:]
        readiness.last_event_at = now
        # Equal values share one object: a shard may hold millions.
        time, key, extra = now if event["time"] == now else event["time"], event["partition_key"], event["extra"]
        body = (event["id"], time, key and _shared(key), event["source"], NO_EXTRA if extra == NO_EXTRA else extra)
        place(trigger, readiness, Arrival(context.next_number(), name, now, *body, now), target)
        if len(readiness.waiting[name]) > limits.RUN_EVENTS:
            _shed_body(trigger, readiness, operand)
        context.journal.outcomes[trigger.name, "counted"] += 1
        settle(trigger, readiness, at_once=True)


def _shed_body(trigger: TriggerState, readiness: Readiness, operand: Operand) -> None:
    """The event that no run could list any more keeps only what readiness needs, so a long wait takes no more room."""
    journal, arrivals = trigger.context.journal, readiness.waiting[operand.name]
    oldest, unlisted = arrivals[0], arrivals[-limits.RUN_EVENTS - 1]
    progress = readiness.progress(operand.name, unlisted.anchor) if unlisted.members else None
    is_needed = progress is not None and any(progress.waiting[member] == 1 for member in unlisted.members)
    if unlisted is oldest or is_needed or operand.expire_after is not None:
        unlisted.id, unlisted.source, unlisted.extra = "", None, ""
        journal.keep(trigger.name, readiness.key, unlisted)
        return
    del arrivals[-limits.RUN_EVENTS - 1]
    if progress is not None:
        progress.remove(unlisted.members, refires=False)
    oldest.count, oldest.last_at = oldest.count + unlisted.count, unlisted.last_at
    journal.drop(trigger.name, readiness.key, unlisted)
    journal.keep(trigger.name, readiness.key, oldest)


def _reject(trigger: TriggerState, operand: Operand, event: Record, key: str, why: str) -> None:
    trigger.notify("rejected", key, f"An event of {operand.name} was rejected: {why}")
    _ignore(trigger, operand, event, "rejected", why)


def _ignore(trigger: TriggerState, operand: Operand, event: Record, reason: str, detail: str) -> None:
    earlier = trigger.ignored.get(reason)
    trigger.ignored[reason] = {
        "reason": reason,
        "count": earlier["count"] + 1 if earlier else 1,
        "at": trigger.context.now,
        "asset": operand.name,
        "id": event["id"],
        "partition_key": event["partition_key"],
        "detail": shortened(detail),
    }
    trigger.context.journal.outcomes[trigger.name, reason] += 1
    trigger.changed()
