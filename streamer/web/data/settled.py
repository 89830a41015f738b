"""The statuses of a trigger's settled partitions, which stay packed: a block's keys share a few shapes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from streamer.engine.explain_status import whole_status
from streamer.engine.partition_records import partition_from
from streamer.engine.settled import shapes_in
from streamer.messages import keys
from streamer.messages.stored import SettledBlock
from streamer.query.stored_triggers import ReadinessRecords

_Sorted = dict[str, tuple[int, str]]
"""For each status, how many keys have it, and those keys joined by NULs."""


class SettledIndex:
    def __init__(self, readiness: ReadinessRecords) -> None:
        self._readiness = readiness
        self._blocks: dict[str, tuple[SettledBlock, _Sorted]] = {}
        self._version = -1

    def count(self, status: str) -> int:
        return sum(count for count, _ in self._groups(status))

    def keys_with(self, status: str) -> Iterator[str]:
        return (key for _, joined in self._groups(status) for key in joined.split("\0"))

    def _groups(self, status: str) -> list[tuple[int, str]]:
        if self._version != self._readiness.block_changes:
            known, self._version = self._blocks, self._readiness.block_changes
            self._blocks = {
                lowest: known[lowest] if lowest in known and known[lowest][0] is block else (block, _sort(block))
                for lowest, block in sorted(self._readiness.blocks.items())
            }
        return [by_status[status] for _, by_status in self._blocks.values() if status in by_status]


def _sort(block: SettledBlock) -> _Sorted:
    groups = defaultdict[str, list[str]](list)
    for key, shape in shapes_in(block):
        groups[_status_of(shape)].append(key)
    return {status: (len(group), "\0".join(group)) for status, group in groups.items()}


@lru_cache(maxsize=1_024)
def _status_of(shape: bytes) -> str:
    return whole_status(partition_from("", keys.READINESS.decode(shape)), is_waiting=False, is_trigger_late=False)
