"""Choosing what to send of an attempt's output, so that Kafka holds its end, and little else, at any time."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator

from streamer import limits, times
from streamer.messages.logs import LogChunk
from streamer.runner.jobs import Attempt
from streamer.runner.output import Excerpt

BURST_BYTES = 2 * limits.LOG_BYTES
BYTES_A_SECOND = 32 * limits.KIB
_CHUNK_BYTES = 64 * limits.KIB


class LogChunker:
    """It gives each byte once at the most, and no more of them than a token bucket allows.

    When a job prints faster than that, its newest lines go first. What was passed over follows as the bucket allows,
    or at the end, if it is then still among the bytes that are kept.
    """

    def __init__(self, attempt: Attempt, group: str | None, now: float) -> None:
        self.may_go_on = False
        """Another runner may take the attempt over, so no chunk may say that the output is complete."""
        self._attempt, self._group, self._began = attempt, group, times.now()
        self._allowance, self._refilled_at = float(BURST_BYTES), now
        self._seen = 0
        self._unsent: list[tuple[int, int]] = []
        self._slots: list[tuple[int, int]] = []  # A heap, by where the chunk in each slot ends.

    @property
    def has_begun(self) -> bool:
        return bool(self._slots)

    def take(self, now: float, *, is_last: bool = False) -> list[tuple[bytes, bytes]]:
        """The keys and values of the next records."""
        output = self._attempt.output
        self._allowance = min(BURST_BYTES, self._allowance + (now - self._refilled_at) * BYTES_A_SECOND)
        self._refilled_at = now
        if output.size == self._seen and not self._unsent and not is_last:
            return []
        excerpt = output.since(self._unsent[0][0] if self._unsent else self._seen)
        settled = excerpt.end if is_last else excerpt.settled_end()
        if settled > self._seen:
            is_adjacent = self._unsent and self._unsent[-1][1] == self._seen
            self._unsent.append((self._unsent.pop()[0] if is_adjacent else self._seen, settled))
            self._seen = settled
        stretches = [part for each in sorted(self._choose(excerpt, is_last)) for part in _split(excerpt, *each)]
        chunks = [self._chunk(start, end, excerpt.text(start, end)) for start, end in stretches]
        if is_last and not self.may_go_on:
            chunks.append(self._chunk(settled, settled, "")._replace(is_last=True))
        return [(chunk.key(self._slot_for(chunk, settled)), chunk.encode()) for chunk in chunks]

    def _choose(self, excerpt: Excerpt, is_last: bool) -> Iterator[tuple[int, int]]:
        """The stretches to send now, newest first."""
        self._unsent = [(start, end) for start, end in self._unsent if end > excerpt.start]
        while self._unsent:
            start, end = self._unsent.pop()
            affordable = 0 if is_last else end - int(self._allowance)
            first = max(start, excerpt.start, affordable)
            if first > start:
                first = excerpt.cut_near(first, end)
            if first < end:
                self._allowance -= end - first
                yield first, end
            if affordable > max(start, excerpt.start):
                self._unsent.append((start, first))
                return

    def _chunk(self, start: int, end: int, text: str) -> LogChunk:
        attempt = self._attempt
        return LogChunk(attempt.run.run_id, self._group, attempt.number, self._began, start, end, text, False)

    def _slot_for(self, chunk: LogChunk, size: int) -> int:
        is_free = self._slots and self._slots[0][0] <= size - limits.LOG_BYTES
        slot = heapq.heappop(self._slots)[1] if is_free else len(self._slots)
        heapq.heappush(self._slots, (chunk.end, slot))
        return slot


def _split(excerpt: Excerpt, start: int, end: int) -> Iterator[tuple[int, int]]:
    cuts = [start]
    while cuts[-1] < end:
        cuts.append(excerpt.cut_near(cuts[-1] + _CHUNK_BYTES, end) if end - cuts[-1] > _CHUNK_BYTES else end)
    return itertools.pairwise(cuts)
