"""Emitting runs, and following those that hold others back."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import cast

from streamer import limits
from streamer.engine.failures import follow_run
from streamer.engine.journal import BYTES_A_WEIGHT
from streamer.engine.state import Arrival
from streamer.engine.trigger import Draft, TriggerState
from streamer.messages.encoder import Repeated
from streamer.messages.keys import TICKET
from streamer.messages.records import RoutedEvent, RunRecord

_ALWAYS_FIT = 4  # events of the largest size, beside the largest definition
_FRAMING_BYTES = 48
_COUNT = attrgetter("count")


def emit_run(trigger: TriggerState, draft: Draft) -> str:
    key, tick, events = draft.key or None, draft.tick, draft.events
    plan, journal, now = trigger.plan, trigger.context.journal, trigger.context.now
    trigger.runs.count += 1
    run_id = trigger.run_id(trigger.runs.count)
    request_id, requested_by, request_reason = draft.asker or (None, None, None)
    listed: list[RoutedEvent] = []
    for event in events if len(events) <= _ALWAYS_FIT and not draft.keys else _fitting(trigger, draft):
        if (shared := event.shared) and shared.listed:
            listed.append(shared.listed)
        elif event.id:
            record: RoutedEvent = {
                "asset": event.asset or event.operand,
                "id": event.id,
                "time": event.time,
                "partition_key": event.partition_key,
                "source": event.source,
                "extra": event.extra,
                "arrived_at": event.at,
            }
            if shared:
                record = shared.listed = cast(RoutedEvent, Repeated(record))
            listed.append(record)
    run: RunRecord = {
        "run_id": run_id,
        "trigger": trigger.name,
        "reason": draft.reason,
        "fired_at": now,
        "partition_key": key,
        "revision": draft.revision,
        "logical_date": draft.logical_date,
        "data_interval_start": tick.interval_start if tick else None,
        "data_interval_end": tick.interval_end if tick else None,
        "events": listed,
        "event_count": sum(map(_COUNT, events)),
        "missing": draft.missing,
        "params": plan.params,
        "outlets": plan.outlets,
        "partition_keys": (key,) if key else draft.keys or None,
        "rerun_of": None,
        "request_id": request_id,
        "requested_by": requested_by,
        "request_reason": request_reason,
    }
    if first := draft.repeats:
        run.update({"rerun_of": first["run_id"], "params": first["params"], "event_count": first["event_count"]})
    if plan.max_partitions or draft.keys:
        journal.batching.add(trigger.name)
    journal.outputs.append((plan.topic, run))
    journal.weight += 1 + len(plan.document) // BYTES_A_WEIGHT
    trigger.runs.last = {"run_id": run_id, "fired_at": now, "reason": draft.reason, "partition_key": key}
    if plan.max_active_runs or trigger.is_linked or plan.has_run_timeout:
        _begin_run(trigger, run_id, draft)
    if plan.failure_outlets:
        follow_run(trigger, trigger.runs.count, draft.keys or [key or ""])
    journal.triggers.add(trigger.id)
    return run_id


def _begin_run(trigger: TriggerState, run_id: str, draft: Draft) -> None:
    if not (trigger.plan.waits_for_runs or trigger.watched_for):
        return
    ticket = trigger.granted_ticket()
    assert ticket or not trigger.plan.pool
    if ticket:
        trigger.shelve(TICKET, ticket, None)
    trigger.runs.active[run_id] = trigger.context.journal.active[trigger.id, run_id] = {
        "number": trigger.runs.count,
        "fired_at": trigger.context.now,
        "partition_key": draft.key or None,
        "partition_keys": draft.keys,
        "ticket": ticket,
    }
    trigger.links.count_running(trigger.runs.active[run_id], 1)


def end_run(trigger: TriggerState, run_id: str) -> None:
    if run := trigger.runs.active.pop(run_id, None):
        trigger.context.journal.active[trigger.id, run_id] = None
        trigger.links.count_running(run, -1)
        if run["ticket"] and trigger.plan.pool:
            trigger.links.freed.append(run["ticket"])
        elif run["ticket"]:
            trigger.note("free", run["ticket"])


def has_room(drafts: Sequence[Draft]) -> bool:
    """For one more partition in the same run."""
    most_bytes = 4 * limits.KEY_LENGTH
    is_few = (len(drafts) + 1) * most_bytes <= limits.RUN_KEYS_BYTES
    return is_few or _size(*(each.key for each in drafts)) + most_bytes <= limits.RUN_KEYS_BYTES


def merged(drafts: Sequence[Draft]) -> Draft:
    """One run for several partitions. An event that counted for more than one of them is in it once."""
    if len(drafts) == 1:
        return drafts[0]
    arrivals = sorted((event for each in drafts for event in each.events), key=attrgetter("at", "sequence"))
    events: dict[object, Arrival] = {}
    for event in arrivals:
        events.setdefault((event.operand, event.asset, event.id or event.sequence, event.partition_key), event)
    missing = sorted({operand for each in drafts for operand in each.missing})
    run = Draft("deadline" if missing else drafts[0].reason, None, list(events.values()), missing=missing)
    run.keys = tuple(dict.fromkeys(each.key or "" for each in drafts))
    if len(run.keys) == 1:  # Several ticks for one key
        run.key, run.keys = run.keys[0], ()
    return run


def _fitting(trigger: TriggerState, draft: Draft) -> Sequence[Arrival]:
    """The latest events that one message has room for."""
    plan, events = trigger.plan, draft.events
    params = draft.repeats["params"] if draft.repeats else plan.params
    room = limits.RUN_BYTES - _size(params, *plan.outlets, *draft.missing, *draft.keys)
    if len(events) <= limits.RUN_EVENTS and _most_bytes(events) <= room:
        return events
    listed = 0
    for event in reversed(events[-limits.RUN_EVENTS :]):
        size = _FRAMING_BYTES + _size(
            event.asset or event.operand, event.id, event.partition_key, event.source, event.extra
        )
        if size > room:
            break
        room -= size
        listed += 1
    return events[len(events) - listed :]


def _most_bytes(events: Sequence[Arrival]) -> int:
    """No less than they take, and far quicker to work out."""
    characters = [
        len(each.asset or each.operand)
        + len(each.id)
        + len(each.partition_key or "")
        + len(each.source or "")
        + len(each.extra)
        for each in events
    ]
    return 4 * sum(characters) + 2 * _FRAMING_BYTES * len(events)


def _size(*texts: str | None) -> int:
    return sum(3 + len(text.encode()) for text in texts if text)
