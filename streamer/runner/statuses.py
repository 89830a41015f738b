"""Finding out which runs have already been reported finished."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from confluent_kafka import Message

from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.names import Partition
from streamer.kafka.reading import Reader, appended_at
from streamer.messages.records import RunStatusRecord
from streamer.messages.run_ids import RunIds
from streamer.messages.statuses import CANCELLED, FINAL_STATUSES, STARTED
from streamer.query.bookmarks import Bookmark
from streamer.query.selection import Selection
from streamer.runner.expired import expired_statuses, latest_expired_status
from streamer.times import CLOCK_MARGIN

_NOWHERE = sys.maxsize
_FEW_NAMES = 30  # Up to so many, searching a record's bytes for each is quicker than decoding it.


def reports_among(
    connection: Connection, messages: Iterable[Message], selection: Selection
) -> Iterator[tuple[Message, RunStatusRecord]]:
    """The final reports of the selected triggers. Most others are told by their bytes, and are not decoded."""
    names = selection.triggers | selection.former_names
    has_trigger = _finder(names if len(names) <= _FEW_NAMES else ())
    has_final, has_started = _finder(FINAL_STATUSES), _finder([STARTED])
    for message in messages:
        value = message.value() or b""
        # Another tool's schema may have an enum for the status, which leaves no word.
        if (has_final(value) or not has_started(value)) and has_trigger(value):
            with suppress(InputError):
                report = connection.wire.read_control(value, message)
                if "status" in report and report["status"] in FINAL_STATUSES and report["trigger"] in selection:
                    yield message, report


def _finder(words: Iterable[str]) -> Callable[[bytes], object]:
    """With no words, it finds something in anything."""
    return re.compile("|".join(map(re.escape, words)).encode()).search


class FinishedRuns:
    """Reads only as far back as the runs it is asked about, and holds nothing once told to forget."""

    def __init__(self, connection: Connection, selection: Selection, group: str) -> None:
        self._connection = connection
        self._selection = selection
        self._group = group
        self._open_reader: Reader | None = None
        self._finished: dict[int, RunIds] = {}
        """By when the group began, on which its partitions nearly always agree."""
        self._covers_from = self._statuses_from = _NOWHERE
        self._starts: dict[Partition, int] = {}
        self._ends: dict[Partition, int] = {}

    def latest_time(self) -> int:
        """When the last record was appended to the control topic, by the broker's clock."""
        offsets, partitions = self._reader.offsets, self._partitions()
        starts, ends = offsets.starts(partitions), offsets.ends(partitions)
        lasts = {each: max(starts[each], end - 10) for each, end in ends.items()}
        latest = max(map(appended_at, self._reader.between(lasts, ends)), default=0)
        return latest_expired_status(self._connection) if not latest and any(starts.values()) else latest

    def includes(self, run_id: str, fired_at: int, bookmark: Bookmark) -> bool:
        """As of the first question, or of the last `refresh`."""
        if bookmark.founded not in self._finished:  # What has been read must be judged again.
            self._finished[bookmark.founded], self._starts, self._covers_from = RunIds(), {}, _NOWHERE
        if fired_at - CLOCK_MARGIN < self._covers_from or bookmark.statuses_from < self._statuses_from:
            self._reach_back(fired_at - 2 * CLOCK_MARGIN, bookmark.statuses_from)
        return run_id in self._finished[bookmark.founded]

    def refresh(self) -> None:
        if self._ends:
            ends = self._reader.offsets.ends(self._ends)
            self._note(self._reader.between(self._ends, ends))
            self._ends = ends

    def forget(self) -> None:
        self._finished, self._starts, self._ends = {}, {}, {}
        self._covers_from = self._statuses_from = _NOWHERE
        self.close()

    def close(self) -> None:
        if self._open_reader:
            self._open_reader.close()
            self._open_reader = None

    @property
    def _reader(self) -> Reader:
        self._open_reader = self._open_reader or Reader(self._connection, lean=True)
        return self._open_reader

    def _reach_back(self, instant: int, offset: int) -> None:
        """The statuses that matter came after the instant, and in the first partition, from the offset on."""
        instant, offset = min(instant, self._covers_from), min(offset, self._statuses_from)
        ends = self._ends or self._reader.offsets.ends(self._partitions())
        starts = self._reader.offsets.since(ends, instant)
        starts = {each: min(start, ends[each]) for each, start in starts.items()}
        if starts[first := (self._connection.names.control, 0)] < offset <= ends[first]:
            starts[first] = offset
        self._note(self._reader.between(starts, self._starts or ends))
        # Where the search has come up against the topic's start, the history has what went before.
        firsts = self._reader.offsets.starts(ends)
        expired = {each: range(offset if each == first else 0, firsts[each]) for each in ends}
        if expired := {each: stretch for each, stretch in expired.items() if stretch and starts[each] <= stretch.stop}:
            self._note(expired_statuses(self._connection, expired, instant))
        self._covers_from, self._statuses_from, self._starts, self._ends = instant, offset, starts, ends

    def _partitions(self) -> list[Partition]:
        return self._reader.offsets.partitions(self._connection.names.control)

    def _note(self, messages: Iterable[Message]) -> None:
        for message, report in reports_among(self._connection, messages, self._selection):
            # A cancellation is for all groups, and so is what was reported under a name that the trigger has given up.
            is_former = report["trigger"] in self._selection.former_names - self._selection.triggers
            is_ours = report["group"] == self._group or report["status"] == CANCELLED or is_former
            for founded, finished in self._finished.items():
                if is_ours or appended_at(message) <= founded:
                    finished.add(report["run_id"])
