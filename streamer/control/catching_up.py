"""Waiting for the workers to take in what was sent before, for a command whose plan depends on it."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping

from streamer import times
from streamer.engine.catalogue import Catalogue, shard_of
from streamer.kafka.applied import text_key
from streamer.kafka.connection import Connection
from streamer.kafka.names import Partition
from streamer.kafka.reading import Reader
from streamer.kafka.restoring import high_watermarks
from streamer.messages import keys
from streamer.messages.stored import RouteCheckpoint
from streamer.query.tailing import existing_partitions
from streamer.query.view import STALE_AFTER

_LEAST_PATIENCE = 2  # Whoever will not wait for a receipt still wants the right plan.
_TAIL = 1_000  # So few offsets are enough, since a worker that is running soon writes another checkpoint.


def deadline_after(patience: float) -> float:
    return time.monotonic() + max(patience, _LEAST_PATIENCE)


def wait_for_workers(
    connection: Connection, catalogue: Catalogue, deadline: float, triggers: Iterable[str] = ()
) -> str | None:
    """Waits until the ledger and these triggers have all the input that is there now, or returns a warning."""
    names = connection.names
    with Reader(connection, wait_ms=20) as reader:
        topics = {names.definitions, names.events, names.control, *catalogue.event_topics}
        ends = high_watermarks(connection, existing_partitions(reader.offsets, topics))
        route = _routed(reader, (names.assets, 0), ends, deadline)
        if route is not None and _evaluated(reader, names.conditions, route, map(catalogue.id_of, triggers), deadline):
            return None
    who, hint = ("No worker has taken", " Is one running?") if route is None else ("A trigger has yet to take", "")
    return f"{who} in the latest events and commands, so this goes by what came before.{hint}"


def _routed(reader: Reader, place: Partition, ends: Mapping[Partition, int], deadline: float) -> RouteCheckpoint | None:
    starts = reader.offsets.latest([place], _TAIL)
    reader.add(starts)
    messages = list(reader.catch_up())
    while time.monotonic() < deadline:
        if value := next((each.value() for each in reversed(messages) if text_key(each) == keys.ROUTE), None):
            route = keys.ROUTE.decode(value)
            reached = {(each["topic"], each["partition"]): each["offset"] for each in route["positions"]}
            if all(reached.get(partition, 0) >= end for partition, end in ends.items()):
                reader.remove(starts)
                return route
            if times.now() - route["clock"] > STALE_AFTER:
                break
        messages = reader.poll(0.1)
    return None


def _evaluated(reader: Reader, topic: str, route: RouteCheckpoint, ids: Iterable[str], deadline: float) -> bool:
    awaited: dict[int, list[str]] = {}
    for id in ids:
        awaited.setdefault(shard_of(id, len(route["sent"])), []).append(id)
    if not awaited:
        return True
    progress = {shard: ShardProgress() for shard in awaited}
    reader.add(reader.offsets.latest([(topic, shard) for shard in awaited], _TAIL))
    messages = list(reader.catch_up())  # The first checkpoint in the tail may have lost its lags.
    while True:
        for message in messages:
            if message.topic() == topic:
                progress[message.partition() or 0].take(text_key(message) or "", message.value())
        if all(
            each.has_taken(route["sent"][shard], route["clock"], awaited[shard]) for shard, each in progress.items()
        ):
            return True
        if time.monotonic() >= deadline:
            return False
        messages = reader.poll(0.1)


class ShardProgress:
    """How far a shard and its triggers are, by its latest records. Each checkpoint ends with all of its lags."""

    def __init__(self) -> None:
        self._inputs = -1
        self._lags: dict[str, int] = {}

    def take(self, key: str, value: bytes | None) -> None:
        word, _, id = key.partition("/")
        if word == keys.SHARD and value:
            self._inputs = keys.SHARD.decode(value)["inputs"]
        elif word == keys.LAG and value:
            self._lags[id] = keys.LAG.decode(value)["clock"]
        elif word == keys.LAG:
            self._lags.pop(id, None)

    def has_taken(self, inputs: int, clock: int, ids: Iterable[str]) -> bool:
        """Whether these triggers have taken the shard's first `inputs`, which were routed by `clock`."""
        return self._inputs >= inputs and all(self._lags[id] > clock for id in ids if id in self._lags)
