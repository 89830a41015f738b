"""How far the history's sources have been read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from streamer.kafka.names import Partition
from streamer.messages.stored import HistoryCheckpoint, SourceOffset


class Source(NamedTuple):
    """A partition. A topic that is deleted and made again has a new id, and its offsets start afresh."""

    topic: str
    topic_id: str
    number: int

    @property
    def partition(self) -> Partition:
        return self.topic, self.number


@dataclass
class Position:
    offsets: dict[Source, int] = field(default_factory=dict)
    """The next offset to read."""
    run_topics: set[str] = field(default_factory=set)
    """Every topic of its own that a trigger has had."""
    deleted_topics: set[str] = field(default_factory=set)
    """The ids of the topics of runs whose deletion has been noticed."""
    reports_since: int = 0
    """A run that fired before this may have had reports that Kafka deleted before they were recorded."""
    checked_until: int = 0
    """The runs that fired before this have been checked for those that no runner took."""

    def advance(self, source: Source, offset: int) -> None:
        self.offsets[source] = max(offset, self.offsets.get(source, 0))

    def beyond(self, held: Mapping[Source, range]) -> dict[Source, int]:
        """The offsets that lie past the ends of their sources, as after Kafka has truncated a log."""
        return {each: self.offsets[each] for each, stretch in held.items() if self.offsets.get(each, 0) > stretch.stop}

    def take(self, checkpoint: HistoryCheckpoint) -> None:
        for each in checkpoint["offsets"]:
            self.advance(Source(each["topic"], each["topic_id"], each["partition"]), each["offset"])
        self.run_topics.update(checkpoint["run_topics"])
        self.deleted_topics.update(checkpoint["deleted_topics"])
        self.reports_since, self.checked_until = checkpoint["reports_since"], checkpoint["checked_until"]

    def checkpoint(self) -> HistoryCheckpoint:
        return {
            "offsets": [
                SourceOffset(topic=topic, topic_id=topic_id, partition=number, offset=offset)
                for (topic, topic_id, number), offset in self.offsets.items()
            ],
            "run_topics": sorted(self.run_topics),
            "deleted_topics": sorted(self.deleted_topics),
            "reports_since": self.reports_since,
            "checked_until": self.checked_until,
        }
