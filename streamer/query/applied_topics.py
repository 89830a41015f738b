"""Following the definitions, to know where runs go, whose they are, and how they queue."""

from __future__ import annotations

import json
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import Message

from streamer.engine.admission import admit
from streamer.errors import InputError, StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.reading import ONE_PARTITION_WAIT_MS, Reader, appended_at
from streamer.messages import keys
from streamer.query.landmarks import Landmark, landmark_of
from streamer.query.renames import Renames
from streamer.retries import Backoff


class Queueing(NamedTuple):
    priority: int = 0
    max_active_runs: int | None = None
    pool: str | None = None
    pool_slots: int | None = None


class AppliedTopics:
    """Thread-safe. Nothing is contacted before the first `refresh`. `version` grows with each record that is read."""

    def __init__(self, connection: Connection) -> None:
        self.renames = Renames()
        self.version = 0
        self._queueing: dict[str, Queueing] = {}
        self._pools: dict[str | None, int] = {}
        self._connection = connection
        self._lock = threading.Lock()
        self._reader: Reader | None = None
        self._backoff = Backoff(60)
        self._triggers: set[str] = set()
        self._topics: dict[str, set[str]] = {}
        self._additions: dict[str, tuple[int, Landmark]] = {}

    def refresh(self, wait: bool) -> None:
        """The first call always waits for the latest definitions."""
        with self._lock:
            if self._reader is None:
                self._reader, wait = reader_of(self._connection, self._connection.names.definitions), True
            for message in self._reader.catch_up() if wait else self._reader.poll(0):
                self._note(message)

    def refresh_if_allowed(self, wait: bool) -> None:
        """For those that only want to know of renames, and need not have the right to read the definitions."""
        if self._backoff.is_due:
            try:
                self.refresh(wait)
            except StreamerError:
                self._backoff.fail()

    def __contains__(self, trigger: str) -> bool:
        return trigger in self._triggers

    def triggers(self) -> set[str]:
        """It never waits for a `refresh`."""
        return self._triggers.copy()

    def queueing(self, trigger: str) -> Queueing:
        """It never waits for a `refresh`."""
        found = self._queueing.get(trigger, Queueing())
        return found._replace(pool_slots=self._pools.get(found.pool)) if found.pool else found

    def topics(self, triggers: Collection[str]) -> set[str]:
        """Every topic of their own that these triggers have had. No triggers means all."""
        with self._lock:
            return {topic for name in triggers or self._topics for topic in self._topics.get(name, ())}

    def additions(self, triggers: Collection[str]) -> dict[str, tuple[int, Landmark]]:
        """When and where each was added, as far as that is known."""
        with self._lock:
            return {name: self._additions[name] for name in triggers if name in self._additions}

    def close(self) -> None:
        with self._lock:
            if self._reader is not None:
                self._reader.close()
                self._reader = None

    def _note(self, message: Message) -> None:
        key, value = (message.key() or b"").decode(errors="replace"), message.value()
        kind, _, name = key.partition("/")
        self.version += 1
        if kind == keys.APPLIED_POOL and value:
            with suppress(InputError):  # The router dead-letters it.
                self._pools[name] = admit(key, value)["slots"]
        before, self.renames = self.renames, self.renames.after(message)
        if kind == keys.APPLIED_NAME and value and self.renames is not before:
            # Its runs begin where it was added under its first name.
            self._additions.pop(name, None)
            if addition := self._additions.pop(admit(key, value)["former_names"][-1], None):
                self._additions[name] = addition
        if kind != keys.APPLIED_TRIGGER:
            return
        if value is None:
            self._triggers.discard(name)
            return
        with suppress(InputError):  # The router dead-letters it.
            settings = json.loads(admit(key, value)["document"])
            self._queueing[name] = Queueing(
                settings.get("priority", 0), *map(settings.get, ("max_active_runs", "pool"))
            )
            if topic := settings.get("topic"):
                self._topics.setdefault(name, set()).add(topic)
            self._triggers.add(name)
            if landmark := landmark_of(message, self._connection.names):
                self._additions.setdefault(name, (appended_at(message), landmark))


def reader_of(connection: Connection, topic: str) -> Reader:
    reader = Reader(connection, wait_ms=ONE_PARTITION_WAIT_MS)
    try:
        reader.add_topics(topic)
    except BaseException:
        reader.close()
        raise
    return reader
