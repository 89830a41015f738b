"""When to post what. A few alerts go one by one, and a storm goes as a summary."""

from __future__ import annotations

import math
from collections import Counter, deque
from dataclasses import dataclass

from streamer.messages.outputs import Notice

_GATHERING_SECONDS = 1  # An alert waits this long, in case it is the start of a storm.
_MOST_SINGLE = 10  # More than this in any minute become a summary.
_QUIET_SECONDS = 30  # Nothing is posted for this long after a summary.
_EXAMPLES = 10


@dataclass(frozen=True)
class Summary:
    counts: Counter[tuple[str, str]]
    """The keys are a trigger and a kind."""
    examples: list[Notice]


class AlertBatcher:
    """Holds alerts until they are posted, in bounded memory. Times are seconds on any steady clock."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._examples: list[Notice] = []
        self._posted_at: deque[float] = deque(maxlen=_MOST_SINGLE)
        self._due_at = -math.inf

    def __bool__(self) -> bool:
        return bool(self._counts)

    def add(self, alert: Notice, now: float) -> None:
        if not self:
            self._due_at = max(self._due_at, now + _GATHERING_SECONDS)
        self._counts[alert.trigger, alert.kind] += 1
        if len(self._examples) < _EXAMPLES:
            self._examples.append(alert)

    def due(self, now: float) -> Notice | Summary | None:
        """It stays due until it is `posted`."""
        if not self or now < self._due_at:
            return None
        allowance = _MOST_SINGLE - sum(now - at < 60 for at in self._posted_at)
        if len(self._examples) == self._counts.total() <= allowance:
            return self._examples[0]
        return Summary(self._counts.copy(), self._examples.copy())

    def posted(self, what: Notice | Summary, now: float) -> None:
        """Forgets what was posted. Call it before the next `add`, or that alert would be forgotten too."""
        if isinstance(what, Summary):
            self._counts, self._examples, self._due_at = Counter(), [], now + _QUIET_SECONDS
        else:
            self._counts -= Counter([(what.trigger, what.kind)])
            del self._examples[0]
            self._posted_at.append(now)
