"""What all kinds of watch have in common."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple, Protocol

from streamer import times
from streamer.messages.records import EventRecord

BEGUN = "begun"
"""A watch's memory has this once it has looked. Until then, `catchup: false` marks all that it finds."""
FIRST_TRIED = "first-tried"
"""The memory has this, with the time, if the first look failed. What has come since then gives events."""


def new_since(memory: Mapping[str, str]) -> int | None:
    return int(memory[FIRST_TRIED]) if FIRST_TRIED in memory else None


def event_time(instant: int | None) -> datetime | None:
    """Whatever time a writer has set, its update must still count."""
    return times.to_datetime(instant) if instant and 0 < instant <= times.LATEST else None


class Observation(NamedTuple):
    """A change to a watch's memory, and the event or mark that goes with it. A `value` of None forgets the name."""

    name: str
    value: str | None
    event: EventRecord | None = None
    mark: str | None = None
    """A key that was there before the watch. The empty one stands for none."""
    complete_through: int | None = None
    """Nothing more is expected before this time. It is sent after this event and all earlier ones."""


class Source(Protocol):
    """What a watch looks at: files, a topic or a table."""

    pause: float
    """Seconds until the next look."""

    @property
    def complaint(self) -> str | None:
        """What is amiss, although it can go on."""

    def look(self, memory: Mapping[str, str]) -> Iterator[Observation]:
        """Raises StreamerError if it cannot. `memory` takes in the observations as they are committed."""

    def reset(self) -> None:
        """Its observations may not have been committed, so only the memory counts."""
