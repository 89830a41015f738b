"""What the history keeps of each topic. The recorder and the readers both take it from here, so they agree."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import Message

from streamer import times
from streamer.engine.admission import admit
from streamer.errors import InputError
from streamer.kafka.applied import read_catalogue, text_key
from streamer.kafka.history.positions import Position, Source
from streamer.kafka.history.reading import SourceReader, Stretches
from streamer.kafka.reading import appended_at, origin
from streamer.messages import keys
from streamer.messages.control import DATA_NOTES, NOTES
from streamer.messages.formats import COMMAND, RUN_STATUS
from streamer.messages.headers import DEED, headers_of
from streamer.messages.statuses import TIMED_OUT
from streamer.messages.wire import is_framed

_BATCH_RECORDS = 5_000
_BATCH_BYTES = 4_000_000
_TIMED_OUT = TIMED_OUT.encode()
_TRIGGER_KEY = f"{keys.APPLIED_TRIGGER}/".encode()


class Excerpt(NamedTuple):
    """What is kept of a source's records, from where the last excerpt ended to the offset `end`."""

    source: Source
    records: list[Message]
    end: int


def run_topics_in(definitions: list[Message]) -> Iterator[str]:
    """The triggers' own topics that these kept records of the definitions topic name."""
    values = (each.value() for each in definitions if (each.key() or b"").startswith(_TRIGGER_KEY))
    return (value.decode() for value in values if value)


class Sources:
    def __init__(self, reader: SourceReader) -> None:
        self._reader = reader
        self._names = reader.connection.names
        self._topics_in_use: set[str] | None = None

    def definitions(self) -> Stretches:
        """They are read first, since they say where runs go."""
        return self._reader.held(self._reader.find([self._names.definitions]))

    def runs_and_reports(self, position: Position) -> tuple[Stretches, Stretches]:
        """The reports' ends are looked up first, so reading the runs first puts each before its reports."""
        names = self._names
        found = self._reader.find({names.control, names.notices, names.triggers, *position.run_topics})
        reports = self._reader.held([each for each in found if each.topic in (names.control, names.notices)])
        return self._reader.held([each for each in found if each not in reports]), reports

    def forbidden(self, position: Position) -> set[str]:
        """The topics that could not be read. One that no trigger uses any more may rightly have lost its ACLs."""
        forbidden = self._reader.forbidden
        if forbidden & position.run_topics and self._topics_in_use is None:
            triggers = read_catalogue(self._reader.connection).triggers.values()
            self._topics_in_use = {json.loads(each["document"]).get("topic") for each in triggers}
        return forbidden - (position.run_topics - {self._names.triggers, *(self._topics_in_use or ())})

    def reports_since(self, held: Stretches, position: Position) -> int:
        """The position's own, or later if the control topic has lost reports that the position had not reached."""
        since, control = position.reports_since, self._names.control
        known_ids = {each.topic_id for each in position.offsets if each.topic == control}
        for source, stretch in held.items():
            if source.topic != control:
                continue
            recorded, was_deleted = position.offsets.get(source, 0), known_ids and source.topic_id not in known_ids
            if recorded > stretch.stop:
                since = max(since, times.now())
            elif recorded < stretch.start or was_deleted:  # What is lost came before the first record that is left.
                since = max(since, next(map(appended_at, self._reader.read({source: stretch})), times.now()))
        return since

    def read(self, held: Stretches, position: Position) -> Iterator[list[Excerpt]]:
        """What lies past the position, in batches. The position has passed each batch when that is handed out."""
        for source, stretch in held.items():
            position.advance(source, stretch.start)
        unread = {source: range(position.offsets[source], stretch.stop) for source, stretch in held.items()}
        if not (unread := {source: stretch for source, stretch in unread.items() if stretch}):
            return
        by_partition: dict[object, Source] = {source.partition: source for source in unread}
        batch: dict[Source, list[Message]] = {}
        count = size = 0
        for message in self._reader.read(unread):
            batch.setdefault(by_partition[message.topic(), message.partition()], []).append(message)
            count, size = count + 1, size + len(message)
            if count >= _BATCH_RECORDS or size >= _BATCH_BYTES:
                yield [self._excerpt(each, read, origin(read[-1])[2] + 1, position) for each, read in batch.items()]
                batch, count, size = {}, 0, 0
        yield [self._excerpt(each, batch.get(each, []), stretch.stop, position) for each, stretch in unread.items()]

    def _excerpt(self, source: Source, records: list[Message], end: int, position: Position) -> Excerpt:
        names = self._names
        filters: dict[str, Callable[[Message], bool]] = {
            names.definitions: _keep_definition,
            names.control: self._keep_control,
            names.notices: _may_be_time_out,
        }
        if keep := filters.get(source.topic):
            records = list(filter(keep, records))
        if source.topic == names.definitions:
            position.run_topics.update(run_topics_in(records))
            self._topics_in_use = None
        position.advance(source, end)
        return Excerpt(source, records, end)

    def _keep_control(self, message: Message) -> bool:
        """Statuses and people's commands are kept. Headers are not, so a record that needs one is encoded afresh."""
        value = message.value() or b""
        if value.startswith(RUN_STATUS.header) or (is_framed(value) and not headers_of(message)):
            return True
        try:
            record = self._reader.connection.wire.read_control(value, message)
        except InputError:  # The router dead-letters it.
            return False
        if "action" in record and record["action"] in (*NOTES, *DATA_NOTES):
            return False
        message.set_value(COMMAND.encode(record) if "action" in record else RUN_STATUS.encode(record))
        message.set_headers([])
        return True


def _may_be_time_out(notice: Message) -> bool:
    return _TIMED_OUT in (notice.value() or b"")


def _keep_definition(message: Message) -> bool:
    """Compaction forgets who had a name long before the history does, so the records that say so are kept.

    Of a trigger's definition only its own topic is kept, as the record's value, and of a revision, who applied it.
    """
    key, value = text_key(message) or "", message.value()
    kind = key.partition("/")[0]
    if key == keys.REVISION and (deed := dict(headers_of(message)).get(DEED)):
        message.set_value(deed)
        return True
    if value is not None and kind == keys.APPLIED_TRIGGER:
        with suppress(InputError):  # The router dead-letters it.
            message.set_value((json.loads(admit(key, value)["document"]).get("topic") or "").encode())
            return True
    return value is not None and kind == keys.APPLIED_NAME
