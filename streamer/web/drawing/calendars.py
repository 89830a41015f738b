"""Keys that hold a time: a year at a glance, and under it the hours or segments that one of its cells sums up."""

from __future__ import annotations

from calendar import monthrange
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from functools import cached_property

from streamer import times
from streamer.definitions.localtime import DAY_SECONDS, datetime_of
from streamer.definitions.mappers import grains
from streamer.definitions.time_keys import read_time_key
from streamer.definitions.timelines import ANY_SEGMENT, Timeline
from streamer.web.drawing import grids
from streamer.web.drawing.grids import COMPLETE, FORGOTTEN, GAP, Cell, Grid, Statuses

MOST_PERIODS = 10_000  # Reading a period's name is slow, and the cache holds about a year of hours.
_MONTHS, _YEARS = 12, 8
_MONTHS_OF_SILENCE = 2  # No more are shown after the latest key.
_MOST_IN_A_DAY = 60

Line = tuple[str, ...]


class Calendar:
    """`forgotten` is the start of the latest period that may be missing only because it is no longer remembered.

    Nothing more is expected before `complete`, so a period that is empty by then is no gap.
    """

    def __init__(
        self, timeline: Timeline, statuses: Statuses, chosen: str | None, forgotten: int | None, complete: int | None
    ) -> None:
        self._timeline, self._periods = timeline, timeline.periods
        self._statuses, self._chosen, self._forgotten = statuses, chosen, forgotten
        self._complete = complete
        self._now = times.now() // times.SECOND
        named, self._lines = _grouped(timeline, statuses)
        """A key of each combination of segments."""
        self.is_cut = len(named) > MOST_PERIODS
        starts = {name: self._periods.start_of(name) for name in sorted(named, reverse=True)[:MOST_PERIODS]}
        self.keys = {start: named[name] for name, start in starts.items() if start is not None}
        self._of_other_grains: set[int] = set()
        """The periods that have keys which are finer or coarser."""
        for name in (name for name, start in starts.items() if start is None) if self.keys else ():
            for start in self._overlapped_by(name):
                self.keys.setdefault(start, []).extend(named[name])
                self._of_other_grains.add(start)
        self._first, self._latest = min(self.keys, default=0), max(self.keys, default=0)
        if self.keys and timeline.is_declared:
            self._lines |= {timeline.line_of(key): key for key in timeline.keys_at(self._latest)}
        picked = timeline.start_of(chosen) if chosen else None
        if picked is None and (parts := timeline.split(chosen or "")):
            picked = next(self._overlapped_by(parts[1]), None)
        self._picked = self._latest if picked is None else picked

    def _overlapped_by(self, name: str) -> Iterator[int]:
        """The periods that a time of another grain is for: the day of an hour, or the hours of a day."""
        if (time := read_time_key(name)) is None or time.grain is grains.YEAR:  # Four digits may be any number.
            return
        with suppress(OverflowError, ValueError):
            walls = (time.wall, max(time.wall, time.end - 1))
            ends = [datetime_of(wall).isoformat() for wall in walls] if time.grain else [name, name]
            start, last = (self._periods.meant_by(each, is_last=True) for each in ends)
            while start is not None and last is not None and start <= last and len(self.keys) < 2 * MOST_PERIODS:
                yield start
                start = self._periods.step(start, 1)

    def grids(self, until: int | None, first_row: int | None) -> list[Grid]:
        """`until` is the last month to show, counted from the year 0."""
        glance = self._years(until) if self._length > 2 * DAY_SECONDS else self._months(until)
        return [glance, self._close_up(first_row)] if self._is_hourly or self._timeline.delimiter else [glance]

    @cached_property
    def _length(self) -> int:
        """Of the shortest period near the latest, in seconds."""
        starts = self._periods.walk(self._latest, range(-3, 1))
        return min((self._periods.end_of(start) or start + DAY_SECONDS) - start for start in starts)

    @property
    def _is_hourly(self) -> bool:
        return self._length < DAY_SECONDS - 3_600  # A day may lose an hour to a clock change.

    def _date(self, start: int) -> date:
        return self._periods.local(start).date()

    @property
    def _is_weekly(self) -> bool:
        return abs(self._length - 7 * DAY_SECONDS) <= 3_600

    def _counted_on(self, start: int) -> date:
        """A week belongs to the year of its Thursday."""
        day = self._date(start)
        return date.fromisocalendar(*day.isocalendar()[:2], 4) if self._is_weekly else day

    def _month(self, start: int) -> int:
        day = self._counted_on(start)
        return day.year * 12 + day.month - 1

    def _span(self, until: int | None, months: int) -> tuple[range, list[tuple[str, dict[str, object]]]]:
        first, latest, picked = map(self._month, (min(self._first, self._picked), self._latest, self._picked))
        end = max(latest, picked, self._month(self._now))
        if until is None:
            until = min(end, max(latest + _MONTHS_OF_SILENCE, picked))
            until = until if picked > until - months else picked + months // 2
        until = max(first, min(until, end))
        moves: list[tuple[str, dict[str, object]]] = []
        if until - months >= first:
            moves.append(("Earlier", {"until": until - months}))
        if until < end:
            moves.append(("Later", {"until": min(end, until + months)}))
        return range(max(first, until - months + 1), until + 1), moves

    def _months(self, until: int | None) -> Grid:
        months, moves = self._span(until, _MONTHS)
        days: defaultdict[date, list[int]] = defaultdict(list)
        for start in self.keys:
            days[self._date(start)].append(start)
        rows = []
        for year, month in ((each // 12, each % 12 + 1) for each in months):
            dates = [date(year, month, day + 1) for day in range(monthrange(year, month)[1])]
            rows.append((f"{dates[0]:%b} {year}", [self._day(day, days.get(day)) for day in dates]))
        return Grid("By day", [str(day) for day in range(1, 32)], rows, moves)

    def _day(self, day: date, starts: list[int] | None) -> Cell | None:
        if starts:
            near = (self._periods.step(start, way) for start in starts for way in (-1, 1) if self._is_hourly)
            has_gaps = any(each is not None and self._is_missing(each) and self._date(each) == day for each in near)
            return self._cell(day.isoformat(), starts, has_gaps)
        start = self._periods.meant_by(day.isoformat())
        if start is None or self._date(start) != day:
            return None
        cell, last = self._empty(day.isoformat(), start), self._periods.meant_by(day.isoformat(), is_last=True)
        # A day of hours is complete only once its last hour is.
        return cell._replace(status=self._absence(last or start)) if cell and cell.status == COMPLETE else cell

    def _years(self, until: int | None) -> Grid:
        months, moves = self._span(until, 12 * _YEARS)
        years: dict[int, list[Cell | None]] = {year: [] for year in range(months[0] // 12, months[-1] // 12 + 1)}
        start = self._periods.meant_by(date(min(years), 1, 1).isoformat())
        start = self._first if start is None else self._periods.walk(start, (-1, 0))[0]  # A week may start in December.
        while start is not None and (year := self._counted_on(start).year) <= max(years):
            name = self._periods.name_of(start)
            cell = self._cell(name, [start], False) if start in self.keys else self._empty(name, start)
            row = years.get(year, [])
            if self._is_weekly:  # Its column is its number, also after weeks that are left out.
                row += [None] * (self._date(start).isocalendar().week - 1 - len(row))
            row.append(cell)
            start = self._periods.step(start, 1)
        columns = [str(number + 1) for number in range(max(map(len, years.values())))]
        caption = "By week of the year" if self._is_weekly else "By period of the year"
        return Grid(caption, columns, [(str(year), cells) for year, cells in years.items()], moves)

    def _cell(self, name: str, starts: list[int], has_gaps: bool) -> Cell:
        has_gaps = has_gaps or any(map(self._lacks_segments, starts))
        keys = list({key: None for start in sorted(starts, reverse=True) for key in self.keys[start]})
        return grids.summed_up(name, keys, self._statuses, self._chosen, has_gaps=has_gaps)

    def _lacks_segments(self, start: int) -> bool:
        if len(self._lines) < 2 or not self._is_over(start) or self._absence(start) == COMPLETE:
            return False
        keys = self.keys[start]  # Those that name the same time differ in their segments.
        lines = set(map(self._timeline.line_of, keys)) if start in self._of_other_grains else keys
        return len(lines) < len(self._lines)

    def _empty(self, name: str, start: int) -> Cell | None:
        key = self._timeline.moved(next(iter(self._lines.values()), self.keys[self._latest][0]), start)
        if not (self._is_expected(start) or start == self._picked):
            return None
        return Cell(name, key, self._absence(start), {}, start == self._picked)

    def _close_up(self, first_row: int | None) -> Grid:
        if self._is_hourly:
            day = self._date(self._picked)
            around = self._periods.walk(self._picked, range(-_MOST_IN_A_DAY, _MOST_IN_A_DAY))
            starts = [start for start in around if self._date(start) == day]
            skipped = starts.index(self._picked) // _MOST_IN_A_DAY * _MOST_IN_A_DAY
            starts, caption, written = starts[skipped : skipped + _MOST_IN_A_DAY], day.isoformat(), "%H:%M"
            written = written if self._length % 3_600 else "%H"
        else:
            last = min(max(self._latest, self._picked), self._periods.walk(self._picked, (0, 15))[-1])
            starts, caption = self._periods.walk(last, range(1 - grids.MOST_COLUMNS, 1)), "By segment"
            starts = [start for start in starts if start >= min(self._first, self._picked)]
            written = "%d" if self._length <= 2 * DAY_SECONDS else "%Y-%m-%d"
            caption += f", {self._periods.name_of(starts[0])} to {self._periods.name_of(starts[-1])}"
        lines = sorted((self._lines or {(ANY_SEGMENT,): self.keys[self._latest][0]}).items())
        chosen = self._timeline.line_of(self._chosen or "")
        shown, moves = grids.window([line for line, _ in lines], first_row, chosen, grids.MOST_ROWS, "segments", "row")
        for words, start, way in (("Before", starts[0], -1), ("After", starts[-1], 1)):
            if (beyond := self._periods.step(start, way)) is not None and self._first <= beyond <= self._latest:
                moves.append(
                    (words, {"partition_key": self._timeline.moved(dict(lines).get(chosen, lines[0][1]), beyond)})
                )
        rows = [
            (self._timeline.delimiter.join(line), [self._single(key, start) for start in starts])
            for line, key in lines[shown]
        ]
        columns = [self._periods.local(start).strftime(written) for start in starts]
        return Grid(caption, columns, rows, moves, has_segments=True)

    def _single(self, example: str, start: int) -> Cell | None:
        key = self._timeline.moved(example, start)
        if key not in self._statuses and start in self._of_other_grains:
            line = self._timeline.line_of(key)
            if others := [each for each in self.keys[start] if self._timeline.line_of(each) == line]:
                return grids.summed_up(key, others, self._statuses, self._chosen, has_gaps=False)
        is_shown = key in self._statuses or key == self._chosen or self._is_expected(start)
        return grids.single(key, self._statuses, self._chosen, self._absence(start)) if is_shown else None

    def _is_over(self, start: int) -> bool:
        return start < self._latest or (self._periods.end_of(start) or start) <= self._now

    def _is_expected(self, start: int) -> bool:
        return start >= self._first and self._is_over(start)

    def _is_missing(self, start: int) -> bool:
        return start not in self.keys and self._is_expected(start) and self._absence(start) == GAP

    def _absence(self, start: int) -> str:
        if self._complete is not None and (self._periods.end_of(start) or start) <= self._complete:
            return COMPLETE
        return FORGOTTEN if self._forgotten is not None and start <= self._forgotten else GAP


def _grouped(timeline: Timeline, keys: Iterable[str]) -> tuple[dict[str, list[str]], dict[Line, str]]:
    """The keys by the name of their time, and the last key of each combination of segments."""
    named, lines = defaultdict[str, list[str]](list), dict[Line, str]()
    if (len(timeline.before), len(timeline.after)) == (1, 0):  # The usual shape is cut three times as fast.
        segments = dict[str, str]()
        for key in keys:
            segment, found, name = key.partition(timeline.delimiter)
            if found:
                named[name].append(key)
                segments[segment] = key
        lines = {(segment,): key for segment, key in segments.items()}
    else:
        for key in keys:
            if parts := timeline.split(key):
                named[parts[1]].append(key)
                lines[*parts[0], *parts[2]] = key
    return named, {line: key for line, key in lines.items() if ANY_SEGMENT not in line}
