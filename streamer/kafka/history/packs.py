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
_log = logging.getLogger("streamer.history")


class Pack(NamedTuple):
    source: Source
    end: int
    """The source is recorded up to this offset."""
    oldest: int
    """The time of its oldest record."""
    message: Message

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
        case [keys.RECORDS, topic, topic_id, number, end, oldest] if f"{number}{end}{oldest}".isdecimal():
            return Pack(Source(topic, topic_id, int(number)), int(end), int(oldest) * times.MILLISECOND, message)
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


def _pack(topic: str, excerpt: Excerpt) -> Outgoing:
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
        elif (pack := pack_in(message)) and pack.end > (start := position.offsets.get(pack.source, 0)):
            records = pack.records(start)
            if pack.source.topic == self._names.definitions:
                position.run_topics.update(run_topics_in(records))
            position.advance(pack.source, pack.end)
            return Excerpt(pack.source, records, pack.end)
        return None

    def end(self) -> Position:
        """How far it has recorded: the last checkpoint, and the packs after that."""
        position, stop, length = Position(), self.held.stop, _FIRST_LOOK
        while stop > self.held.start:
            has_checkpoint = False
            for message in self.messages(stop - length, stop):
                if pack := pack_in(message):
                    position.advance(pack.source, pack.end)
                    if pack.source.topic == self._names.definitions:
                        position.run_topics.update(run_topics_in(pack.records()))
                elif text_key(message) == keys.CHECKPOINT:
                    position.take(keys.CHECKPOINT.decode(message.value() or b""))
                    has_checkpoint = True
            stop, length = 0 if has_checkpoint else stop - length, 2 * length
        return position

    def kept_since(self) -> int:
        """When it now begins, or 0 while Kafka has deleted none of it."""
        if not self.held.start:
            return 0
        for first in self.messages():
            return pack.oldest if (pack := pack_in(first)) else appended_at(first)
        return 0
