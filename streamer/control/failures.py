"""Finding the runs that failed and have not been repaired: those that are still their partitions' latest."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from streamer import times
from streamer.engine.state import UNPARTITIONED
from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader, origin
from streamer.messages import keys
from streamer.messages.formats import RUN
from streamer.messages.records import RunRecord
from streamer.messages.statuses import FAILURES
from streamer.query import partition_queries
from streamer.query.history import RunHistory
from streamer.query.selection import Selection, firing_order
from streamer.query.tailing import existing_partitions
from streamer.query.view import View

_CLOCK_MARGIN = 5 * times.SECOND
_WORTH_A_JUMP = 5_000  # offsets


class FailedRun(NamedTuple):
    run_id: str
    trigger: str
    partition_key: str | None
    fired_at: int
    status: str
    message: str | None


def unrepaired(connection: Connection, view: View, names: Collection[str]) -> list[FailedRun]:
    """Oldest first. The view has no partitions yet, and reads those that can tell."""
    is_upgraded = _may_hold_runs_of_0_1_0(connection, names)
    names = [name for name in names if (status := view.status(name)) and (status["failing"] or is_upgraded)]
    view.read_partitions_of(names)
    found: dict[str, FailedRun] = {}
    for name in names:
        if histories := list(partition_queries.failing(view, name)):
            trigger = view.trigger_state(name)
            for key, each in histories:
                run_id = trigger.run_id(each["run"])
                found[run_id] = FailedRun(run_id, name, key or None, each["fired_at"], each["status"], each["message"])
    if older := [name for name in names if is_upgraded and partition_queries.has_unfollowed_runs(view, name)]:
        found |= {each.run_id: each for each in _unfollowed(connection, view, older)}
    return sorted(found.values(), key=lambda each: (each.fired_at, each.partition_key or ""))


def _may_hold_runs_of_0_1_0(connection: Connection, names: Collection[str]) -> bool:
    """They would be the oldest of their topics' partitions. In a registry's framing, only a run with a key tells."""
    with Reader(connection) as reader, closing(Selection(connection, names)) as selection:
        starts = reader.offsets.starts(existing_partitions(reader.offsets, selection.topics()))
        reader.add(starts)
        ends = reader.offsets.ends(starts)
        for message in chain.from_iterable(reader.batches(ends, most=1)):
            if ends.pop(origin(message)[:2], None) is not None:
                reader.remove([origin(message)[:2]])
                if not (value := message.value() or b"").startswith(RUN.header):
                    try:
                        if connection.wire.read_output(RUN, value)["partition_keys"] is None:
                            return True
                    except InputError:
                        return True
    return False


def _unfollowed(connection: Connection, view: View, names: Collection[str]) -> list[FailedRun]:
    """Of runs that 0.1.0 fired, only the topics tell."""
    with RunHistory(connection, names, capacity=sys.maxsize) as history:
        history.refresh()
    latest = {(row["trigger"], row["partition_key"] or UNPARTITIONED): row for row in reversed(history.runs())}
    failures = []
    for (name, key), row in latest.items():
        if row["status"] in FAILURES and bool(key) == view.catalogue.plan(name).partitioned:
            value = view.stored[name].readiness.get(key)
            followed = keys.READINESS.decode(value)["history"] if value else None
            if not (followed and followed["run"]):
                fired_at = times.parse_instant(row["fired_at"], "fired_at")
                failures.append(FailedRun(row["run_id"], name, key or None, fired_at, row["status"], row["message"]))
    return failures


def read_runs(connection: Connection, failures: Collection[FailedRun]) -> list[RunRecord]:
    """Each is sought by when it fired. Those that Kafka no longer holds are left out."""
    wanted = {each.run_id: each for each in failures}
    if not wanted:
        return []
    with Reader(connection) as reader, closing(Selection(connection, {each.trigger for each in failures})) as selection:
        partitions = existing_partitions(reader.offsets, selection.topics())
        found = _seek(reader, selection, wanted, partitions)
        if rest := {run_id: each._replace(fired_at=0) for run_id, each in wanted.items() if run_id not in found}:
            reader.remove(partitions)  # The clock that stamped them may have been behind.
            found |= _seek(reader, selection, rest, partitions)
    return sorted(found.values(), key=firing_order)


def _seek(
    reader: Reader, selection: Selection, wanted: Mapping[str, FailedRun], partitions: list[tuple[str, int]]
) -> dict[str, RunRecord]:
    found: dict[str, RunRecord] = {}
    ends = reader.offsets.ends(partitions)
    # Under `max_partitions` a run's Kafka key is its trigger alone.
    kafka_keys = {
        key.encode()
        for each in wanted.values()
        for name in (each.trigger, *selection.former_names)
        for key in (name, f"{name}/{each.partition_key}")
    }
    for failure in wanted.values():
        if failure.run_id in found:
            continue
        positions = reader.positions()
        starts = reader.offsets.since(partitions, failure.fired_at - _CLOCK_MARGIN)
        jumps = {
            each: start
            for each, start in starts.items()
            if each not in positions or start - positions[each] > _WORTH_A_JUMP
        }
        reader.remove(jumps)
        reader.add(jumps)
        for batch in reader.batches(ends):
            runs = (selection.read(message) for message in batch if message.key() in kafka_keys)
            found |= {run["run_id"]: run for run in runs if run and run["run_id"] in wanted}
            if failure.run_id in found:
                break
        else:
            break  # All that was left has been read.
    return found
