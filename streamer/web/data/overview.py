"""What is late, waiting and failing."""

from __future__ import annotations

from collections import Counter
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer import times
from streamer.query.runs import RunFilter
from streamer.query.triggers import FailingPartition
from streamer.times import Time
from streamer.web.data.mirror import Mirror
from streamer.web.data.paging import PageRange
from streamer.web.data.runs import Run
from streamer.web.data.state import Indexes
from streamer.web.data.triggers import Trigger

_LISTED = 6


class WaitingTrigger(Trigger):
    """`summary` is about the partition that has `partition_key`, and `late` counts those with that status."""

    partition_key: str | None
    summary: str
    waiting_since: Time | None
    late: int


class Counts(TypedDict):
    triggers: int
    overdue: Annotated[int, Field(description="Triggers in this state, as are `waiting` and `paused`.")]
    waiting: int
    paused: int
    failing_partitions: Annotated[int, Field(description="Those whose latest run failed or timed out.")]
    failed_runs: Annotated[int, Field(description="Runs that failed or timed out in the last 24 hours.")]
    dead_letters: Annotated[int, Field(description="Those not replayed.")]
    lost_runners: Annotated[int, Field(description="Those with runs that nobody has taken over.")]
    undeclared_assets: int


class Overview(TypedDict):
    counts: Counts
    health: Annotated[dict[str, int], Field(description="How many triggers have each health.")]
    failing_partitions: list[FailingPartition]
    late: Annotated[list[WaitingTrigger], Field(description="Past a deadline or an sla, whether paused or not.")]
    untaken: list[Trigger]
    overdue: list[WaitingTrigger]
    waiting: list[WaitingTrigger]
    failed_runs: list[Run]
    latest_runs: list[Run]


def overview(mirror: Mirror) -> Overview:
    state, runs, problems = mirror.state.get(), mirror.runs.get().index, mirror.problems.get()
    failed, failed_count = runs.failed_since(times.now() - times.DAY, _LISTED)
    latest = runs.latest(RunFilter(), _LISTED)
    with state.held() as now:
        triggers, failing = now.triggers.rows(), now.triggers.failing("", PageRange(limit=_LISTED))
        states = Counter(row["state"] for row in triggers)
        healths = Counter[str](each for row in triggers for each in row["health"])
        late = [row for row in triggers if "late" in row["health"]]
        overdue = [row for row in triggers if row["state"] == "overdue"]
        waiting = [row for row in triggers if "waiting" in row["health"]]
        return {
            "counts": {
                "triggers": len(triggers),
                "overdue": states["overdue"],
                "waiting": states["waiting"],
                "paused": states["paused"],
                "failing_partitions": failing["total"],
                "failed_runs": failed_count,
                "dead_letters": problems.dead_letters("", False, PageRange(limit=0))["total"],
                "lost_runners": sum(each["state"] == "lost" for each in state.runners.all),
                "undeclared_assets": len(now.assets.matching("", declared=False)),
            },
            "health": dict(healths),
            "late": [_with_reason(now, row, "late") for row in late[:_LISTED]],
            "overdue": [_with_reason(now, row, "late") for row in overdue[:_LISTED]],
            "waiting": [_with_reason(now, row, "waiting", "held") for row in waiting[:_LISTED]],
            "untaken": [row for row in triggers if "untaken" in row["health"]][:_LISTED],
            "failing_partitions": failing["items"],
            "failed_runs": failed,
            "latest_runs": latest,
        }


def _with_reason(now: Indexes, row: Trigger, *statuses: str) -> WaitingTrigger:
    reason = now.triggers.reason(row["name"], *statuses)
    return {
        **row,
        "partition_key": reason["partition_key"],
        "summary": reason["summary"],
        "waiting_since": reason["waiting_since"],
        "late": len(now.triggers.partitions_of(row["name"]).having("late")),
    }
