"""The latest runs that failed or were cancelled, however long ago.

Such statuses are rare, and can be told by their bytes. So the search goes back through the statuses, and reads the
runs and their other statuses only near those that it finds.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import Message

from streamer import times
from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.names import Partition
from streamer.kafka.reading import Reader, appended_at
from streamer.messages.formats import RUN_STATUS
from streamer.messages.outputs import keys_of
from streamer.messages.records import Row, RunRecord
from streamer.messages.wire import leading_text
from streamer.query.history import CLOCK_MARGIN, RunOutcome, run_row, without_bulk
from streamer.query.run_reports import reports_among
from streamer.query.selection import FiringOrder, Selection, firing_order
from streamer.query.tailing import existing_partitions

RARE_STATUSES = ("failed", "cancelled")


class _Found(NamedTuple):
    order: FiringOrder
    offset: int
    """Runs of one key that fired at one instant are in the order of their partition."""
    run_id: str
    reported_at: int
    run: RunRecord


class _Backwards:
    """Reads partitions from their ends, a stretch at a time. Within a stretch, it reads forwards."""

    def __init__(self, reader: Reader, partitions: list[Partition]) -> None:
        self._reader = reader
        self._starts, self._ends = reader.offsets.starts(partitions), reader.offsets.ends(partitions)

    @property
    def has_more(self) -> bool:
        return any(start < self._ends[partition] for partition, start in self._starts.items())

    def skip_to(self, instant: int) -> None:
        # The search must end even if retention moves the starts meanwhile.
        since = self._reader.offsets.since(self._ends, instant) if instant > 0 else self._starts
        self._ends = {partition: min(end, since[partition]) for partition, end in self._ends.items()}

    def read_to(self, instant: int) -> Iterator[Message]:
        ends = self._ends
        self.skip_to(instant)
        return self._reader.between(self._ends, ends)


def search_runs(
    connection: Connection, selection: Selection, status: str, partition_key: str | None, limit: int
) -> list[Row]:
    """Rows as `RunHistory` has them, newest first."""
    with Reader(connection, wait_ms=10, lean=True) as reader:
        most = limit
        while True:
            found = _Search(connection, reader, selection, status).latest(partition_key, most)
            outcomes = _outcomes(connection, reader, found)
            rows = [
                run_row(each.run, outcomes[each.run_id]) for each in found if outcomes[each.run_id].status == status
            ]
            if len(rows) >= limit or len(found) < most:
                return rows[:limit]
            most *= 4  # Another final status came first for some of them.


class _Search:
    def __init__(self, connection: Connection, reader: Reader, selection: Selection, status: str) -> None:
        self._connection = connection
        self._selection = selection
        self._status = status
        self._runs = _Backwards(reader, existing_partitions(reader.offsets, selection.topics(wait=True)))
        self._control = _Backwards(reader, reader.offsets.partitions(connection.names.control))
        self._heard_from, self._stretch = times.now(), CLOCK_MARGIN
        self._reports: list[tuple[int, str]] = []
        """When each came, and its run. The latest is last."""

    def latest(self, partition_key: str | None, most: int) -> list[_Found]:
        """The runs for which anybody reported the status."""
        kept: list[_Found] = []  # a heap, with the oldest on top
        sought: dict[bytes, int] = {}
        edge, stretch = times.LATEST, 0
        while self._runs.has_more and not (len(kept) == most and kept[0].run["fired_at"] >= edge):
            if not sought:
                while not self._reports and self._control.has_more:
                    self._hear_more()
                if not self._reports:
                    break
                edge, stretch = min(edge, self._reports[-1][0] + CLOCK_MARGIN), CLOCK_MARGIN
                self._runs.skip_to(edge)
            stretch *= 2
            edge -= stretch
            sought |= self._take_reports(edge - CLOCK_MARGIN)
            for message in self._runs.read_to(edge):
                if (run_id := leading_text(message.value())) in sought and (run := self._selection.read(message)):
                    reported_at = sought.pop(run_id)
                    if partition_key is None or partition_key in keys_of(run):
                        place = firing_order(run), message.offset() or 0
                        heapq.heappush(kept, _Found(*place, run["run_id"], reported_at, without_bulk(run)))
                        if len(kept) > most:
                            heapq.heappop(kept)
        return sorted(kept, reverse=True)

    def _take_reports(self, since: int) -> Iterator[tuple[bytes, int]]:
        while self._heard_from > since and self._control.has_more:
            self._hear_more()
        while self._reports and self._reports[-1][0] >= since:
            at, run_id = self._reports.pop()
            yield run_id.encode(), at

    def _hear_more(self) -> None:
        self._heard_from -= self._stretch
        self._stretch *= 2
        messages = self._control.read_to(self._heard_from)
        reports = reports_among(self._connection, messages, self._selection, [self._status])
        self._reports[:0] = sorted((appended_at(message), report["run_id"]) for message, report in reports)


def _outcomes(connection: Connection, reader: Reader, found: list[_Found]) -> dict[str, RunOutcome]:
    outcomes = {each.run_id: RunOutcome() for each in found}
    run_ids = {run_id.encode() for run_id in outcomes}
    partitions = reader.offsets.partitions(connection.names.control)
    for first, last in _periods(found):
        starts, ends = (reader.offsets.since(partitions, each) for each in (first, last + times.MILLISECOND))
        for message in reader.between(starts, ends):
            value = message.value() or b""
            if leading_text(value) in run_ids or not RUN_STATUS.wrote(value):  # Other schemas may begin otherwise.
                with suppress(InputError):
                    report = connection.wire.read_control(value, message)
                    if "status" in report and report["run_id"] in outcomes:
                        outcomes[report["run_id"]].note(report)
    return outcomes


def _periods(found: list[_Found]) -> list[tuple[int, int]]:
    """In which their statuses came, in order and without overlaps."""
    periods: list[tuple[int, int]] = []
    spans = ((min(each.run["fired_at"], each.reported_at) - CLOCK_MARGIN, each.reported_at) for each in found)
    for first, last in sorted(spans):
        if periods and first <= periods[-1][1]:
            periods[-1] = periods[-1][0], max(last, periods[-1][1])
        else:
            periods.append((first, last))
    return periods
