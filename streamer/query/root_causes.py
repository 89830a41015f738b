"""The steps that `explain --upstream` takes, and their root causes, grouped and ordered by gravity."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer.engine.explanation import LatestRun
from streamer.messages.statuses import FAILURES
from streamer.query.marking_hints import mark_command
from streamer.query.queues import Holder

_ORDER = (
    *(*FAILURES, "cancelled", "paused", "runner_lost", "pending", "source", "missed_tick", "unannounced"),
    *("not_counted", "no_news", "manual", "queued", "held", "running", "tick"),
)


class UpstreamStep(TypedDict):
    """A partition on the way. `parent` is the position of the step that waits for it, by the operand `via` or a hold.

    One that several wait for is listed once, under the nearest. `status` is that of `explain`.
    """

    trigger: str
    partition_key: str | None
    depth: int
    parent: int | None
    via: str | None
    status: str
    summary: str
    latest_run: LatestRun | None


class RootCause(TypedDict):
    """`kind` is failed, timed_out, cancelled, paused, runner_lost, pending (the run has no runner), source (an asset
    that no trigger makes has not come, or is not complete), missed_tick (the partition's tick will never come),
    unannounced (a producer's inputs exist, but it has had no news to run for), not_counted (a run succeeded, but its
    event is not there), no_news (all that it needs is history), manual, queued (the run waits its turn at a runner),
    held, running or tick.

    `holders` are the first 20 runs that are in the way. `steps` are the positions of those that it stops, and `repair`
    is a command that may help. For source and unannounced that is `assets mark`, which is right only if the data
    exists.
    """

    kind: str
    trigger: str
    asset: str | None
    partition_keys: list[str]
    run_id: str | None
    message: str
    repair: str | None
    holders: list[Holder]
    steps: list[int]


class _Reason(NamedTuple):
    """Steps that are stopped by the same thing share a cause."""

    kind: str
    trigger: str
    message: str
    repair: str | None
    to_mark: str | None
    holders: tuple[str, ...]


class RootCauses:
    """`steps` may still grow."""

    def __init__(self, steps: Sequence[UpstreamStep]) -> None:
        self._steps = steps
        self._causes: dict[_Reason, RootCause] = {}
        self._marks: defaultdict[_Reason, list[str]] = defaultdict(list)

    def gravest_first(self) -> list[RootCause]:
        for reason, keys in self._marks.items():
            self._causes[reason]["repair"] = mark_command(reason.to_mark or "", keys)
        return sorted(self._causes.values(), key=lambda cause: _ORDER.index(cause["kind"]))

    def blame(
        self,
        kind: str,
        at: int,
        message: str,
        repair: str | None = None,
        run_id: str | None = None,
        asset: str | None = None,
        keys: list[str] | None = None,
        to_mark: tuple[str, list[str]] | None = None,
        holders: Sequence[Holder] = (),
    ) -> None:
        """`at` is the position of the step that is stopped. `to_mark` has an asset and keys for the repair to mark."""
        step = self._steps[at]
        reason = _Reason(
            kind, step["trigger"], message, repair, to_mark and to_mark[0], tuple(each["run_id"] for each in holders)
        )
        if to_mark:
            self._marks[reason] += to_mark[1]
        new: RootCause = {
            "kind": kind,
            "trigger": step["trigger"],
            "asset": asset,
            "partition_keys": [],
            "run_id": run_id,
            "message": message,
            "repair": repair and f"streamer {repair}",
            "holders": list(holders),
            "steps": [],
        }
        cause = self._causes.setdefault(reason, new)
        cause["steps"].append(at)
        cause["partition_keys"] += keys or filter(None, [step["partition_key"]])
