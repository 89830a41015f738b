"""Triggers as plain JSON data: their list, and why each has or has not fired."""

from __future__ import annotations

import heapq
import json
from collections import Counter
from collections.abc import Sequence

from streamer import times
from streamer.client.assets import Assets
from streamer.client.view import View, staleness
from streamer.engine.explain import explain_readiness, explain_trigger, iso, keys_mapped_from, state_of
from streamer.engine.readiness import UNPARTITIONED
from streamer.engine.state import counted
from streamer.engine.sweeps import awaits_sweep
from streamer.errors import InputError
from streamer.messages import keys
from streamer.messages.formats import Record

_NOT_TAKEN_UP: Record = {"paused_at": None, "next_tick": None, "last_run": None, "runs": 0, "waiting": 0, "overdue": 0}


def trigger_row(view: View, name: str) -> Record:
    plan, status = view.catalogue.plan(name), view.status(name)
    known = status or _NOT_TAKEN_UP
    states = {"new": status is None, "paused": known["paused_at"] is not None, "overdue": known["overdue"]}
    return {
        "name": name,
        "project": plan.project,
        "description": plan.description,
        "when": str(plan.condition),
        "partitioned": plan.partitioned,
        "schedule": plan.schedule.summary if plan.schedule else None,
        "outlets": list(plan.outlets),
        "state": next((state for state, holds in states.items() if holds), "waiting" if known["waiting"] else "idle"),
        "paused": states["paused"],
        "waiting": known["waiting"],
        "overdue": known["overdue"],
        "runs": known["runs"],
        "last_run_at": iso(known["last_run"] and known["last_run"]["fired_at"]),
        "next_tick": iso(known["next_tick"]),
    }


def longest_waiting(view: View, name: str, limit: int) -> list[str]:
    arrivals = view.stored[name].arrivals
    return heapq.nsmallest(limit, arrivals, key=lambda key: min(arrivals[key]))


def partition_rows(view: View, name: str, partition_keys: Sequence[str]) -> list[Record]:
    """A brief row for each of these partitions that the trigger remembers."""
    trigger = view.trigger_state(name, partition_keys)
    return [
        {
            "partition_key": readiness.key or None,
            "state": state_of(readiness),
            "waiting_events": readiness.waiting_events(),
            "waiting_since": iso(readiness.waiting_since()) if readiness.waiting else None,
            "revision": readiness.revision or None,
            "fired_at": iso(readiness.fired_at or None),
        }
        for readiness in filter(None, map(trigger.find, partition_keys))
    ]


def explain(view: View, assets: Assets, name: str, partition_key: str | None = None, limit: int = 10) -> Record:
    """One readiness is explained at the top level. Without a key, a partitioned trigger lists `partitions` instead."""
    trigger, stored, notes = view.trigger_state(name), view.stored[name], []
    plan = trigger.plan
    if partition_key is not None and not plan.partitioned:
        raise InputError(f"{name} is not partitioned, so leave the partition out.")
    if partition_key and partition_key not in stored.readiness:
        mapped = keys_mapped_from(plan, partition_key)
        if mapped and partition_key not in mapped:
            notes.append(f"An event with the key {partition_key} counts for the partition {', '.join(mapped[:3])}.")
            partition_key = next((key for key in mapped if key in stored.readiness), partition_key)
    is_listing = plan.partitioned and not partition_key
    shown = longest_waiting(view, name, limit) if is_listing else [partition_key or UNPARTITIONED]
    trigger = view.trigger_state(name, [key for key in shown if not awaits_sweep(trigger, key)])
    explained = [explain_readiness(trigger, key) for key in shown]

    status = view.status(name)
    if status is None or trigger.sweep or plan.document != view.catalogue.trigger(name)["document"]:
        notes.append("A worker has yet to carry out the latest change to this trigger.")
    parked = Counter(
        keys.decode(key, value)["topic"] for key, value in stored.own.items() if key.startswith(keys.PARKED)
    )
    notes += [
        f"The topic {topic} cannot be written, so {counted(count, 'run')} must wait." for topic, count in parked.items()
    ]
    as_of = view.as_of(name)
    return {
        **explain_trigger(trigger),
        **(_listing(explained, len(stored.arrivals)) if is_listing else explained[0]),
        "waiting": len(stored.arrivals),
        "overdue": status["overdue"] if status else 0,
        "near_misses": assets.near_misses(plan.operands),
        "notes": [*notes, *filter(None, [staleness(as_of)])],
        "as_of": iso(as_of),
        "lag_seconds": None if as_of is None else max(0, times.now() - as_of) / times.SECOND,
        "definition": json.loads(plan.document),
    }


def _listing(partitions: list[Record], waiting: int) -> Record:
    return {
        "partition_key": None,
        "summary": f"{counted(waiting, 'partition')} waiting" if waiting else "no partition is waiting",
        "missing": sorted({operand for partition in partitions for operand in partition["missing"]}),
        "partitions": partitions,
    }
