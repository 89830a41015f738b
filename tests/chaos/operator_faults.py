"""What an operator does to a deployment under load. Each takes the rig and a seeded `Random`."""

from signal import SIGKILL

from tests.chaos.rig import Stalled
from tests.chaos.topics import SIGNALS, now
from tests.chaos.workload import SHARD_COUNTS, TRIGGERS

_RERUNS = 4


def rerun(rig, random):
    """Not a fault, but part of the work. If the command fails, each of its runs may or may not be repeated."""
    recent = [run for run in rig.watcher.runs[-500:] if not run.rerun_of and run.run_id not in rig.reruns]
    pooled = [run for run in recent if TRIGGERS[run.trigger] == "pooled"]
    ids = {run.run_id for run in [*random.sample(recent, min(_RERUNS, len(recent))), *pooled[-1:]]}
    if ids:
        rig.reruns |= dict.fromkeys(ids, rig.finish(rig.command("runs", "rerun", *ids, "--wait", 0, log="rerun")))


def reshard(rig, random):
    """The workers are killed, so the command must first replay their shards. It hits if the number has changed."""
    before = rig.fleet.shards
    rig.fleet.close()
    return _reshard(rig, random.choice([each for each in SHARD_COUNTS if each != before])) != before


def kill_reshard(rig, random):
    """In one of its transactions after the first. The second attempt may ask for any number, the old one too."""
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


def upgrade_from_first_release(rig, random):
    """In the manual's order: the workers one at a time, then `apply`, then runners. It hits if 0.1.0 had fired runs.

    The plan puts it first, and the rig then starts on 0.1.0.
    """
    rig.wait(lambda: len(rig.watcher.runs) >= 200, "0.1.0 to do some work")
    hit = all(worker.source == rig.first_release for worker in rig.fleet.workers)
    for worker in random.sample(rig.fleet.workers, len(rig.fleet.workers)):
        rig.stop(worker)
        worker.source = rig.source
        since = now()
        worker.start()
        rig.wait(lambda: worker.is_ready() and worker.commits(since), "the new worker to commit")  # noqa: B023
    rig.use_current_release()
    return hit
