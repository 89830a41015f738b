"""Trying definitions on the events that Kafka still holds, beside those that are applied. Nothing is written."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Literal, NotRequired, TypedDict, cast

from streamer import times
from streamer.control.applying import Request, preview
from streamer.definitions.building import build_plan
from streamer.definitions.model import Definitions
from streamer.engine.admission import applied_trigger
from streamer.engine.driver import Driver
from streamer.engine.journal import is_notice
from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.messages.outputs import run_from_record
from streamer.messages.records import EventRecord, RunRecord
from streamer.messages.stored import Applied
from streamer.query.retained import retained_inputs

_EVENTS_A_STEP = 5_000
_ABOUT_REPORTS = ("max_active_runs", "run_timeout", "pool", "wait_for_upstream", "sla", "failure_outlets")
_Slot = tuple[str, str | None, int | None]


class RunDifference(TypedDict):
    """It also has the other fields of `Run.to_dict`. Only a run that has moved has `was_fired_at`."""

    change: Literal["added", "lost", "moved"]
    trigger: str
    fired_at: times.Time
    was_fired_at: NotRequired[times.Time]


@dataclass
class Comparison:
    since: int
    events: int = 0
    unchanged: int = 0
    differences: list[RunDifference] = field(default_factory=list)


class _Side:
    def __init__(self, records: Mapping[str, Applied | None], since: int) -> None:
        self.driver = Driver()
        self.runs: dict[tuple[_Slot, int], list[RunRecord]] = {}
        self.driver.revise(
            {key: _without_run_limit(record) for key, record in records.items() if record and "slots" not in record},
            since,
        )

    def advance(self, until: int) -> None:
        for run in self.driver.advance(until):
            if not is_notice(run):
                slot = (run["trigger"], run["partition_key"], run["logical_date"])
                self.runs.setdefault((slot, run["fired_at"]), []).append(run)


def _without_run_limit(record: Applied) -> Applied:
    """Nobody reports on a replayed run, so it counts as finished at once."""
    if "document" not in record:
        return record
    document = json.loads(record["document"])
    kept = {key: value for key, value in document.items() if key not in _ABOUT_REPORTS}
    if record["builds_on"]:
        kept["run_timeout"] = "0.001s"
    return applied_trigger(build_plan(record["name"], record["project"], json.dumps(kept)))


def replay(connection: Connection, definitions: Definitions, since: int | None, until: int | None) -> Comparison:
    """Both sides start empty at `since`, by default the oldest event. The files' projects are replaced whole."""
    end = times.now() if until is None else until
    if since is not None and end < since:
        raise InputError(f"The replay would end at {times.iso(end)}, before it starts at {times.iso(since)}.")
    difference = preview(connection, Request(definitions=definitions, prune=True))
    inputs = retained_inputs(connection, difference.catalogue.event_topics, since)
    first = next(inputs, None)
    result = Comparison(since if since is not None else min(first[0], end) if first else end)
    applied = _Side(difference.catalogue.records, result.since)
    proposed = _Side({**difference.catalogue.records, **difference.changes}, result.since)

    def advance(until: int) -> None:
        applied.advance(until)
        proposed.advance(until)
        result.unchanged += _cancel_equal(applied, proposed)

    for at, event in chain([first] if first else [], inputs):
        if at > end:
            break
        if "asset" not in event:
            for side in (applied, proposed):
                with suppress(InputError):  # It was dead-lettered when it came.
                    side.driver.router.marker(event, at)
            continue
        result.events += 1
        for side in (applied, proposed):
            side.driver.router.event(cast(EventRecord, dict(event)), at)
        if result.events % _EVENTS_A_STEP == 0:
            advance(at)
    advance(end)
    result.differences = sorted(_differences(applied, proposed), key=lambda run: (run["fired_at"], run["trigger"]))
    return result


def _cancel_equal(applied: _Side, proposed: _Side) -> int:
    cancelled = 0
    for key in applied.runs.keys() & proposed.runs.keys():
        both = min(len(applied.runs[key]), len(proposed.runs[key]))
        cancelled += both
        for side in (applied, proposed):
            del side.runs[key][:both]
            if not side.runs[key]:
                del side.runs[key]
    return cancelled


def _differences(applied: _Side, proposed: _Side) -> Iterator[RunDifference]:
    slots: defaultdict[_Slot, tuple[list[RunRecord], list[RunRecord]]] = defaultdict(lambda: ([], []))
    for number, side in enumerate((applied, proposed)):
        for (slot, _), runs in side.runs.items():
            slots[slot][number].extend(runs)
    for before, after in slots.values():
        for old, new in zip_longest(before, after):
            run = cast(RunDifference, run_from_record(new or old).to_dict())
            if old and new:
                yield run | {"change": "moved", "was_fired_at": times.iso(old["fired_at"])}
            else:
                yield run | {"change": "added" if new else "lost"}
