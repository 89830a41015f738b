"""The runs that a log of events requires, worked out from the manual's rules with none of Streamer's code."""

from collections import Counter, defaultdict
from datetime import date, timedelta
from math import inf
from typing import NamedTuple

from tests.chaos.workload import (
    DEBOUNCE,
    FIRST_HOUR,
    MAX_WAIT,
    TICK,
    TRIGGERS,
    WINDOW_DAYS,
    kind_of,
    maker_for,
    newcomer,
    operands,
)

_COMPLETENESS_DELAY = 100_000


class Required(NamedTuple):
    key: str | None
    event_ids: tuple[str, ...]
    due_at: int
    logical_date: int | None = None
    due_by: float = 0
    """It may be as late as this, if it also waits for something whose arrival no run lists."""
    revision: int = 1


def required_runs(history, events, arrival):
    """Yields each trigger's name with each of its runs. `arrival` has the time of each event, by id."""
    inboxes = {name: [] for name in [*TRIGGERS, *(newcomer(each.version) for each in history.applies[1:])]}
    listeners = defaultdict(list)
    for trigger, inbox in inboxes.items():
        for asset in operands(trigger):
            listeners[asset].append(inbox)
    for event in events:
        for inbox in listeners[event.asset]:
            inbox.append(event)
    for trigger, inbox in inboxes.items():
        if (kind := kind_of(trigger)) == "tick":
            runs = _ticks(history.start, history.until)
        elif kind == "reader":
            runs = _reader(inbox, arrival, history, maker_for(trigger), inboxes[maker_for(trigger)])
        elif kind == "newcomer":
            runs = _newcomer(inbox, arrival, history, trigger)
        elif kind in _RULES_WITH_MARKERS:
            runs = _RULES_WITH_MARKERS[kind](inbox, arrival, history)
        else:
            runs = _RULES[kind](inbox, arrival)
        for run in runs:
            yield trigger, run


def outcomes(history, trigger, reported_at):
    """For each key, the id of its run that is among these reports, with the report's time."""
    runs = (run for run in history.runs if run.trigger == trigger and run.run_id in reported_at)
    return {run.key: (run.run_id, reported_at[run.run_id]) for run in runs}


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
    return (_run([event], arrival, event.key)._replace(due_by=inf) for event in events)


def _spread(events, arrival):
    for event in events:
        year, quarter = event.key.split("-Q")
        for month in range(3 * int(quarter) - 2, 3 * int(quarter) + 1):
            yield _run([event], arrival, f"{year}-{month:02}")


def _maker(events, arrival):
    revisions = Counter()
    for event in _news(events):
        revisions[event.key] += 1
        yield _run([event], arrival, event.key)._replace(revision=revisions[event.key])


def _news(events):
    return [each for each in events if each.says == "event"]


def _by_key(events):
    groups = defaultdict(list)
    for event in events:
        groups[event.key].append(event)
    return groups


def _has_both_sides(group):
    return len({each.asset for each in group}) == 2


def _not_before(run, earliest, latest):
    return run._replace(due_at=max(run.due_at, earliest), due_by=max(run.due_by, latest))


def _run_with_markers(group, arrival, history, key):
    """It lists only the events, but waits for the markers too."""
    run = _run(_news(group), arrival, key)
    for marker in (each for each in group if each.says != "event"):
        delay = _COMPLETENESS_DELAY if marker.says == "complete" else 0
        run = _not_before(run, marker.appended_at, history.latest_arrival(marker) + delay)
    return run


def _marked(events, arrival, history):
    """A mark or a skip meets a side, but only a key with an event fires."""
    for key, group in _by_key(events).items():
        if _has_both_sides(group) and _news(group):
            yield _run_with_markers(group, arrival, history, key)


def _complete(events, arrival, history):
    """No event is late, so each marker fires the hours that have had events since the last."""
    waiting = []
    for event in events:
        if event.says == "event":
            waiting.append(event)
        else:
            for key, group in _by_key(each for each in waiting if each.key < event.key).items():
                yield _run_with_markers([*group, event], arrival, history, key)
            waiting = [each for each in waiting if each.key >= event.key]


def _newcomer(events, arrival, history, trigger):
    """What came before its `apply` is history, which meets a side but is not listed. Its runs wait for all of that."""
    apply = next(each for each in history.applies if newcomer(each.version) == trigger)
    listed = {id for run in history.runs if run.trigger == trigger for id in run.event_ids}

    def is_news(event):
        if event.appended_at > apply.returned_at:
            return True
        # One that came while `apply` ran may be either.
        return history.acknowledged.get(event.id, inf) >= apply.began_at and event.id in listed

    for key, group in _by_key(events).items():
        if _has_both_sides(group) and (news := list(filter(is_news, _news(group)))):
            yield _not_before(_run(news, arrival, key), max(each.appended_at for each in group), inf)


def _reader(events, arrival, history, maker, makers_events):
    """Where the maker's run has failed, the reader's own event comes only once that has put the outlet in doubt."""
    failures, successes = (outcomes(history, maker, each) for each in (history.failed_at, history.succeeded_at))
    skips = {each.key: each for each in makers_events if each.says == "skip"}
    for key, group in _by_key(events).items():
        outputs = [each for each in group if not each.asset.endswith(".left")]
        if len(outputs) == len(group):
            continue
        run = _run_with_markers(group, arrival, history, key)
        # What the maker passes on goes round by the control topic, so it has no latest time.
        if key in skips:
            yield _not_before(run, skips[key].appended_at, inf)
        elif outputs and (key not in failures or outputs[-1].appended_at > failures[key][1]):
            yield run
        elif outputs and key in successes:
            yield _not_before(run, successes[key][1], inf)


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
    "spread": _spread,
    "maker": _maker,
}
_RULES_WITH_MARKERS = {"marked": _marked, "complete": _complete}
