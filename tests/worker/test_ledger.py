"""The ledger on real Kafka: history, marks and doubts, with workers that stop, die or are resharded."""

import signal
import subprocess
import sys
from itertools import count

import pytest

from streamer.engine.catalogue import shard_of
from streamer.errors import KafkaTrouble
from streamer.kafka.transactions import Transactor
from streamer.messages import keys
from streamer.worker import ledger_reading, routing
from streamer.worker.metrics import Metrics
from streamer.worker.resharding.procedure import reshard
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.ledgers import define, fired, mark, standings, stored
from tests.support.resharding import QUICK_SESSIONS, route_without_evaluating
from tests.support.workers import worker_here

PAIR = {"when": "a & b", "partition_by": "identity"}
KEYS = [f"k{number}" for number in range(3_500)]


def on_shard(deployment, shard, name):
    return next(each for number in count() if shard_of(each := f"{name}_{number}", deployment.shards) == shard)


def until_killed(deployment, word, times, moment):
    """A worker that dies `moment` ("in" or "after") the transaction that writes this word for the nth time."""
    command = [sys.executable, "-m", "tests.support.dying", word, str(times), moment]
    worker = ["worker", "--name", "one", "--metrics-port", "0"]
    done = subprocess.run(
        [*command, *worker], env=deployment.environment(QUICK_SESSIONS), capture_output=True, timeout=PATIENCE_SECONDS
    )
    assert done.returncode == -signal.SIGKILL, done.stderr


def test_a_new_trigger_takes_events_and_marks_as_history_while_others_fire(deployment, monkeypatch):
    sizes, commit, read_slice, is_down = [], Transactor.commit, ledger_reading.LedgerReading._read_slice, True

    def measuring(transactor, records, *arguments):
        sizes.append(sum(record[0] == deployment.names.ledger for record in records))
        commit(transactor, records, *arguments)

    def failing(*arguments):
        if is_down:
            raise KafkaTrouble("A broker is down.")
        return read_slice(*arguments)

    monkeypatch.setattr(Transactor, "commit", measuring)
    monkeypatch.setattr(ledger_reading.LedgerReading, "_read_slice", failing)
    monkeypatch.setattr(routing, "_ROUND_FACTS", 1_000)
    define(deployment, {"other": {"when": "c"}})
    with worker_here(deployment, metrics := Metrics()):

        def is_taking():
            return metrics.registry.get_sample_value("streamer_trigger_taking_history", {"trigger": "pair"})

        deployment.publish("a", partition_key="published")
        mark(deployment, "a", KEYS)
        define(deployment, {"other": {"when": "c"}, "pair": PAIR})
        for key in ("published", "k0", "k999", "unknown"):
            deployment.publish("b", partition_key=key)
        deployment.publish("c")
        assert fired(deployment, 1) == [("other", None)]
        assert is_taking() == 1

        is_down = False
        assert fired(deployment, 4)[1:] == [("pair", "k0"), ("pair", "k999"), ("pair", "published")]
        assert is_taking() == 0
    assert max(sizes) in (1_000, 1_001)


def test_marks_history_and_settled_blocks_outlast_a_restart_and_a_reshard(deployment):
    days = [f"2020-01-{day:02}" for day in range(1, 32)]
    week = {"when": "a", "partition_by": "start_of_day", "inputs": {"a": {"offsets": {"from": -6, "to": 0}}}}
    weeks = {on_shard(deployment, shard, "week"): week for shard in range(deployment.shards)}
    pairs = {on_shard(deployment, shard, "pair"): PAIR for shard in range(deployment.shards)}
    define(deployment, {})
    with worker_here(deployment):
        mark(deployment, "a", days[:20])
        mark(deployment, "a", days[20:30], "skip")
        define(deployment, weeks | pairs)

        def packed():
            held = stored(deployment, deployment.names.partitions)
            return {key.split("/")[1] for key in held if key.startswith(f"{keys.SETTLED}/")}

        wait_for(lambda: packed() >= pairs.keys(), "the history to be packed")
    define(deployment, weeks | pairs | {"late": week})
    deployment.publish("c")
    route_without_evaluating(deployment, "c", 1)  # So the new trigger asks for its history within the reshard.
    reshard(deployment.connection, 2, PATIENCE_SECONDS, print)
    deployment.shards = 2
    with worker_here(deployment):
        deployment.publish("a", partition_key=days[30])
        deployment.publish("a", partition_key=days[0])  # It is in seven windows, of which only the last is whole.
        deployment.publish("b", partition_key=days[10])

        expected = [(name, day) for name in [*weeks, "late"] for day in (days[6], days[30])]
        assert fired(deployment, 11) == sorted(expected + [(name, days[10]) for name in pairs])
    assert deployment.messages(deployment.names.dead_letters) == []


def test_a_renamed_trigger_is_measured_under_its_new_name(deployment):
    define(deployment, {"old": {"when": "a & b"}})
    with worker_here(deployment, metrics := Metrics()):
        deployment.publish("a")
        define(deployment, {"new": {"when": "a & b", "formerly": "old"}})
        deployment.publish("b")
        deployment.report(deployment.runs(1)[0], "failed")
        deployment.settle()
        samples = [each for family in metrics.collect() for each in family.samples if "trigger" in each.labels]

    assert {each.name for each in samples if each.labels["trigger"] == "old"} == {"streamer_trigger_events_total"}
    assert {each.name for each in samples if each.labels["trigger"] == "new" and each.value} == {
        "streamer_trigger_events_total",
        "streamer_runs_total",
        "streamer_run_statuses_total",
        "streamer_failing_partitions",
    }


@pytest.mark.thorough
@pytest.mark.parametrize("moment", ["in", "after"])
@pytest.mark.parametrize("word", ["recall", "recalled"])
def test_history_is_whole_though_workers_are_killed_while_it_is_taken(deployment, word, moment):
    define(deployment, {})
    with worker_here(deployment):
        mark(deployment, "a", KEYS)
    define(deployment, {"pair": PAIR})
    for key in (*KEYS[::100], "unknown"):
        deployment.publish("b", partition_key=key)
    until_killed(deployment, word, 2, moment)
    until_killed(deployment, word, 1, moment)
    assert deployment.runs() == []

    with worker_here(deployment):
        assert fired(deployment, len(KEYS[::100])) == [("pair", key) for key in sorted(KEYS[::100])]
        deployment.produce(deployment.names.events, *(f'{{"asset": "b", "partition_key": "{key}"}}' for key in KEYS))
        assert len(set(fired(deployment, len(KEYS) + len(KEYS[::100])))) == len(KEYS)
    assert deployment.messages(deployment.names.dead_letters) == []


@pytest.mark.parametrize(
    ("word", "moment"),
    [
        ("doubt", "after"),
        *(
            pytest.param(*each, marks=pytest.mark.thorough)
            for each in [("doubt", "in"), ("routed-doubt", "in"), ("routed-doubt", "after")]
        ),
    ],
)
def test_a_doubt_crosses_shards_though_the_worker_is_killed_on_its_way(deployment, word, moment):
    maker, reader = on_shard(deployment, 0, "maker"), on_shard(deployment, 1, "reader")
    triggers = {
        maker: {"when": "c", "partition_by": "identity", "outlets": ["a"]},
        reader: {"when": "a", "partition_by": "identity", "wait_for_upstream": True},
    }
    define(deployment, triggers)
    with worker_here(deployment):
        deployment.publish("c", partition_key="k")
        (first,) = deployment.runs(1)
        deployment.publish("c", partition_key="k")
        second = deployment.runs(2)[1]
        deployment.report(first, "succeeded")  # The reader now waits only for the correction to end.
        deployment.settle()
    deployment.report(second, "failed")
    until_killed(deployment, word, 1, moment)

    with worker_here(deployment):
        wait_for(lambda: standings(deployment, "a") == {"k": "in_doubt"}, "the doubt")
        for _ in range(3):  # Each note of `wait_for_upstream` goes round once.
            assert fired(deployment, 2) == [(maker, "k")] * 2
        deployment.publish("c", partition_key="k")
        deployment.report(deployment.runs(3)[2], "succeeded")

        assert fired(deployment, 4) == [(maker, "k")] * 3 + [(reader, "k")]
        assert standings(deployment, "a") == {"k": "present"}
