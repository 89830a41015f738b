"""Evaluating all that was routed, with the workers' own code and in their group, which fences any that were left."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import KafkaException

from streamer.errors import KafkaTrouble, StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.errors import kafka_trouble
from streamer.kafka.topics import Topics
from streamer.messages.stored import ShardCheckpoint
from streamer.worker.evaluating import Evaluating
from streamer.worker.metrics import Metrics
from streamer.worker.roster import group_members
from streamer.worker.takeover import DRAINER, drainer_id
from streamer.worker.tolerance import STRICT

_SHARING_SECONDS = 60
_CHECK_SECONDS = 2
_PAUSE_SECONDS = 0.1
_log = logging.getLogger("streamer.evaluate")


class SignalsEnd(NamedTuple):
    last_from: int
    """The last signals are the first at or after this offset."""
    inputs: int
    clock: int

    def is_reached(self, at: ShardCheckpoint) -> bool:
        return at["offset"] > self.last_from and (at["inputs"], at["clock"]) == (self.inputs, self.clock)


def _members(connection: Connection) -> set[str]:
    try:
        return group_members(connection)
    except KafkaException as error:
        group = connection.names.worker_group
        raise kafka_trouble(f"Cannot list the members of the group {group}", error) from None


def _workers(connection: Connection) -> str:
    ids = _members(connection) - {drainer_id(connection.names)}
    return ", ".join(sorted(each.removeprefix(f"{connection.names.prefix}.evaluate.") for each in ids))


def _still_running(workers: str) -> StreamerError:
    return StreamerError(
        f"Stop the workers first. These are running: {workers}. One that was killed counts until its session times out."
    )


def await_no_workers(connection: Connection, seconds: float, say: Callable[[str], None]) -> None:
    deadline = time.monotonic() + seconds
    if (workers := _workers(connection)) and seconds:
        say(f"Waiting up to {seconds:g} s for these workers to stop: {workers}.")
    while workers:
        if time.monotonic() >= deadline:
            raise _still_running(workers)
        time.sleep(_PAUSE_SECONDS)
        workers = _workers(connection)


def await_no_drainer(connection: Connection) -> None:
    """An earlier reshard that was only frozen may have restored a shard just before the marks forbade it."""
    deadline = time.monotonic() + _SHARING_SECONDS
    while drainer_id(connection.names) in _members(connection):
        if time.monotonic() > deadline:
            raise StreamerError("Another reshard is still evaluating. Stop it.")
        time.sleep(_PAUSE_SECONDS)


def drain(connection: Connection, ends: Mapping[int, SignalsEnd], still_in_charge: Callable[[], None]) -> None:
    """Until the state is stored up to `ends`. `still_in_charge` raises if another reshard has taken over."""
    every_shard = set(range(Topics(connection).shards()))
    checked_at = whole_at = time.monotonic()

    def keep_going() -> bool:
        nonlocal checked_at
        if time.monotonic() - checked_at > _CHECK_SECONDS:
            still_in_charge()
            checked_at = time.monotonic()
        return True

    metrics = Metrics()
    with closing(Evaluating(connection, DRAINER, metrics, STRICT, keep_going)) as evaluating:
        while keep_going():
            try:
                evaluating.step()
            except KafkaTrouble as trouble:
                _log.warning("%s Trying again.", trouble)
                time.sleep(_PAUSE_SECONDS)
            stored = evaluating.checkpoints().items()
            behind = every_shard - {shard for shard, at in stored if shard not in ends or ends[shard].is_reached(at)}
            # Holding every shard at once shows that no worker does, and any that is given one later meets the marks.
            if not behind:
                return
            if stuck := sorted({f"shard {shard}" for shard in behind}.intersection(metrics.stuck_stages())):
                raise KafkaTrouble(f"Evaluating makes no progress in {', '.join(stuck)}: a broker may be down.")
            if evaluating.membership.owned == every_shard:
                whole_at = time.monotonic()
            elif time.monotonic() - whole_at > _SHARING_SECONDS:
                if workers := _workers(connection):
                    raise _still_running(workers)
                raise KafkaTrouble(f"Cannot join the group {connection.names.worker_group}.")
