"""How many shards a deployment has, and whether that is being changed.

There is one for each partition of the signals. The state topics may have more, since Kafka cannot remove any.
"""

from __future__ import annotations

from streamer.errors import StreamerError
from streamer.kafka.applied import text_key
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingTopic
from streamer.kafka.names import Names
from streamer.kafka.reading import Offsets, Reader
from streamer.messages import keys
from streamer.messages.stored import ReshardRecord

_LAST_OFFSETS = 1_000


class Resharding(StreamerError):
    """The state is not where this process would look for it. Start afresh once no reshard is under way."""


def under_way(reshard: ReshardRecord) -> Resharding:
    shards = reshard["shards"]
    return Resharding(
        f"The number of shards is being changed to {shards}. If that was interrupted, finish it: "
        f"streamer reshard --shards {shards}"
    )


def resharded() -> Resharding:
    return Resharding("The deployment has been resharded meanwhile.")


def mark_key(topic: str) -> str:
    """The key of a reshard's record. It names the topic, since a restore puts both topics' records together."""
    return f"{keys.RESHARD}/{topic}"


def count_shards(offsets: Offsets, names: Names) -> int:
    try:
        return len(offsets.partitions(names.signals))
    except MissingTopic:  # A reshard is making it again, or there is no deployment at all.
        return len(offsets.partitions(names.conditions))


def refuse_during_reshard(connection: Connection) -> None:
    """Reads only the last records, however large the state is: no router writes after a reshard's record."""
    with Reader(connection, wait_ms=20) as reader:
        reader.add(reader.offsets.latest(reader.offsets.partitions(connection.names.assets), _LAST_OFFSETS))
        values = [message.value() for message in reader.catch_up() if text_key(message) == keys.RESHARD]
    if values and (value := values[-1]):
        raise under_way(keys.RESHARD.decode(value))
