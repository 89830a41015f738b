"""The latest runs, and what became of them."""

from __future__ import annotations

import heapq
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from confluent_kafka import Message

from streamer import limits, times
from streamer.errors import InputError
from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader
from streamer.messages.control import new_status
from streamer.messages.formats import NOTICE
from streamer.messages.outputs import keys_of
from streamer.messages.records import CommandRecord, Row, RunRecord, RunStatusRecord
from streamer.query.renames import Naming
from streamer.query.selection import FiringOrder, Selection, firing_order, naming_of
from streamer.query.tailing import existing_partitions

STATUSES = ("pending", "started", "succeeded", "failed", "timed_out", "cancelled")
CLOCK_MARGIN = times.HOUR  # A run's time and its status's come from different clocks.

# A report changes the status only to one of a higher rank, so the first final status counts.
_RANK = {"pending": 0, "started": 1, "timed_out": 2, "succeeded": 3, "failed": 3, "cancelled": 3}
_SHOWN_FIELDS: Final = (
    *("run_id", "trigger", "reason", "partition_key", "revision", "event_count"),
    *("rerun_of", "request_id", "requested_by", "request_reason"),
)
_OFFSETS_PER_RUN = 3  # Transaction markers and aborted runs take offsets too.


@dataclass(slots=True)
class RunOutcome:
    status: str = "pending"
    group: str | None = None
    message: str | None = None
    started_at: int | None = None
    finished_at: int | None = None

    def note(self, report: RunStatusRecord) -> None:
        status, at, message = report["status"], report["at"], report["message"]
        if status == "started" and self.started_at is None:
            self.started_at = at
        is_retry = status == self.status == "started"  # Its message says why the last attempt failed.
        if _RANK[status] > _RANK[self.status] or (is_retry and message):
            self.status, self.group, self.message = (
                status,
                report["group"] or self.group,
                message and message[: limits.MESSAGE_LENGTH],
            )
            self.finished_at = None if status == "started" else at


class RunHistory(Closing):
    """Keeps the latest `capacity` runs of `triggers` (by default, of all), without their events. Thread-safe.

    Each `refresh` reads only what is new.
    """

    def __init__(
        self, connection: Connection, triggers: Iterable[str] = (), *, capacity: int = 10_000, topic: str | None = None
    ) -> None:
        self.selection = Selection(connection, triggers, topic)
        self.on_control: Callable[[RunStatusRecord | CommandRecord, Message], None] = lambda record, message: None
        self._connection = connection
        self._capacity = capacity
        self._refreshing, self._changing = threading.Lock(), threading.Lock()
        self._run_reader, self._report_reader = Reader(connection), Reader(connection)
        self._topics: set[str] = set()
        self._follows_reports = False
        self._runs: list[tuple[FiringOrder, int, RunRecord, Naming]] = []  # a heap, with the oldest on top
        self._read_count = 0
        self._outcomes: dict[str, RunOutcome] = {}
        self._early: dict[str, RunOutcome] = {}  # of runs that are not kept, or have not been read yet

    def close(self) -> None:
        with self._refreshing:
            self._run_reader.close()
            self._report_reader.close()
            self.selection.close()

    def refresh(self) -> None:
        with self._refreshing:
            try:
                renames = self.selection.renames
                self._follow_runs()
                if self.selection.renames is not renames:
                    self._rename()
                for message in self._run_reader.catch_up():
                    self._note_run(message)
                self._follow_reports()
                for message in self._report_reader.catch_up():
                    self._note_report(message)
            except BaseException:
                # Records may have been fetched and not noted. Noting one twice does no harm, so start again.
                for reader in (self._run_reader, self._report_reader):
                    reader.remove(reader.positions())
                self._topics, self._follows_reports = set(), False
                raise

    def runs(
        self,
        *,
        trigger: str | None = None,
        partition_key: str | None = None,
        status: str | None = None,
        limit: int | None = None,
    ) -> list[Row]:
        """Rows ready for JSON, newest first, as of the last refresh."""
        with self._changing:
            matching = [
                (run, outcome)
                for _, _, run, _ in sorted(self._runs, reverse=True)
                if trigger in (None, run["trigger"])
                and (partition_key is None or partition_key in keys_of(run))
                and status in (None, (outcome := self._outcomes[run["run_id"]]).status)
            ]
            return [run_row(run, outcome) for run, outcome in matching[:limit]]

    @property
    def is_full(self) -> bool:
        """Whether older runs may have been left out."""
        return len(self._runs) >= self._capacity

    def _follow_runs(self) -> None:
        topics, offsets = self.selection.topics(wait=True), self._run_reader.offsets
        if topics == self._topics:
            return
        partitions = [each for each in existing_partitions(offsets, topics) if each[0] not in self._topics]
        depth = self._capacity * _OFFSETS_PER_RUN
        self._run_reader.add(
            offsets.starts(partitions) if self.selection.triggers else offsets.latest(partitions, depth)
        )
        self._topics = topics

    def _rename(self) -> None:
        with self._changing:
            for _, _, run, naming in self._runs:
                run["trigger"] = self.selection.renames.current(*naming)

    def _follow_reports(self) -> None:
        if not self._follows_reports:
            names, offsets = self._connection.names, self._report_reader.offsets
            oldest = min(self._runs[0][2]["fired_at"] if self._runs else times.LATEST, times.now())
            partitions = offsets.partitions(names.control, names.notices)
            self._report_reader.add(offsets.since(partitions, oldest - CLOCK_MARGIN))
            self._follows_reports = True

    def _note_run(self, message: Message) -> None:
        run = self.selection.read(message)
        if run is None or run["run_id"] in self._outcomes:
            return
        with self._changing:
            self._read_count += 1
            self._outcomes[run["run_id"]] = self._early.pop(run["run_id"], RunOutcome())
            entry = firing_order(run), self._read_count, without_bulk(run), naming_of(message, run)
            heapq.heappush(self._runs, entry)
            if len(self._runs) > self._capacity:
                del self._outcomes[heapq.heappop(self._runs)[2]["run_id"]]

    def _note_report(self, message: Message) -> None:
        wire = self._connection.wire
        with suppress(InputError):  # What cannot be read is the worker's to dead-letter.
            if message.topic() == self._connection.names.control:
                report = wire.read_control(message.value(), message)
                if "status" in report:
                    self._note_status(report, message)
                else:
                    self.on_control(report, message)
            else:
                notice = wire.read_output(NOTICE, message.value())
                if notice["kind"] == "timed_out" and (run_id := notice["run_id"]):
                    report = new_status(run_id, notice["trigger"], "timed_out", notice["at"], None, notice["message"])
                    self._note_status(report, message)

    def _note_status(self, report: RunStatusRecord, message: Message) -> None:
        if report["trigger"] in self.selection:
            with self._changing:
                self._outcome_of(report["run_id"]).note(report)
            self.on_control(report, message)

    def _outcome_of(self, run_id: str) -> RunOutcome:
        if run_id in self._outcomes:
            return self._outcomes[run_id]
        if len(self._early) > self._capacity:
            del self._early[next(iter(self._early))]
        return self._early.setdefault(run_id, RunOutcome())


def without_bulk(run: RunRecord) -> RunRecord:
    """A row needs none of what may be large."""
    return run | {"events": [], "missing": (), "params": "", "outlets": ()}


def run_row(run: RunRecord, outcome: RunOutcome) -> Row:
    instants = {
        "fired_at": run["fired_at"],
        "logical_date": run["logical_date"],
        "started_at": outcome.started_at,
        "finished_at": outcome.finished_at,
    }
    moments = {name: times.iso_or_none(instant) for name, instant in instants.items()}
    return {
        "type": "run",
        **{name: run[name] for name in _SHOWN_FIELDS},
        "partition_keys": list(keys_of(run)),
        **moments,
        "ds": moments["logical_date"] and moments["logical_date"][:10],
        "status": outcome.status,
        "group": outcome.group,
        "message": outcome.message,
    }
