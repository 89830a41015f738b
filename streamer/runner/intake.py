"""Reading runs into the backlog, with bounded memory.

The group's consumer never stops for a trigger that has too many: it marks where that trigger's runs were left, and
reads on for the others. A second reader goes back to the mark when there is room again.

A group that reports takes from the run history whatever retention has deleted before the group came to it.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing

from confluent_kafka import Message

from streamer.kafka.connection import Connection
from streamer.kafka.names import Partition
from streamer.kafka.reading import Reader, appended_at, origin
from streamer.query.selection import Selection, naming_of
from streamer.runner.backlog import Backlog, Delivery
from streamer.runner.expired import expired_runs
from streamer.runner.membership import Mark, Membership, PartitionPosition

READ_AHEAD_RUNS = 1_000  # for each trigger
_READ_AHEAD_BYTES = 32 * 1024 * 1024  # shared out among the triggers
_READING_SECONDS = 0.5
_FIRST_RECORD_SECONDS = 5


class Intake:
    """`admit` is given each run once, with the time at which Kafka appended it.

    While `is_idle`, it reads past any number of runs that wait for their key.
    """

    def __init__(
        self,
        connection: Connection,
        selection: Selection,
        group: Membership,
        backlog: Callable[[], Backlog],
        admit: Callable[[Delivery, int], None],
    ) -> None:
        self.is_idle = False
        self._connection = connection
        self._selection = selection
        self._group = group
        self._backlog = backlog
        self._admit = admit
        self._reader: Reader | None = None
        self._expired: Generator[list[Message]] | None = None
        self._expired_of: dict[Partition, PartitionPosition] = {}

    def read_new(self) -> None:
        if self._read_expired():
            self._take(self._group.inbox)

    def _read_expired(self) -> bool:
        """Reads for a moment, and says whether it is done. Until then, newer runs must wait."""
        owned, deadline = self._group.owned, time.monotonic() + _READING_SECONDS
        stretches = {each: range(progress.position, progress.held_from) for each, progress in owned.items()}
        if not (stretches := {each: stretch for each, stretch in stretches.items() if stretch}):
            self._expired = None
            return True
        # After an error or a rebalance, it starts again from the positions.
        batches, self._expired = self._expired, None
        if batches is None or owned is not self._expired_of:
            batches, self._expired_of = expired_runs(self._connection, stretches), owned
        for batch in batches:
            self._take(deque(batch))
            if time.monotonic() > deadline:
                self._expired = batches
                return False
        for each, stretch in stretches.items():
            owned[each].position = stretch.stop
        return True

    def _take(self, inbox: deque[Message]) -> None:
        left = self._left_behind()
        while inbox:
            message = inbox[0]
            topic, number, offset = origin(message)
            progress = self._group.owned.get((topic, number))
            if progress and offset >= progress.position:
                if progress.was_paused and self._group.look_for_expired((topic, number), offset):
                    return
                at_end = message.error() is not None
                is_left = at_end or self._selection.trigger_of(message) in progress.marks
                if not is_left and (run := self._delivery(message)):
                    # Nor may a new run pass those that were left in another partition, or they might wait for ever.
                    if run.trigger in left or not self._has_room(run.trigger):
                        progress.marks.setdefault(run.trigger, Mark(appended_at(message), offset))
                        left.add(run.trigger)
                    else:
                        self._admit(run, appended_at(message))
                progress.position = offset if at_end else offset + 1
            inbox.popleft()

    def with_room_again(self) -> list[str]:
        """Only when half is free, since each return to a mark throws fetched records away."""
        return [trigger for trigger in self._left_behind() if self._has_room(trigger, share=0.5)]

    def read_again(self, trigger: str) -> None:
        """From the oldest mark on, until there is no room or a moment has passed."""
        marks = {
            each: progress.marks[trigger] for each, progress in self._group.owned.items() if trigger in progress.marks
        }
        self._reader = self._reader or Reader(self._connection, wait_ms=10)
        deadline = time.monotonic() + _READING_SECONDS
        for partition in sorted(marks, key=marks.__getitem__):
            if not self._read_expired_from_mark(self._reader, trigger, partition):
                return
            self._reader.add({partition: self._group.owned[partition].marks[trigger].offset})
            try:
                if not self._read_from_mark(self._reader, trigger, partition) or time.monotonic() > deadline:
                    return
            finally:
                self._reader.remove([partition])
        self._close_reader()

    def close(self) -> None:
        if self._expired:
            self._expired.close()
        self._close_reader()

    def _close_reader(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def _read_from_mark(self, reader: Reader, trigger: str, partition: Partition) -> bool:
        """Whether it has caught up with the group's consumer."""
        progress, deadline = self._group.owned[partition], time.monotonic() + _FIRST_RECORD_SECONDS
        while reader.positions()[partition] < progress.position:
            if time.monotonic() > deadline:
                return False
            for message in reader.poll(0.02):
                deadline = min(deadline, time.monotonic() + _READING_SECONDS)
                if origin(message)[2] >= progress.position:
                    break
                if not self._take_at_mark(trigger, progress, message):
                    return False
        del progress.marks[trigger]
        return True

    def _read_expired_from_mark(self, reader: Reader, trigger: str, partition: Partition) -> bool:
        """Whether the mark has reached what the topic still holds."""
        progress, deadline = self._group.owned[partition], time.monotonic() + _FIRST_RECORD_SECONDS
        mark, held_from = progress.marks[trigger], reader.offsets.starts([partition])[partition]
        if progress.bookmark.reports and (stretch := range(mark.offset, min(held_from, progress.position))):
            with closing(expired_runs(self._connection, {partition: stretch}, mark.appended_at)) as batches:
                for batch in batches:
                    if not all(self._take_at_mark(trigger, progress, message) for message in batch):
                        return False
                    if batch and time.monotonic() > deadline:
                        return False
            progress.marks[trigger] = progress.marks[trigger]._replace(offset=stretch.stop)
        return True

    def _take_at_mark(self, trigger: str, progress: PartitionPosition, message: Message) -> bool:
        """Moves the mark past the message, unless that is a run for which there is no room."""
        offset = origin(message)[2]
        progress.marks[trigger] = Mark(appended_at(message), offset)
        run = self._delivery(message) if self._selection.trigger_of(message) in (trigger, None) else None
        if run and run.trigger == trigger:
            if not self._has_room(trigger):
                return False
            self._admit(run, appended_at(message))
        progress.marks[trigger] = Mark(appended_at(message), offset + 1)
        return True

    def _delivery(self, message: Message) -> Delivery | None:
        topic, number, offset = origin(message)
        if (run := self._selection.read(message)) is None:
            return None
        return Delivery(run, (topic, number), offset, len(message.value() or b""), naming_of(message, run))

    def _left_behind(self) -> set[str]:
        return {trigger for progress in self._group.owned.values() for trigger in progress.marks}

    def _has_room(self, trigger: str, share: float = 1) -> bool:
        backlog = self._backlog()
        return backlog.sizes[trigger] * len(backlog.sizes) < _READ_AHEAD_BYTES * share and (
            self.is_idle or backlog.counts[trigger] < READ_AHEAD_RUNS * share
        )
