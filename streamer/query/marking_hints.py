"""The `assets mark` commands that `explain --upstream` suggests."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

from streamer.definitions.time_keys import read_time_key

_WORTH_A_RANGE = 3


def in_a_row(keys: Iterable[str]) -> list[list[str]]:
    """The keys in order, with periods that follow one another in one list."""
    rows: list[list[str]] = []
    for key in sorted(set(keys)):
        last = read_time_key(rows[-1][-1]) if rows else None
        if last and last.grain and last.at(last.wall) == rows[-1][-1] and last.at(last.end) == key:
            rows[-1].append(key)
        else:
            rows.append([key])
    return rows


def mark_command(asset: str, keys: Iterable[str]) -> str:
    """One command takes a range or a list, so it may be several. The empty key stands for none."""
    rows = in_a_row(keys)
    ranges = [["--from-partition", row[0], "--to-partition", row[-1]] for row in rows if len(row) >= _WORTH_A_RANGE]
    listed = [word for row in rows if len(row) < _WORTH_A_RANGE for key in row if key for word in ("--partition", key)]
    selections = [*ranges, listed] if listed or not ranges else ranges
    return " && ".join(shlex.join(["streamer", "assets", "mark", asset, *each]) for each in selections)
