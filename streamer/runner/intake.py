"""Reading runs into the backlog, with bounded memory.

The group's consumer never stops for a trigger that has too many: it marks where that trigger's runs were left, and
reads on for the others. A second reader goes back to the mark when there is room again.
"""

from __future__ import annotations

import time
from collections.abc import Callable

from confluent_kafka import Message

from streamer.kafka.connection import Connection
from streamer.kafka.names import Partition
from streamer.kafka.reading import Reader, appended_at, origin
from streamer.query.selection import Selection, naming_of
from streamer.runner.backlog import Backlog, Delivery
from streamer.runner.membership import Mark, Membership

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

    def read_new(self) -> None:
        inbox, left = self._group.inbox, self._left_behind()
        while inbox:
            message = inbox[0]
            topic, number, offset = origin(message)
            progress = self._group.owned.get((topic, number))
            if progress and offset >= progress.position:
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
            self._reader.add({partition: marks[partition].offset})
            try:
                if not self._read_from_mark(self._reader, trigger, partition) or time.monotonic() > deadline:
                    return
            finally:
                self._reader.remove([partition])
        self.close()

    def close(self) -> None:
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
                offset = origin(message)[2]
                if offset >= progress.position:
                    break
                progress.marks[trigger] = Mark(appended_at(message), offset)
                run = self._delivery(message) if self._selection.trigger_of(message) in (trigger, None) else None
                if run and run.trigger == trigger:
                    if not self._has_room(trigger):
                        return False
                    self._admit(run, appended_at(message))
                progress.marks[trigger] = Mark(appended_at(message), offset + 1)
        del progress.marks[trigger]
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
