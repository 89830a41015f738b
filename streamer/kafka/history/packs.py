"""The history topic. It holds packs of copied records, and now and then a checkpoint of the recorder's position.

One message for each record would cost the worker several times as much. A pack's key says what is in it, so most
readers pass over most packs undecoded. Its timestamp is that of its latest record, from which retention then counts.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from confluent_kafka import TIMESTAMP_CREATE_TIME, Message

from streamer import limits, times
from streamer.kafka.applied import text_key
from streamer.kafka.history.positions import Position, Source
from streamer.kafka.history.reading import SourceReader
from streamer.kafka.history.sources import Excerpt, run_topics_in
from streamer.kafka.reading import appended_at, origin
from streamer.kafka.transactions import Outgoing
from streamer.messages import keys

_PACK_BYTES = 256 * limits.KIB
_LARGEST_RECORD = 960 * limits.KIB  # No run or command is larger, and with its key it fits the client's 1 MB.
_FRAMING_BYTES = 16
_FIRST_LOOK = 256  # offsets
_REWIND = "rewind"
_log = logging.getLogger("streamer.history")


class Pack(NamedTuple):
    source: Source
    end: int
    """The source is recorded up to this offset."""
    oldest: int
    """The time of its oldest record."""
    message: Message
    is_rewind: bool
    """Whether the source was found truncated, so that recording goes on from the earlier offset `end`."""

    def move(self, position: Position) -> None:
        if self.is_rewind:
            position.offsets[self.source] = self.end
        else:
            position.advance(self.source, self.end)

    def records(self, start: int = 0) -> list[Message]:
        """Those from the offset `start` on, as their source gave them."""
        topic, number = self.source.partition
        pack = keys.RECORDS.decode(self.message.value() or b"")
        columns = accumulate(pack["offsets"]), accumulate(pack["times"]), pack["keys"], pack["values"]
        return [
            Message(topic, number, offset, key, value, None, None, (TIMESTAMP_CREATE_TIME, at))
            for offset, at, key, value in zip(*columns, strict=True)
            if offset >= start
        ]


def pack_in(message: Message) -> Pack | None:
    match (text_key(message) or "").split("/"):
        case [keys.RECORDS, topic, topic_id, number, end, oldest, *flags] if f"{number}{end}{oldest}".isdecimal():
            source = Source(topic, topic_id, int(number))
            return Pack(source, int(end), int(oldest) * times.MILLISECOND, message, _REWIND in flags)
    return None


def packed(topic: str, excerpt: Excerpt) -> Iterator[Outgoing]:
    """An excerpt with no records gives an empty pack, which moves the position on."""
    records: list[Message] = []
    size = 0
    for record in excerpt.records:
        length = len(record) + len(record.key() or b"") + _FRAMING_BYTES
        if length > _LARGEST_RECORD:
            _log.warning("The history leaves out %s [%d] offset %d: Streamer writes nothing so large.", *origin(record))
            continue
        if records and size + length > _PACK_BYTES:
            yield _pack(topic, Excerpt(excerpt.source, records, origin(record)[2]))
            records, size = [], 0
        records.append(record)
        size += length
    yield _pack(topic, Excerpt(excerpt.source, records, excerpt.end))


def rewind(topic: str, source: Source, end: int) -> Outgoing:
    """An empty pack that moves the position back. It must be committed with a checkpoint."""
    return _pack(topic, Excerpt(source, [], end), _REWIND)


def _pack(topic: str, excerpt: Excerpt, *flags: str) -> Outgoing:
    source, records, end = excerpt
    instants, now = [each.timestamp()[1] for each in records], times.now() // times.MILLISECOND
    key, value = keys.RECORDS.entry(
        {
            "offsets": _steps([each.offset() or 0 for each in records]),
            "times": _steps(instants),
            "keys": [each.key() or b"" for each in records],
            "values": [each.value() or b"" for each in records],
        },
        *map(str, (*source, end, max(0, min(instants, default=now)))),
        *flags,
    )
    # Kafka refuses a time that is far ahead, and the producer takes 0 for now.
    return topic, value, key, 0, None, max(0, min(now, max(instants, default=now)))


def _steps(numbers: list[int]) -> list[int]:
    return [number - before for before, number in pairwise([0, *numbers])]


def checkpoint(topic: str, position: Position) -> Outgoing:
    key, value = keys.CHECKPOINT.entry(position.checkpoint())
    return topic, value, key, 0


class History:
    """The topic as it is now. It seems empty if it is missing, or may not be read; `source` is then None."""

    def __init__(self, reader: SourceReader) -> None:
        self._reader = reader
        self._names = reader.connection.names
        self.source = next(iter(reader.find([self._names.history])), None)
        self.held = reader.held([self.source])[self.source] if self.source else range(0)

    def messages(self, start: int = 0, stop: int | None = None) -> Iterator[Message]:
        stretch = range(max(start, self.held.start), self.held.stop if stop is None else stop)
        return self._reader.read({self.source: stretch}) if self.source and stretch else iter(())

    def packs(self, since: int = 0) -> Iterator[Pack]:
        """All that have a record of that time or later, and maybe some others."""
        start = 0
        if self.source and since > 0:
            (start,) = self._reader.offsets.since([self.source.partition], since).values()
        return filter(None, map(pack_in, self.messages(start)))

    def follow(self, message: Message, position: Position) -> Excerpt | None:
        """Moves the position past a message of this topic, and gives what is new in that."""
        if text_key(message) == keys.CHECKPOINT:
            position.take(keys.CHECKPOINT.decode(message.value() or b""))
        elif (pack := pack_in(message)) and pack.is_rewind:
            pack.move(position)
        elif pack and pack.end > (start := position.offsets.get(pack.source, 0)):
            records = pack.records(start)
            if pack.source.topic == self._names.definitions:
                position.run_topics.update(run_topics_in(records))
            position.advance(pack.source, pack.end)
            return Excerpt(pack.source, records, pack.end)
        return None

    def end(self) -> Position:
        """How far it has recorded: the last checkpoint, and the packs after that."""
        position = Position()
        for messages in self._backwards():
            has_checkpoint = False
            for message in messages:
                if pack := pack_in(message):
                    pack.move(position)
                    if pack.source.topic == self._names.definitions:
                        position.run_topics.update(run_topics_in(pack.records()))
                elif text_key(message) == keys.CHECKPOINT:
                    position.take(keys.CHECKPOINT.decode(message.value() or b""))
                    has_checkpoint = True
            if has_checkpoint:
                break
        return position

    def latest_time(self, topic: str) -> int:
        """The time of the last record that it has of this topic, or 0."""
        for messages in self._backwards():
            packs = (each for each in map(pack_in, messages) if each and each.source.topic == topic)
            if latest := max((appended_at(record) for pack in packs for record in pack.records()), default=0):
                return latest
        return 0

    def kept_since(self) -> int:
        """When it now begins, or 0 while Kafka has deleted none of it.

        A recorder that catches up copies one partition after another, so a later pack may have older runs.
        """
        instants: list[int] = []
        for message in self.messages() if self.held.start else ():
            pack = pack_in(message)
            if not instants:
                instants.append(pack.oldest if pack else appended_at(message))
            elif text_key(message) == keys.CHECKPOINT:
                break
            elif pack and self.has_runs(pack):
                instants.append(pack.oldest)
        return min(instants, default=0)

    def has_runs(self, pack: Pack) -> bool:
        return pack.source.topic not in (self._names.definitions, self._names.control, self._names.notices)

    def _backwards(self) -> Iterator[Iterator[Message]]:
        """Ever longer stretches, the last first. Each is in its own order."""
        stop, length = self.held.stop, _FIRST_LOOK
        while stop > self.held.start:
            yield self.messages(stop - length, stop)
            stop, length = stop - length, 2 * length
