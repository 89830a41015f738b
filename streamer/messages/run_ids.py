"""A set of run ids that takes about a bit for each, since a trigger's runs are numbered in a row."""

from __future__ import annotations

import re

_BLOCK = 4_096
_NUMBERED = re.compile(r"(.*-)([1-9][0-9]{0,17})")


class RunIds:
    def __init__(self) -> None:
        self._blocks: dict[tuple[str, int | None], int] = {}

    def __contains__(self, run_id: str) -> bool:
        block, bit = _place(run_id)
        return bool(self._blocks.get(block, 0) & bit)

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def discard(self, run_id: str) -> None:
        block, bit = _place(run_id)
        if rest := self._blocks.pop(block, 0) & ~bit:
            self._blocks[block] = rest

    def add(self, run_id: str) -> None:
        block, bit = _place(run_id)
        self._blocks[block] = self._blocks.get(block, 0) | bit


def number_of(run_id: str) -> int:
    return int(numbered[2]) if (numbered := _NUMBERED.fullmatch(run_id)) else 0


def _place(run_id: str) -> tuple[tuple[str, int | None], int]:
    if numbered := _NUMBERED.fullmatch(run_id):
        block, place = divmod(int(numbered[2]), _BLOCK)
        return (numbered[1], block), 1 << place
    return (run_id, None), 1
