"""How many runs there were and how long they took, in the latest period and the one before."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from operator import itemgetter
from typing import Literal

from streamer import times
from streamer.definitions.values import read_duration
from streamer.errors import InputError
from streamer.query.run_answers import RunStats
from streamer.query.runs import RunIndex

_IN_PERIOD = "FROM runs INDEXED BY runs_by_trigger WHERE trigger = ? AND fired_at > ? AND fired_at <= ?"
_COUNTS = f"SELECT status, count(*) {_IN_PERIOD} GROUP BY status"
# The times come from two clocks, so a difference can be below zero.
_QUEUED = f"SELECT max(0, started_at - fired_at) {_IN_PERIOD} AND started_at IS NOT NULL"
_RUNNING = f"""SELECT max(0, finished_at - started_at) {_IN_PERIOD}
    AND started_at IS NOT NULL AND status IN ('succeeded', 'failed')"""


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
    select, parameters = runs.database.select, [trigger, until - period, until]
    counts = Counter(dict(select(_COUNTS, parameters, itemgetter(0, 1))))
    queued, running = (sorted(select(sql, parameters, itemgetter(0))) for sql in (_QUEUED, _RUNNING))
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
