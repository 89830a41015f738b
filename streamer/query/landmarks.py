"""A moment in the topics, by offsets and not by any clock, so that what came before it need not be read."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import NamedTuple

from confluent_kafka import Message

from streamer.kafka.names import Names, Partition
from streamer.kafka.reading import Offsets
from streamer.messages.headers import Header, headers_of

_HEADER = "landmark"


class Landmark(NamedTuple):
    """No run from `ends` on has a status before `statuses_from`, in the control topic's first partition."""

    statuses_from: int
    ends: dict[Partition, int]

    def header(self) -> Header:
        """For the record that adds a trigger. `ends` are those of every partition of the shared topic."""
        return _HEADER, json.dumps([self.statuses_from, *(end for _, end in sorted(self.ends.items()))]).encode()


def take_landmark(offsets: Offsets, names: Names, partitions: Collection[Partition]) -> Landmark:
    (statuses_from,) = offsets.ends([(names.control, 0)]).values()  # First, since a status follows its run.
    return Landmark(statuses_from, offsets.ends(partitions))


def landmark_of(message: Message, names: Names) -> Landmark | None:
    try:
        statuses_from, *ends = map(int, json.loads(dict(headers_of(message)).get(_HEADER) or ""))
    except (ValueError, TypeError, OverflowError):
        return None
    return Landmark(statuses_from, {(names.triggers, number): end for number, end in enumerate(ends)})
