"""The route stage: from the input topics to the signals.

Its transactional id alone fences it. Whoever takes the id over reads the checkpoint afterwards, so two workers that
both believe they route take turns, and neither repeats nor skips an input.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import repeat, takewhile

from confluent_kafka import Message

from streamer import times
from streamer.engine.router import Router
from streamer.errors import InputError, StreamerError
from streamer.kafka.applied import take_definitions, text_key
from streamer.kafka.clocks import clock_ahead
from streamer.kafka.connection import Connection
from streamer.kafka.dead_letters import dead_letter
from streamer.kafka.names import Partition
from streamer.kafka.reading import Reader
from streamer.kafka.restoring import read_state
from streamer.kafka.shards import resharded, under_way
from streamer.kafka.topics import Topics
from streamer.kafka.transactions import Outgoing, Transactor
from streamer.kafka.trimming import Trimmer
from streamer.messages import keys
from streamer.messages.event import positional_id
from streamer.messages.headers import headers_of
from streamer.retries import Backoff
from streamer.worker.backlog import BacklogReading, stretches_before
from streamer.worker.cancellations import Cancellations
from streamer.worker.errors import FATAL, CannotContinue, is_outage
from streamer.worker.inputs import Inputs
from streamer.worker.ledger_reading import LedgerReading
from streamer.worker.metrics import Metrics
from streamer.worker.runner_offers import RunnerOffers
from streamer.worker.tolerance import Tolerance

_LOOK_SECONDS = 10  # for new partitions
_ROUND_FACTS = 5_000  # A few commands can mark a million keys, which no one transaction has time for.
# Append times order a topic's partitions only to the millisecond, and only as well as the brokers' clocks agree.
_COMPLETENESS_HOLD = 100 * times.MILLISECOND
_SLICE_SECONDS = 0.02  # of reading for the ledger, between two rounds
_SLICE_SHARE = 0.25
_log = logging.getLogger("streamer.route")


class _Stopped(Exception):
    pass


class Routing:
    def __init__(self, connection: Connection, shards: int, metrics: Metrics, tolerance: Tolerance) -> None:
        self._connection = connection
        self._names = connection.names
        self._shards = shards
        self._metrics = metrics
        self._tolerance = tolerance
        self._has_named_transaction = self._is_clock_ahead = False
        self._router = Router(shards)
        self._shards_confirmed = False
        self.stopping = threading.Event()

    def run(self) -> None:
        """Routes until `stopping` is set. It raises only what trying again could not mend."""
        self._metrics.pulse("route")
        backoff = Backoff(longest=0.5)
        try:
            while not self.stopping.is_set():
                try:
                    self._route()
                except _Stopped:
                    pass
                except FATAL:
                    raise
                except StreamerError as error:
                    _log.warning("%s Routing starts again from its checkpoint.", error)
                    backoff.wait(self.stopping)
                finally:
                    self._metrics.route_with(None)
        finally:
            self._metrics.retire("route")

    def _route(self) -> None:
        with ExitStack() as stack:
            transactor = stack.enter_context(closing(Transactor(self._connection, f"{self._names.prefix}.route")))
            transactor.open()
            positions = self._restore()
            transactor.prepare(self._names.signals, self._names.assets, self._names.ledger, self._names.dead_letters)
            inputs = Inputs(self._connection, positions, self._tolerance)
            stack.callback(inputs.close)
            router = self._router
            is_new_ledger = bool(positions) and self._needs_filling(inputs)
            # Shards have yet to hear what their triggers make, and that assets which differ only in a secret are one.
            if is_new_ledger or self._tolerance.accept_data_loss or router.catalogue.holds_secrets:
                router.repeat_definitions()
            if is_new_ledger:
                router.ledger.set_backlog(stretches_before(self._connection, positions))
                _log.info("The ledger is new. It is being filled from the events that Kafka still holds.")
            backlog = stack.enter_context(closing(BacklogReading(self._connection, router, inputs.written)))
            history = stack.enter_context(closing(LedgerReading(self._connection, router, inputs.written)))
            runners = stack.enter_context(closing(RunnerOffers(self._connection)))
            self._metrics.route_with(router)
            _log.info("This worker routes.")
            self._take_turns(inputs, transactor, backlog, history, runners)

    def _needs_filling(self, inputs: Inputs) -> bool:
        ledger, partition = self._router.ledger, (self._names.ledger, 0)
        if ledger.assets and not inputs.written.ends([partition])[partition]:
            if not self._tolerance.accept_data_loss:
                raise CannotContinue(
                    f"The topic {partition[0]} is empty, though workers have written to it: it was deleted. New "
                    "triggers would miss their history. To fill it again from the events that Kafka still holds, "
                    "start the workers once with --accept-data-loss."
                )
            _log.error("The topic %s was deleted. Going on, as --accept-data-loss allows.", partition[0])
            ledger.forget()
        return not ledger.is_stored

    def _take_turns(
        self,
        inputs: Inputs,
        transactor: Transactor,
        backlog: BacklogReading,
        history: LedgerReading,
        runners: RunnerOffers,
    ) -> None:
        router = self._router
        beaten, next_look, slice_seconds = 0, 0.0, _SLICE_SECONDS
        followed: list[str] = []
        cancellations = Cancellations(self._connection, router, inputs)
        while not self.stopping.is_set():
            if time.monotonic() >= next_look or followed != router.catalogue.event_topics:
                followed, next_look = router.catalogue.event_topics, time.monotonic() + _LOOK_SECONDS
                inputs.follow(followed, router.clock)
            is_reading = backlog.work(slice_seconds) or history.work(slice_seconds)
            has_output = router.recalls.can_answer or len(router.ledger.records) >= _ROUND_FACTS
            has_output |= router.completeness.due is not None and router.completeness.due < times.now()
            transactor.rest()
            # A beat is on the second, where most ticks are. They go on if this machine's clock is set back.
            second, past = divmod(times.now(), times.SECOND)
            is_idle = second == beaten and not (is_reading or has_output)
            has_input = inputs.wait(min(0.2, 1 - past / times.SECOND) if is_idle else 0)
            second = times.now() // times.SECOND
            is_beat, beaten, started = second != beaten, second, time.monotonic()
            if is_beat:
                self._check_clock()
            if has_input or has_output or is_beat:
                if router.catalogue.pools:
                    router.take_offers(runners.current())
                self._round(inputs, cancellations, transactor, is_beat)
            # Or the long rounds of a busy router would leave history next to no time.
            slice_seconds = max(_SLICE_SECONDS, (time.monotonic() - started) * _SLICE_SHARE)

    def _check_clock(self) -> None:
        if (warning := clock_ahead(self._router.clock)) and not self._is_clock_ahead:
            _log.warning("%s", warning)
        self._is_clock_ahead = warning is not None

    def _restore(self) -> dict[Partition, int]:
        self._router = router = Router(self._shards)
        trimmer = Trimmer(self._connection, f"{keys.ACTIVITY}/")
        stored = read_state(self._connection, [(self._names.assets, 0)], self._on_progress, trimmer)[0]
        router.activity.delete(trimmer.dropped)
        if keys.RESHARD in stored:
            raise under_way(keys.RESHARD.decode(stored[keys.RESHARD]))
        if keys.ROUTE not in stored:
            return {}
        self._has_named_transaction = stored.pop(keys.OPEN_TRANSACTION, None) is not None
        checkpoint = keys.ROUTE.decode(stored.pop(keys.ROUTE))
        positions = {(each["topic"], each["partition"]): each["offset"] for each in checkpoint["positions"]}
        definitions = (self._names.definitions, 0)
        with keys.reading_state():
            for key, value in stored.items():
                router.load(key, value)
            end = positions[definitions]
        with Reader(self._connection, wait_ms=20) as reader:
            reader.add(reader.offsets.starts([definitions]))
            messages = reader.catch_up({definitions: end}, self._on_progress)
            routed = takewhile(lambda message: (message.offset() or 0) < end, messages)
            take_definitions(router.catalogue, routed)
        self._check_shards(len(checkpoint["sent"]))
        router.resume(checkpoint["clock"], checkpoint["sent"])
        return positions

    def _on_progress(self, remaining: int) -> None:
        if self.stopping.is_set():
            raise _Stopped

    def _check_shards(self, stored: int) -> None:
        if stored != self._shards:
            if Topics(self._connection).shards() != self._shards:
                raise resharded()
            raise CannotContinue(
                f"This deployment was set up with {stored} shards, but {self._names.signals} has {self._shards} "
                f"partitions. Stop the workers, and run: streamer reshard --shards {self._shards}"
            )
        self._shards_confirmed = True

    def _round(self, inputs: Inputs, cancellations: Cancellations, transactor: Transactor, is_beat: bool) -> None:
        router, names = self._router, self._names
        read_input = self._connection.wire.read_input
        dead: list[Outgoing] = []
        events = 0
        cancellations.look_ahead()
        for at, (topic, number), message in inputs.next_round():
            try:
                if topic == names.control:
                    cancellations.precede(record := self._connection.wire.read_control(message.value(), message))
                    router.control(record, at)
                    if router.facts.count >= _ROUND_FACTS:
                        break
                elif topic == names.definitions:
                    if self._take_definition(message, at):
                        break  # There may be other topics to read now.
                elif "asset" not in (event := read_input(message.value(), message)):
                    router.marker(event, at, _COMPLETENESS_HOLD if inputs.has_several_partitions(topic) else 0)
                    if router.facts.count >= _ROUND_FACTS:
                        break
                else:
                    if event["id"] is None:
                        event["id"] = positional_id(topic, number, message.offset() or 0, at)
                    router.event(event, at)
                    events += 1
                    if router.activity.room < 0:
                        break
            except Exception as error:
                if is_outage(error):
                    raise
                reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                origin = {"topic": topic, "partition": number, "offset": message.offset()}
                dead.append(dead_letter(names, message.value(), reason, headers_of(message), **origin))

        entered = router.take_ledger_records()  # One for each event, so no line of Python runs for each.
        for_ledger = zip(repeat(names.ledger), entered.values(), entered, repeat(0))
        records = [*for_ledger, *self._records(inputs, is_beat), *dead]
        started = time.monotonic()
        with self._metrics.counting_aborts("route"):
            transactor.commit(records)
        self._metrics.routed(router, events, len(dead), time.monotonic() - started)
        self._metrics.open_transactions = inputs.holdups.named()
        if dead:
            _log.warning("Dead-lettered %d unreadable messages. `streamer dead-letters list` says why.", len(dead))

    def _take_definition(self, message: Message, at: int) -> bool:
        if not self._router.definition(text_key(message), message.value(), at):
            return False
        revision = self._router.catalogue.revision
        assert revision is not None
        if not self._shards_confirmed:  # Once there is a checkpoint, that counts: a reshard changes no revision.
            self._check_shards(revision["shards"])
        _log.info("Definitions are at revision %d.", revision["number"])
        return True

    def _records(self, inputs: Inputs, is_beat: bool) -> Iterator[Outgoing]:
        router, names = self._router, self._names
        for shard, signals in router.flush(inputs.complete_until or 0, times.now(), to_all=is_beat):
            yield names.signals, signals, None, shard
        for key, value in router.take_changes():
            yield names.assets, value, key, 0
        if (named := inputs.holdups.named()) or self._has_named_transaction:
            self._has_named_transaction = bool(named)
            key, value = keys.OPEN_TRANSACTION.entry(named[0] if named else None)
            yield names.assets, value, key, 0
        positions = [
            {"topic": topic, "partition": number, "offset": offset}
            for (topic, number), offset in inputs.positions().items()
        ]
        checkpoint = {"clock": router.clock, "sent": router.sent, "positions": positions}
        yield names.assets, keys.encode(keys.ROUTE, checkpoint), keys.ROUTE, 0
