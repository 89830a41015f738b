"""Choosing the picture that suits a set of partition keys."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from streamer.definitions.mappers import build_mapper
from streamer.definitions.mappers.product import DEFAULT_DELIMITER
from streamer.definitions.timelines import Timeline, timeline_of
from streamer.web.drawing import grids
from streamer.web.drawing.calendars import MOST_PERIODS, Calendar
from streamer.web.drawing.grids import Grid, Statuses

MOST_DRAWN = 200_000  # keys
_SAMPLE = 20
_USUAL = [
    timeline.periods
    for grain in ("day", "hour", "week", "month", "quarter")
    if (timeline := timeline_of(build_mapper(f"start_of_{grain}")))
]


class Viewpoint(NamedTuple):
    """Which part of a large picture is asked for. With None, it is the part that has the chosen key."""

    until: int | None = None
    row: int | None = None
    column: int | None = None


class KeyShape(NamedTuple):
    """What the definitions say of the keys."""

    timeline: Timeline | None = None
    delimiter: str = DEFAULT_DELIMITER
    forgotten: int | None = None
    complete: int | None = None


class Chart(NamedTuple):
    grids: list[Grid]
    note: str | None = None

    @property
    def legend(self) -> list[str]:
        shown = {status for grid in self.grids for status in grid.statuses}
        return [status for status in grids.ORDER if status in shown]


def chart(statuses: Statuses, shape: KeyShape, chosen: str | None, viewpoint: Viewpoint) -> Chart | None:
    """None for keys that have neither a time nor segments."""
    if timeline := shape.timeline or _likely_timeline(list(islice(statuses, _SAMPLE)), shape.delimiter):
        calendar = Calendar(timeline, statuses, chosen, shape.forgotten, shape.complete)
        if calendar.keys:
            note = f"Only the latest {MOST_PERIODS:,} periods are drawn. The list has them all."
            return Chart(calendar.grids(viewpoint.until, viewpoint.row), note if calendar.is_cut else None)
    matrix = grids.matrix(statuses, shape.delimiter, chosen, viewpoint.row, viewpoint.column)
    return Chart([matrix]) if matrix else None


def _likely_timeline(sample: list[str], delimiter: str) -> Timeline | None:
    """For keys that no mapper describes, such as a source's: most have a time as a mapper would write it."""
    for count in sorted({key.count(delimiter) for key in sample} & {0, 1, 2}):
        for place in range(count + 1):
            sides = (None,) * place, (None,) * (count - place), delimiter if count else ""
            timelines = [Timeline(periods, *sides) for periods in _USUAL]
            fitting = [sum(each.start_of(key) is not None for key in sample) for each in timelines]
            if 2 * sum(fitting) > len(sample):  # They may be of several grains.
                return timelines[fitting.index(max(fitting))]
    return None
