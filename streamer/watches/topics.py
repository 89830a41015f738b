"""A watch of another topic."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping

from confluent_kafka import Message

from streamer.definitions.watches import AssetWatch
from streamer.errors import InputError, StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.reading import OffsetGone, Offsets, Reader, appended_at, origin
from streamer.kafka.topics import own_topics
from streamer.messages.event import positional_id
from streamer.messages.records import EventRecord
from streamer.publish.publisher import checked_record
from streamer.retries import Backoff
from streamer.watches.fields import FieldReader
from streamer.watches.hours import HourBatches
from streamer.watches.sources import BEGUN, Observation, event_time, new_since
from streamer.wording import counted

_WAIT_SECONDS = 0.2
_GATHERING_SECONDS = 0.05  # A busy topic must not cost a transaction for each record.
_REFRESH_SECONDS = 10
_MARKS_REMEMBERED = 100_000  # Many records share a key, and to mark one again is only wasteful.
_COMPLAINT_SECONDS = 24 * 3600


class TopicSource:
    """Its memory has the next offset of each partition and, without `catchup`, where its old records end."""

    def __init__(self, watch: AssetWatch, connection: Connection) -> None:
        assert watch.topic
        if watch.topic in own_topics(connection.names):
            raise InputError(f"{watch.topic} is one of Streamer's own topics, so its events could feed it for ever.")
        self._watch, self._topic, self._connection = watch, watch.topic, connection
        self._fields = FieldReader(connection, watch.topic)
        self._reads_fields = bool(watch.key or watch.time)
        self._reader: Reader | None = None
        self._uncommitted: Offsets | None = None
        self._hours: HourBatches | None = None
        self._unread: deque[Message] = deque()
        self._obstacle: str | None = None
        self.pause = _GATHERING_SECONDS
        self._refreshed_at = -math.inf
        self._backoff = Backoff()
        self._passed_over = 0
        self._marked: set[str] = set()
        self._complaint, self._complained_at = "", -math.inf

    @property
    def complaint(self) -> str | None:
        is_recent = time.monotonic() - self._complained_at < _COMPLAINT_SECONDS
        complaints = (self._complaint if is_recent else None, self._hours.hindrance if self._hours else None)
        return self._obstacle or " ".join(filter(None, complaints)) or None

    def reset(self) -> None:
        if self._reader:
            self._reader.close()
        if self._uncommitted:
            self._uncommitted.close()
        self._reader = self._uncommitted = self._hours = None
        self._refreshed_at, self._obstacle = -math.inf, None
        self._unread.clear()
        self._marked.clear()

    def look(self, memory: Mapping[str, str]) -> Iterator[Observation]:
        reader = self._reader = self._reader or Reader(self._connection, strict=True)
        if self._watch.time:
            self._hours = self._hours or HourBatches(self._watch, memory)
            if completeness := self._hours.completeness(memory):
                yield from completeness
                return
        is_stale = time.monotonic() - self._refreshed_at > _REFRESH_SECONDS
        if is_stale and (added := list(self._add_partitions(reader, memory))):
            yield from added
            return  # The memory cannot tell old records from new until this is committed.
        try:
            self._unread = self._unread or deque(reader.poll(_WAIT_SECONDS))
        except OffsetGone as gone:
            self._complain(f"{gone} Records may have been deleted unread; it goes on from the oldest.")
            yield Observation(
                self._name(gone.partition[1]), str(reader.offsets.starts([gone.partition])[gone.partition])
            )
            self.reset()
            return
        yield from self._take_records(memory)
        if self._hours and self._hours.is_due:
            yield from self._hours.close_batch(*self._progress(reader))

    def _take_records(self, memory: Mapping[str, str]) -> Iterator[Observation]:
        self._obstacle, self.pause = None, _GATHERING_SECONDS
        while self._unread and not (self._hours and self._hours.is_full):
            topic, number, offset = origin(self._unread[0])
            is_old = offset < int(memory.get(self._old_end(number), 0))
            try:
                event = self._take(self._unread[0], is_old)
            except StreamerError as error:  # The record is not at fault, so it is kept until it can be read.
                self._obstacle = f"It waits at offset {offset} of {topic} [{number}]. {error}"
                self.pause = self._backoff.fail()
                return
            self._unread.popleft()
            if is_old:
                self.pause = 0  # New records wait behind these.
            name, next_offset = self._name(number), str(offset + 1)
            if self._hours:
                self._hours.passed(number, Observation(name, next_offset))
            elif is_old:
                yield Observation(name, next_offset, mark=self._unmarked(event) if event else None)
            else:
                yield Observation(name, next_offset, event)

    def _progress(self, reader: Reader) -> tuple[dict[int, int], dict[int, int]]:
        """The end of each partition that the topic has now, open transactions included, and how far each was taken."""
        offsets = self._uncommitted = self._uncommitted or Offsets(self._connection, "read_uncommitted")
        ends = {number: end for (_, number), end in offsets.ends(offsets.partitions(self._topic)).items()}
        positions = {number: position for (_, number), position in reader.positions().items()}
        return ends, positions | {number: offset for _, number, offset in map(origin, reversed(self._unread))}

    def _unmarked(self, event: EventRecord) -> str | None:
        if (key := event["partition_key"] or "") in self._marked:
            return None
        if len(self._marked) >= _MARKS_REMEMBERED:
            self._marked.clear()
        self._marked.add(key)
        return key

    def _add_partitions(self, reader: Reader, memory: Mapping[str, str]) -> Iterator[Observation]:
        new = set(reader.offsets.partitions(self._topic)) - reader.positions().keys()
        starts = first_new = reader.offsets.starts(new)
        if not (BEGUN in memory or self._watch.catchup):
            first_new = reader.offsets.since(new, since) if (since := new_since(memory)) else reader.offsets.ends(new)
        for partition, start in starts.items():
            name, end = self._name(partition[1]), first_new[partition]
            if name in memory:
                starts[partition] = int(memory[name])
            elif start < end and self._reads_fields:
                yield Observation(self._old_end(partition[1]), str(end))
                yield Observation(name, str(start))
            else:  # Records that have no keys need not be read to be marked.
                yield Observation(name, str(end), mark="" if start < end else None)
                starts[partition] = end
        if BEGUN not in memory:
            yield Observation(BEGUN, "yes")
        reader.add(starts)
        self._refreshed_at = time.monotonic()

    def _name(self, partition: int) -> str:
        return f"topic/{self._topic}/{partition}"

    def _old_end(self, partition: int) -> str:
        return f"old/{self._topic}/{partition}"

    def _take(self, message: Message, is_old: bool) -> EventRecord | None:
        """The record's own event, unless it is passed over or counted for its hour."""
        topic, number, offset = origin(message)
        if self._reads_fields and message.value() is None:  # A deletion has no fields.
            return None
        try:
            if self._hours:
                self._hours.count(message, self._fields.read(message), is_old)
                return None
            return checked_record(
                {
                    "asset": self._watch.asset,
                    "id": positional_id(topic, number, offset, appended_at(message)),
                    "time": event_time(appended_at(message)),
                    "partition_key": self._watch.key and self._fields.read(message).key(self._watch.key),
                    "source": "watch",
                    "extra": {"topic": topic, "partition": number, "offset": offset},
                }
            )
        except InputError as error:
            if is_old:  # It was never to give an event.
                return None
            self._passed_over += 1
            place = f"offset {offset} of {topic} [{number}]"
            self._complain(f"It passed over {counted(self._passed_over, 'record')}, the last at {place}: {error}.")
            return None

    def _complain(self, text: str) -> None:
        self._complaint, self._complained_at = text, time.monotonic()
