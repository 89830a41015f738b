"""How many runs there were and how long they took, in the latest period and the one before."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from typing import Any, Literal

from streamer import times
from streamer.definitions.values import read_duration
from streamer.errors import InputError
from streamer.messages.statuses import FAILED, SUCCEEDED, RunStatus
from streamer.query.run_answers import RunStats, RunTiming, Slowdown, Usual
from streamer.query.runs import RunIndex

# The times come from two clocks, so a difference can be below zero. It is null if either time is.
_DURATIONS = """SELECT status, max(0, started_at - fired_at), max(0, finished_at - started_at)
    FROM runs INDEXED BY runs_by_trigger WHERE trigger = ? AND fired_at > ? AND fired_at <= ?"""
_SAMPLE = 1_000
_LATEST_DURATIONS = f"{_DURATIONS} ORDER BY fired_at DESC LIMIT {_SAMPLE}"
# The inner limit bounds the search, since a trigger may have any number of runs that never started.
_TIMINGS = """SELECT run_id, partition_key, status, fired_at,
    max(0, started_at - fired_at), max(0, finished_at - started_at)
    FROM (SELECT run_id, partition_key, status, fired_at, started_at, finished_at
        FROM runs INDEXED BY runs_by_trigger WHERE trigger = ?
        ORDER BY fired_at DESC, logical_date DESC, partition_key DESC, id DESC LIMIT 20000)
    WHERE started_at IS NOT NULL LIMIT ?"""

# A smaller change, or one seen in fewer runs, is as likely to be noise.
_LEAST_FACTOR, _LEAST_SECONDS, _LEAST_RUNS = 1.2, 1, 3


def read_period(text: str, what: str) -> int:
    if not (period := read_duration(text, what)):
        raise InputError(f"{what} must be longer than zero")
    return period


def run_stats(runs: RunIndex, triggers: Collection[str], period: int) -> list[RunStats]:
    """Two rows for each of these triggers. With none given, for each that had a run in either period."""
    now, rows = times.now(), []
    for name in sorted(set(triggers) or runs.trigger_names()):
        both = [_stats(runs, name, "current", now, period), _stats(runs, name, "previous", now - period, period)]
        if triggers or any(each["runs"] for each in both):
            rows += both
    return rows


def timings(runs: RunIndex, trigger: str, limit: int) -> list[RunTiming]:
    """Of its latest runs that have started, oldest first."""
    return runs.database.select(_TIMINGS, [trigger, limit], _timing)[::-1]


def usual_times(runs: RunIndex, trigger: str, until: int, period: int) -> Usual:
    """Only successes count, since a job that fails at once is not quick."""
    rows = runs.database.select(_LATEST_DURATIONS, [trigger, until - period, until], tuple)
    timed = [(waited, took) for status, waited, took in rows if status == SUCCEEDED and took is not None]
    return {
        "runs": len(timed),
        "queued_median_seconds": _median(sorted(waited for waited, _ in timed)),
        "running_median_seconds": _median(sorted(took for _, took in timed)),
    }


def slowdowns(runs: RunIndex, now: int, period: int) -> list[Slowdown]:
    """The triggers whose runs take longer than in the period before, by the greatest factor first."""
    found: list[Slowdown] = []
    for name in runs.trigger_names():
        if (previous := usual_times(runs, name, now - period, period))["runs"] < _LEAST_RUNS:
            continue
        current = usual_times(runs, name, now, period)
        before, after = (each["running_median_seconds"] or 0 for each in (previous, current))
        if current["runs"] >= _LEAST_RUNS and after >= max(before * _LEAST_FACTOR, before + _LEAST_SECONDS):
            factor = after / max(before, times.MILLISECOND / times.SECOND)
            found.append({"trigger": name, "factor": factor, "current": current, "previous": previous})
    return sorted(found, key=lambda each: -each["factor"])


def _timing(row: Any) -> RunTiming:
    run_id, key, status, fired_at, waited, took = row
    return {
        "run_id": run_id,
        "partition_key": key,
        "status": RunStatus(status),
        "fired_at": times.iso(fired_at),
        "queued_seconds": waited / times.SECOND,
        "running_seconds": None if took is None else took / times.SECOND,
    }


def _stats(runs: RunIndex, trigger: str, name: Literal["current", "previous"], until: int, period: int) -> RunStats:
    rows = runs.database.select(_DURATIONS, [trigger, until - period, until], tuple)
    counts = Counter(status for status, _, _ in rows)
    queued = sorted(waited for _, waited, _ in rows if waited is not None)
    running = sorted(took for status, _, took in rows if took is not None and status in (SUCCEEDED, FAILED))
    return {
        "trigger": trigger,
        "period": name,
        "since": times.iso(until - period),
        "until": times.iso(until),
        "runs": counts.total(),
        "pending": counts["pending"],
        "started": counts["started"],
        "succeeded": counts["succeeded"],
        "failed": counts["failed"],
        "timed_out": counts["timed_out"],
        "cancelled": counts["cancelled"],
        "queued_median_seconds": _median(queued),
        "queued_p95_seconds": _p95(queued),
        "running_median_seconds": _median(running),
        "running_p95_seconds": _p95(running),
    }


def _median(ordered: list[int]) -> float | None:
    return (ordered[len(ordered) // 2] + ordered[~(len(ordered) // 2)]) / 2 / times.SECOND if ordered else None


def _p95(ordered: list[int]) -> float | None:
    """The shortest time that 95 in 100 did not exceed."""
    return ordered[math.ceil(95 * len(ordered) / 100) - 1] / times.SECOND if ordered else None
