"""One watch, carried out for as long as it is this runner's turn.

The turn is with the member to whom the watch's group gives the first partition of `state.watches`. That only spares
the others work: it is the memory's transactional id that keeps two runners from publishing one update.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from contextlib import suppress
from itertools import islice

from streamer import limits, times
from streamer.definitions.watches import AssetWatch
from streamer.errors import StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.groups import GroupConsumer
from streamer.kafka.transactions import TransactionFailed
from streamer.query.watch_reports import REPORTS_PARTITION, WatchReport
from streamer.redact import Secrets
from streamer.retries import Backoff
from streamer.watches.memory import BATCH, WatchMemory, group_name
from streamer.watches.sources import BEGUN, FIRST_TRIED, Observation, Source
from streamer.wording import counted, shortened

_CHECK_SECONDS = 0.2
_LONGEST_POLL_INTERVAL = {"max.poll.interval.ms": 3_600_000}  # One listing of files may take long.
_REPORT_INTERVAL = times.MINUTE
_REPORT_SPACING = times.SECOND  # A complaint may change with every record.
_PATIENCE = 5 * times.MINUTE
log = logging.getLogger("streamer.runner")


class Watcher:
    def __init__(self, connection: Connection, watch: AssetWatch, source: Source) -> None:
        self.watch = watch
        self.stop = threading.Event()
        self._connection, self._source = connection, source
        self._memory = WatchMemory(connection, watch)
        self._masked = Secrets(os.environ).masked
        self._next_look = 0.0
        self._backoff = Backoff(2, 10)
        self._failure: str | None = None
        self._reported: WatchReport | None = None

    def run(self) -> None:
        """Runs until `stop` is set. It outlasts any trouble with Kafka or with what it watches."""
        while not self.stop.is_set():
            try:
                group = group_name(self._connection, self.watch.asset)
                with GroupConsumer(self._connection, group, reads=False, required=_LONGEST_POLL_INTERVAL) as member:
                    member.require_topic(self._connection.names.watches)
                    member.subscribe([self._connection.names.watches])
                    self._take_turns(member)
            except StreamerError as error:
                self._warn(f"{error} Trying again.")
                self._backoff.wait(self.stop)
            finally:
                self._let_go()

    def _take_turns(self, member: GroupConsumer) -> None:
        turn = (self._connection.names.watches, REPORTS_PARTITION)
        while not self.stop.is_set():
            until_look = self._next_look - time.monotonic() if turn in member.assigned else _CHECK_SECONDS
            member.poll(min(max(0, until_look), _CHECK_SECONDS))
            if turn not in member.assigned:
                self._let_go()
                continue
            try:
                self._step()
            except TransactionFailed as error:  # Most likely another runner has the turn, and the group will say so.
                self._warn(f"{error} Trying again.")
                self._let_go()
                self._backoff.wait(self.stop)
        if self._memory.is_open:
            with suppress(StreamerError):
                self._memory.report(WatchReport(times.now(), times.now()))

    def _step(self) -> None:
        if not self._memory.is_open:
            self._memory.open()
            log.info("Watching %s for %s.", self._masked(self.watch.target), self.watch.asset)
            self._report()
        if time.monotonic() >= self._next_look:
            began = times.now()
            try:
                self._look()
                self._failure, pause = None, self._source.pause
            except TransactionFailed:
                raise
            except StreamerError as error:
                self._source.reset()
                self._failure = f"{error} It keeps trying."
                pause = self._backoff.fail()
                if not self.watch.topic:  # Trouble is no reason to look less often than usual.
                    pause = min(pause, self._source.pause)
                if not (self.watch.catchup or BEGUN in self._memory.entries or FIRST_TRIED in self._memory.entries):
                    self._memory.commit([Observation(FIRST_TRIED, str(began))])
            self._next_look = time.monotonic() + pause
        self._report()

    def _look(self) -> None:
        observations, published, marked = self._source.look(self._memory.entries), 0, 0
        while not self.stop.is_set() and (batch := list(islice(observations, BATCH))):
            self._memory.commit(batch)
            published += sum(each.event is not None for each in batch)
            marked += sum(each.mark is not None for each in batch)
        if marked and not self.watch.topic:
            log.info("Marked %s of %s as present.", counted(marked, "key"), self.watch.asset)
        if published and not self.watch.topic:
            unit = "file" if self.watch.files else "change"
            log.info("Published %s for %s.", self.watch.asset, counted(published, unit))

    def _report(self) -> None:
        now, last = times.now(), self._reported
        trouble = self._failure or self._source.complaint
        trouble = trouble and shortened(self._masked(trouble), limits.MESSAGE_LENGTH)
        is_news = last is None or trouble != last.trouble
        if last and now - last.at < (_REPORT_SPACING if is_news else _REPORT_INTERVAL):
            return
        if is_news and trouble:
            self._warn(trouble)
        elif is_news and last:
            log.info("The watch of %s works again.", self.watch.asset)
        since = ((last and last.since) or now) if trouble else None
        self._reported = WatchReport(now, now + _PATIENCE, trouble, since)
        self._memory.report(self._reported)

    def _warn(self, text: str) -> None:
        log.warning("The watch of %s: %s", self.watch.asset, self._masked(text))

    def _let_go(self) -> None:
        self._memory.close()
        self._source.reset()
        self._next_look, self._failure, self._reported = 0.0, None, None
