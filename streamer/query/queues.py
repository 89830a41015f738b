"""What is in the way of a run that has not started, or of a partition that waits for a pool, and who holds it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer.engine.explanation import PoolReport
from streamer.query.runners import Job, Runners, Workload
from streamer.query.view import View
from streamer.times import Time
from streamer.wording import counted

_LISTED = 20
_UNTIL_IT_ENDS = "a job that is cancelled or has timed out counts until it has ended"


class Holder(TypedDict):
    """A run that is in the way. `runner` is the name of the one that has it, if any is known to."""

    trigger: str
    run_id: str
    partition_key: str | None
    since: Time | None
    runner: str | None


class Obstacle(NamedTuple):
    """`kind` is that of a root cause. The message names no waiting run, so that all in one queue share it."""

    kind: str
    message: str
    holders: Sequence[Holder] = ()


def loss_of(view: View, runners: Runners, run_id: str) -> Obstacle | None:
    """None unless a lost runner has the run."""
    job = runners.workload.jobs.get(run_id)
    return _lost(view, "its run", [job] if job else [])


def obstacle_to(view: View, runners: Runners, name: str, key: str | None, run_id: str) -> Obstacle | None:
    """Why a pending run has not started, by the tests that a runner makes. None if it has no runner."""
    workload, catalogue, plan = runners.workload, view.catalogue, view.catalogue.plan(name)
    if job := workload.jobs.get(run_id):
        starting = Obstacle("queued", f"the runner on {job.runner['name']} has taken its run, and is about to start it")
        return loss_of(view, runners, run_id) or starting
    if earlier := workload.on_partition(name, key):
        what = f"an earlier run of {'its partition' if key else 'the trigger'}"
        message = f"its run is queued behind {what}, whose job is still alive"
        return _lost(view, what, earlier) or Obstacle("queued", message, _holders(view, earlier))
    if not (slots := [each for each in workload.slots_for(name) if each.runner["state"] == "working"]):
        return None

    pending = status["pending"] if (status := view.status(name)) else 0
    queue = f"its run is queued ({pending:,} runs of {name} in all)" if pending > 1 else "its run is queued"
    own = [job for job in workload.jobs.values() if catalogue.current_name(job.run["trigger"]) == name]
    limits = [(own, plan.max_active_runs, "max_active_runs")]
    if plan.pool and plan.pool in catalogue.pools:
        limits.append(
            (_in_pool(view, workload, plan.pool), catalogue.pools[plan.pool]["slots"], f"the pool {plan.pool}")
        )
    for jobs, most, what in limits:
        if most and len(jobs) >= most:
            message = f"{queue}: {what} allows {counted(most, 'job')} at once, and {_UNTIL_IT_ENDS}"
            return _lost(view, f"a place under {what}", jobs) or Obstacle("queued", message, _holders(view, jobs))
    if free := next((each for each in slots if each.has_room), None):
        return Obstacle("queued", f"{queue}, and the runner on {free.runner['name']} has room for it")
    who = f"the runner on {slots[0].runner['name']} is" if len(slots) == 1 else f"all its {len(slots):,} runners are"
    jobs = [job for each in slots for job in each.jobs]
    return Obstacle("queued", f"{queue}: {who} busy with {counted(len(jobs), 'job')}", _holders(view, jobs))


def pool_obstacle(view: View, runners: Runners, name: str, pool: PoolReport) -> Obstacle:
    """For a partition that is ready, and waits for a slot."""
    workload, taken = runners.workload, len(pool["holders"])
    message = (
        f"waiting for a slot of the pool {pool['name']}: {taken:,} of {counted(pool['slots'], 'slot')} taken, "
        f"{counted(sum(pool['queued'].values()), 'run')} queued"
    )
    if taken < pool["slots"] and workload.is_full(name):
        jobs = [job for each in workload.slots_for(name) for job in each.jobs]
        return Obstacle("held", f"{message}; it gets one once a runner has room", _holders(view, jobs))
    holders = [
        Holder(
            trigger=each["trigger"],
            run_id=id,
            partition_key=each["partition_key"],
            since=each["since"],
            runner=workload.jobs[id].runner["name"] if id in workload.jobs else None,
        )
        for each in pool["holders"]
        if (id := each["run_id"])
    ]
    jobs = [workload.jobs[each["run_id"]] for each in holders if each["runner"]]
    return _lost(view, f"a slot of the pool {pool['name']}", jobs) or Obstacle("held", message, holders[:_LISTED])


def _in_pool(view: View, workload: Workload, pool: str) -> list[Job]:
    applied, present = view.catalogue.triggers, view.catalogue.current_name
    return [
        job for job in workload.jobs.values() if (of := applied.get(present(job.run["trigger"]))) and of["pool"] == pool
    ]


def _lost(view: View, what: str, jobs: Iterable[Job]) -> Obstacle | None:
    if not (lost := [job for job in jobs if job.runner["state"] == "lost"]):
        return None
    runner = lost[0].runner
    when = f"from {runner['leased_until']}" if runner["leased_until"] else "at once"
    message = (
        f"the runner on {runner['name']} has {what}, and has been lost since {runner['last_heard_at']}; "
        f"another may take over {when}"
    )
    return Obstacle("runner_lost", message, _holders(view, lost))


def _holders(view: View, jobs: Iterable[Job]) -> list[Holder]:
    """Those that have been at it for longest."""
    return [
        {**job.run, "trigger": view.catalogue.current_name(job.run["trigger"]), "runner": job.runner["name"]}
        for job in sorted(jobs, key=lambda job: job.run["since"])[:_LISTED]
    ]
