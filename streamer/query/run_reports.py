"""Finding runs by their ids, with all that was reported of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field

from confluent_kafka import Message

from streamer import times
from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader
from streamer.messages.records import Row, RunRecord, RunStatusRecord
from streamer.messages.statuses import FINAL_STATUSES
from streamer.query.history import CLOCK_MARGIN
from streamer.query.selection import Selection
from streamer.query.tailing import existing_partitions

_FEW_IDS = 30  # Up to so many, searching a record's bytes for each is quicker than decoding it.


@dataclass
class ReportedRun:
    run: RunRecord
    reports: list[RunStatusRecord] = field(default_factory=list)

    @property
    def final(self) -> RunStatusRecord | None:
        return next((report for report in self.reports if report["status"] in FINAL_STATUSES), None)

    @property
    def status(self) -> str:
        return self.final["status"] if self.final else "started" if self.reports else "pending"

    def attempts(self) -> list[Row]:
        """Those that have ended, oldest first, ready for JSON. A run that was delivered again counts from 1 again."""
        return [
            {
                "run_id": report["run_id"],
                "trigger": self.run["trigger"],
                "attempt": report["attempt"],
                "status": "failed" if report["status"] == "started" else report["status"],
                "group": report["group"],
                "started_at": times.iso_or_none(report["attempt_started_at"]),
                "finished_at": times.iso(report["at"]),
                "message": report["message"],
                "output": report["output"],
            }
            for report in self.reports
            if report["attempt"] is not None
        ]


def no_such_run(run_id: str) -> str:
    return f"Kafka holds no run {run_id!r:.260}; `streamer runs list` shows the ids."


def find_runs(connection: Connection, run_ids: Collection[str]) -> dict[str, ReportedRun]:
    """Those that Kafka no longer holds, or never did, are left out."""
    wanted, found = set(run_ids), {}
    with Reader(connection) as reader, closing(Selection(connection)) as selection:
        reader.add(reader.offsets.starts(existing_partitions(reader.offsets, selection.topics())))
        for message in _mentioning(wanted, reader.catch_up()):
            if (run := selection.read(message)) and run["run_id"] in wanted:
                found[run["run_id"]] = ReportedRun(run)
                if len(found) == len(wanted):
                    break
    read_reports(connection, found)
    return found


def read_reports(connection: Connection, runs: dict[str, ReportedRun]) -> None:
    """Bring their reports up to date."""
    if not runs:
        return
    for each in runs.values():
        each.reports.clear()
    oldest = min(times.now(), *(each.run["fired_at"] for each in runs.values()))
    with Reader(connection) as reader:
        reader.add(reader.offsets.since(reader.offsets.partitions(connection.names.control), oldest - CLOCK_MARGIN))
        for message in _mentioning(runs, reader.catch_up()):
            with suppress(InputError):
                report = connection.wire.read_control(message.value(), message)
                if "status" in report and report["run_id"] in runs:
                    runs[report["run_id"]].reports.append(report)


def reports_among(
    connection: Connection, messages: Iterable[Message], selection: Selection, statuses: Collection[str]
) -> Iterator[tuple[Message, RunStatusRecord]]:
    """The selected triggers' reports of these statuses. Most others are told by their bytes, and are not decoded."""
    has_wanted, has_any = _finder(statuses), _finder(("started", *FINAL_STATUSES))
    names = selection.triggers | selection.former_names
    has_trigger = _finder(names if len(names) <= _FEW_IDS else ())
    for message in messages:
        value = message.value() or b""
        # Another tool's schema may have an enum for the status, which leaves no word.
        if (has_wanted(value) or not has_any(value)) and has_trigger(value):
            with suppress(InputError):
                report = connection.wire.read_control(value, message)
                if "status" in report and report["status"] in statuses and report["trigger"] in selection:
                    yield message, report


def _finder(words: Iterable[str]) -> Callable[[bytes], object]:
    """With no words, it finds something in anything."""
    return re.compile("|".join(map(re.escape, words)).encode()).search


def _mentioning(run_ids: Collection[str], messages: Iterator[Message]) -> Iterator[Message]:
    if len(run_ids) > _FEW_IDS:
        return messages
    texts = [run_id.encode(errors="replace") for run_id in run_ids]
    return (message for message in messages if any(map((message.value() or b"").__contains__, texts)))
