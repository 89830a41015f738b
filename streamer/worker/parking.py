"""Runs for a custom topic that cannot be written. They wait in the shard's state, so other triggers go on."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Mapping

from streamer import limits
from streamer.errors import StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.transactions import BY_KEY, Outgoing, Transactor
from streamer.messages import keys
from streamer.messages.formats import RUN
from streamer.messages.records import RunRecord
from streamer.messages.stored import ParkedRun
from streamer.retries import Backoff

_RELEASE_BYTES = 4 * limits.KIB * limits.KIB
_log = logging.getLogger("streamer.evaluate")


class ParkedRuns:
    def __init__(self, connection: Connection, shard: int, stored: Mapping[str, bytes]) -> None:
        self._connection = connection
        self._shard = shard
        self.topics: dict[str, deque[tuple[str, ParkedRun]]] = {}
        parked = [(key, keys.PARKED.decode(stored[key], key)) for key in stored if key.startswith(f"{keys.PARKED}/")]
        for key, record in sorted(parked, key=lambda each: each[1]["order"]):
            self.topics.setdefault(record["topic"], deque()).append((key, record))

    def park(self, topic: str, run: RunRecord, run_key: str) -> Outgoing:
        queue = self.topics.setdefault(topic, deque())
        key = f"{keys.PARKED}/{run['trigger']}/{run['run_id']}"
        order = queue[-1][1]["order"] + 1 if queue else 0
        record: ParkedRun = {"topic": topic, "key": run_key, "run": RUN.encode(run), "order": order}
        queue.append((key, record))
        return self._connection.names.conditions, keys.encode(key, record), key, self._shard

    def release(self, topic: str) -> list[Outgoing]:
        """Two records for each of the oldest runs: the run itself, and the end of its parking."""
        records: list[Outgoing] = []
        size = 0
        for key, record in self.topics[topic]:
            records.append((topic, self._connection.wire.frame(topic, RUN, record["run"]), record["key"], BY_KEY))
            records.append((self._connection.names.conditions, None, key, self._shard))
            size += len(record["run"]) + 500
            if size > _RELEASE_BYTES:
                break
        return records

    def note_released(self, topic: str, records: list[Outgoing]) -> None:
        for _ in records[::2]:
            self.topics[topic].popleft()
        if not self.topics[topic]:
            del self.topics[topic]


class CustomTopics:
    """A topic is trusted until a transaction that held it fails, and again once it has been written on its own."""

    def __init__(self, connection: Connection, transactor: Transactor) -> None:
        self._wire = connection.wire
        self._transactor = transactor
        self._trusted: set[str] = set()
        self._backoffs: dict[str, Backoff] = {}

    def is_writable(self, topic: str) -> bool:
        if topic not in self._trusted and topic not in self._backoffs and self.may_try(topic):
            self._trusted.add(topic)
        return topic in self._trusted

    def may_try(self, topic: str) -> bool:
        if topic in self._backoffs and not self._backoffs[topic].is_due:
            return False
        try:
            self._transactor.prepare(topic)
            self._wire.prepare(topic, RUN)
        except StreamerError as trouble:
            self.refuse(topic, trouble)
            return False
        return True

    def trust(self, topic: str) -> None:
        self._backoffs.pop(topic, None)
        self._trusted.add(topic)

    def suspect(self, topics: set[str]) -> None:
        for topic in topics & self._trusted:
            self._trusted.remove(topic)
            self._backoffs[topic] = Backoff(10)

    def refuse(self, topic: str, trouble: Exception) -> None:
        _log.error("Runs for the topic %s are kept until it can be written. %s", topic, trouble)
        self._trusted.discard(topic)
        self._backoffs.setdefault(topic, Backoff(10)).fail()
