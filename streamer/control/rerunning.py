"""Planning reruns: of runs that are named, or of those that failed; and taking queued ones back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta

from streamer.control import failures
from streamer.control.answers import outcome
from streamer.control.plans import ChangePlan, Step, step_of
from streamer.control.rehearsal import earlier_commands, expect_refusals, rehearse
from streamer.control.requests import ChangeRequest, distinct
from streamer.definitions.values import read_moment
from streamer.engine.explain_status import latest_run
from streamer.engine.requests import is_latest_failure, uses_retracted
from streamer.engine.state import UNPARTITIONED
from streamer.engine.trigger import TriggerState
from streamer.errors import NotFound
from streamer.messages import keys
from streamer.messages.formats import RUN
from streamer.messages.outputs import keys_of
from streamer.messages.records import RunRecord
from streamer.messages.statuses import FAILURES, SUCCEEDED, UNFINISHED
from streamer.query.partition_queries import with_partitions
from streamer.query.run_answers import RunSummary
from streamer.query.runs import FoundRun, RunFilter, RunIndex, no_such_run
from streamer.query.view import View
from streamer.wording import named, shortened


def plan_rerun(request: ChangeRequest, run_ids: Sequence[str]) -> ChangePlan:
    with RunIndex(request.connection) as runs:
        found = _find(runs, run_ids)
        reruns = {id: runs.latest(RunFilter(rerun_of=id), 1) for id in found}
    partitions, steps = _partitions(each.run for each in found.values()), dict[str, Step]()
    with View(request.connection, partitions_of=partitions) as view:
        applied = view.catalogue.triggers.keys() & partitions
    states = {name: with_partitions(view, name, partitions[name]) for name in applied}
    for id, each in found.items():
        # The worker then checks again, so two people who ask at one moment repair a partition once.
        state = states.get(each.run["trigger"]) if keys_of(each.run) else None
        steps[id] = _rerun(request, each.run, each.status, bool(state and is_latest_failure(state, each.run)))
    expect_refusals(view, steps.values(), partitions, earlier_commands(request.connection, view, partitions))
    warnings = [
        _done_twice(found[id], reruns[id], states[found[id].run["trigger"]])
        for id, step in steps.items()
        if step.expected["status"] == "planned"
    ]
    return ChangePlan(request, list(steps.values()), warnings)


def _find(runs: RunIndex, run_ids: Sequence[str]) -> dict[str, FoundRun]:
    wanted = distinct(run_ids, "a run's id")
    found = runs.find(wanted) if wanted else {}
    if unknown := [run_id for run_id in wanted if run_id not in found]:
        raise NotFound(no_such_run(unknown[0]))
    return {run_id: found[run_id] for run_id in wanted}


def _done_twice(found: FoundRun, reruns: Sequence[RunSummary], trigger: TriggerState) -> str | None:
    """Warns if the run is still at work, or another has taken its place."""
    id, has_failed = found.run["run_id"], found.status in FAILURES
    if not found.is_final:
        return f"{id} is still {found.status}, so its work may be done twice unless you cancel it."
    later: list[tuple[str, str, str | None]]
    later = [(f"its rerun {each['run_id']}", each["status"], each["requested_by"]) for each in reruns]
    partition = trigger.find(found.run["partition_key"] or "") if has_failed and found.run["partition_key"] else None
    latest = partition and latest_run(trigger, partition)
    if latest and latest["run_id"] not in (id, *(each["run_id"] for each in reruns)):
        later.append((f"the later run {latest['run_id']}", latest["status"], None))
    for run, status, by in later:
        asked = f", by {by}," if by else ""
        if status == SUCCEEDED:
            return f"{id} is already {'repaired' if has_failed else 'rerun'}: {run}{asked} has succeeded."
        if status in UNFINISHED:
            return f"{id} is already being {'repaired' if has_failed else 'rerun'}: {run}{asked} has not finished."
    return next((f"{id} was tried again already, and {run} did not succeed." for run, _, _ in later), None)


def plan_cancel_rerun(request: ChangeRequest, run_ids: Sequence[str]) -> ChangePlan:
    with RunIndex(request.connection) as runs:
        found = _find(runs, run_ids)
    names, steps = {each.run["trigger"] for each in found.values()}, []
    with View(request.connection) as view:
        earlier = earlier_commands(request.connection, view, names)
    coming = {name: rehearse(view.trigger_state(name), earlier[name]).shelf(keys.RERUN) for name in earlier}
    for id, each in found.items():
        name, details = each.run["trigger"], {"partition_key": each.run["partition_key"], "rerun_of": id}
        rerun = coming.get(name, {}).get(id)
        by = f", which {rerun['by']} asked for" if rerun and rerun["by"] else ""
        command = request.command("cancel_rerun", name, id, target=id)
        steps.append(step_of(command, f"Would cancel the queued rerun of {id}{by}.", **details))
    expect_refusals(view, steps, {}, earlier)
    return ChangePlan(request, steps, staleness=[view.warning(view.as_of())])


def plan_rerun_failed(
    request: ChangeRequest, triggers: Sequence[str], since: date | timedelta | str | None
) -> ChangePlan:
    earliest = 0 if since is None else read_moment(since, "--since")
    with View(request.connection) as view:
        names = [view.catalogue.trigger(name)["name"] for name in triggers] or list(view.catalogue.triggers)
        unrepaired = failures.unrepaired(view, names)
    failed = {each.run_id: each for each in unrepaired if each.fired_at >= earliest}
    runs = failures.read_runs(request.connection, failed.values())
    partitions, steps, warnings = _partitions(runs), [], []
    states = {name: view.trigger_state(name, own) for name, own in partitions.items() if name in names}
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
    expect_refusals(view, steps, partitions, earlier_commands(request.connection, view, partitions))
    steps += map(_gone, failed.values())
    return ChangePlan(request, steps, warnings, staleness=[view.warning(view.as_of())])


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
    why += "Fire the trigger instead, which starts a run without its events."
    return Step(outcome("rerun", trigger, "refused", why, partition_key=key, rerun_of=run_id))
