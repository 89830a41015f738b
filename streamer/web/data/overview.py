"""What is late, waiting and failing."""

from __future__ import annotations

from collections import Counter

from streamer import times
from streamer.messages.records import Row
from streamer.query.runs import RunFilter
from streamer.web.data.mirror import Mirror
from streamer.web.data.paging import PageRange
from streamer.web.data.state import Indexes
from streamer.web.data.triggers import TriggerWithHealth

_LISTED = 6


def overview(mirror: Mirror) -> Row:
    state, runs, problems = mirror.state.get(), mirror.runs.get().index, mirror.problems.get()
    failed, failed_count = runs.failed_since(times.now() - times.DAY, _LISTED)
    latest = runs.latest(RunFilter(), _LISTED)
    with state.held() as now:
        triggers, failing = now.triggers.rows(), now.triggers.failing("", PageRange(limit=_LISTED))
        states = Counter(row["state"] for row in triggers)
        healths = Counter(each for row in triggers for each in row["health"])
        waiting = [row for row in triggers if "waiting" in row["health"]]
        return {
            "counts": {
                "triggers": len(triggers),
                **{each: states[each] for each in ("overdue", "waiting", "paused")},
                "failing_partitions": failing["total"],
                "failed_runs": failed_count,
                "dead_letters": problems.dead_letters("", False, PageRange(limit=0))["total"],
                "lost_runners": sum(each["state"] == "lost" for each in state.runners.all),
                "undeclared_assets": len(now.assets.matching("", declared=False)),
            },
            "health": dict(healths),
            "late": _with_reasons(now, [row for row in triggers if "late" in row["health"]], "late"),
            "overdue": _with_reasons(now, [row for row in triggers if row["state"] == "overdue"], "late"),
            "waiting": _with_reasons(now, waiting, "waiting", "held"),
            "untaken": [row for row in triggers if "untaken" in row["health"]][:_LISTED],
            "failing_partitions": failing["items"],
            "failed_runs": failed,
            "latest_runs": latest,
        }


def _with_reasons(now: Indexes, rows: list[TriggerWithHealth], *statuses: str) -> list[Row]:
    explained = []
    for row in rows[:_LISTED]:
        reason = now.triggers.reason(row["name"], *statuses)
        told = {name: reason.get(name) for name in ("partition_key", "summary", "waiting_since")}
        explained.append({**row, **told, "late": len(now.triggers.partitions_of(row["name"]).having("late"))})
    return explained
