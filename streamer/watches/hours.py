"""For a watch with `time`: a topic's records in batches by their hour, and how far those hours are complete."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from confluent_kafka import Message

from streamer import times
from streamer.definitions.watches import AssetWatch
from streamer.errors import InputError
from streamer.kafka.reading import appended_at, origin
from streamer.messages.event import positional_id
from streamer.messages.records import EventRecord
from streamer.publish.publisher import checked_record
from streamer.watches.fields import Fields
from streamer.watches.memory import BATCH
from streamer.watches.sources import Observation, event_time
from streamer.watches.topic_clock import TopicClock

BATCH_SECONDS = 5.0
_ROOM = BATCH - 10  # A batch must fit one transaction, with what its last record adds.
_PLAUSIBLE = 10**8 * times.SECOND  # Some producers give Kafka no timestamp, or one in seconds.


@dataclass
class _Tally:
    first: EventRecord
    """The event that its first record would give alone."""
    records: int = 0
    written_at: int = 0


class HourBatches:
    """Its part of the memory has each partition's newest time, the topic's silence, and what it last called complete.

    It is made anew whenever the source is reset.
    """

    def __init__(self, watch: AssetWatch, memory: Mapping[str, str]) -> None:
        assert watch.topic and watch.time
        self._watch, self._topic, self._field = watch, watch.topic, watch.time
        prefix = self._name("newest/")
        newest = {int(name.removeprefix(prefix)): int(memory[name]) for name in memory if name.startswith(prefix)}
        self._clock = TopicClock(newest, int(memory.get(self._name("silence"), 0)))
        self._tallies: dict[str, _Tally] = {}
        self._old_keys: set[str] = set()
        self._offsets: dict[int, Observation] = {}
        self._due_at = -math.inf
        self._through: int | None = None

    @property
    def is_full(self) -> bool:
        return len(self._tallies) + len(self._old_keys) + 2 * len(self._offsets) >= _ROOM

    @property
    def is_due(self) -> bool:
        return self.is_full or time.monotonic() >= self._due_at

    @property
    def hindrance(self) -> str | None:
        return self._clock.hindrance(self._topic, times.now())

    def count(self, message: Message, fields: Fields, is_old: bool) -> None:
        """Raises as `Fields` does, and has then changed nothing."""
        instant, now, written_at = fields.time(self._field), times.now(), appended_at(message)
        if instant > now + times.CLOCK_MARGIN:
            raise InputError(f"the time in the field {self._field}, {times.iso(instant)}, is in the future")
        # Without the Z, a reader in another time zone would take this for an hour of its own.
        key = f"{times.iso(instant)[: len('2026-04-23T05')]}Z"
        if self._watch.key:
            key = f"{fields.key(self._watch.key)}|{key}"
        if is_old:
            if key not in self._old_keys:
                self._event(message, key)  # A key that no event could have is no mark either.
                self._old_keys.add(key)
        else:
            tally = self._tallies[key] = self._tallies.get(key) or _Tally(self._event(message, key))
            tally.records += 1
            tally.written_at = max(tally.written_at, written_at)
        # A writer whose clock is fast must not end an hour, even if its record is read long afterwards.
        self._clock.saw(origin(message)[1], min(instant, now, written_at if written_at > _PLAUSIBLE else now))

    def passed(self, partition: int, next_offset: Observation) -> None:
        self._offsets[partition] = next_offset

    def close_batch(self, ends: Mapping[int, int], positions: Mapping[int, int]) -> Iterator[Observation]:
        """The batch's events and marks, with the offsets after it. `positions` are those of what has been counted."""
        reached = self._clock.check(ends, positions, time.monotonic_ns() // 1000)
        self._through = None if reached is None else min(reached, times.now()) - self._watch.lateness
        self._due_at = time.monotonic() + BATCH_SECONDS
        if not self._offsets:
            return
        silence = self._silence()
        yield silence
        for key in sorted(self._old_keys):
            yield silence._replace(mark=key)
        for _, tally in sorted(self._tallies.items()):
            fields = {"time": event_time(tally.written_at), "extra": {"topic": self._topic, "records": tally.records}}
            yield silence._replace(event=checked_record({**tally.first, **fields}))
        for partition, next_offset in self._offsets.items():
            yield next_offset
            if newest := self._clock.newest_by_partition.get(partition):
                yield Observation(self._name(f"newest/{partition}"), str(newest))
        self._tallies, self._old_keys, self._offsets = {}, set(), {}

    def completeness(self, memory: Mapping[str, str]) -> list[Observation]:
        """Ask once the last batch is committed. Periods end on whole minutes, so it is said once for each minute."""
        name, through = self._name("complete"), self._through
        if through is None or through // times.MINUTE <= int(memory.get(name, 0)) // times.MINUTE:
            return []
        return [self._silence(), Observation(name, str(through), complete_through=through)]

    def _event(self, message: Message, key: str) -> EventRecord:
        id = positional_id(*origin(message), appended_at(message))
        return checked_record({"asset": self._watch.asset, "id": id, "partition_key": key, "source": "watch"})

    def _silence(self) -> Observation:
        return Observation(self._name("silence"), str(self._clock.silence))

    def _name(self, what: str) -> str:
        return f"time/{self._topic}/{what}"
