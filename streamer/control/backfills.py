"""How far each backfill has got: also one whose runs have all been fired."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress

from streamer import times
from streamer.control.answers import BackfillProgress
from streamer.definitions.mappers.base import some_of
from streamer.definitions.plan import Plan
from streamer.engine.selecting import new_backfill
from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader, appended_at
from streamer.messages.records import CommandRecord, Row
from streamer.messages.statuses import FAILURES
from streamer.messages.stored import BackfillRecord
from streamer.query.history import RunHistory
from streamer.query.partition_queries import backfill_stoppers
from streamer.query.view import View


def read_backfills(
    connection: Connection, view: View, triggers: Collection[str] = (), only: str | None = None
) -> list[tuple[BackfillProgress, list[Row]]]:
    """Each with its runs, newest first: those under way, and those whose command Kafka still holds.

    The view has no partitions yet, and reads those that can stop a backfill.
    """
    names = triggers or view.catalogue.triggers
    busy = [name for name in names if (status := view.status(name)) and status["backfills"]]
    view.read_partitions_of(name for name in busy if view.catalogue.plan(name).builds_on)

    def runs_of(names: Collection[str]) -> list[Row]:
        with RunHistory(connection, names, capacity=sys.maxsize) as history:
            history.refresh()
        return history.runs()

    return follow_backfills(view, _commands(connection), runs_of, triggers, only)


def follow_backfills(
    view: View,
    commands: Iterable[tuple[CommandRecord, int]],
    runs_of: Callable[[Collection[str]], list[Row]],
    triggers: Collection[str] = (),
    only: str | None = None,
) -> list[tuple[BackfillProgress, list[Row]]]:
    """`commands` start or cancel backfills, each with when it was sent."""
    known: dict[str, tuple[str, BackfillRecord, int | None]] = {}
    stopped = set()
    for command, sent_at in commands:
        if command["action"] == "cancel_backfill":
            stopped.add(command["target"])
        elif (name := view.renames.current(command["trigger"], sent_at)) in view.catalogue.triggers:
            known.setdefault(command["id"], (name, new_backfill(command), sent_at))
    firing, stoppers = set(), dict[str, str]()
    for name in triggers or view.catalogue.triggers:
        stoppers |= backfill_stoppers(view, name)
        for each in status["backfills"] if (status := view.status(name)) else ():
            known[each["id"]] = name, each, known[each["id"]][2] if each["id"] in known else None
            firing.add(each["id"])
    known = {id: each for id, each in known.items() if only in (None, id) and (not triggers or each[0] in triggers)}
    if not known:
        return []
    rows, by_request = runs_of({name for name, _, _ in known.values()}), defaultdict[str, list[Row]](list)
    fates = _fates(rows)
    for row in rows:
        by_request[row["request_id"]].append(row)
    found = []
    for id, (name, backfill, at) in sorted(known.items(), key=lambda each: -(each[1][2] or 0)):
        plan, runs, counts = view.catalogue.plan(name), by_request[id], Counter[str]()
        for row in runs:
            counts[fates[row["run_id"]]] += len(row["partition_keys"]) or 1
        states = {
            "firing": id in firing,
            "queued": not runs and at is not None and at > (view.as_of(name) or 0),
            "running": counts["pending"] or counts["started"],
            "cancelled": id in stopped or counts["cancelled"],
            # In a chain outlets start some partitions instead, and under --missing live data may.
            "stopped": not runs
            or (counts.total() < backfill["total"] and not (plan.builds_on or backfill["only_missing"])),
            "failed": counts["failed"],
        }
        progress: BackfillProgress = {
            "id": id,
            "trigger": name,
            "state": next((state for state, holds in states.items() if holds), "succeeded"),
            "stopped_by": stoppers.get(id),
            "selection": _in_words(plan, backfill) + (", if missing" if backfill["only_missing"] else ""),
            "total": max(backfill["total"], counts.total()),
            "fired": counts.total(),
            "pending": counts["pending"],
            "started": counts["started"],
            "succeeded": counts["succeeded"],
            "failed": counts["failed"],
            "cancelled": counts["cancelled"],
            "requested_at": times.iso_or_none(at),
            "requested_by": backfill["by"],
            "request_reason": backfill["reason"],
        }
        found.append((progress, runs))
    return found


def _commands(connection: Connection) -> Iterator[tuple[CommandRecord, int]]:
    with Reader(connection) as reader:
        reader.add_topics(connection.names.control)
        for message in reader.catch_up():
            if b"backfill" in (message.value() or b""):  # Most are statuses, which need not be decoded.
                with suppress(InputError):
                    record = connection.wire.read_control(message.value(), message)
                    if "action" in record and record["action"] in ("backfill", "cancel_backfill"):
                        yield record, appended_at(message)


def _fates(newest_first: list[Row]) -> dict[str, str]:
    """Each run's status; but if it failed, that of the latest run that took its place."""
    fates, later = dict[str, str](), dict[object, str]()
    for row in newest_first:
        places = [row["run_id"], *((row["trigger"], key) for key in row["partition_keys"])]
        fate = row["status"]
        if fate in FAILURES:
            fate = next((later[place] for place in places if place in later), "failed")
        fates[row["run_id"]] = fate
        for place in filter(None, [*places, row["rerun_of"]]):
            later.setdefault(place, fate)
    return fates


def _in_words(plan: Plan, backfill: BackfillRecord) -> str:
    if backfill["selects"] == "key":
        return some_of(backfill["partition_keys"])
    ends = backfill["start"], backfill["end"]
    if backfill["selects"] == "period" and plan.timeline:
        return " to ".join(plan.timeline.periods.name_of(each // times.SECOND) for each in ends)
    return "ticks of " + " to ".join(times.iso(each - each % times.SECOND) for each in ends)
