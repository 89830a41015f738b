"""Filling a new ledger from the events and retractions that Kafka still holds, a slice at a time between rounds.

Each slice's records are committed with its place in the backlog, so the next router goes on from there.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Mapping

from confluent_kafka import Message

from streamer.engine.router import Router
from streamer.errors import StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingTopic
from streamer.kafka.names import Partition
from streamer.kafka.reading import Offsets, Reader, appended_at, origin
from streamer.messages.event import positional_id
from streamer.messages.formats import RUN_STATUS
from streamer.messages.stored import Stretch
from streamer.retries import Backoff
from streamer.worker.errors import is_outage

_RECORDS_A_READ = 200
_log = logging.getLogger("streamer.route")


def stretches_before(connection: Connection, positions: Mapping[Partition, int]) -> list[Stretch]:
    """Commands go last, so that a retraction counts as later than an event of the same instant."""
    names = connection.names
    inputs = [each for each, position in positions.items() if position and each[0] != names.definitions]
    inputs.sort(key=lambda each: (each[0] == names.control, each))
    return [Stretch(topic=topic, partition=number, offset=0, end=positions[topic, number]) for topic, number in inputs]


class BacklogReading:
    """Trouble with the backlog holds up only the triggers that ask for history."""

    def __init__(self, connection: Connection, router: Router, written: Offsets) -> None:
        """`written` looks up high watermarks."""
        self._connection = connection
        self._router = router
        self._written = written
        self._reader: Reader | None = None
        self._batches: Iterator[list[Message]] | None = None
        self._backoff = Backoff(longest=5)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = self._batches = None

    def work(self, seconds: float) -> bool:
        """Returns whether there is more to do at once."""
        ledger = self._router.ledger
        if not ledger.backlog or not self._backoff.is_due:
            return False
        stretch, *later = ledger.backlog
        try:
            is_done = self._read_slice(stretch, time.monotonic() + seconds)
        except StreamerError as trouble:
            _log.error(
                "The ledger cannot be filled from %s, so new triggers wait for it. %s", stretch["topic"], trouble
            )
            self.close()
            self._backoff.fail()
            is_done = False
        ledger.set_backlog(later if is_done else [stretch, *later])
        if not ledger.backlog:
            self.close()
            _log.info("The ledger is filled.")
        return bool(ledger.backlog)

    def _read_slice(self, stretch: Stretch, deadline: float) -> bool:
        """Moves the stretch's offset on, and returns whether it is done with."""
        reader = self._reader = self._reader or Reader(self._connection, wait_ms=20, lean=True)
        partition = (stretch["topic"], stretch["partition"])
        if self._batches is None:
            if not self._narrow(stretch, partition):
                return True
            reader.add({partition: stretch["offset"]})
            self._batches = reader.batches({partition: stretch["end"]}, most=_RECORDS_A_READ)
            return False
        for batch in self._batches:
            for message in batch:
                if stretch["offset"] <= (offset := origin(message)[2]) < stretch["end"]:
                    try:
                        self._enter(message)
                    except Exception as error:  # It was dead-lettered when it came.
                        if is_outage(error):
                            raise
                    stretch["offset"] = offset + 1
            if time.monotonic() >= deadline:
                return False
        reader.remove([partition])
        self._batches = None
        return True

    def _narrow(self, stretch: Stretch, partition: Partition) -> bool:
        """To what Kafka holds of it now. Returns whether there is any."""
        names, topic = self._connection.names, stretch["topic"]
        if topic not in (names.events, names.control, *self._router.catalogue.event_topics):
            return False
        try:
            if partition not in self._written.partitions(topic):
                return False
        except MissingTopic:
            return False
        stretch["offset"] = max(stretch["offset"], self._written.starts([partition])[partition])
        stretch["end"] = min(stretch["end"], self._written.ends([partition])[partition])
        return stretch["offset"] < stretch["end"]

    def _enter(self, message: Message) -> None:
        router, wire, value = self._router, self._connection.wire, message.value()
        topic, number, offset = origin(message)
        # A record from before its topic had LogAppendTime carries any time that its producer liked.
        at, suffix = min(max(0, appended_at(message)), router.clock), f"{topic}-{number}"
        if topic != self._connection.names.control:
            if "asset" not in (event := wire.read_input(value, message)):
                router.facts.enter_past_marker(event, at, suffix)
                return
            if event["id"] is None:
                event["id"] = positional_id(topic, number, offset, at)
            router.enter_past_event(event, at, suffix)
        elif not RUN_STATUS.wrote(value or b""):  # Most are statuses, which need not be decoded.
            record = wire.read_control(value, message)
            if "action" in record and record["action"] == "retract":
                router.facts.enter_retraction(record, at, suffix)
