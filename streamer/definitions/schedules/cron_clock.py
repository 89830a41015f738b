"""When some crons fire in a time zone. Seconds and walls are those of `localtime`.

A skipped time moves forward by the gap. A repeated time fires on its second pass, and on its first too if the cron
covers every hour. Times that end up at the same instant fire once.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import pairwise

from streamer.definitions.calendars import nearest_business_days
from streamer.definitions.localtime import DAY_SECONDS, FIRST_SECOND, LAST_SECOND, ClockChange, Zone, midnight_of
from streamer.definitions.schedules.expression import CALENDAR_CYCLE, CronExpression, MovedExpression

# A day's margin, so that every tick can be shown in any zone.
_FIRST_TICK, _LAST_TICK = FIRST_SECOND + DAY_SECONDS, LAST_SECOND - DAY_SECONDS
_CYCLE_START, _CYCLE_END = date(CALENDAR_CYCLE.start, 1, 1), date(CALENDAR_CYCLE.stop, 1, 1)


class CronClock:
    def __init__(self, expressions: list[CronExpression], zone: Zone, excluded: frozenset[date], move: int = 0) -> None:
        """With a `move` of 1 or -1, the ticks of excluded dates go to the business day after or before."""
        moves = nearest_business_days(excluded, move) if move else {}
        self._expressions = [MovedExpression(each.text, moves) if moves else each for each in expressions]
        self._zone = zone
        self._excluded = excluded
        self._dropped = frozenset() if move else excluded

        def has_ticks(day: date) -> bool:
            return any(each.matches_day(day) for each in expressions)

        self.moved_from = {
            to: day for day, to in reversed(moves.items()) if to and has_ticks(day) and not has_ticks(to)
        }
        """For each day that has only moved ticks, the nearest date that they came from."""

    def seek(self, second: int, step: int) -> int | None:
        """The nearest tick at or after `second`, or with a `step` of -1, at or before it."""
        tick = self._seek_any_day(second, step)
        while self._dropped and tick is not None and (day := self._zone.local(tick).date()) in self._dropped:
            # A clock change at midnight gives it two readings. Going by the nearer one passes over no other day.
            if step > 0:
                second = max(tick + 1, min(self._zone.readings(midnight_of(day) + DAY_SECONDS)))
            else:
                second = min(tick, max(self._zone.readings(midnight_of(day)))) - 1
            tick = self._seek_any_day(second, step)
        return tick

    def _seek_any_day(self, second: int, step: int) -> int | None:
        second = max(second, _FIRST_TICK) if step > 0 else min(second, _LAST_TICK)
        nearest = None
        for expression in self._expressions:
            tick = _seek(expression, self._zone, second, step)
            if tick is not None and (nearest is None or (tick - nearest) * step < 0):
                nearest = tick
        return nearest if nearest is not None and _FIRST_TICK <= nearest <= _LAST_TICK else None

    def gaps(self) -> Iterator[int]:
        """Gaps between neighbouring ticks over one cycle of the calendar, the longest among them."""
        if self.seek(midnight_of(_CYCLE_END), 1) is None:
            yield LAST_SECOND - FIRST_SECOND  # its years run out, so nothing follows its last tick
        yield from self._gaps_on_the_clock()
        for second in range(midnight_of(_CYCLE_START), midnight_of(_CYCLE_END), 2 * DAY_SECONDS):
            if change := self._zone.change_near(second):
                yield from self._gaps_at(change.at - change.size, change.at, change.at + change.size)
        noons = (midnight_of(day) + DAY_SECONDS // 2 for day in sorted(self._excluded))
        yield from self._gaps_at(*(self._zone.readings(noon)[0] for noon in noons))

    def _gaps_at(self, *seconds: int) -> Iterator[int]:
        later = None
        for second in seconds:
            if later is None or later < second:  # Or it is in the same gap, which may be many dates long.
                earlier, later = self.seek(second - 1, -1), self.seek(second, 1)
                if later is None:
                    return
                if earlier is not None:
                    yield later - earlier

    def _gaps_on_the_clock(self) -> Iterator[int]:
        """Days on which the same crons fire are alike, so the gaps within them are looked at once."""
        ends_of_day: dict[tuple[CronExpression, ...], tuple[int, int]] = {}
        previous = None
        for number in range((_CYCLE_END - _CYCLE_START).days):
            day = _CYCLE_START + timedelta(number)
            active = tuple(expression for expression in self._expressions if expression.matches_day(day))
            if not active:
                continue
            if active not in ends_of_day:
                times = sorted({time for expression in active for time in expression.times_of_day()})
                ends_of_day[active] = times[0], times[-1]
                yield max((later - earlier for earlier, later in pairwise(times)), default=0)
            first, last = (number * DAY_SECONDS + time for time in ends_of_day[active])
            if previous is not None:
                yield first - previous
            previous = last


def _seek(expression: CronExpression, zone: Zone, second: int, step: int) -> int | None:
    while True:
        if change := _change_at(zone, second):
            if ticks := list(_seek_around(expression, change, second, step)):
                return min(ticks) if step > 0 else max(ticks)
            second = change.at + change.size if step > 0 else change.at - change.size - 1
        wall = expression.seek(second + zone.offset_at(second), step)
        if wall is None:
            return None
        tick = max(zone.readings(wall))
        # A match near a clock change may not be the nearest tick, so look again from the edge of that change.
        change = _change_at(zone, tick)
        if not change:
            return tick
        second = change.at - change.size if step > 0 else change.at + change.size - 1


def _change_at(zone: Zone, second: int) -> ClockChange | None:
    """The change, if `second` is no further from it than the clock moves."""
    change = zone.change_near(second)
    return change if change and change.at - change.size <= second < change.at + change.size else None


def _seek_around(expression: CronExpression, change: ClockChange, second: int, step: int) -> Iterator[int]:
    """Near a change, ticks are out of the clock's order. Within each stretch here, they are in order."""
    goes_forward = change.after > change.before
    stretches = [(change.at, change.after)]
    if goes_forward:
        stretches.append((change.at, change.before))  # the skipped times, moved forward
    if goes_forward or expression.covers_every_hour:
        stretches.append((change.at - change.size, change.before))
    for start, offset in stretches:
        last = start + change.size - 1
        wall = expression.seek((max(second, start) if step > 0 else min(second, last)) + offset, step)
        if wall is not None and start <= wall - offset <= last:
            yield wall - offset
