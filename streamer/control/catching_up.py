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
        if route is not None:
            shards = {shard_of(catalogue.id_of(each), len(route["sent"])) for each in triggers}
            if _evaluated(reader, {(names.conditions, each): route["sent"][each] for each in shards}, deadline):
                return None
    return "No worker has taken in the latest events and commands, so this goes by what came before. Is one running?"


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


def _evaluated(reader: Reader, sent: dict[Partition, int], deadline: float) -> bool:
    """`sent` says how many inputs each shard has been sent."""
    reader.add(reader.offsets.latest(sent, _TAIL))
    while sent and time.monotonic() < deadline:
        for message in reader.poll(0.1):
            place = (message.topic() or "", message.partition() or 0)
            value = message.value() if place in sent and text_key(message) == keys.SHARD else None
            if value and keys.SHARD.decode(value)["inputs"] >= sent[place]:
                del sent[place]
    return not sent
