"""Pools and wait_for_upstream, with their triggers on different shards of two workers, one of which is killed."""

from itertools import count

from streamer import times
from streamer.engine.catalogue import shard_of
from streamer.messages.control import new_status
from streamer.messages.formats import RUN_STATUS
from streamer.query.view import View
from tests.support.deployment import wait_for


def one_on_each_shard(deployment):
    names = (f"t{number}" for number in count())
    return [next(name for name in names if shard_of(name, deployment.shards) == shard) for shard in range(3)]


def two_workers(deployment):
    """The one that routes comes first."""
    workers = [deployment.worker(name=name) for name in ("one", "two")]
    wait_for(lambda: all("owns shards" in each.log.read_text() for each in workers), "both workers to own shards")
    deployment.settle()
    routed = [each.log.read_text().count("This worker routes") for each in workers]
    return workers if routed[0] >= routed[1] else workers[::-1]


def succeed(deployment, run):
    for outlet in run.outlets:
        deployment.publish(outlet, id=run.run_id, partition_key=run.partition_key)
    status, topic = new_status(run.run_id, run.trigger, "succeeded", times.now()), deployment.names.control
    deployment.produce(topic, deployment.connection.wire.encode(topic, RUN_STATUS, status))


def test_a_pool_is_never_exceeded_and_leaks_no_slot_when_the_router_is_killed(deployment, registry):
    names, keys = one_on_each_shard(deployment), list("12345")
    triggers = {name: {"when": "a", "partition_by": "identity", "pool": "warehouse"} for name in names}
    deployment.apply({"assets": ["a"], "pools": {"warehouse": 2}, "triggers": triggers})
    router, _ = two_workers(deployment)
    for key in keys:
        deployment.publish("a", partition_key=key)
    first = deployment.runs(2)
    deployment.settle()

    (shown,) = deployment.json("explain", names[0])
    assert {each["run_id"] for each in shown["pool"]["holders"]} == {run.run_id for run in first}
    assert sum(shown["pool"]["queued"].values()) == 13
    assert f"2 of 2 slots taken, by {names[0][0]}" in deployment.cli("explain", names[0]).stdout

    finished = set()
    while len(finished) < 15:
        unfinished = [run for run in deployment.runs(min(len(finished) + 2, 15)) if run.run_id not in finished]
        assert len(unfinished) <= 2
        finished.add(unfinished[0].run_id)
        succeed(deployment, unfinished[0])
        if len(finished) == 5:
            router.kill()
    deployment.settle()

    assert sorted((run.trigger, run.partition_key) for run in deployment.runs()) == [
        (name, key) for name in sorted(names) for key in keys
    ]
    with View(deployment.connection) as view:
        wait_for(lambda: view.refresh() or not view.slots("warehouse"), "every slot to be free")


def test_a_corrected_diamond_fires_its_join_once_although_a_worker_dies(deployment):
    left, right, join = one_on_each_shard(deployment)
    daily = {"partition_by": "start_of_day"}
    triggers = {
        left: {"when": "a", "outlets": ["b"], **daily},
        right: {"when": "a", "outlets": ["c"], **daily},
        join: {"when": "a & b & c", "wait_for_upstream": True, **daily},
    }
    deployment.apply({"assets": ["a", "b", "c"], "triggers": triggers})
    _, other = two_workers(deployment)
    deployment.publish("a", partition_key="2026-04-01")
    for run in deployment.runs(2):
        succeed(deployment, run)
    deployment.runs(3)

    deployment.publish("a", partition_key="2026-04-01")  # It makes the join ready at once, too.
    first, second = (run for run in deployment.runs(5) if run.revision == 2)
    succeed(deployment, first)
    other.kill()
    deployment.settle()
    held = f"upstream is still at work: {second.trigger} [2026-04-01]"
    wait_for(lambda: deployment.json("explain", join, "--partition", "2026-04-01")[0]["summary"].endswith(held))
    succeed(deployment, second)
    deployment.runs(6)
    deployment.settle()

    assert [(run.revision, run.event_count) for run in deployment.runs() if run.trigger == join] == [(1, 3), (2, 3)]


def test_the_runs_of_a_batching_trigger_stay_in_one_kafka_partition(deployment):
    week = {"kind": "fan_out", "upstream_mapper": "start_of_week", "window": "week"}
    deployment.apply({"assets": ["a"], "triggers": {"t": {"when": "a", "partition_by": week, "max_partitions": 3}}})
    deployment.worker()
    deployment.publish("a", partition_key="2026-04-01")

    assert [len(run.partition_keys) for run in deployment.runs(3)] == [3, 3, 1]
    assert {message.key() for message in deployment.messages(deployment.names.triggers)} == {b"t"}
