"""How far each backfill has got: also one whose runs have all been fired."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from operator import itemgetter
from typing import NamedTuple

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer import times
from streamer.definitions.mappers.base import some_of
from streamer.definitions.plan import Plan
from streamer.engine.selecting import new_backfill
from streamer.messages.formats import COMMAND
from streamer.messages.statuses import FAILURES
from streamer.messages.stored import BackfillRecord
from streamer.query.index.tables import unpack
from streamer.query.partition_queries import backfill_stoppers
from streamer.query.renames import Renames
from streamer.query.runs import RunIndex
from streamer.query.view import View
from streamer.times import Time

UNFIRED_STATES = ("queued", "firing", "paused")
"""Those of a backfill that has more to fire."""

_COMMANDS = "SELECT value, sent_at FROM backfill_commands ORDER BY rowid"
_COUNTS = "SELECT status, sum(key_count) FROM runs WHERE request_id = ? GROUP BY status"

# The run that took a failed one's place: its latest rerun, or else the latest run of any of its keys.
_SUCCESSOR = """CASE WHEN runs.status IN ('failed', 'timed_out') THEN coalesce(
    (SELECT id FROM runs AS later INDEXED BY reruns
        WHERE rerun_of = runs.run_id AND (fired_at, id) > (runs.fired_at, runs.id) ORDER BY fired_at DESC, id DESC),
    (SELECT max((
        SELECT id FROM run_keys WHERE key = keys.value AND trigger = runs.trigger
        AND (fired_at, id) > (runs.fired_at, runs.id) ORDER BY fired_at DESC, id DESC
    )) FROM json_each(coalesce(runs.several_keys, json_array(runs.partition_key))) AS keys)
) END"""
_FATES_OF_FAILURES = f"""
WITH RECURSIVE fates(status, key_count, successor) AS (
    SELECT status, key_count, {_SUCCESSOR} FROM runs INDEXED BY runs_by_request
        WHERE request_id = ? AND status IN ('failed', 'timed_out')
    UNION ALL SELECT runs.status, fates.key_count, {_SUCCESSOR} FROM fates JOIN runs ON runs.id = successor
) SELECT status, sum(key_count) FROM fates WHERE successor IS NULL GROUP BY status"""


class BackfillProgress(TypedDict):
    """`state` is queued (no worker has taken it), firing, paused (with its trigger), running, cancelled, stopped (it
    was refused or cut short), failed, finished (some of its runs were cancelled one by one) or succeeded.

    The counts are of partitions, or ticks. A failure that was run again counts as its rerun. `dropped` will never
    fire, as it was cancelled or stopped.

    `stopped_by` is the failed run that a chain's backfill waits to see repaired."""

    id: str
    trigger: str
    state: str
    stopped_by: str | None
    selection: str
    total: int
    fired: int
    pending: int
    started: int
    succeeded: int
    failed: int
    cancelled: int
    dropped: int
    requested_at: Time | None
    requested_by: str | None
    request_reason: str | None


class _Backfill(NamedTuple):
    trigger: str
    record: BackfillRecord
    sent_at: int | None
    is_firing: bool = False
    is_cancelled: bool = False
    stopped_by: str | None = None


def read_backfills(
    runs: RunIndex, view: View, triggers: Collection[str] = (), only: str | None = None
) -> list[BackfillProgress]:
    """The view has no partitions yet, and reads those that can stop a backfill."""
    names = triggers or view.catalogue.triggers
    firing = [name for name in names if (status := view.status(name)) and status["backfills"]]
    view.read_partitions_of(name for name in firing if view.catalogue.plan(name).builds_on)
    return backfill_progress(runs, view, firing, triggers, only)


def backfill_progress(
    runs: RunIndex, view: View, firing: Iterable[str], triggers: Collection[str] = (), only: str | None = None
) -> list[BackfillProgress]:
    """Newest first: those of the `firing` triggers' state, and all that the history has the command of."""
    known = _requested(runs)
    for name in firing:
        stoppers = backfill_stoppers(view, name)
        for record in status["backfills"] if (status := view.status(name)) else ():
            sent_at = known[record["id"]].sent_at if record["id"] in known else None
            known[record["id"]] = _Backfill(name, record, sent_at, True, stopped_by=stoppers.get(record["id"]))
    names = view.catalogue.triggers.keys() & triggers if triggers else view.catalogue.triggers
    wanted = [each for id, each in known.items() if only in (None, id) and each.trigger in names]
    return [_progress(runs, view, each) for each in sorted(wanted, key=lambda each: -(each.sent_at or 0))]


def _requested(runs: RunIndex) -> dict[str, _Backfill]:
    select, known = runs.database.select, dict[str, _Backfill]()
    (renames,) = select("SELECT renames FROM progress", [], lambda row: Renames.from_json(row[0]))
    for command, sent_at in select(_COMMANDS, [], lambda row: (COMMAND.decode(unpack(row[0])), row[1])):
        if command["action"] == "backfill":
            trigger = renames.current(command["trigger"], sent_at)
            known.setdefault(command["id"], _Backfill(trigger, new_backfill(command), sent_at))
        elif (target := command["target"] or "") in known:
            known[target] = known[target]._replace(is_cancelled=True)
    return known


def _progress(runs: RunIndex, view: View, backfill: _Backfill) -> BackfillProgress:
    name, record, sent_at = backfill.trigger, backfill.record, backfill.sent_at
    plan, counts = view.catalogue.plan(name), _counts(runs, record["id"])
    unfired = max(0, record["total"] - counts.total())
    # The runs are read apart from the state, which may be older than the backfill although some of those have fired.
    is_unseen = sent_at is not None and sent_at > (view.as_of(name) or 0)
    is_queued, is_firing = is_unseen and not counts, backfill.is_firing or (is_unseen and counts and unfired)
    # In a chain outlets start some partitions instead, and under --missing live data may.
    is_short = unfired and not (plan.builds_on or record["only_missing"])
    is_cancelled = backfill.is_cancelled and (unfired or counts["cancelled"])
    is_over = not (is_firing or is_queued)
    status = view.status(name)
    states = {
        "paused": backfill.is_firing and status and status["paused_at"] is not None,
        "firing": is_firing,
        "queued": is_queued,
        "running": counts["pending"] or counts["started"],
        "cancelled": is_cancelled or (counts["cancelled"] and counts["cancelled"] == record["total"]),
        "stopped": not counts or is_short,
        "failed": counts["failed"],
        "finished": counts["cancelled"],
    }
    return {
        "id": record["id"],
        "trigger": name,
        "state": next((state for state, holds in states.items() if holds), "succeeded"),
        "stopped_by": backfill.stopped_by,
        "selection": selection_in_words(plan, record),
        "total": max(record["total"], counts.total()),
        "fired": counts.total(),
        "pending": counts["pending"],
        "started": counts["started"],
        "succeeded": counts["succeeded"],
        "failed": counts["failed"],
        "cancelled": counts["cancelled"],
        "dropped": unfired if is_over and (is_short or not counts or (is_cancelled and not plan.builds_on)) else 0,
        "requested_at": times.iso_or_none(sent_at),
        "requested_by": record["by"],
        "request_reason": record["reason"],
    }


def _counts(runs: RunIndex, request_id: str) -> Counter[str]:
    """Partitions by status. One whose run failed counts as the run that took its place, if there is one."""
    statuses = runs.database.select(_COUNTS, [request_id], itemgetter(0, 1))
    counts = Counter[str]({status: count for status, count in statuses if status not in FAILURES})
    if len(counts) < len(statuses):
        for status, count in runs.database.select(_FATES_OF_FAILURES, [request_id], itemgetter(0, 1)):
            counts["failed" if status in FAILURES else status] += count
    return counts


def selection_in_words(plan: Plan, backfill: BackfillRecord) -> str:
    only = ", if missing" if backfill["only_missing"] else ""
    return f"{_in_words(plan, backfill)}{segments_in_words(plan, backfill)}{only}"


def segments_in_words(plan: Plan, backfill: BackfillRecord) -> str:
    """Empty unless it is a range for only some segments."""
    timeline, examples = plan.timeline, backfill["partition_keys"]
    if not (backfill["selects"] == "period" and timeline and examples):
        return ""
    return f", for {some_of(timeline.delimiter.join(timeline.line_of(each)) for each in examples)}"


def _in_words(plan: Plan, backfill: BackfillRecord) -> str:
    if backfill["selects"] == "key":
        return some_of(backfill["partition_keys"])
    ends = backfill["start"], backfill["end"]
    if backfill["selects"] == "period" and plan.timeline:
        return " to ".join(plan.timeline.periods.name_of(each // times.SECOND) for each in ends)
    return "ticks of " + " to ".join(times.iso(each - each % times.SECOND) for each in ends)
