"""Every run, report and command that Kafka holds, each once: first the history, then what is not yet recorded there.

So an answer is fresh although no worker is running.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from confluent_kafka import Message

from streamer.errors import InputError, StreamerError
from streamer.kafka.applied import text_key
from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingAcl
from streamer.kafka.history.packs import History
from streamer.kafka.history.positions import Position
from streamer.kafka.history.reading import SourceReader, Stretches, read_advice
from streamer.kafka.history.sources import Excerpt, Sources
from streamer.kafka.reading import OffsetGone, origin
from streamer.messages import keys
from streamer.messages.formats import NOTICE, RUN
from streamer.messages.records import CommandRecord, RunRecord, RunStatusRecord
from streamer.messages.statuses import time_out_report

_BATCH_RECORDS = 1_000  # The garbage collector spends longer on each record of a larger batch.
_BATCH_BYTES = 4_000_000
_ATTEMPTS = 3
_FORBIDDEN = "forbidden"


class StalePosition(StreamerError):
    """What was read up to the position is not what Kafka now holds, so the reader must start afresh."""


@dataclass
class Batch:
    """Each record comes with its message, which says where and when it was first appended."""

    position: str
    """From here, `read` gives what follows this batch."""
    remaining: int
    """About how many offsets are left to read."""
    definitions: list[Message] = field(default_factory=list)
    """Those that `Renames` needs."""
    runs: list[tuple[Message, RunRecord]] = field(default_factory=list)
    reports: list[tuple[Message, RunStatusRecord]] = field(default_factory=list)
    commands: list[tuple[Message, CommandRecord]] = field(default_factory=list)
    applies: list[tuple[Message, CommandRecord]] = field(default_factory=list)
    """Who applied each revision."""


@dataclass
class _Place:
    """The ids are those of the topics. Only the definitions topic lasts for as long as its deployment."""

    definitions_id: str = ""
    history_id: str = ""
    history_offset: int = 0
    kept_since: tuple[int, int] = (0, 0)
    """The history's first offset when it was last looked at, and its time."""
    sources: Position = field(default_factory=Position)

    def to_text(self) -> str:
        return json.dumps({**vars(self), "sources": self.sources.checkpoint()})

    @classmethod
    def from_text(cls, text: str) -> _Place:
        try:
            stored = json.loads(text)
            checkpoint, (start, at) = stored.pop("sources"), stored.pop("kept_since")
            place = cls(**stored, kept_since=(start, at))
            place.sources.take(checkpoint)
        except (ValueError, TypeError, LookupError, AttributeError):
            raise StalePosition("The position in the run history cannot be read.") from None
        return place


class RunRecords(Closing):
    """Not thread-safe. A run nearly always comes before its reports, and bears the name that its trigger had then."""

    def __init__(self, connection: Connection) -> None:
        self.kept_since = 0
        """Kafka has deleted the runs that fired before this, as of the last read."""
        self.warnings: list[str] = []
        """What the last read had to leave out."""
        self._connection = connection
        self._reader = SourceReader(connection)
        self._sources = Sources(self._reader)

    def close(self) -> None:
        self._reader.close()

    def read(self, position: str = "") -> Iterator[Batch]:
        """What follows the position, up to the topics' present ends. It may raise StalePosition."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                for batch in self._read(_Place.from_text(position) if position else _Place()):
                    position = batch.position
                    yield batch
                return
            except OffsetGone:  # Retention has just passed, and the history has what it took.
                if not attempts_left:
                    raise

    def _read(self, place: _Place) -> Iterator[Batch]:
        names, position = self._connection.names, place.sources
        if not (definitions := self._sources.definitions()):
            if names.definitions in self._reader.forbidden:
                raise MissingAcl(f"Cannot read {names.definitions}. {read_advice([names.definitions])}")
            self._reader.offsets.partitions(names.definitions)  # This says that there is no such deployment.
        for source in definitions:
            if place.definitions_id not in ("", source.topic_id):
                raise StalePosition("The position in the run history is of another deployment.")
            place.definitions_id = source.topic_id
        yield from self._read_history(place)
        yield from self._read_sources(place, definitions)
        runs, reports = self._sources.runs_and_reports(position)
        # What a source has lost since the history was read may have been recorded meanwhile.
        if any(held.start > position.offsets.get(source, 0) for source, held in {**runs, **reports}.items()):
            yield from self._read_history(place)
        yield from self._read_sources(place, runs, reports)
        forbidden = self._sources.forbidden(position)
        self.warnings = [f"Some runs or reports are left out. {read_advice(forbidden)}"] if forbidden else []

    def _read_history(self, place: _Place) -> Iterator[Batch]:
        history, before = History(self._reader), place.history_id
        is_forbidden = self._connection.names.history in self._reader.forbidden
        place.history_id = history.source.topic_id if history.source else _FORBIDDEN if is_forbidden else ""
        if before not in ("", place.history_id):
            raise StalePosition("The run history is not the one that was read before.")
        has_changed = before != place.history_id or place.kept_since[0] != history.held.start
        if has_changed:
            place.kept_since = history.held.start, history.kept_since()
        self.kept_since = place.kept_since[1]
        excerpts: list[Excerpt] = []
        count = size = 0
        for message in history.messages(place.history_offset):
            if excerpt := history.follow(message, place.sources):
                excerpts.append(excerpt)
                count, size = count + len(excerpt.records), size + len(message)
            if count >= _BATCH_RECORDS or size >= _BATCH_BYTES:
                place.history_offset = origin(message)[2] + 1
                packs_left = history.held.stop - place.history_offset
                yield self._decoded(excerpts, place, packs_left * count // len(excerpts))
                excerpts, count, size = [], 0, 0
        if has_changed or place.history_offset < history.held.stop:
            place.history_offset = max(place.history_offset, history.held.stop)
            yield self._decoded(excerpts, place, 0)

    def _read_sources(self, place: _Place, *groups: Stretches) -> Iterator[Batch]:
        offsets = place.sources.offsets
        for group in groups:
            self._check_ends(place.sources, group)
            for excerpts in self._sources.read(group, place.sources):
                left = (held.stop - offsets.get(source, held.start) for each in groups for source, held in each.items())
                yield self._decoded(excerpts, place, max(0, sum(left)))

    def _check_ends(self, position: Position, held: Stretches) -> None:
        """Starting afresh cannot help with an offset that the history gave. The recorder moves that one back."""
        if beyond := position.beyond(held):
            recorded = History(self._reader).end().offsets
            if any(offset > recorded.get(source, 0) for source, offset in beyond.items()):
                raise StalePosition("Kafka has truncated a topic since it was last read.")

    def _decoded(self, excerpts: Iterable[Excerpt], place: _Place, remaining: int) -> Batch:
        """What cannot be read is left out, as the router and the runners leave it. A registry's outage raises."""
        names, wire, batch = self._connection.names, self._connection.wire, Batch(place.to_text(), remaining)
        for (topic, _, _), records, _ in excerpts:
            if topic == names.definitions:
                batch.definitions += (each for each in records if text_key(each) != keys.REVISION)
                records = [each for each in records if text_key(each) == keys.REVISION]
            for message in records:
                with suppress(InputError):
                    if topic == names.definitions:
                        if "action" in (deed := wire.read_control(message.value())):
                            batch.applies.append((message, deed))
                    elif topic == names.control:
                        record = wire.read_control(message.value())
                        if "action" in record:
                            batch.commands.append((message, record))
                        else:
                            batch.reports.append((message, record))
                    elif topic != names.notices:
                        batch.runs.append((message, wire.read_output(RUN, message.value())))
                    elif report := time_out_report(wire.read_output(NOTICE, message.value())):
                        batch.reports.append((message, report))
        return batch
