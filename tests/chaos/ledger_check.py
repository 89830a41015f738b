"""Compares the ledger's topic with the committed events, markers and statuses. It uses none of Streamer's code."""

from collections import defaultdict
from itertools import count, takewhile

from tests.chaos.model import outcomes
from tests.chaos.workload import TRIGGERS, hour_key, operands, outlet


def check_ledger(history, events):
    """A sentence for each record that is missing, out of date, or has no cause."""
    published = defaultdict(list)
    for event in events:
        if event.says != "complete":
            published[event.says, event.asset, event.key].append(event)
    # After an upgrade a key may have several records, of which the latest counts.
    entries = {(each.says, each.asset, each.key): each for each in sorted(history.ledger, key=lambda each: each.at)}
    flaws = []
    for place, group in published.items():
        if (entry := entries.pop(place, None)) is None:
            flaws.append(f"it lacks {group[-1]}")
        elif entry.at < max(each.appended_at for each in group):
            flaws.append(f"{entry} is older than {group[-1]}")
        elif entry.says == "event" and not any(each.id == entry.id for each in group):
            flaws.append(f"{entry} is none of the committed events")
    for place, run_id in _passed_on(history, events):
        if (entry := entries.pop(place, None)) is None:
            flaws.append(f"it lacks the {place[0]} of {place[1]} [{place[2]}]")
        elif entry.id != run_id:
            flaws.append(f"{entry} should name {run_id}")
    return flaws + [f"nothing gives cause for {entry}" for entry in entries.values()]


def _passed_on(history, events):
    """The skips and doubts that triggers give their outlets, each with the run that it names."""
    by_asset = defaultdict(list)
    for event in events:
        by_asset[event.asset].append(event)
    for trigger, kind in TRIGGERS.items():
        if kind == "maker":
            for each in by_asset[operands(trigger)[0]]:
                if each.says == "skip":
                    yield ("skip", outlet(trigger), each.key), None
            # A correction's event ends the doubt too, but its success always follows.
            marked_at = {each.key: each.appended_at for each in by_asset[outlet(trigger)] if each.says == "mark"}
            repaired = outcomes(history, trigger, history.succeeded_at)
            for key, (run_id, failed_at) in outcomes(history, trigger, history.failed_at).items():
                if key not in repaired and marked_at.get(key, 0) < failed_at:
                    yield ("doubt", outlet(trigger), key), run_id
        elif kind == "complete":
            for key in _empty_hours(by_asset[operands(trigger)[0]]):
                yield ("skip", outlet(trigger), key), None


def _empty_hours(events):
    through = max((each.key for each in events if each.says == "complete"), default="")
    with_events = {each.key for each in events if each.says == "event"}
    return [key for key in takewhile(through.__gt__, map(hour_key, count())) if key not in with_events]
