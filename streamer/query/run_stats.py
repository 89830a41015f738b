"""How many runs there were and how long they took, in the latest period and the one before."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from typing import Literal

from streamer import times
from streamer.definitions.values import read_duration
from streamer.errors import InputError
from streamer.messages.statuses import FAILED, SUCCEEDED
from streamer.query.run_answers import RunStats
from streamer.query.runs import RunIndex

# The times come from two clocks, so a difference can be below zero. It is null if either time is.
_DURATIONS = """SELECT status, max(0, started_at - fired_at), max(0, finished_at - started_at)
    FROM runs INDEXED BY runs_by_trigger WHERE trigger = ? AND fired_at > ? AND fired_at <= ?"""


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
