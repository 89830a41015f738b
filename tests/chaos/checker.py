"""Compares the committed runs with those that the events require. It uses none of Streamer's code."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field

from tests.chaos.ledger_check import check_ledger
from tests.chaos.model import required_runs
from tests.chaos.workload import POOL_SLOTS, TICK, TRIGGERS, kind_of
from tests.support.job_records import overlaps


@dataclass
class Verdict:
    required: int = 0
    lost: list[str] = field(default_factory=list)
    doubled: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    overlapped: list[str] = field(default_factory=list)
    misrecorded: list[str] = field(default_factory=list)


def check(history):
    verdict = Verdict(wrong=list(history.complaints))
    events = {}
    for event in history.events:  # An id that is published again is a duplicate, and counts once.
        events.setdefault(event.id, event)
    verdict.lost += [f"event {id} is acknowledged, but not in the log" for id in history.acknowledged.keys() - events]
    arrival = _arrivals(history, events, verdict)
    found = _by_identity(history, verdict)

    for trigger, required in required_runs(history, events.values(), arrival):
        verdict.required += 1
        runs = found.pop(_identity(trigger, required), [])
        if not runs:
            verdict.lost.append(f"{trigger} did not fire {required}")
            continue
        verdict.doubled += [f"{run.run_id} repeats {runs[0].run_id}" for run in runs[1:]]
        if flaw := _flaw(runs[0], required, history):
            verdict.wrong.append(f"{flaw}: {runs[0]}")
    verdict.wrong += [f"nothing requires {run}" for runs in found.values() for run in runs]
    _check_reruns(history, verdict)
    _check_jobs(history, verdict)
    pooled = {name for name, kind in TRIGGERS.items() if kind == "pooled"}
    verdict.overlapped = overlaps(history.jobs, [(POOL_SLOTS, pooled)])
    if history.ledger is not None:
        verdict.misrecorded = check_ledger(history, events.values())
    return verdict


def _check_reruns(history, verdict):
    by_id, repeats = {run.run_id: run for run in history.runs}, defaultdict(list)
    for run in by_id.values():
        if run.rerun_of:
            repeats[run.rerun_of].append(run)
    for id, is_confirmed in history.reruns.items():
        runs = repeats.pop(id, [])
        verdict.required += is_confirmed or bool(runs)
        if is_confirmed and not runs:
            verdict.lost.append(f"{id} was not rerun")
        verdict.doubled += [f"{run.run_id} repeats the rerun {runs[0].run_id}" for run in runs[1:]]
        if runs and _substance(runs[0]) != _substance(by_id[id]):
            verdict.wrong.append(f"not a copy of {by_id[id]}: {runs[0]}")
    verdict.wrong += [f"nobody asked for {run}" for runs in repeats.values() for run in runs]


def _substance(run):
    return run.trigger, run.key, run.logical_date, run.event_ids, run.arrivals, run.version


def _check_jobs(history, verdict):
    """A pooled run holds its slot from when it fires until its runner reports the end."""
    runs = {run.run_id: run for run in history.runs if kind_of(run.trigger) == "pooled"}
    verdict.lost += [f"the job of {id} was never done" for id in runs.keys() - history.executed]
    verdict.lost += [f"{id} was never reported as done" for id in runs.keys() - history.succeeded_at.keys()]
    ends = sorted(history.succeeded_at[id] for id in runs if id in history.succeeded_at)
    for begun, run in enumerate(sorted(runs.values(), key=lambda run: run.fired_at), 1):
        if (active := begun - bisect_right(ends, run.fired_at)) > POOL_SLOTS:
            verdict.wrong.append(f"{run.run_id} makes {active} runs in a pool of {POOL_SLOTS}")


def _identity(trigger, run):
    return trigger, run.key, run.logical_date, tuple(sorted(run.event_ids))


def _by_identity(history, verdict):
    found, seen = defaultdict(list), set()
    for run in history.runs:
        if run.run_id in seen:
            verdict.doubled.append(f"{run.run_id} was written again")
        elif not run.rerun_of and (run.logical_date is None or run.logical_date + TICK <= history.until):
            found[_identity(run.trigger, run)].append(run)
        seen.add(run.run_id)
    return found


def _arrivals(history, events, verdict):
    """When each event arrived, by the word of its runs as far as that can be true."""
    arrival = {id: event.appended_at for id, event in events.items()}
    for run in history.runs:
        for id, at in zip(run.event_ids, run.arrivals, strict=True):
            if id not in events:
                continue  # No run with it is required, so it is reported as that.
            if events[id].appended_at <= at <= history.latest_arrival(events[id]):
                arrival[id] = at
            else:
                late = (at - events[id].appended_at) / 1000
                verdict.wrong.append(f"{run.run_id} has event {id} arrive {late:.0f} ms after it was appended")
    return arrival


def _flaw(run, required, history):
    applies = history.applies
    has_waited = required.due_at < run.fired_at <= required.due_by
    is_caught_up = required.logical_date is not None and required.due_at < run.fired_at <= applies[0].returned_at
    if run.fired_at != required.due_at and not (is_caught_up or has_waited):
        return f"due at {required.due_at}"
    if run.event_count != len(required.event_ids) or list(run.arrivals) != sorted(run.arrivals):
        return "events miscounted or out of order"
    if run.revision != (None if required.key is None else required.revision):
        return "wrong revision"
    if run.version >= len(applies) or applies[run.version].began_at > run.fired_at:
        return "definitions from the future"
    replaced_at = applies[run.version + 1].returned_at if run.version + 1 < len(applies) else None
    if replaced_at and history.by_fastest_clock(replaced_at) < run.fired_at:
        return "definitions that had been replaced"
    return None
