"""Repeating runs, and cancelling them."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta

from streamer.control import failures
from streamer.control.answers import Repair, outcome, repair
from streamer.control.cancelling import cancel_runs
from streamer.control.requests import ChangeRequest, distinct, named
from streamer.definitions.values import read_moment
from streamer.engine.requests import uses_retracted
from streamer.engine.state import UNPARTITIONED
from streamer.errors import NotFound
from streamer.messages.formats import RUN
from streamer.messages.outputs import keys_of
from streamer.messages.records import RunRecord
from streamer.query.run_reports import find_runs, no_such_run
from streamer.query.view import View
from streamer.wording import shortened

_RETRACTED = "used data that has been retracted. Its partition runs when that data comes again."


def rerun(request: ChangeRequest, run_ids: Sequence[str]) -> Repair:
    wanted = distinct(run_ids, "a run's id")
    found = find_runs(request.connection, wanted) if wanted else {}
    if unknown := [run_id for run_id in wanted if run_id not in found]:
        raise NotFound(no_such_run(unknown[0]))
    barred: set[str] = set()
    if request.dry_run:  # Otherwise the worker judges, which knows of what came since.
        with View(request.connection, partitions_of={each.run["trigger"] for each in found.values()}) as view:
            barred = _using_retracted(view, [each.run for each in found.values()])
    refusals, unfinished = [], []
    for run_id in wanted:
        run, status = found[run_id].run, found[run_id].status
        if run_id in barred:
            details = {"partition_key": run["partition_key"], "rerun_of": run_id}
            refusals.append(outcome("rerun", run["trigger"], "refused", f"{run_id} {_RETRACTED}", **details))
            continue
        _add_rerun(request, run, status, only_failed=False)
        if not found[run_id].final:
            unfinished.append(
                f"{run_id} is still {status}, so its work may be done twice. `streamer runs cancel` ends it."
            )
    return repair(request.send() + refusals, warnings=unfinished)


def rerun_failed(request: ChangeRequest, triggers: Sequence[str], since: date | timedelta | str | None) -> Repair:
    earliest = 0 if since is None else read_moment(since, "--since")
    with View(request.connection) as view:
        names = [view.catalogue.trigger(name)["name"] for name in triggers] or list(view.catalogue.triggers)
        unrepaired = failures.unrepaired(request.connection, view, names)
    failed = {each.run_id: each for each in unrepaired if each.fired_at >= earliest}
    runs, warnings = failures.read_runs(request.connection, failed.values()), [view.warning(view.as_of())]
    barred = _using_retracted(view, runs)
    for run in runs:
        failure = failed.pop(run["run_id"])
        if run["run_id"] in barred:
            which = named(run["trigger"], run["partition_key"])
            warnings.append(f"Passed over {which}: {run['run_id']} {_RETRACTED}")
        else:
            what = failure.status + (f": {shortened(failure.message, 200)}" if failure.message else "")
            _add_rerun(request, run, what, only_failed=True)
    gone = [
        outcome(
            "rerun",
            each.trigger,
            "refused",
            f"Kafka no longer holds {run_id}, of {named(each.trigger, each.partition_key)}. "
            "`streamer triggers fire` starts a run without its events.",
            partition_key=each.partition_key,
            rerun_of=run_id,
        )
        for run_id, each in failed.items()
    ]
    return repair(request.send() + gone, warnings=warnings)


def cancel(request: ChangeRequest, run_ids: Sequence[str]) -> Repair:
    outcomes, wanted = [], distinct(run_ids, "a run's id")
    for each in cancel_runs(request.connection, wanted, by=request.by, reason=request.reason, dry_run=request.dry_run):
        status = "refused" if not each["done"] else "planned" if request.dry_run else "done"
        details = {"run_id": each["run_id"], "partition_key": each["partition_key"]}
        outcomes.append(outcome("cancel", each["trigger"], status, each["message"], **details))
    return repair(outcomes)


def _using_retracted(view: View, runs: Sequence[RunRecord]) -> set[str]:
    by_trigger: dict[str, list[RunRecord]] = {}
    for run in runs:
        by_trigger.setdefault(run["trigger"], []).append(run)
    found: set[str] = set()
    for name in by_trigger.keys() & view.catalogue.triggers.keys():
        state = view.trigger_state(name, {key for run in by_trigger[name] for key in keys_of(run) or [UNPARTITIONED]})
        found.update(run["run_id"] for run in by_trigger[name] if uses_retracted(state, run))
    return found


def _add_rerun(request: ChangeRequest, run: RunRecord, status: str, only_failed: bool) -> None:
    run_id, key, trigger = run["run_id"], run["partition_key"], run["trigger"]
    command = request.command("rerun", trigger, run_id, run=RUN.encode(run), only_failed=only_failed)
    request.add(command, f"Would rerun {named(trigger, key)}, {run_id} ({status}).", partition_key=key, rerun_of=run_id)
