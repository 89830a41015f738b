"""A worker: it evaluates the shards that the group gives it, and routes and records while it owns shard 0."""

from __future__ import annotations

import logging
import threading
from collections.abc import Collection
from contextlib import closing
from functools import partial

from streamer.errors import InputError, KafkaTrouble, StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.errors import AccessDenied
from streamer.kafka.shards import Resharding, refuse_during_reshard
from streamer.kafka.topics import Topics, topics_of_others
from streamer.retries import Backoff
from streamer.supervisor import Supervisor
from streamer.worker.errors import FATAL
from streamer.worker.evaluating import Evaluating
from streamer.worker.lost_runners import watch_runners
from streamer.worker.metrics import Metrics
from streamer.worker.recording import record_history
from streamer.worker.routing import Routing
from streamer.worker.tolerance import STRICT, Tolerance

_ROUTING_SHARD = 0
_STOP_SECONDS = 20
_RECORDER_STOP_SECONDS = 3
_log = logging.getLogger("streamer.worker")


class Worker:
    def __init__(
        self, connection: Connection, name: str, stop: threading.Event, metrics: Metrics, tolerance: Tolerance = STRICT
    ) -> None:
        self._connection = connection
        self._name = name
        self._stop = stop
        self._metrics = metrics
        self._tolerance = tolerance
        self._routing: Routing | None = None
        self._supervisor = Supervisor()
        self._recorders = Supervisor()  # They have their own, so that routing never waits for one to end.
        self._backoff = Backoff(longest=0.5)  # It is short, since a rebalance waits for this worker's next poll.
        self._creation_backoff = Backoff(10)

    def run(self) -> None:
        """Work until `stop` is set. Trouble that may pass is logged and retried."""
        while (shards := self._wait_for_topics()) is not None:
            try:
                self._work(shards)
                break
            except Resharding:
                _log.warning("This worker has met a reshard, and starts afresh.")
                self._routing, self._supervisor, self._metrics.ready = None, Supervisor(), False
                self._metrics.retire("evaluate")

    def _work(self, shards: int) -> None:
        def keep_going() -> bool:
            self._metrics.turn("evaluate")
            self._tend_routing(shards, _ROUTING_SHARD in evaluating.membership.owned)
            return not self._stop.is_set()

        _log.info(
            "Worker %s joins %s on %s.", self._name, self._connection.names.prefix, self._connection.bootstrap_servers
        )
        self._metrics.pulse("evaluate")
        evaluating = Evaluating(self._connection, self._name, self._metrics, self._tolerance, keep_going, self._give_up)
        with closing(evaluating):
            try:
                while keep_going():
                    self._step(evaluating)
                evaluating.finish()
            finally:
                if self._routing:
                    self._routing.stopping.set()
                    self._supervisor.join(_STOP_SECONDS)
                self._recorders.join(_RECORDER_STOP_SECONDS)
        _log.info("Worker %s has stopped.", self._name)

    def _step(self, evaluating: Evaluating) -> None:
        try:
            evaluating.step()
        except StreamerError as error:
            if isinstance(error, (*FATAL, InputError)):
                raise
            _log.warning("%s Trying again.", error)
            self._metrics.ready = False
            self._backoff.wait(self._stop)
            evaluating.membership.poll()

    def _give_up(self, shards: Collection[int]) -> None:
        """A step can outlast a rebalance, and until it ended this router and the next would fence each other."""
        if self._routing and _ROUTING_SHARD in shards:
            self._routing.stopping.set()

    def _tend_routing(self, shards: int, wanted: bool) -> None:
        routing, has_ended = self._routing, self._supervisor.is_idle
        self._supervisor.check()
        if routing and not wanted:
            routing.stopping.set()
        if routing and routing.stopping.is_set() and has_ended:
            self._routing = None
        if wanted and self._routing is None:
            self._routing = Routing(self._connection, shards, self._metrics, self._tolerance)
            self._supervisor.start("route", self._routing.run)
            recording = partial(record_history, self._connection, self._metrics, self._routing.stopping)
            self._recorders.start("history", recording)
            watching = partial(watch_runners, self._connection, self._metrics, self._routing.stopping)
            self._recorders.start("runners", watching)

    def _wait_for_topics(self) -> int | None:
        """The number of shards, or None if the worker is stopped first."""
        said = None
        while True:
            try:
                topics = Topics(self._connection)
                if topics.exists(self._connection.names.assets):
                    refuse_during_reshard(self._connection)
                # No trigger needs these, and a deployment from before them must go on without a new `apply`.
                unused = topics_of_others(self._connection.names)
                missing = [each for each in topics.check(topics.shards()) if each not in unused]
            except Resharding as reshard:
                if said != (said := str(reshard)):
                    _log.warning("This worker waits. %s", reshard)
            except AccessDenied:
                raise
            except KafkaTrouble as trouble:
                _log.warning("%s Trying again.", trouble)
            else:
                if not missing:
                    return topics.shards()
                if missing == [self._connection.names.ledger]:
                    if self._create_ledger(topics):
                        continue
                elif said != (said := missing[0]):
                    _log.warning("There is no topic %s yet. Waiting for `streamer apply` to create it.", missing[0])
            if not self._backoff.wait(self._stop):
                return None

    def _create_ledger(self, topics: Topics) -> bool:
        """A deployment from before the ledger goes on without a new `apply`, if the worker may create topics."""
        names = self._connection.names
        if not self._creation_backoff.is_due:
            return False
        try:
            topics.create_like(names.ledger, names.assets)
        except KafkaTrouble as trouble:
            _log.warning(
                "This worker waits. %s Run `streamer apply`, which creates it. If it exists, give the workers' "
                "principal the Read, Write and DescribeConfigs ACLs on it.",
                trouble,
            )
            self._creation_backoff.fail()
            return False
        _log.info("Created the topic %s.", names.ledger)
        return True
