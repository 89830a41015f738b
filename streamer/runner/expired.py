"""The runs and statuses that retention has taken from their topics, as the run history holds them."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping

from confluent_kafka import Message

from streamer import times
from streamer.kafka.connection import Connection
from streamer.kafka.history.packs import History
from streamer.kafka.history.reading import SourceReader, read_advice
from streamer.kafka.history.sources import Sources
from streamer.kafka.names import Partition
from streamer.kafka.reading import appended_at, origin
from streamer.query.selection import log


def expired_runs(
    connection: Connection, stretches: Mapping[Partition, range], since: int = 0
) -> Generator[list[Message]]:
    """In batches. A run is left out if its reports may be gone, since it may then have been done long ago."""
    with SourceReader(connection) as reader:
        history, has_warned = History(reader), False
        # No recorder may have run since the control topic last lost reports.
        control = reader.held(reader.find([connection.names.control]))
        complete_since = max(Sources(reader).reports_since(control, history.end()), history.kept_since())
        for runs in _recorded(reader, history, stretches, since):
            certain = [each for each in runs if appended_at(each) >= complete_since]
            if len(certain) < len(runs) and not has_warned:
                has_warned = True
                log.warning(
                    "Passing over the runs from before %s: Kafka no longer holds all that was reported of them. "
                    "Rerun or cancel those that stay pending.",
                    times.iso(complete_since),
                )
            yield certain


def expired_statuses(connection: Connection, stretches: Mapping[Partition, range], since: int) -> Iterator[Message]:
    with SourceReader(connection) as reader:
        for batch in _recorded(reader, History(reader), stretches, since):
            yield from batch


def latest_expired_status(connection: Connection) -> int:
    """When the last record that the history has of the control topic was appended, or 0."""
    with SourceReader(connection) as reader:
        return History(reader).latest_time(connection.names.control)


def _recorded(
    reader: SourceReader, history: History, stretches: Mapping[Partition, range], since: int
) -> Iterator[list[Message]]:
    if reader.forbidden:
        log.warning(
            "Runs that only the history still holds are passed over. This group will not go back for them, so rerun "
            "or cancel those that stay pending. %s",
            read_advice(reader.forbidden),
        )
    sources = reader.find({topic for topic, _ in stretches})
    unread = {each: stretches[each.partition] for each in sources if each.partition in stretches}
    for pack in history.packs(since):
        if (stretch := unread.get(pack.source)) and pack.end > stretch.start:
            yield [each for each in pack.records(stretch.start) if origin(each)[2] < stretch.stop]
            if pack.end >= stretch.stop:
                del unread[pack.source]
        if not unread:
            return
