"""Planning reruns: of runs that are named, or of those that failed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta

from streamer.control import failures
from streamer.control.answers import outcome
from streamer.control.plans import ChangePlan, Step, step_of
from streamer.control.rehearsal import expect_refusals
from streamer.control.requests import ChangeRequest, distinct
from streamer.definitions.values import read_moment
from streamer.engine.requests import uses_retracted
from streamer.engine.state import UNPARTITIONED
from streamer.errors import NotFound
from streamer.messages.formats import RUN
from streamer.messages.outputs import keys_of
from streamer.messages.records import RunRecord
from streamer.query.runs import find_runs, no_such_run
from streamer.query.view import View
from streamer.wording import named, shortened


def plan_rerun(request: ChangeRequest, run_ids: Sequence[str]) -> ChangePlan:
    wanted = distinct(run_ids, "a run's id")
    found = find_runs(request.connection, wanted) if wanted else {}
    if unknown := [run_id for run_id in wanted if run_id not in found]:
        raise NotFound(no_such_run(unknown[0]))
    steps = {id: _rerun(request, found[id].run, found[id].status, only_failed=False) for id in wanted}
    partitions = _partitions(each.run for each in found.values())
    with View(request.connection, partitions_of=partitions) as view:
        expect_refusals(view, steps.values(), partitions)
    warnings = [
        f"{id} is still {found[id].status}, so its work may be done twice. `streamer runs cancel` ends it."
        for id, step in steps.items()
        if step.expected["status"] == "planned" and not found[id].is_final
    ]
    return ChangePlan(request, list(steps.values()), warnings)


def plan_rerun_failed(
    request: ChangeRequest, triggers: Sequence[str], since: date | timedelta | str | None
) -> ChangePlan:
    earliest = 0 if since is None else read_moment(since, "--since")
    with View(request.connection) as view:
        names = [view.catalogue.trigger(name)["name"] for name in triggers] or list(view.catalogue.triggers)
        unrepaired = failures.unrepaired(view, names)
    failed = {each.run_id: each for each in unrepaired if each.fired_at >= earliest}
    runs = failures.read_runs(request.connection, failed.values())
    partitions, steps, warnings = _partitions(runs), [], [view.warning(view.as_of())]
    states = {name: view.trigger_state(name, keys) for name, keys in partitions.items() if name in names}
    for run in runs:
        failure = failed.pop(run["run_id"])
        if run["trigger"] in states and uses_retracted(states[run["trigger"]], run):
            warnings.append(
                f"Passed over {named(run['trigger'], run['partition_key'])}: {run['run_id']} used data that has been "
                "retracted. Its partition runs when that data comes again."
            )
        else:
            what = failure.status + (f": {shortened(failure.message, 200)}" if failure.message else "")
            steps.append(_rerun(request, run, what, only_failed=True))
    expect_refusals(view, steps, partitions)
    return ChangePlan(request, [*steps, *map(_gone, failed.values())], warnings)


def _partitions(runs: Iterable[RunRecord]) -> dict[str, set[str]]:
    """The keys of these runs' partitions, by trigger."""
    found = defaultdict[str, set[str]](set)
    for run in runs:
        found[run["trigger"]].update(keys_of(run) or [UNPARTITIONED])
    return found


def _rerun(request: ChangeRequest, run: RunRecord, status: str, only_failed: bool) -> Step:
    run_id, key, trigger = run["run_id"], run["partition_key"], run["trigger"]
    command = request.command("rerun", trigger, run_id, run=RUN.encode(run), only_failed=only_failed)
    return step_of(
        command, f"Would rerun {named(trigger, key)}, {run_id} ({status}).", partition_key=key, rerun_of=run_id
    )


def _gone(failure: failures.FailedRun) -> Step:
    run_id, trigger, key = failure.run_id, failure.trigger, failure.partition_key
    why = f"Kafka no longer holds {run_id}, of {named(trigger, key)}. "
    why += "`streamer triggers fire` starts a run without its events."
    return Step(outcome("rerun", trigger, "refused", why, partition_key=key, rerun_of=run_id))
