"""Finding the runs that failed and have not been repaired: those that are still their partitions' latest."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import closing
from typing import NamedTuple

from streamer import times
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader
from streamer.messages.records import RunRecord
from streamer.query import partition_queries
from streamer.query.runs import find_runs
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


def unrepaired(view: View, names: Collection[str]) -> list[FailedRun]:
    """Oldest first. The view has no partitions yet, and reads those that can tell."""
    names = [name for name in names if (status := view.status(name)) and status["failing"]]
    view.read_partitions_of(names)
    found: dict[str, FailedRun] = {}
    for name in names:
        trigger = view.trigger_state(name)
        for key, each in partition_queries.failing(view, name):
            run_id = trigger.run_id(each.run)
            found[run_id] = FailedRun(run_id, name, key or None, each.fired_at, each.status, each.message)
    return sorted(found.values(), key=lambda each: (each.fired_at, each.partition_key or ""))


def read_runs(connection: Connection, failures: Collection[FailedRun]) -> list[RunRecord]:
    """Those that Kafka no longer holds are left out.

    A repair must not wait for the index to be built. The state says when each run fired, so it is read straight from
    its topic, and the index is asked only for those that are not there.
    """
    wanted = {each.run_id: each for each in failures}
    if not wanted:
        return []
    with Reader(connection) as reader, closing(Selection(connection, {each.trigger for each in failures})) as selection:
        found = _seek(reader, selection, wanted, existing_partitions(reader.offsets, selection.topics()))
    if rest := wanted.keys() - found.keys():
        found |= {run_id: each.run for run_id, each in find_runs(connection, rest).items()}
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
