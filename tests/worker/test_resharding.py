"""`streamer reshard`, which must change nothing but where the triggers live."""

import math
import os
import signal
import subprocess
import sys
from itertools import count, pairwise
from pathlib import Path

import pytest
from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import NewPartitions

from streamer import times
from streamer.control.applying import Request, apply
from streamer.definitions.loading import load_definitions
from streamer.errors import StreamerError
from streamer.kafka.shards import Resharding
from streamer.kafka.topics import Topics
from streamer.query.view import View
from streamer.worker import owned, write_behind
from streamer.worker.evaluating import Evaluating
from streamer.worker.resharding.procedure import reshard
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.freezing import freeze, thaw
from tests.support.resharding import QUICK_SESSIONS, Works, route_without_evaluating
from tests.support.workers import worker_here
from tests.web.server import Server

NAMES = [f"t{number}" for number in range(8)]
PAIRS = {"assets": ["a", "b"], "triggers": {name: {"when": "a & b", "partition_by": "identity"} for name in NAMES}}


def change(deployment, shards, patience=PATIENCE_SECONDS):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owned, "_IDLE_CHECKPOINT_SECONDS", 0)  # Or draining may wait for so long.
        done = reshard(deployment.connection, shards, patience, print)
    deployment.shards = shards
    return done


def killed(deployment, shards, point):
    """Whether it got as far as that point."""
    command = [sys.executable, "-m", "tests.support.resharding", str(point), "reshard", "--shards", str(shards)]
    env = os.environ | deployment.env | QUICK_SESSIONS
    code = subprocess.run(command, env=env, cwd=Path(__file__).parents[2], timeout=PATIENCE_SECONDS).returncode
    assert code in (0, -signal.SIGKILL)
    return code != 0


def set_up(deployment, definitions=PAIRS, **request):
    apply(
        deployment.connection, Request(definitions=load_definitions(definitions), shards=deployment.shards, **request)
    )


def leave_waiting(deployment):
    set_up(deployment)
    deployment.publish("a", partition_key="k")
    route_without_evaluating(deployment, "a", 1)


def assert_each_fires_once(deployment):
    deployment.publish("b", partition_key="k")
    deployment.runs(len(NAMES))  # A trigger that is new to its shard first waits for its history.
    deployment.settle()
    assert sorted((run.trigger, run.event_count) for run in deployment.runs()) == [(name, 2) for name in NAMES]


def waiting(deployment):
    with View(deployment.connection, partitions_of=None) as view:
        return {name: list(view.waiting(name)) for name in view.catalogue.triggers}


def logged(process, text):
    wait_for(lambda: text in process.log.read_text() or process.poll() is not None, text)
    assert text in process.log.read_text()


def test_all_that_waits_fires_once_after_going_up_and_down(deployment, registry):
    works = Works(deployment)
    works.begin()

    assert change(deployment, 5).moved_records > 0
    evaluated = waiting(deployment)
    assert evaluated["pair_0"] == list("2345")
    change(deployment, 2)
    assert waiting(deployment) == evaluated

    works.end()
    assert {message.value()[0] for message in deployment.messages(deployment.names.triggers)} == {0}  # the registry's


@pytest.mark.thorough
def test_workers_and_readers_wait_for_a_reshard_that_was_killed(deployment):
    leave_waiting(deployment)
    assert killed(deployment, 4, "after moving a shard")

    worker = deployment.worker()
    logged(worker, "finish it: streamer reshard --shards 4")
    with pytest.raises(Resharding, match="being changed to 4"):
        waiting(deployment)

    assert "had 3 shards, and now has 2" in deployment.cli("reshard", "--shards", 2).stdout  # A change of mind
    deployment.shards = 2
    assert_each_fires_once(deployment)


@pytest.mark.thorough
def test_runs_that_a_dead_worker_wrote_ahead_of_its_state_are_not_written_again(deployment):
    set_up(deployment)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(write_behind, "STEADY_SECONDS", -1)
        patch.setattr(write_behind, "BEHIND_SECONDS", math.inf)
        patch.setattr(Evaluating, "finish", lambda self: None)
        with worker_here(deployment):
            deployment.settle()
            for asset, key in (("a", "k"), ("a", "done"), ("b", "done")):
                deployment.publish(asset, partition_key=key)
            deployment.runs(len(NAMES))
    assert waiting(deployment) == {name: [] for name in NAMES}

    change(deployment, 2)

    assert waiting(deployment) == {name: ["k"] for name in NAMES}
    with worker_here(deployment):
        deployment.publish("b", partition_key="k")
        deployment.settle()
    fired = sorted((run.trigger, run.run_id[-1], run.partition_key) for run in deployment.runs())
    assert fired == [(name, *run) for name in NAMES for run in (("1", "done"), ("2", "k"))]


def test_it_is_refused_while_a_worker_runs(deployment):
    leave_waiting(deployment)
    with worker_here(deployment):
        deployment.settle()
        with pytest.raises(StreamerError, match=r"Stop the workers first\. These are running: one\."):
            change(deployment, 4, patience=0)
        assert change(deployment, 3, patience=0) == (3, 3, 0)
        assert Topics(deployment.connection).count(deployment.names.conditions) == 3
        assert_each_fires_once(deployment)


@pytest.mark.thorough
def test_before_any_worker_has_run_and_with_the_topics_settings_kept(deployment):
    set_up(deployment, topic_config={"retention.ms": "86400123"})
    deployment.publish("a", partition_key="k")
    before = Topics(deployment.connection).make_of(deployment.names.signals)

    change(deployment, 1)

    topics = Topics(deployment.connection)
    assert topics.make_of(deployment.names.signals) == before
    assert before[1]["retention.ms"] == "86400123"
    assert (topics.shards(), topics.count(deployment.names.triggers)) == (1, 3)
    with worker_here(deployment):
        assert_each_fires_once(deployment)


def test_without_a_deployment_it_says_so(deployment):
    with pytest.raises(StreamerError, match="Run `streamer apply` first"):
        change(deployment, 2)


@pytest.mark.thorough
def test_the_same_runs_come_without_a_reshard(deployment):
    works = Works(deployment)
    works.begin()
    works.end()


@pytest.mark.thorough
@pytest.mark.timeout(1800)
def test_killed_at_every_point_and_run_again(deployment):
    """Down from 3 and up again, each time with signals left to evaluate."""
    works = Works(deployment)
    works.begin()
    for point in count(1):
        were_killed = []
        for shards in (2, 3):
            works.route_one_more()
            were_killed.append(killed(deployment, shards, point))
            change(deployment, shards)
        if not any(were_killed):
            break
    assert point > 15
    works.end()


@pytest.mark.thorough
@pytest.mark.parametrize("shards", [1, 7])
@pytest.mark.parametrize("is_finished", [False, True], ids=["during", "after"])
def test_frozen_workers_that_wake_do_no_harm(deployment, shards, is_finished):
    leave_waiting(deployment)
    workers = [deployment.worker(name=name, env=QUICK_SESSIONS) for name in ("one", "two")]
    for worker in workers:
        logged(worker, "owns shards")
    deployment.settle()
    for worker in workers:
        freeze(worker.pid)

    assert killed(deployment, shards, "never" if is_finished else "after moving a shard") != is_finished
    for worker in workers:
        thaw(worker.pid)
    if not is_finished:
        for worker in workers:
            logged(worker, f"This worker waits. The number of shards is being changed to {shards}.")
        change(deployment, shards)

    deployment.shards = shards
    assert_each_fires_once(deployment)
    assert [worker.poll() for worker in workers] == [None, None]
    for worker in workers:  # Each must be able to do it all.
        freeze(worker.pid)
        deployment.settle()
        thaw(worker.pid)


@pytest.mark.thorough
def test_a_running_server_says_why_it_waits_and_then_follows_the_new_shards(deployment):
    leave_waiting(deployment)
    change(deployment, 2)
    server = Server(deployment)
    wait_for(lambda: server.api("/status")["as_of"], "the server to read the state")

    assert killed(deployment, 5, "after moving a shard")
    wait_for(lambda: "being changed to 5" in (server.api("/status")["message"] or ""), "the server to notice")
    assert "being changed to 5" in deployment.cli("explain", "t0", code=1).stderr
    assert server.column("/triggers", "waiting") == [1] * len(NAMES)

    change(deployment, 5)
    with worker_here(deployment):
        server.wait_until("live")
        assert server.column("/triggers", "waiting") == [1] * len(NAMES)
        assert_each_fires_once(deployment)
        wait_for(lambda: server.column("/triggers", "waiting") == [0] * len(NAMES), "the server to follow")


@pytest.mark.thorough
def test_apply_does_not_make_the_signals_that_a_reshard_has_deleted(deployment):
    leave_waiting(deployment)
    assert killed(deployment, 2, "after changing a topic")
    assert not Topics(deployment.connection).exists(deployment.names.signals)

    assert "being changed to 2" in deployment.apply(PAIRS, code=1).stderr

    change(deployment, 2)
    with worker_here(deployment):
        assert_each_fires_once(deployment)


@pytest.mark.thorough
def test_killed_while_the_state_topics_grow_it_leaves_workers_free_to_run(deployment):
    leave_waiting(deployment)
    assert killed(deployment, 5, "after changing a topic")
    with worker_here(deployment):
        deployment.settle()

    change(deployment, 5)
    with worker_here(deployment):
        assert_each_fires_once(deployment)


@pytest.mark.thorough
def test_it_mends_partitions_that_were_added_to_the_signals_by_hand(deployment):
    leave_waiting(deployment)
    admin, signals = deployment.connection.admin(), deployment.names.signals
    admin.create_partitions([NewPartitions(signals, 4)])[signals].result()
    wait_for(lambda: Topics(deployment.connection).shards() == 4)
    logged(deployment.worker(), "run: streamer reshard --shards 4")

    change(deployment, 4)
    with worker_here(deployment):
        assert_each_fires_once(deployment)


@pytest.mark.thorough
def test_lost_signals_stop_it_and_leave_the_workers_free_to_go_on(deployment):
    leave_waiting(deployment)
    admin = deployment.connection.admin()
    ends = [TopicPartition(deployment.names.signals, shard, OFFSET_END) for shard in range(3)]
    for outcome in admin.delete_records(ends).values():
        outcome.result()

    with pytest.raises(StreamerError, match="--accept-data-loss"):
        change(deployment, 2)

    deployment.worker("--accept-data-loss")
    deployment.publish("a", partition_key="k")
    assert_each_fires_once(deployment)


@pytest.mark.thorough
def test_a_schedule_neither_skips_nor_repeats_a_tick(deployment):
    every_second = {
        "schedule": {"kind": "interval", "every": "1s", "catchup": True, "start_date": times.iso(times.now())}
    }
    set_up(deployment, {"triggers": dict.fromkeys(NAMES, every_second)})
    for shards in (2, 5, 5):
        with worker_here(deployment):
            deployment.runs(len(deployment.runs()) + 2 * len(NAMES))
            deployment.settle()
        change(deployment, shards)

    for name in NAMES:
        ticks = sorted(run.logical_date for run in deployment.runs() if run.trigger == name)
        assert {(later - earlier).total_seconds() for earlier, later in pairwise(ticks)} == {1}
