"""Reading compacted partitions whole, as their last writer left them."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from contextlib import closing

from streamer.errors import KafkaTrouble
from streamer.kafka.connection import Connection
from streamer.kafka.names import Partition
from streamer.kafka.reading import Offsets, Reader
from streamer.kafka.trimming import Trimmer

_STABLE_SECONDS = 90


def high_watermarks(connection: Connection, partitions: Collection[Partition]) -> dict[Partition, int]:
    """Unlike the last stable offsets, these include what is committed behind a transaction that is still open."""
    if not partitions:
        return {}
    with closing(Offsets(connection, "read_uncommitted")) as offsets:
        return offsets.ends(partitions)


def wait_until_stable(connection: Connection, *partitions: Partition) -> None:
    """Return once readers can see all that was committed by now. A commit returns a moment before they can."""
    ends = high_watermarks(connection, partitions)
    deadline = time.monotonic() + _STABLE_SECONDS
    with closing(Offsets(connection)) as offsets:
        while behind := [each for each, stable in offsets.ends(partitions).items() if stable < ends[each]]:
            if time.monotonic() > deadline:
                raise KafkaTrouble(f"A transaction on {behind[0][0]} is still open after {_STABLE_SECONDS} s.")
            time.sleep(0.01)


def read_state(
    connection: Connection,
    partitions: Collection[Partition],
    on_progress: Callable[[int], None],
    trimmer: Trimmer | None = None,
) -> dict[int, dict[str, bytes]]:
    """The latest value of each key, by partition number. It waits for open transactions to end."""
    ends = high_watermarks(connection, partitions)
    states: dict[int, dict[str, bytes]] = {number: {} for _, number in partitions}
    with Reader(connection, wait_ms=20, lean=trimmer is not None) as reader:
        reader.add(reader.offsets.starts(partitions))
        for message in reader.catch_up(ends, on_progress):
            key, value = (message.key() or b"").decode(errors="replace"), message.value()
            if value is None:
                states[message.partition() or 0].pop(key, None)
            else:
                states[message.partition() or 0][key] = value
            if trimmer:
                trimmer.after(states[message.partition() or 0], key)
    return states
