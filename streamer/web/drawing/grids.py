"""Partitions as tables of coloured cells. This has what all of them share, and the matrix of keys with no time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from streamer.query.health import STATUSES

GAP, PARTIAL, FORGOTTEN, COMPLETE = "gap", "partial", "forgotten", "complete"
_GOOD = STATUSES.index("succeeded")
ORDER = ("in_doubt", *STATUSES[:_GOOD], PARTIAL, "present", *STATUSES[_GOOD:], COMPLETE, GAP, FORGOTTEN)
"""A cell that stands for several partitions shows the first of these that any has."""
_RANK = {status: rank for rank, status in enumerate(ORDER)}

MOST_ROWS, MOST_COLUMNS = 40, 31

Statuses = Mapping[str, str]
"""By partition key."""


class Cell(NamedTuple):
    name: str
    key: str | None
    """The partition that it leads to: its worst."""
    status: str
    counts: Mapping[str, int]
    """Of a cell that stands for several."""
    is_chosen: bool


@dataclass
class Grid:
    caption: str
    columns: Sequence[str]
    rows: list[tuple[str, list[Cell | None]]]
    moves: list[tuple[str, dict[str, object]]] = field(default_factory=list)
    """Links to what does not fit: each one's words, and the parameters that it changes."""
    has_segments: bool = False
    """Its rows are segments, so time runs only across."""

    @property
    def statuses(self) -> set[str]:
        return {cell.status for _, cells in self.rows for cell in cells if cell}


def summed_up(name: str, keys: Sequence[str], statuses: Statuses, chosen: str | None, *, has_gaps: bool) -> Cell:
    worst = min(keys, key=lambda key: _RANK[statuses[key]])
    status = min(statuses[worst], PARTIAL, key=_RANK.__getitem__) if has_gaps else statuses[worst]
    counts = Counter(map(statuses.__getitem__, keys)) if len(keys) > 1 or has_gaps else {}
    return Cell(name, worst, status, counts, chosen in keys)


def single(key: str, statuses: Statuses, chosen: str | None, otherwise: str = GAP) -> Cell:
    return Cell(key, key, statuses.get(key, otherwise), {}, key == chosen)


def window(
    side: Sequence[object], start: int | None, chosen: object, most: int, noun: str, parameter: str
) -> tuple[slice, list[tuple[str, dict[str, object]]]]:
    """The part of a long side that is shown, and the moves to the rest. With no `start`, it has the chosen one."""
    if start is None:
        start = side.index(chosen) // most * most if chosen in side else 0
    size = len(side)
    start = min(start, max(0, size - 1))
    moves: list[tuple[str, dict[str, object]]] = []
    if start:
        moves.append((f"{start:,} earlier {noun}", {parameter: max(0, start - most)}))
    if (rest := size - start - most) > 0:
        moves.append((f"{rest:,} more {noun}", {parameter: start + most}))
    return slice(start, start + most), moves


def matrix(
    statuses: Statuses, delimiter: str, chosen: str | None, first_row: int | None, first_column: int | None
) -> Grid | None:
    """The first segment gives the row, and the rest the column. None unless every key has both."""
    pairs = [key.partition(delimiter) for key in statuses]
    if not (pairs and all(found for _, found, _ in pairs)):
        return None
    rows, columns = sorted({row for row, _, _ in pairs}), sorted({column for _, _, column in pairs})
    chosen_row, _, chosen_column = (chosen or "").partition(delimiter)
    down, row_moves = window(rows, first_row, chosen_row, MOST_ROWS, "rows", "row")
    across, column_moves = window(columns, first_column, chosen_column, MOST_COLUMNS, "columns", "column")
    cells: list[tuple[str, list[Cell | None]]] = [
        (row, [single(f"{row}{delimiter}{column}", statuses, chosen) for column in columns[across]])
        for row in rows[down]
    ]
    return Grid("By segment", columns[across], cells, row_moves + column_moves)
