"""What an operator does to a deployment under load. Each takes the rig and a seeded `Random`."""

from signal import SIGKILL

from tests.chaos.rig import Stalled
from tests.chaos.topics import SIGNALS, now
from tests.chaos.worker_faults import strike_any
from tests.chaos.workload import SHARD_COUNTS, kind_of

_RERUNS = 4


def rerun(rig, random):
    """Not a fault, but part of the work. If the command fails, each of its runs may or may not be repeated."""
    recent = [run for run in rig.watcher.runs[-500:] if not run.rerun_of and run.run_id not in rig.reruns]
    recent = [run for run in recent if kind_of(run.trigger) != "maker"]  # Their scripts count on their latest run.
    pooled = [run for run in recent if kind_of(run.trigger) == "pooled"]
    ids = {run.run_id for run in [*random.sample(recent, min(_RERUNS, len(recent))), *pooled[-1:]]}
    if ids:
        rig.reruns |= dict.fromkeys(ids, rig.finish(rig.command("runs", "rerun", *ids, "--wait", 0, log="rerun")))


def reshard(rig, random):
    return _kill_and_reshard(rig, random.choice([each for each in SHARD_COUNTS if each != rig.fleet.shards]))


def reshard_to_one(rig, random):
    """To the default, where two of the three workers stand by. The plan has some faults follow before `reshard`."""
    return _kill_and_reshard(rig, 1)


def _kill_and_reshard(rig, shards):
    """The workers are killed while a trigger lags, and the command must take over from there. It hits if one did."""
    has_lagged = bool(strike_any(rig, SIGKILL, "evaluate", "lagging", rig.load.spread_everywhere))
    rig.fleet.close()
    return _reshard(rig, shards) == shards and has_lagged


def kill_reshard(rig, random):
    """In one of its transactions after the first. The second attempt may ask for any number, the old one too."""
    strike_any(rig, "WAIT", "evaluate", "lagging", rig.load.spread_everywhere)
    rig.stop(*rig.fleet.workers)
    shards = random.choice([each for each in SHARD_COUNTS if each != rig.fleet.shards])
    order = f"SIGKILL reshard before-commit-{random.randint(2, 8)}"
    rig.finish(first := rig.command("reshard", "--shards", shards, log="reshard", order=order))
    hit = first.exit_code == -SIGKILL
    if hit and random.random() < 0.5:
        rig.fleet.workers[0].start()  # Too early: it must wait.
    _reshard(rig, random.choice(SHARD_COUNTS))
    return hit


def _reshard(rig, shards):
    arguments = ("reshard", "--shards", shards, "--wait", 40)
    is_done = rig.finish(process := rig.command(*arguments, log="reshard"))
    # These brokers expire an idle id after 15 s, not 7 days, and the wait for killed workers can take as long.
    if not is_done and "not currently assigned to its transactional id" in process.output():
        is_done = rig.finish(process := rig.command(*arguments, log="reshard"))
    if not is_done:
        raise Stalled(f"reshard failed: {process.output()[-1000:]}", is_healthy=False)
    rig.fleet.shards = rig.wait(lambda: len(rig.cluster.partitions(SIGNALS)), "the signals' topic")
    return rig.fleet.shards


def upgrade(rig, random):
    """In the manual's order: the workers one at a time, then `apply`, then the runners one at a time.

    The plan puts it first, and the rig then starts on an earlier release. It hits if that had fired runs.
    """
    rig.wait(lambda: len(rig.watcher.runs) >= 200, "the earlier release to do some work")
    if "pooled" in rig.load.kinds:
        rig.wait(lambda: any(job.trigger.startswith("pooled") for job in rig.runners.jobs()), "a pooled job")
    hit = all(worker.source == rig.old_source for worker in rig.fleet.workers)
    for worker in random.sample(rig.fleet.workers, len(rig.fleet.workers)):
        rig.stop(worker)
        worker.source = rig.source
        since = now()
        worker.start()
        rig.wait(lambda: worker.is_ready() and worker.commits(since), "the new worker to commit")  # noqa: B023
    # Until then every new trigger waits for history, and the checker allows that only for the newcomers.
    rig.wait(lambda: rig.fleet.count_logged("The ledger is filled."), "the ledger to be filled")
    rig.use_current_release()
    return hit
