"""The recorder, which copies runs and reports to the history topic before their own topics' retention deletes them.

It trails those topics on a thread of its own, so no trigger ever waits for it. Like the router, it is fenced by its
transactional id alone, and learns from what is stored where the last holder stopped.
"""

from __future__ import annotations

import logging
import math
import threading
import time
from contextlib import closing

from streamer import times
from streamer.errors import Interrupted, KafkaTrouble, StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingAcl
from streamer.kafka.history.packs import History, checkpoint, packed, rewind
from streamer.kafka.history.positions import Position, Source
from streamer.kafka.history.reading import SourceReader, Stretches, read_advice
from streamer.kafka.history.sources import Sources
from streamer.kafka.restoring import wait_until_stable
from streamer.kafka.topics import Topics
from streamer.kafka.transactions import BY_KEY, Outgoing, TransactionFailed, Transactor
from streamer.messages.control import NO_TRIGGER
from streamer.messages.formats import NOTICE
from streamer.messages.records import NoticeKind, NoticeRecord
from streamer.retries import Backoff
from streamer.wording import counted
from streamer.worker.metrics import Metrics
from streamer.worker.untaken import Untaken, untaken_runs

_ROUND_SECONDS = 2
_LONGEST_REST_SECONDS = 30
_BUSY_SHARE = 0.5  # of a core
_COMMIT_BYTES = 2_000_000
_CHECKPOINT_PACKS = 200  # The next recorder reads back as far as the last checkpoint.
_CHECKPOINT_SECONDS = 3_600
_RETENTION_SECONDS = 600  # between two looks at the topic's retention
_LONGEST_WARNING = 14 * times.DAY
_log = logging.getLogger("streamer.history")


def record_history(connection: Connection, metrics: Metrics, stop: threading.Event) -> None:
    """Records until `stop` is set. No trouble ends it, since triggers must fire even while nothing can be recorded."""
    backoff = Backoff(1, 30)
    metrics.recorded_at = time.monotonic()
    while not stop.is_set():
        try:
            with (
                SourceReader(connection) as reader,
                closing(Transactor(connection, connection.names.history)) as writer,
            ):
                Recorder(reader, writer, metrics, stop).run()
        except Interrupted:
            break
        except Exception as error:
            if not stop.is_set():  # Otherwise the next recorder may simply have taken over.
                is_bug = not isinstance(error, StreamerError)
                _log.error("The run history is not being recorded. %s", error, exc_info=is_bug)
            backoff.wait(stop)


class Recorder:
    """It is of no use after an error, since its position may then be ahead of what is stored."""

    def __init__(self, reader: SourceReader, writer: Transactor, metrics: Metrics, stop: threading.Event) -> None:
        self._connection = reader.connection
        self._names = reader.connection.names
        self._reader, self._sources = reader, Sources(reader)
        self._writer = writer
        self._metrics = metrics
        self._stop = stop
        self._position = Position()
        self._outgoing: list[Outgoing] = []
        self._since_checkpoint = 0
        self._checkpoint_at = self._retention_at = -math.inf
        self._complaints = Backoff(60)

    def run(self) -> None:
        history, start = self._restore(), 0
        while True:
            is_last = self._stop.is_set()  # One more round records what this worker has just fired.
            if self._reader.find([self._names.history]) != [history]:
                raise KafkaTrouble(f"The topic {self._names.history} was deleted, or may no longer be read.")
            if start != (start := self._reader.offsets.starts([history.partition])[history.partition]):
                self._checkpoint_at = -math.inf  # Retention may have taken the last one.
            self._round()
            if is_last:
                return
            self._warn_of_expiry()
            self._rest()

    def _rest(self) -> None:
        """A worker's threads share one core, so a burst of events goes first. Readers miss nothing meanwhile."""
        for _ in range(_LONGEST_REST_SECONDS // _ROUND_SECONDS):
            before = time.process_time()
            if self._stop.wait(_ROUND_SECONDS) or time.process_time() - before < _BUSY_SHARE * _ROUND_SECONDS:
                return

    def _restore(self) -> Source:
        topic = self._names.history
        if not self._reader.find([topic]):
            if topic in self._reader.forbidden:
                raise MissingAcl(f"Give the workers' principal the Read and Write ACLs on the topic {topic}.")
            try:
                Topics(self._connection).create_like(topic, self._names.notices)
            except KafkaTrouble as trouble:
                raise KafkaTrouble(f"{trouble} Run `streamer apply`, which creates it.") from None
            _log.info("Created the topic %s.", topic)
        try:
            self._writer.open()
        except TransactionFailed as failure:
            raise KafkaTrouble(f"{failure} Under ACLs, workers need Write on the transactional id {topic}.") from None
        wait_until_stable(self._connection, (topic, 0))
        history = History(self._reader)
        if history.source is None:
            raise KafkaTrouble(f"The topic {topic} cannot be read yet.")
        self._position = history.end()
        return history.source

    def _round(self) -> None:
        self._copy(self._sources.definitions())
        runs, reports = self._sources.runs_and_reports(self._position)
        self._note_losses({**runs, **reports})
        self._copy(runs)
        self._copy(reports)
        self._note_deleted_topics({each.topic_id for each in runs})
        self._note_doubted_runs()
        self._commit()
        if not (forbidden := self._sources.forbidden(self._position)):
            self._metrics.recorded_at = time.monotonic()
        elif self._complaints.is_due:
            self._complaints.fail()
            _log.error("The run history is not being recorded in full. %s", read_advice(forbidden))

    def _copy(self, held: Stretches) -> None:
        self._note_truncations(held)
        for excerpts in self._sources.read(held, self._position):
            self._outgoing += [pack for each in excerpts for pack in packed(self._names.history, each)]
            if sum(len(each[1] or b"") for each in self._outgoing) >= _COMMIT_BYTES:
                self._commit()
                self._check_stop()

    def _commit(self) -> None:
        self._since_checkpoint += len(self._outgoing)
        if self._since_checkpoint >= _CHECKPOINT_PACKS or time.monotonic() >= self._checkpoint_at:
            self._outgoing.append(checkpoint(self._names.history, self._position))
            self._since_checkpoint, self._checkpoint_at = 0, time.monotonic() + _CHECKPOINT_SECONDS
        if self._outgoing:
            self._writer.commit(self._outgoing)
            self._outgoing = []

    def _check_stop(self) -> None:
        if self._stop.is_set():
            raise Interrupted

    def _note_losses(self, held: Stretches) -> None:
        """What was gone before the first recorder came is no news, but it too may leave runs without reports."""
        position, control = self._position, self._names.control
        if any(each.topic == control for each in position.offsets):
            self._doubt_reports_before(self._sources.reports_since(held, position))
        elif any(stretch.start for source, stretch in held.items() if source.topic == control):
            self._doubt_reports_before(times.now() - (Topics(self._connection).retention(control) or 0))
        for source, stretch in held.items():
            recorded = position.offsets.get(source)
            if recorded is not None and stretch.start > recorded:
                message = (
                    f"Kafka deleted offsets {recorded} to {stretch.start - 1} of {source.topic} [{source.number}] "
                    "before they were recorded, so the run history lacks them. A run among them that no runner had "
                    "taken is lost."
                )
                self._notify("lost", NO_TRIGGER, message)
            if recorded is None:
                self._checkpoint_at = -math.inf
            position.advance(source, stretch.start)

    def _note_truncations(self, held: Stretches) -> None:
        for source, recorded in self._position.beyond(held).items():
            self._position.offsets[source] = end = held[source].stop
            self._outgoing.append(rewind(self._names.history, source, end))
            message = (
                f"{source.topic} [{source.number}] was recorded up to offset {recorded}, but now ends at {end}. Kafka "
                "has truncated it, and the run history lacks what was written to it between then and now."
            )
            self._notify("lost", NO_TRIGGER, message)

    def _doubt_reports_before(self, instant: int) -> None:
        if instant > self._position.reports_since:
            self._position.reports_since, self._checkpoint_at = instant, -math.inf

    def _note_doubted_runs(self) -> None:
        """A runner passes over the runs whose reports may be lost, so they wait for somebody to decide."""
        position = self._position
        if stretch := range(position.checked_until, position.reports_since):
            self._commit()
            deleted = position.deleted_topics
            for each in untaken_runs(self._reader, stretch, lambda of: of.topic_id not in deleted, self._check_stop):
                self._notify_of(
                    each,
                    "may have been done, since reports of that time are lost, so no runner will take them from the "
                    "history. Rerun or cancel those that stay pending.",
                )
            position.checked_until, self._checkpoint_at = stretch.stop, -math.inf

    def _note_deleted_topics(self, run_topic_ids: set[str]) -> None:
        """A runner goes back only for what retention took. The runs of a deleted topic wait for somebody to decide."""
        names, position = self._names, self._position
        run_topics = {names.triggers, *position.run_topics} - self._reader.forbidden
        gone = {each for each in position.offsets if each.topic in run_topics and each.topic_id not in run_topic_ids}
        if gone := {each for each in gone if each.topic_id not in position.deleted_topics}:
            self._commit()
            stretch = range(position.checked_until, times.LATEST)
            for each in untaken_runs(self._reader, stretch, gone.__contains__, self._check_stop):
                self._notify_of(each, "will not be delivered, since their topic was deleted. Rerun or cancel them.")
            position.deleted_topics.update(each.topic_id for each in gone)
            self._checkpoint_at = -math.inf

    def _warn_of_expiry(self) -> None:
        """By default this reads the history once a week, for the runs that will leave it in one to two weeks."""
        if time.monotonic() < self._retention_at:
            return
        self._retention_at = time.monotonic() + _RETENTION_SECONDS
        if (retention := Topics(self._connection).retention(self._names.history)) is None:
            return
        position, warning = self._position, min(_LONGEST_WARNING, retention // 2)
        stretch = range(position.checked_until, times.now() - retention + warning)
        if len(stretch) < warning // 2:
            return
        for each in untaken_runs(self._reader, stretch, lambda source: True, self._check_stop):
            self._notify_of(
                each,
                f"will soon leave the run history, which keeps {times.format_duration(retention)}. Start a runner, "
                "cancel them, or keep runs for longer with `streamer apply --keep-runs`.",
            )
        position.checked_until, self._checkpoint_at = stretch.stop, -math.inf
        self._commit()

    def _notify_of(self, untaken: Untaken, fate: str) -> None:
        runs = f"No runner has taken {counted(untaken.runs, 'run')} of {untaken.trigger}, from {untaken.first} on."
        self._notify("untaken", untaken.trigger, f"{runs} They {fate}", untaken.first)

    def _notify(self, kind: NoticeKind, trigger: str, message: str, run_id: str | None = None) -> None:
        """The notice is committed with a checkpoint, so that it is given once."""
        _log.warning("%s", message)
        notice = NoticeRecord(
            kind=kind, trigger=trigger, at=times.now(), partition_key=None, missing=[], message=message, run_id=run_id
        )
        topic = self._names.notices
        self._outgoing.append((topic, self._connection.wire.encode(topic, NOTICE, notice), trigger, BY_KEY))
        self._checkpoint_at = -math.inf
