"""A trigger that lags behind its shard, on real Kafka."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from streamer import times
from streamer.engine import shard
from streamer.engine.shard import Shard
from streamer.messages import keys
from streamer.messages.formats import EVENT
from streamer.query.view import STALE_AFTER, View
from streamer.worker import evaluating, owned
from streamer.worker.batch import Batch
from streamer.worker.evaluating import Evaluating
from streamer.worker.resharding.procedure import reshard
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.workers import worker_here

WINDOW = {"kind": "segment", "segments": [f"s{number}" for number in range(40)]}
FAN_OUT = {"kind": "fan_out", "upstream_mapper": "identity", "window": WINDOW, "downstream_mapper": "identity"}
TRIGGERS = {"big": {"when": "table", "partition_by": FAN_OUT}, "quiet": {"when": "ping"}}


@pytest.fixture(autouse=True)
def no_outage(monkeypatch):
    """A slow machine must not look like one, since no trigger lags then."""
    monkeypatch.setattr(shard, "OUTAGE", times.HOUR)


@contextmanager
def lagging(deployment):
    """A worker that gives no turns, and dies once `big` has taken one event of three, and `quiet` a later one."""
    deployment.shards = 1
    deployment.apply({"assets": ["table", "ping"], "triggers": TRIGGERS})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owned, "_SHARE_WEIGHT", 20)
        patch.setattr(Shard, "give_turn", lambda self, budget: None)
        patch.setattr(Evaluating, "finish", lambda self: None)
        with worker_here(deployment):
            for key in "abc":
                deployment.publish("table", partition_key=key)
            deployment.publish("ping")
            assert sorted(run.trigger for run in deployment.runs(41)) == ["big"] * 40 + ["quiet"]
            yield


def assert_each_ran_once(deployment):
    runs = [run for run in deployment.runs(121) if run.trigger == "big"]
    assert sorted(int(run.run_id.rpartition("-")[2]) for run in runs) == list(range(1, 121))
    fired = [(run.events[0].partition_key, run.partition_key) for run in runs]
    assert sorted(fired) == sorted((key, segment) for key in "abc" for segment in WINDOW["segments"])
    assert len(deployment.runs_of("quiet")) == 1


def test_readers_are_told_of_the_lag_and_the_next_worker_catches_up(deployment, registry, monkeypatch):
    with lagging(deployment), View(deployment.connection) as view:
        wait_for(lambda: view.refresh() or view.status("quiet")["runs"])
        behind, level = view.as_of("big"), view.as_of("quiet")
        assert view.as_of() == behind < level
        with monkeypatch.context() as patch:
            later = SimpleNamespace(**vars(times) | {"now": lambda: level + STALE_AFTER})
            patch.setattr("streamer.query.view.times", later)
            assert view.warning(behind).startswith("The trigger big is working through a burst, and is 2")

    deployment.worker(name="two")

    assert_each_ran_once(deployment)
    with View(deployment.connection) as view:
        assert view.as_of("big") == view.as_of("quiet")
    assert deployment.json("explain", "big")[0]["runs"] == 120


def test_a_neighbour_overtakes_events_that_each_take_longer_than_a_turn(deployment, monkeypatch):
    monkeypatch.setattr(owned, "_SHARE_WEIGHT", 20)
    monkeypatch.setattr(evaluating, "_TURN_WEIGHT", 30)
    written, add_outputs = [], Batch.add_outputs

    def noting(batch, journal, *others):  # Runs go to several partitions, which keep no order among them.
        written.extend(output["trigger"] for _, output in journal.outputs)
        add_outputs(batch, journal, *others)

    monkeypatch.setattr(Batch, "add_outputs", noting)
    deployment.shards = 1
    deployment.apply({"assets": ["table", "ping"], "triggers": TRIGGERS})
    events = [{"asset": "table", "partition_key": key} for key in "abc"]
    deployment.produce(deployment.names.events, *map(EVENT.encode, [*events, {"asset": "ping"}]))

    with worker_here(deployment):
        assert_each_ran_once(deployment)

    assert written.index("quiet") == 40


def test_a_reshard_lets_it_catch_up_first(deployment, monkeypatch):
    with lagging(deployment):
        pass
    monkeypatch.setattr(owned, "_IDLE_CHECKPOINT_SECONDS", 0)

    reshard(deployment.connection, 2, PATIENCE_SECONDS, print)

    deployment.shards = 2
    stored = {each.key(): each.value() for each in deployment.messages(deployment.names.partitions)}
    assert [value for key, value in stored.items() if key.decode().startswith(keys.DEFERRED)] == [None, None]
    assert len(deployment.runs()) == 121
    with worker_here(deployment):
        assert_each_ran_once(deployment)
