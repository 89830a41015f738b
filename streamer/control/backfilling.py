"""Planning a backfill, and the cancellation of one."""

from __future__ import annotations

import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from streamer import limits, times
from streamer.control import consequences
from streamer.control.answers import BackfillRun, Outcome, Repair, outcome
from streamer.control.cancelling import plan_cancel
from streamer.control.catching_up import deadline_after, wait_for_workers
from streamer.control.plans import ChangePlan, Step, planned, step_of
from streamer.control.requests import ChangeRequest
from streamer.definitions.plan import Plan
from streamer.definitions.schedules import CronPartitionTimetable
from streamer.engine.catalogue import Catalogue
from streamer.engine.missing import select_missing
from streamer.engine.selecting import (
    backfill_range,
    new_backfill,
    planned_partitions,
    read_time,
    select_keys,
    select_range,
)
from streamer.engine.trigger import Draft
from streamer.errors import InputError, NotFound
from streamer.kafka.applied import read_catalogue
from streamer.kafka.connection import Connection
from streamer.messages.control import new_command
from streamer.messages.statuses import PENDING, STARTED
from streamer.query.backfills import UNFIRED_STATES, BackfillProgress, read_backfills, segments_in_words
from streamer.query.run_answers import RunSummary
from streamer.query.runs import RunFilter, RunIndex
from streamer.query.view import View
from streamer.wording import counted

_NEITHER = (None, None)
_LOOK_SECONDS = 0.1


def plan_backfill(
    request: ChangeRequest,
    trigger: str,
    keys: Sequence[str],
    span: tuple[str | None, str | None],
    ticks: tuple[object, object],
    *,
    missing: bool,
    newest_first: bool,
    downstream: bool,
    follow: bool,
) -> ChangePlan:
    catalogue = read_catalogue(request.connection)
    plan = catalogue.plan(trigger)
    is_whole = missing and not keys and span == ticks == _NEITHER

    def known() -> Iterable[str]:
        with View(request.connection, partitions_of=[trigger]) as view:
            return view.stored[trigger].readiness

    asked = {} if is_whole else _selection(plan, ticks, span, keys, known)
    if newest_first and plan.builds_on:
        raise InputError(f"{trigger} builds on its own earlier partitions, so it cannot go newest first.")
    parts = [(asked, _planned(plan, asked, newest_first))] if asked else []
    warnings: list[str | None] = [*consequences.key_warnings(plan, keys)] if keys else []
    behind = None
    if missing:
        selections, wanted, behind = _missing(request, catalogue, trigger, asked)
        parts = [
            (each, [draft for draft in _planned(plan, each, newest_first) if draft.key in wanted])
            for each in (reversed(selections) if newest_first else selections)
        ]
    steps = []
    for number, (selection, some) in enumerate(parts):
        command = request.command("backfill", trigger, number, newest_first=newest_first, total=len(some), **selection)
        how_many = counted(len(some), "partition" if plan.partitioned else "tick")
        segments = segments_in_words(plan, new_backfill(command))
        steps.append(step_of(command, f"Would backfill {how_many} of {trigger}{segments}."))
    drafts = [draft for _, some in parts for draft in some]
    warnings.append(_future_warning(plan, drafts[::-1] if newest_first else drafts))
    schedule = plan.schedule
    if ticks != _NEITHER and drafts and isinstance(schedule, CronPartitionTimetable) and schedule.run_offset:
        warnings.append(
            f"--from and --to select ticks, and {trigger} has a run_offset, so these are the partitions "
            f"{drafts[0].key} to {drafts[-1].key}. To select by partition: --from-partition and --to-partition."
        )

    def partitions() -> Iterator[BackfillRun]:
        for each in drafts:
            logical_date = times.iso_or_none(each.logical_date)
            yield {"trigger": trigger, "logical_date": logical_date, "partition_key": each.key or None}

    nothing = f"Nothing to backfill: {trigger} has no partition that has all its inputs and is still to be built."
    steps = steps or [Step(outcome("backfill", trigger, "done", nothing))]
    following = consequences.what_follows(catalogue, trigger, [each.key or "" for each in drafts]) if downstream else ()
    return ChangePlan(request, steps, warnings, following, partitions, [behind], follow)


def _future_warning(plan: Plan, drafts: Sequence[Draft]) -> str | None:
    def time_of(draft: Draft) -> int:
        start = plan.timeline.start_of(draft.key or "") if plan.timeline and not draft.tick else None
        return draft.tick.at if draft.tick else (start or 0) * times.SECOND

    # Only a range can be longer than a list of keys may be, and that is in order already.
    ordered = drafts if len(drafts) > limits.BACKFILL_KEYS else sorted(drafts, key=time_of)
    future = [
        each.key or times.iso(time_of(each)) for each in ordered[bisect_right(ordered, times.now(), key=time_of) :]
    ]
    return consequences.future_warning(future, len(drafts), "would run now, before there is any data")


def _selection(
    plan: Plan,
    ticks: tuple[object, object],
    span: tuple[str | None, str | None],
    keys: Sequence[str],
    known: Callable[[], Iterable[str]],
) -> dict[str, Any]:
    """The command's arguments, from the one way of selecting that was given."""
    if [ticks != _NEITHER, span != _NEITHER, bool(keys)].count(True) != 1:
        raise InputError(
            "Select in one way: --from-partition and --to-partition, or --partition, or ticks with --from and --to. "
            "--missing goes alone, or with one of them."
        )
    if keys:
        return select_keys(plan, keys)
    if span != _NEITHER:
        if span[0] is None or span[1] is None:
            raise InputError("A range needs both --from-partition and --to-partition.")
        return select_range(plan, span[0], span[1], known)
    for option, value in zip(("--from", "--to"), ticks, strict=True):
        if value is None:
            raise InputError("A range needs both --from and --to.")
        read_time(plan, value, option)  # Reading it here lets the error name the option.
    return dict(zip(("start", "end"), backfill_range(plan, *ticks), strict=True))


def _planned(plan: Plan, selection: Mapping[str, Any], newest_first: bool) -> list[Draft]:
    command = new_command("backfill", plan.name, newest_first=newest_first, **selection)
    drafts = list(islice(planned_partitions(plan, command), limits.RANGE_KEYS + 1))
    if len(drafts) > limits.RANGE_KEYS:
        raise InputError(f"That range has more than {limits.RANGE_KEYS:,} runs. Backfill it in parts.")
    return drafts


def _missing(
    request: ChangeRequest, catalogue: Catalogue, trigger: str, asked: Mapping[str, Any]
) -> tuple[list[dict[str, Any]], set[str], str | None]:
    """It often follows an `apply` or a mark at once, so it waits for the trigger to have its history."""
    warning = wait_for_workers(request.connection, catalogue, deadline := deadline_after(request.wait), [trigger])
    with View(request.connection, partitions_of=[trigger]) as view:
        before = None
        while not warning and (recall := view.trigger_state(trigger).recall):
            if recall != before:
                before, deadline = recall, deadline_after(request.wait)
            elif time.monotonic() > deadline:
                warning = f"{trigger} is still taking in its history, so more partitions may turn out to be missing."
            time.sleep(_LOOK_SECONDS)
            view.refresh()
    selections, keys = select_missing(view.trigger_state(trigger, view.stored[trigger].readiness), asked)
    return selections, set(keys), warning


def plan_cancel_backfill(request: ChangeRequest, id: str) -> ChangePlan:
    progress, fired = _find(request.connection, id)
    name, steps, warnings = progress["trigger"], [], _warnings(fired)
    stop, is_firing = request.command("cancel_backfill", name, id, target=id), progress["state"] in UNFIRED_STATES
    if is_firing:
        left = progress["total"] - progress["fired"]
        steps.append(step_of(stop, f"Would stop the backfill of {name}, with {left:,} still to fire."))
    if pending := _pending(fired):
        would = f"Would cancel {counted(len(pending), 'pending run')} of the backfill."
        # With nothing left to stop, the command only records that the whole backfill was cancelled.
        steps.append(Step(planned(stop, would), [] if is_firing else [stop]))
    steps = steps or [Step(_nothing_left(name))]
    return _BackfillCancellation(request, steps, warnings, id=id, trigger=name, is_firing=is_firing)


@dataclass(kw_only=True)
class _BackfillCancellation(ChangePlan):
    id: str
    trigger: str
    is_firing: bool

    def promise(self, preview: Repair) -> object:
        """It ends whatever is left, which only gets less while the preview is read."""
        return self.id, preview["ok"]

    def _send(self) -> list[Outcome]:
        stopping = ChangePlan(self.request if self.is_firing else replace(self.request, wait=0), self.steps[:1])
        answers = stopping.carry_out()["outcomes"]
        # The stop is refused only if the backfill has fired its last run meanwhile, which is no failure.
        outcomes = [each for each in answers if self.is_firing and each["status"] != "refused"]
        # Runs go on being fired and started until the stop arrives, so they are looked up once more after it.
        _, fired = _find(self.request.connection, self.id)
        self.warnings = _warnings(fired)
        if pending := _pending(fired):
            answers = plan_cancel(self.request, pending).carry_out()["outcomes"]
            how_many = counted(sum(each["status"] == "done" for each in answers), "pending run")
            outcomes.append(outcome("cancel_backfill", self.trigger, "done", f"Cancelled {how_many} of the backfill."))
        return outcomes or [_nothing_left(self.trigger)]


def _pending(fired: Sequence[RunSummary]) -> list[str]:
    return [run["run_id"] for run in fired if run["status"] == PENDING]


def _warnings(fired: Sequence[RunSummary]) -> list[str]:
    return [f"{run['run_id']} has started, and goes on." for run in fired if run["status"] == STARTED]


def _nothing_left(trigger: str) -> Outcome:
    return outcome("cancel_backfill", trigger, "refused", "The backfill has nothing left to fire or to start.")


def _find(connection: Connection, id: str) -> tuple[BackfillProgress, list[RunSummary]]:
    """With those of its runs that are pending or have started."""
    with View(connection) as view, RunIndex(connection) as runs:
        for progress in read_backfills(runs, view, only=id):
            filters = (RunFilter(request_id=id, status=status) for status in (PENDING, STARTED))
            return progress, [run for each in filters for run in runs.latest(each)]
    raise NotFound(f"There is no backfill {id!r:.80}; `streamer triggers backfills` shows the ids.")
