"""Triggers as plain JSON data: their list, and why each has or has not fired."""

from __future__ import annotations

import heapq
import json
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer import times
from streamer.definitions.mappers.targets import KeyRefused
from streamer.definitions.plan import Plan
from streamer.engine.explain import explain_partition, explain_trigger
from streamer.engine.explain_status import latest_run, state_of, status_of
from streamer.engine.explanation import (
    Explanation,
    LatestRun,
    PartitionedExplanation,
    Readiness,
    TriggerReport,
    Troubles,
)
from streamer.engine.ignoring import with_ignoring
from streamer.engine.state import UNPARTITIONED
from streamer.engine.sweeps import awaits_sweep
from streamer.errors import InputError
from streamer.messages import keys
from streamer.messages.records import Row
from streamer.messages.stored import TriggerStatus
from streamer.query import partition_queries
from streamer.query.assets import Assets
from streamer.query.pools import pool_report
from streamer.query.view import View
from streamer.times import Time, iso_or_none
from streamer.wording import counted

_NOT_TAKEN_UP: Row = {"paused_at": None, "next_tick": None, "last_run": None, "runs": 0, "waiting": 0, "overdue": 0}


class PartitionSummary(TypedDict):
    """`state` is about its condition alone: overdue, waiting, held, fired or idle.

    `status` is its whole state, with what became of its latest run.
    """

    partition_key: str | None
    state: str
    status: str
    latest_run: LatestRun | None
    waiting_events: int
    waiting_since: Time | None
    revision: int | None
    fired_at: Time | None


def trigger_row(view: View, name: str) -> Row:
    plan, status = view.catalogue.plan(name), view.status(name)
    known = status or _NOT_TAKEN_UP
    states = {"new": status is None, "paused": known["paused_at"] is not None, "overdue": known["overdue"]}
    state = next((state for state, holds in states.items() if holds), "waiting" if known["waiting"] else "idle")
    troubles = _troubles(status)
    # A pause hides none of these.
    news = {
        "failed": troubles["failing"],
        "late": troubles["sla_missed"] or known["overdue"],
        "pending": troubles["pending"],
    }
    return {
        "name": name,
        "project": plan.project,
        "description": plan.description,
        "tags": list(plan.tags),
        "when": str(plan.condition),
        "partitioned": plan.partitioned,
        "schedule": plan.schedule.summary if plan.schedule else None,
        "outlets": list(plan.outlets),
        "produces": list(plan.produces),
        "state": state,
        "status": next((word for word, holds in news.items() if holds), state),
        **troubles,
        "paused": states["paused"],
        "waiting": known["waiting"],
        "overdue": known["overdue"],
        "runs": known["runs"],
        "last_run_at": iso_or_none(known["last_run"] and known["last_run"]["fired_at"]),
        "next_tick": iso_or_none(known["next_tick"]),
    }


def _troubles(status: TriggerStatus | None) -> Troubles:
    if status is None:
        return {"failing": 0, "sla_missed": 0, "pending": 0, "pending_since": None}
    return {
        "failing": status["failing"],
        "sla_missed": status["late"] or int(status["is_late"]),
        "pending": status["pending"],
        "pending_since": iso_or_none(status["pending_since"]),
    }


def troubled_keys(view: View, name: str, limit: int) -> list[str]:
    """Up to `limit` each of those that failed, are late and have a pending run."""
    kinds = (
        islice(find(view, name), limit)
        for find in (partition_queries.failing, partition_queries.late, partition_queries.pending)
    )
    return list(dict.fromkeys(key for kind in kinds for key in sorted(key for key, _ in kind)))


def longest_waiting(view: View, name: str, limit: int) -> list[str]:
    arrivals = view.waiting(name)
    return [key for _, key in heapq.nsmallest(limit, zip(map(min, arrivals.values()), arrivals, strict=True))]


def partition_rows(view: View, name: str, partition_keys: Sequence[str]) -> list[PartitionSummary]:
    """A brief row for each of these partitions that the trigger remembers."""
    trigger = view.trigger_state(name, partition_keys)
    return [
        {
            "partition_key": partition.key or None,
            "state": state_of(partition),
            "status": status_of(trigger, partition),
            "latest_run": latest_run(trigger, partition),
            "waiting_events": partition.waiting_events(),
            "waiting_since": iso_or_none(partition.waiting_since()) if partition.waiting else None,
            "revision": partition.revision or None,
            "fired_at": iso_or_none(partition.fired_at or None),
        }
        for partition in filter(None, map(trigger.find, partition_keys))
    ]


def explain(
    view: View, assets: Assets, name: str, partition_key: str | None = None, limit: int = 10
) -> Explanation | PartitionedExplanation:
    """One partition is explained at the top level. Without a key, a partitioned trigger lists `partitions` instead."""
    trigger, stored, notes = view.trigger_state(name), view.stored[name], list[str]()
    plan = trigger.plan
    check_partition(plan, partition_key)
    if partition_key and partition_key not in stored.readiness:
        partition_key, notes = partition_meant(plan, partition_key, stored.readiness.keys())
    is_listing = plan.partitioned and not partition_key
    shown = longest_waiting(view, name, limit) if is_listing else [partition_key or UNPARTITIONED]
    troubled = troubled_keys(view, name, limit) if is_listing else []
    needed = (*shown, *troubled, *partition_queries.backfill_keys(view, name))
    trigger = view.trigger_state(name, [key for key in needed if not awaits_sweep(trigger, key)])
    explained = [explain_partition(trigger, key) for key in shown]

    status, as_of = view.status(name), view.as_of(name)
    is_behind = status is None or trigger.sweep or plan.document != view.catalogue.trigger(name)["document"]
    if is_behind and as_of is not None:
        notes.append("A worker has yet to carry out the latest change to this trigger.")
    parked = Counter(
        keys.PARKED.decode(value, key)["topic"] for key, value in stored.own.items() if key.startswith(keys.PARKED)
    )
    notes += [
        f"The topic {topic} cannot be written, so {counted(count, 'run')} must wait." for topic, count in parked.items()
    ]
    overdue = status["overdue"] if status else 0
    report: TriggerReport = {
        **explain_trigger(trigger),
        **_troubles(status),
        "waiting": len(view.waiting(name)),
        "pool": pool_report(view, plan.pool) if plan.pool else None,
        "overdue": overdue,
        "new": status is None,
        "near_misses": assets.near_misses(plan.operands),
        "notes": [*notes, *filter(None, [view.warning(as_of)])],
        "as_of": iso_or_none(as_of),
        "lag_seconds": None if as_of is None else max(0, times.now() - as_of) / times.SECOND,
        "definition": json.loads(plan.document),
    }
    explanation: Explanation | PartitionedExplanation
    if is_listing:
        in_trouble = [explain_partition(trigger, key) for key in troubled]
        explanation = _listing(report, trigger_row(view, name)["status"], explained, in_trouble)
    else:
        explanation = {**report, **explained[0]}
    explanation["summary"] = with_ignoring(explanation["summary"], trigger, explained, is_listing)
    return explanation


def check_partition(plan: Plan, partition_key: str | None) -> None:
    if partition_key is not None and not plan.partitioned:
        raise InputError(f"{plan.name} is not partitioned, so leave the partition out.")


def keys_mapped_from(plan: Plan, upstream_key: str) -> list[str]:
    """The partitions that an event with this key would count for."""
    mapped: dict[str, None] = {}
    for mapper in filter(None, (operand.mapper for operand in plan.operands.values())):
        with suppress(KeyRefused):
            mapped |= dict.fromkeys(target.key for target in mapper.map(upstream_key))
    return list(mapped)


def partition_meant(plan: Plan, key: str, known: Collection[str]) -> tuple[str, list[str]]:
    """For a key that is no known partition's, perhaps because it is an event's. Also the notes that say so."""
    mapped, notes = keys_mapped_from(plan, key), []
    if mapped and key not in mapped:
        several = f"{len(mapped):,} partitions, {mapped[0]} to {mapped[-1]}"
        notes.append(
            f"An event with the key {key} counts for {several if mapped[1:] else f'the partition {mapped[0]}'}."
        )
        # Where it maps to several, it may itself be a partition that nothing has come for.
        key = next((each for each in mapped if each in known), key if mapped[1:] else mapped[0])
    if key not in known:
        example = f" Known keys look like {max(known)}." if known and not mapped else ""
        forgotten = "" if plan.retention is None else f", or forgotten after {times.format_duration(plan.retention)}"
        notes.append(f"No event has counted for {key}, unless it was cleared{forgotten}.{example}")
    return key, notes


def _listing(
    report: TriggerReport, status: str, partitions: list[Readiness], troubled: list[Readiness]
) -> PartitionedExplanation:
    waiting, overdue = report["waiting"], report["overdue"]
    summary = f"{counted(waiting, 'partition')} waiting" if waiting else "no partition is waiting"
    return {
        **report,
        "partition_key": None,
        "status": status,
        "troubled": troubled,
        "summary": f"{summary}, {overdue:,} overdue" if overdue else summary,
        "missing": sorted({operand for partition in partitions for operand in partition["missing"]}),
        "partitions": partitions,
    }
