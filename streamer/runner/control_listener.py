"""What the dispatchers of one process share: a reader of the control topic, and a producer."""

from __future__ import annotations

import math
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterable
from contextlib import suppress

from confluent_kafka import Message

from streamer.errors import InputError, StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.names import Partition
from streamer.kafka.reading import Reader
from streamer.messages.records import RunStatusRecord
from streamer.publish.sending import Sender
from streamer.query.bookmarks import Commit
from streamer.query.landmarks import Landmark, take_landmark
from streamer.query.reporters import Reporters, rivalry
from streamer.query.selection import Selection, log

_REMEMBERED_CANCELLATIONS = 250_000
_LANDMARK_SHARE = 0.01  # Landmarks take at most this share of the time, even if a partition is down.


class ControlListener:
    """Threads share it. It reads what is written after the first `register`; `FinishedRuns` has what came before."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.sender = Sender(connection)
        self._lock = threading.Lock()
        self._reader: Reader | None = None
        self._unread: deque[Message] = deque()
        self._caught_up_at = -math.inf
        self._cancellations: OrderedDict[str, str] = OrderedDict()
        self._groups: dict[str | None, str] = {}  # The key is a trigger, or None for all of them.
        self._reporters = Reporters(connection)
        self._rivals: set[tuple[str, str]] = set()
        self._landmark = Landmark(0, {})
        self._landmark_partitions: set[Partition] = set()
        self._next_landmark = -math.inf

    def register(self, selection: Selection, group: str) -> None:
        """Starts to listen, and warns of rival groups. Call it before joining, so that no cancellation is missed."""
        topics = selection.topics()
        with self._lock:
            if self._reader is None:
                self._reader = Reader(self.connection)
                offsets = self._reader.offsets
                self._reader.add(offsets.ends(offsets.partitions(self.connection.names.control)))
            self._groups.update(dict.fromkeys(selection.triggers or [None], group))
            live = self._reporters.live(topics)
            for trigger in sorted(selection.triggers or selection.applied):
                for other, bookmark in live.items():
                    if other != group and bookmark.selects(trigger):
                        self._warn_of(other, trigger, group)

    def commits(self) -> list[Commit]:
        with self._lock:
            return self._reporters.commits()

    def live_commits(self) -> list[tuple[str, Commit]]:
        with self._lock:
            return self._reporters.live_commits()

    def landmark(self, partitions: Iterable[Partition]) -> Landmark:
        """Gives the latest, without waiting. Those that are taken from now on will have these partitions too."""
        self._landmark_partitions.update(partitions)
        return self._landmark

    def catch_up(self) -> None:
        """Reads all that was written before this call."""
        asked_at = time.monotonic()
        with self._lock:
            if self._reader and self._caught_up_at < asked_at:  # One look serves all who were waiting for it.
                began = time.monotonic()
                self._unread.extend(self._reader.catch_up())
                self._take_unread()
                self._caught_up_at = began
                self._renew_landmark(self._reader)

    def listen(self) -> None:
        """Reads what is at hand. It never waits, and leaves trouble for `catch_up` to raise."""
        if self._lock.acquire(blocking=False):
            try:
                with suppress(StreamerError):
                    if self._reader and not self._unread:
                        self._unread.extend(self._reader.poll(0))
                    self._take_unread()
            finally:
                self._lock.release()

    def cancellation(self, run_id: str) -> str | None:
        """Who cancelled the run and why, if anybody has."""
        return self._cancellations.get(run_id)

    def close(self) -> None:
        self.sender.close()
        with self._lock:
            if self._reader:
                self._reader.close()
                self._reader = None

    def _renew_landmark(self, reader: Reader) -> None:
        if (began := time.monotonic()) >= self._next_landmark:
            with suppress(StreamerError):
                self._landmark = take_landmark(reader.offsets, self.connection.names, self._landmark_partitions.copy())
            self._next_landmark = began + (time.monotonic() - began) / _LANDMARK_SHARE

    def _take_unread(self) -> None:
        """A message stays unread through a Schema Registry's outage."""
        while self._unread:
            with suppress(InputError):
                record = self.connection.wire.read_control(self._unread[0].value(), self._unread[0])
                if "status" in record:
                    self._note(record)
            self._unread.popleft()

    def _note(self, status: RunStatusRecord) -> None:
        group = self._groups.get(status["trigger"]) or self._groups.get(None)
        if status["status"] == "cancelled":
            self._cancellations.setdefault(status["run_id"], status["message"] or "cancelled")
            if len(self._cancellations) > _REMEMBERED_CANCELLATIONS:
                self._cancellations.popitem(last=False)
        elif group and status["group"] and status["group"] != group:
            self._warn_of(status["group"], status["trigger"], group)

    def _warn_of(self, other: str, trigger: str, group: str) -> None:
        if (other, trigger) not in self._rivals:
            self._rivals.add((other, trigger))
            log.warning("WARNING: %s", rivalry(trigger, [group, other]))
