"""Taking the records of drained shards to their new ones, byte for byte."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing

from streamer import limits
from streamer.engine.catalogue import shard_of
from streamer.errors import StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Offsets
from streamer.kafka.restoring import high_watermarks, read_state
from streamer.kafka.transactions import Outgoing
from streamer.messages import keys
from streamer.messages.stored import RouteCheckpoint, ShardCheckpoint

_BATCH_BYTES = 4 * limits.KIB * limits.KIB
_RECORD_OVERHEAD = 100


class Mover:
    """Whenever it is killed, each record is in one partition. So it moves whatever is not at home, from wherever."""

    def __init__(self, connection: Connection, shards: int, commit: Callable[[list[Outgoing]], None]) -> None:
        self._connection = connection
        self._shards = shards
        self._commit = commit
        self.moved = 0
        self.checkpoints: dict[int, ShardCheckpoint] = {}
        """Those of the old shards, which stay until the end."""

    def move_from(self, source: int) -> int:
        """Returns how many records it moved. Only one partition is in memory at a time."""
        before = self.moved
        for topic in (self._connection.names.conditions, self._connection.names.partitions):
            stored = read_state(self._connection, [(topic, source)], lambda remaining: None)[source]
            if keys.EMITTED in stored:
                raise StreamerError(f"The stored state of shard {source} is behind its runs.")
            if keys.SHARD in stored:
                self.checkpoints[source] = keys.SHARD.decode(stored[keys.SHARD])
            for batch in self._batches(topic, source, stored):
                self._commit(batch)
                self.moved += len(batch) // 2
        return self.moved - before

    def _batches(self, topic: str, source: int, stored: Mapping[str, bytes]) -> Iterator[list[Outgoing]]:
        batch: list[Outgoing] = []
        size = 0
        for key, value in stored.items():
            word, *rest = key.split("/", 2)
            # A key's second part is its trigger. One that has none is the shard's own.
            if rest and word != keys.RESHARD and (home := shard_of(rest[0], self._shards)) != source:
                batch += ((topic, value, key, home), (topic, None, key, source))
                size += 2 * len(key) + len(value) + _RECORD_OVERHEAD
                if size >= _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
        if batch:
            yield batch


def new_checkpoints(
    connection: Connection, shards: int, route: RouteCheckpoint | None, old: Mapping[int, ShardCheckpoint]
) -> Iterator[Outgoing]:
    """Every count goes on from the highest of any shard, so that none goes back for any trigger."""
    names = connection.names
    route = route or _first_route(connection)
    sent = max(route["sent"])
    yield names.assets, keys.encode(keys.ROUTE, {**route, "sent": [sent] * shards}), keys.ROUTE, 0
    if not route["clock"]:  # No worker has run, and readers tell that by the missing checkpoints.
        return
    for shard, count in enumerate(route["sent"]):
        if shard not in old or (old[shard]["inputs"], old[shard]["clock"]) != (count, route["clock"]):
            raise StreamerError(f"The stored state of shard {shard} is not where the router left it.")
    sequence = max(each["sequence"] for each in old.values())
    for (_, shard), end in high_watermarks(connection, [(names.signals, each) for each in range(shards)]).items():
        new = ShardCheckpoint(offset=end, inputs=sent, delivered=0, clock=route["clock"], sequence=sequence)
        yield names.conditions, keys.encode(keys.SHARD, new), keys.SHARD, shard
    for spare in old.keys() - range(shards):
        yield names.conditions, None, keys.SHARD, spare


def _first_route(connection: Connection) -> RouteCheckpoint:
    """Without a checkpoint, the first router would hold the number of shards against the first revision's."""
    definitions = (connection.names.definitions, 0)
    with closing(Offsets(connection)) as offsets:
        start = offsets.starts([definitions])[definitions]
    return {"clock": 0, "sent": [0], "positions": [{"topic": definitions[0], "partition": 0, "offset": start}]}
