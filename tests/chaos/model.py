"""The runs that a log of events requires, worked out from the manual's rules with none of Streamer's code."""

from collections import defaultdict
from datetime import date, timedelta
from typing import NamedTuple

from tests.chaos.workload import DEBOUNCE, FIRST_HOUR, MAX_WAIT, TICK, TRIGGERS, WINDOW_DAYS, operands


class Required(NamedTuple):
    key: str | None
    event_ids: tuple[str, ...]
    due_at: int
    logical_date: int | None = None


def required_runs(events, arrival, start, until):
    """Yields each trigger's name with each of its runs. `arrival` has the time of each event, by id."""
    by_trigger = defaultdict(list)
    listeners = defaultdict(list)
    for trigger in TRIGGERS:
        for asset in operands(trigger):
            listeners[asset].append(by_trigger[trigger])
    for event in events:
        for inbox in listeners[event.asset]:
            inbox.append(event)
    for trigger, kind in TRIGGERS.items():
        runs = _ticks(start, until) if kind == "tick" else _RULES[kind](by_trigger[trigger], arrival)
        for run in runs:
            yield trigger, run


def _run(events, arrival, key=None):
    return Required(key, tuple(event.id for event in events), max(arrival[event.id] for event in events))


def _either(events, arrival):
    return (_run([event], arrival) for event in events)


def _both(events, arrival):
    waiting = []
    for event in events:
        waiting.append(event)
        if event.asset != waiting[0].asset:
            yield _run(waiting, arrival)
            waiting = []


def _complete_groups(events, arrival, key_of, size):
    """No member of a group is published twice, so a group is complete when it has `size` events."""
    groups = defaultdict(list)
    for event in events:
        groups[key_of(event)].append(event)
    return (_run(group, arrival, key) for key, group in groups.items() if len(group) == size)


def _pair(events, arrival):
    return _complete_groups(events, arrival, lambda event: event.key, 2)


def _rollup(events, arrival):
    return _complete_groups(events, arrival, lambda event: event.key.partition("T")[0], 24)


def _quiet(events, arrival):
    waiting = []
    for event, following in zip(events, [*events[1:], None], strict=False):
        waiting.append(event)
        due_at = min(arrival[event.id] + DEBOUNCE, arrival[waiting[0].id] + MAX_WAIT)
        if following is None or arrival[following.id] >= due_at:  # A timer goes before an input of the same instant.
            yield _run(waiting, arrival)._replace(due_at=due_at)
            waiting = []


def _window(events, arrival):
    by_day = {date.fromisoformat(event.key): event for event in events}
    for day, event in by_day.items():
        needed = [each for back in range(WINDOW_DAYS) if (each := day - timedelta(back)) >= FIRST_HOUR.date()]
        if all(each in by_day for each in needed):
            yield _run([by_day[each] for each in needed], arrival, event.key)


def _enrich(events, arrival):
    """Each key goes with the newest event on the right, or waits for the first."""
    waiting, latest = [], None
    for event in events:
        if event.asset.endswith(".right"):
            latest = event
        else:
            waiting.append(event)
        if latest:
            yield from (_run([each, latest], arrival, each.key) for each in waiting)
            waiting = []


def _pooled(events, arrival):
    return (_run([event], arrival, event.key) for event in events)


def _ticks(start, until):
    return (Required(None, (), end, end - TICK) for end in range(start + TICK, until + 1, TICK))


_RULES = {
    "either": _either,
    "both": _both,
    "pair": _pair,
    "rollup": _rollup,
    "quiet": _quiet,
    "window": _window,
    "enrich": _enrich,
    "pooled": _pooled,
}
