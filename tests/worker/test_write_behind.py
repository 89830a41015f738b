"""State that is written behind the runs. The fault harness kills real workers under a real load."""

import math
import random
from contextlib import contextmanager

import pytest
from confluent_kafka import TopicPartition

from streamer.control.commands import send_commands
from streamer.kafka.restoring import high_watermarks, read_state
from streamer.messages import keys
from streamer.messages.control import new_command
from streamer.query.view import View
from streamer.worker import write_behind
from streamer.worker.evaluating import Evaluating
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.workers import worker_here

DEFINITIONS = {
    "assets": ["a", "b"],
    "triggers": {"both": {"when": "a & b", "partition_by": "identity"}, "each": {"when": "a"}},
}


@contextmanager
def busy_worker(deployment, *, dies=False, behind_seconds=math.inf):
    """It takes any load for a steady one, and has stored the definitions."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(write_behind, "STEADY_SECONDS", -1)
        patch.setattr(write_behind, "BEHIND_SECONDS", behind_seconds)
        if dies:
            patch.setattr(Evaluating, "finish", lambda self: None)
        with worker_here(deployment):
            deployment.settle()
            yield


def shards_behind(deployment):
    partitions = [(deployment.names.conditions, shard) for shard in range(deployment.shards)]
    states = read_state(deployment.connection, partitions, lambda remaining: None)
    return [shard for shard, stored in states.items() if keys.EMITTED in stored]


def stored_runs(deployment, trigger):
    with View(deployment.connection) as view:
        return view.status(trigger)["runs"]


def die_with_state_behind(deployment):
    """Partition 1 has fired, and partition 2 waits for b."""
    deployment.shards = 1
    deployment.apply(DEFINITIONS)
    with busy_worker(deployment, dies=True):
        for asset, key in (("a", "1"), ("b", "1"), ("a", "2")):
            deployment.publish(asset, partition_key=key)
        deployment.runs(3)
    assert (stored_runs(deployment, "each"), shards_behind(deployment)) == (0, [0])


def fired(deployment, trigger):
    return [(run.partition_key, int(run.run_id.rpartition("-")[2])) for run in deployment.runs_of(trigger)]


def test_the_next_worker_replays_and_neither_loses_nor_doubles_a_run(deployment, registry):
    die_with_state_behind(deployment)
    deployment.publish("b", partition_key="2")

    worker = deployment.worker(name="two")

    assert fired(deployment, "both") == [("1", 1), ("2", 2)]
    assert fired(deployment, "each") == [(None, 1), (None, 2)]
    assert "Shard 0 has replayed the signals of 3 runs." in worker.log.read_text()
    assert (stored_runs(deployment, "each"), shards_behind(deployment)) == (2, [])


def test_timers_notices_and_a_pause_come_out_the_same_through_many_deaths(deployment):
    triggers = {
        "both": {"when": "a & b", "partition_by": "identity"},
        "settled": {"when": "a", "partition_by": "identity", "debounce": "20ms"},
        "hourly": {"when": "a", "partition_by": "start_of_hour"},
    }
    deployment.apply({"assets": ["a", "b"], "triggers": triggers})
    rng, names = random.Random(1), [f"k{number}" for number in range(24)]
    events = rng.sample([(asset, key) for asset in "ab" for key in names], 48)
    for life, action in enumerate(("resume", "pause", "resume")):
        with busy_worker(deployment, dies=True):
            assert send_commands(deployment.connection, [new_command(action, "both")], PATIENCE_SECONDS)
            for asset, key in events[16 * life : 16 * (life + 1)]:
                deployment.publish(asset, partition_key=key)
            so_far = sum(asset == "a" for asset, _ in events[: 16 * (life + 1)])
            deployment.notices(so_far)
            wait_for(lambda so_far=so_far: sum(run.trigger == "settled" for run in deployment.runs()) >= so_far)
        assert shards_behind(deployment)

    with worker_here(deployment):
        for trigger in ("both", "settled"):
            runs = fired(deployment, trigger)
            assert sorted(key for key, _ in runs) == sorted(names)
            assert [number for _, number in runs] == list(range(1, 25))
    assert sorted(notice.partition_key for notice in deployment.notices()) == sorted(names)


def test_the_state_follows_by_itself(deployment):
    deployment.apply(DEFINITIONS)
    with busy_worker(deployment, behind_seconds=0.5):
        deployment.publish("a")
        wait_for(lambda: stored_runs(deployment, "each") == 1 and not shards_behind(deployment), "a checkpoint")


def test_a_clean_stop_leaves_nothing_to_replay(deployment):
    deployment.apply(DEFINITIONS)
    with busy_worker(deployment):
        deployment.publish("a")
        deployment.runs(1)
        assert shards_behind(deployment)
    assert (stored_runs(deployment, "each"), shards_behind(deployment)) == (1, [])


def test_a_shard_is_handed_over_with_nothing_to_replay(deployment):
    triggers = {f"t{number}": {"when": "a"} for number in range(12)}
    deployment.apply({"assets": ["a"], "triggers": triggers})
    with busy_worker(deployment):
        deployment.publish("a")
        deployment.runs(12)
        assert shards_behind(deployment) == [0, 1, 2]
        other = deployment.worker(name="two")
        wait_for(lambda: "owns shards" in other.log.read_text(), "the other worker to own a shard")
        deployment.settle()
    assert "replayed" not in other.log.read_text()
    assert len(deployment.runs()) == 12


def replay_as_another_release(deployment):
    """It had given one of the runs another key."""
    topic = deployment.names.conditions
    emitted = keys.EMITTED.decode([each for each in deployment.messages(topic) if each.key() == b"emitted"][-1].value())
    deployment.produce(topic, keys.encode(keys.EMITTED, emitted | {"checksum": 1}), key=keys.EMITTED)


def delete_the_signals(deployment):
    signals = (deployment.names.signals, 0)
    end = high_watermarks(deployment.connection, [signals])[signals]
    admin = deployment.connection.admin()
    for outcome in admin.delete_records([TopicPartition(*signals, end)]).values():
        outcome.result()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (replay_as_another_release, "does not give the 3 runs that it had written"),
        (delete_the_signals, ".signals [0] (the end of what the last worker left to replay) was deleted"),
    ],
)
def test_a_replay_that_differs_is_refused_and_once_accepted_reuses_no_id(deployment, spoil, cause):
    die_with_state_behind(deployment)
    spoil(deployment)

    refusing = deployment.worker()
    assert refusing.wait(PATIENCE_SECONDS) == 1
    assert cause in " ".join(refusing.log.read_text().split())
    deployment.worker("--accept-data-loss")
    deployment.publish("a")

    numbers = [number for _, number in fired(deployment, "each")]
    assert len(set(numbers)) == len(numbers) == 3
    assert not shards_behind(deployment)
