"""Compares the committed runs with those that the events require. It uses none of Streamer's code."""

from collections import defaultdict
from dataclasses import dataclass, field

from tests.chaos.model import required_runs
from tests.chaos.workload import TICK


@dataclass
class Verdict:
    required: int = 0
    lost: list[str] = field(default_factory=list)
    doubled: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)


def check(history):
    verdict = Verdict(wrong=list(history.complaints))
    events = {}
    for event in history.events:  # An id that is published again is a duplicate, and counts once.
        events.setdefault(event.id, event)
    verdict.lost += [f"event {id} is acknowledged, but not in the log" for id in history.acknowledged.keys() - events]
    arrival = _arrivals(history, events, verdict)
    found = _by_identity(history, verdict)

    for trigger, required in required_runs(events.values(), arrival, history.start, history.until):
        verdict.required += 1
        runs = found.pop(_identity(trigger, required), [])
        if not runs:
            verdict.lost.append(f"{trigger} did not fire {required}")
            continue
        verdict.doubled += [f"{run.run_id} repeats {runs[0].run_id}" for run in runs[1:]]
        if flaw := _flaw(runs[0], required, history.applies):
            verdict.wrong.append(f"{flaw}: {runs[0]}")
    verdict.wrong += [f"nothing requires {run}" for runs in found.values() for run in runs]
    return verdict


def _identity(trigger, run):
    return trigger, run.key, run.logical_date, tuple(sorted(run.event_ids))


def _by_identity(history, verdict):
    found, seen = defaultdict(list), set()
    for run in history.runs:
        if run.run_id in seen:
            verdict.doubled.append(f"{run.run_id} was written again")
        elif run.logical_date is None or run.logical_date + TICK <= history.until:
            found[_identity(run.trigger, run)].append(run)
        seen.add(run.run_id)
    return found


def _arrivals(history, events, verdict):
    """An event arrives at its append time. If replication stalled, it may arrive as late as its acknowledgement."""
    arrival = {id: event.appended_at for id, event in events.items()}
    for run in history.runs:
        for id, at in zip(run.event_ids, run.arrivals, strict=True):
            if id not in events:
                continue  # No run with it is required, so it is reported as that.
            if events[id].appended_at <= at <= history.acknowledged.get(id, at):
                arrival[id] = at
            else:
                late = (at - events[id].appended_at) / 1000
                verdict.wrong.append(f"{run.run_id} has event {id} arrive {late:.0f} ms after it was appended")
    return arrival


def _flaw(run, required, applies):
    is_caught_up = required.logical_date is not None and required.due_at < run.fired_at <= applies[0].returned_at
    if run.fired_at != required.due_at and not is_caught_up:
        return f"due at {required.due_at}"
    if run.event_count != len(required.event_ids) or list(run.arrivals) != sorted(run.arrivals):
        return "events miscounted or out of order"
    if run.revision != (None if required.key is None else 1):
        return "wrong revision"
    if run.version >= len(applies) or applies[run.version].began_at > run.fired_at:
        return "definitions from the future"
    if any(later.returned_at and later.returned_at < run.fired_at for later in applies[run.version + 1 :][:1]):
        return "definitions that had been replaced"
    return None
