"""Noticing the runners that fall silent or die while they hold runs.

No guarantee rests on this: other runners take over by the leases alone. It gives the notice and the metric, and keeps
saying in the leases topic which runs are left, so that `explain` finds that at the topic's end.
"""

from __future__ import annotations

import logging
import math
import threading
import time
from contextlib import ExitStack, closing, suppress

from streamer import times
from streamer.errors import InputError, KafkaTrouble, StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.leases import LeaseReader
from streamer.kafka.reading import Reader
from streamer.kafka.topics import Topics
from streamer.messages import leases
from streamer.messages.formats import NOTICE
from streamer.messages.leases import HeldRun, LeaseTable, LostRunner, loss_sentence
from streamer.messages.records import NoticeRecord
from streamer.messages.statuses import FINAL_STATUSES
from streamer.publish.sending import Sender
from streamer.retries import Backoff
from streamer.worker.metrics import Metrics

_ROUND_SECONDS = 1
_SILENCE_SECONDS = leases.SILENCE / times.SECOND
_log = logging.getLogger("streamer.runners")


def watch_runners(connection: Connection, metrics: Metrics, stop: threading.Event) -> None:
    """Until `stop` is set. No trouble ends it, since triggers must fire all the same."""
    backoff = Backoff(1, 30)
    while not stop.is_set():
        try:
            with ExitStack() as stack:
                _create_topics(connection)
                reader = stack.enter_context(LeaseReader(connection, leases.LONGEST_LEASE, wait_ms=500))
                losses = stack.enter_context(closing(Losses(connection, reader.table)))
                while not stop.wait(_ROUND_SECONDS):
                    reader.catch_up()
                    metrics.lost_runners = losses.update()
        except Exception as error:
            if not stop.is_set():
                _log.error(
                    "Lost runners are not being noticed. %s", error, exc_info=not isinstance(error, StreamerError)
                )
            backoff.wait(stop)
    metrics.lost_runners = None


def _create_topics(connection: Connection) -> None:
    """An upgrade then needs no `apply`, where the workers may create topics."""
    topics = Topics(connection)
    for topic in (connection.names.leases, connection.names.logs):
        try:
            if topics.create_if_missing(topic):
                _log.info("Created the topic %s.", topic)
        except KafkaTrouble as trouble:
            _log.warning("%s Run `streamer apply`, which creates it.", trouble)


class Losses:
    """It goes on from what the last worker said. `update` must follow each reading of the table."""

    def __init__(self, connection: Connection, table: LeaseTable) -> None:
        self._connection, self._table = connection, table
        self._sender = Sender(connection)
        self._known = {runner: each.record for runner, each in table.losses.items() if each.record}
        self._said_at: dict[str, float] = {}
        self._reports: Reader | None = None
        self._updated_at = time.monotonic()
        self._heard: dict[str, tuple[int, float]] = {}

    def update(self) -> int:
        """Returns how many lost runners have runs left."""
        now, table = time.monotonic(), self._table
        silent = self._silent(now)
        for runner in silent:
            self._note_silence(runner)
        # After this worker's start, a runner that is known to be lost has not yet been silent for long.
        lost = silent | {runner for runner in self._known if not self._is_back(runner)}
        taken = {claim["run_id"] for runner in table.claims.keys() - lost for claim in table.claims_of(runner)}
        gone = taken | self._finished()
        for runner, loss in list(self._known.items()):
            runs = [] if self._is_back(runner) else [each for each in loss["runs"] if each["run_id"] not in gone]
            if runs != loss["runs"] or (runs and now - self._said_at.get(runner, -math.inf) > _SILENCE_SECONDS):
                self._say(loss | {"runs": runs})
            elif not runs and runner not in table.claims:
                del self._known[runner]
                self._said_at.pop(runner, None)
        return sum(bool(loss["runs"]) for loss in self._known.values())

    def close(self) -> None:
        self._sender.close()
        self._stop_reading()

    def _silent(self, now: float) -> set[str]:
        """Silence is timed on this machine, whose clock need not agree with the broker's."""
        table, before = self._table, self._heard
        if now - self._updated_at > _SILENCE_SECONDS / 3:  # Kafka was out of reach, and perhaps for the runners too.
            before = {}
        self._heard, self._updated_at = {}, now
        for runner in table.claims:
            at, since = before.get(runner, (0, now))
            self._heard[runner] = (
                (at, since) if at == table.last_heard_at(runner) else (table.last_heard_at(runner), now)
            )
        return {
            each for each, (_, since) in self._heard.items() if table.is_dead(each) or now - since > _SILENCE_SECONDS
        }

    def _is_back(self, runner: str) -> bool:
        is_heard = self._table.last_heard_at(runner) > self._known[runner]["last_heard_at"]
        return is_heard and not self._table.is_dead(runner)

    def _note_silence(self, runner: str) -> None:
        table, known = self._table, self._known.get(runner)
        last_heard_at = table.last_heard_at(runner)
        if known and known["last_heard_at"] == last_heard_at:
            return
        beat = table.heartbeats[runner].record if runner in table.heartbeats else None
        loss = LostRunner(
            runner=runner,
            name=beat["name"] if beat else runner,
            last_heard_at=last_heard_at,
            leased_until=table.leased_until(runner),
            runs=[
                HeldRun(
                    run_id=each["run_id"],
                    trigger=each["trigger"],
                    partition_key=each["partition_key"],
                    since=each["since"],
                )
                for each in table.claims_of(runner)
                if each["reports"]
            ],
        )
        if not loss["runs"]:
            return
        # A runner that was frozen and is then killed has had its notice.
        if not (known and known["runs"]):
            for trigger, first in {each["trigger"]: each for each in reversed(loss["runs"])}.items():
                self._notify(first, loss_sentence(loss, trigger) or "")
        self._stop_reading()  # Its runs may have been reported finished just before it was lost.
        self._say(loss)

    def _notify(self, run: HeldRun, message: str) -> None:
        _log.warning("%s", message)
        notice = NoticeRecord(
            kind="runner_lost",
            trigger=run["trigger"],
            at=times.now(),
            partition_key=run["partition_key"],
            missing=[],
            message=message,
            run_id=run["run_id"],
        )
        self._sender.send(self._connection.names.notices, NOTICE, [notice], run["trigger"])

    def _say(self, loss: LostRunner) -> None:
        runner = loss["runner"]
        self._sender.write(self._connection.names.leases, [leases.entry(leases.LOST_RUNNER, loss, runner, 0)])
        self._known[runner], self._said_at[runner] = loss, time.monotonic()

    def _finished(self) -> set[str]:
        """The reports are followed only while a lost runner has runs left."""
        since = min((each["since"] for loss in self._known.values() for each in loss["runs"]), default=None)
        if since is None:
            self._stop_reading()
            return set()
        if self._reports is None:
            self._reports = reader = Reader(self._connection, lean=True)
            partitions = reader.offsets.partitions(self._connection.names.control)
            reader.add(reader.offsets.since(partitions, since - times.CLOCK_MARGIN))
        wanted = {each["run_id"] for loss in self._known.values() for each in loss["runs"]}
        finished = set()
        for message in self._reports.catch_up():
            with suppress(InputError):
                report = self._connection.wire.read_control(message.value(), message)
                if "status" in report and report["status"] in FINAL_STATUSES and report["run_id"] in wanted:
                    finished.add(report["run_id"])
        return finished

    def _stop_reading(self) -> None:
        if self._reports:
            self._reports.close()
            self._reports = None
