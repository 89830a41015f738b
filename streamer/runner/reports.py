"""What the control topic says of the runs that a runner might do: which are finished, and the others' attempts."""

from __future__ import annotations

import math
import sys
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from contextlib import closing, suppress

from confluent_kafka import Message

from streamer.errors import InputError, Interrupted, StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.names import Partition
from streamer.kafka.reading import Offsets, Reader, appended_at, origin
from streamer.messages.groups import share_of
from streamer.messages.records import RunStatusRecord
from streamer.messages.run_ids import RunIds
from streamer.messages.statuses import CANCELLED, STARTED, Attempts
from streamer.query.selection import log
from streamer.retries import Backoff
from streamer.runner.expired import expired_statuses, latest_expired_status
from streamer.runner.jobs import CHECK_SECONDS
from streamer.runner.subscription import Subscription, Subscriptions
from streamer.times import CLOCK_MARGIN

_NOWHERE = sys.maxsize
_REMEMBERED_CANCELLATIONS = 100_000
_PARTITIONS_SECONDS = 1
# Behind a dead worker's open transaction, a status would stay hidden and its run would be done again. The only statuses
# in transactions are cancellations, which the shard's next owner writes again.
_ISOLATION = "read_uncommitted"


class Reports:
    """It follows the topic from its end, and reads back only as far as `cover` asks.

    `lock` guards it and the subscriptions' finished runs. `on_finished` is called under it with a run's id, and
    `on_rival` with a report that another group has made.
    """

    def __init__(
        self,
        connection: Connection,
        lock: threading.Condition,
        on_finished: Callable[[str], None],
        on_rival: Callable[[Subscription, str, str], None],
    ) -> None:
        self._connection, self._lock = connection, lock
        self._on_finished, self._on_rival = on_finished, on_rival
        self._subscriptions = Subscriptions()
        self._unfinished: dict[str, dict[tuple[int, int], RunStatusRecord]] = {}
        self._cancellations: OrderedDict[str, str] = OrderedDict()
        self._abandoned = RunIds()
        self._looking = threading.Lock()
        self._offsets = Offsets(connection, _ISOLATION)
        try:
            self._positions = self._offsets.ends(self._offsets.partitions(connection.names.control))
        except BaseException:
            self._offsets.close()
            raise
        self._ends, self._looked_at = self._positions, -math.inf
        self._counted_at = time.monotonic()
        self._has_moved = False
        self.start_over(self._subscriptions)

    def follow(self, stop: threading.Event) -> None:
        while not stop.is_set():
            with Reader(self._connection, lean=True, isolation=_ISOLATION) as reader:
                with self._lock:
                    reader.add(self._positions)
                    self._has_moved = False
                self._read_until_moved(reader, stop)

    def close(self) -> None:
        with self._looking:
            self._offsets.close()

    def look(self, since: float | None = None) -> dict[Partition, int]:
        """The topic's ends. A partition that has been added, or made anew, is from then on read from its start."""
        asked_at = since or time.monotonic()
        with self._looking:
            if self._looked_at < asked_at:  # One look serves all who were waiting for it.
                began, read_to, partitions = time.monotonic(), self._positions, list(self._ends)
                if began - self._counted_at >= _PARTITIONS_SECONDS:
                    partitions, self._counted_at = self._offsets.partitions(self._connection.names.control), began
                self._ends, self._looked_at = self._offsets.ends(partitions), began
                starts = {each: read_to[each] for each, end in self._ends.items() if read_to.get(each, _NOWHERE) <= end}
                if not starts.keys() == read_to.keys() == self._ends.keys():
                    self._move_to(dict.fromkeys(self._ends, 0) | starts)
            return self._ends

    def catch_up(self, interrupt: threading.Event, since: float | None = None) -> None:
        """Waits until it has read all that was written before that `time.monotonic`, or by default before now."""
        ends = self.look(since)
        with self._lock:
            # A later look may find that the topic has been made anew, and ends sooner.
            while any(at < min(ends.get(each, 0), self._ends.get(each, 0)) for each, at in self._positions.items()):
                if interrupt.is_set():
                    raise Interrupted
                self._lock.wait(CHECK_SECONDS)

    def start_over(self, subscriptions: Subscriptions) -> None:
        """What was read before must be judged again for these."""
        with self._lock:
            self._subscriptions, self._read_from = subscriptions, self._positions
            self._covers_from = self._statuses_from = _NOWHERE

    def cover(self, fired_at: int, statuses_from: int) -> None:
        """Reads back for a run that fired then, and has no status before that offset of the first partition."""
        if fired_at - CLOCK_MARGIN < self._covers_from or statuses_from < self._statuses_from:
            instant = min(fired_at - 2 * CLOCK_MARGIN, self._covers_from)
            offset = min(statuses_from, self._statuses_from)
            with Reader(self._connection, wait_ms=10, lean=True, isolation=_ISOLATION) as reader:
                self._read_back(reader, instant, offset)
            self._covers_from, self._statuses_from = instant, offset

    def is_finished(self, subscription: Subscription, run_id: str) -> bool:
        """A job that outlives its runner must be ended by somebody, even if its run was cancelled with no holder."""
        return run_id in subscription.finished and not (run_id in self._abandoned and self.attempts(run_id).is_open)

    def attempts(self, run_id: str) -> Attempts:
        with self._lock:
            return Attempts.of(report for _, report in sorted(self._unfinished.get(run_id, {}).items()))

    def begun(self) -> list[str]:
        """The unfinished runs at which an attempt has been made."""
        with self._lock:
            return list(self._unfinished)

    def cancellation(self, run_id: str) -> str | None:
        """Who cancelled the run and why, if anybody has."""
        return self._cancellations.get(run_id)

    def _move_to(self, positions: dict[Partition, int]) -> None:
        with self._lock:
            self._positions, self._has_moved = positions, True
            self._read_from = {each: min(at, self._read_from.get(each, 0)) for each, at in positions.items()}

    def _read_until_moved(self, reader: Reader, stop: threading.Event) -> None:
        backoff, unread = Backoff(), deque[Message]()
        while not (stop.is_set() or self._has_moved):
            try:
                unread = unread or deque(reader.poll(0.1))
                positions = reader.positions()
                with self._lock:
                    while unread:  # A message stays unread through a Schema Registry's outage.
                        self._note(unread[0], is_live=True)
                        unread.popleft()
                    if positions != self._positions and not self._has_moved:
                        self._positions = positions
                        self._lock.notify_all()
            except StreamerError as error:
                log.warning("%s Trying again.", error)
                backoff.wait(stop)

    def _read_back(self, reader: Reader, instant: int, offset: int) -> None:
        ends = self._read_from
        starts = {each: min(start, ends[each]) for each, start in reader.offsets.since(ends, instant).items()}
        if starts[first := (self._connection.names.control, 0)] < offset <= ends[first]:
            starts[first] = offset
        self._note_past(reader.between(starts, ends))
        # Where the search has come up against the topic's start, the history has what went before.
        firsts = reader.offsets.starts(ends)
        expired = {each: range(offset if each == first else 0, firsts[each]) for each in ends}
        if expired := {each: stretch for each, stretch in expired.items() if stretch and starts[each] <= stretch.stop}:
            self._note_past(expired_statuses(self._connection, expired, instant))
        self._read_from = starts

    def _note_past(self, messages: Iterable[Message]) -> None:
        may_concern = self._subscriptions.finder()
        for message in messages:
            if may_concern(message.value() or b""):
                with self._lock:
                    self._note(message, is_live=False)

    def _note(self, message: Message, is_live: bool) -> None:
        with suppress(InputError):  # The router dead-letters it.
            report = self._connection.wire.read_control(message.value(), message)
            if "status" in report:
                if report["status"] == CANCELLED:
                    self._cancellations.setdefault(report["run_id"], report["message"] or "cancelled")
                    if len(self._cancellations) > _REMEMBERED_CANCELLATIONS:
                        self._cancellations.popitem(last=False)
                for subscription in self._subscriptions.named(report["trigger"]):
                    self._judge(subscription, report, message, is_live)

    def _judge(self, subscription: Subscription, report: RunStatusRecord, message: Message, is_live: bool) -> None:
        run_id, trigger, group = report["run_id"], report["trigger"], report["group"]
        selection = subscription.selection
        is_own = (
            group == subscription.group
            or (group and share_of(group, trigger) == share_of(subscription.group, trigger))
            # What was reported under a name that the trigger has given up counts for all groups.
            or (trigger in selection.former_names and trigger not in selection.triggers)
        )
        if is_live and group and not is_own and report["status"] != CANCELLED:
            self._on_rival(subscription, trigger, group)
        if report["status"] == STARTED:
            if is_own and (run_id not in subscription.finished or run_id in self._abandoned):
                self._unfinished.setdefault(run_id, {})[origin(message)[1:]] = report | {"output": None}
        elif report["status"] == CANCELLED and report["attempt"] is None and subscription.outlives_runner:
            if run_id not in subscription.finished:
                subscription.finished.add(run_id)
                self._abandoned.add(run_id)
            if self.is_finished(subscription, run_id):
                self._on_finished(run_id)
        elif is_own or report["status"] == CANCELLED or appended_at(message) <= subscription.founded:
            subscription.finished.add(run_id)
            self._unfinished.pop(run_id, None)
            self._abandoned.discard(run_id)
            self._on_finished(run_id)


def latest_report_time(connection: Connection) -> int:
    """When the last record was appended to the control topic, by the broker's clock."""
    with closing(Reader(connection, wait_ms=10, isolation=_ISOLATION)) as reader:
        partitions = reader.offsets.partitions(connection.names.control)
        starts, ends = reader.offsets.starts(partitions), reader.offsets.ends(partitions)
        lasts = {each: max(starts[each], end - 10) for each, end in ends.items()}
        latest = max(map(appended_at, reader.between(lasts, ends)), default=0)
    return latest_expired_status(connection) if not latest and any(starts.values()) else latest
