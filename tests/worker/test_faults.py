"""Faults that workers once got wrong. tests/chaos has the harness that looks for more."""

import threading
import time
from contextlib import closing, suppress

import pytest
from confluent_kafka import ConsumerGroupState, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from streamer.engine.catalogue import shard_of
from streamer.kafka import connection, transactions
from streamer.kafka.reading import Offsets
from streamer.kafka.restoring import high_watermarks
from streamer.messages.formats import EVENT
from streamer.worker import metrics
from streamer.worker.membership import ShardMembership
from streamer.worker.roster import end_transaction_of
from streamer.worker.worker import Worker
from tests.support.deployment import wait_for

EACH = {"assets": ["a"], "triggers": {"each": {"when": "a"}}}


def open_transaction(deployment, id, topic, value, partition=0):
    producer = deployment.connection.producer({"transaction.timeout.ms": 600_000}, {"transactional.id": id})
    producer.list_topics(topic, timeout=30)
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(topic, value, partition=partition)
    assert producer.flush(30) == 0
    return producer


def configure(deployment, topic, name, value):
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ConfigResource.Type.TOPIC, topic, incremental_configs=[entry])
    admin = deployment.connection.admin()
    admin.incremental_alter_configs([resource])[resource].result()


@pytest.fixture
def health(deployment, monkeypatch):
    """The metrics of a worker in this process, which counts as stuck sooner than usual."""
    monkeypatch.setattr(metrics, "STUCK_SECONDS", 8)
    deployment.apply(EACH)
    stop, health = threading.Event(), metrics.Metrics()
    thread = threading.Thread(target=Worker(deployment.connection, "one", stop, health).run)
    thread.start()
    try:
        deployment.settle()
        yield health
    finally:
        stop.set()
        thread.join()


def test_an_event_hidden_by_another_producers_transaction_is_not_judged_late(deployment):
    deployment.apply({"assets": ["a", "b"], "triggers": {"both": {"when": "a & b", "deadline": {"after": "2s"}}}})
    deployment.worker()
    deployment.settle()
    events = deployment.names.events
    holder = deployment.connection.producer(required={"transactional.id": f"{deployment.prefix}.holder"})
    holder.list_topics(events, timeout=30)
    holder.init_transactions(30)
    deployment.publish("a", id="a")
    holder.begin_transaction()
    holder.produce(events, EVENT.encode({"asset": "b", "id": "aborted"}))
    assert holder.flush(30) == 0
    deployment.publish("b", id="b")

    time.sleep(4)  # The transaction stays open past the deadline.
    holder.abort_transaction(30)
    deployment.settle()

    (run,) = deployment.runs()
    assert [event.id for event in run.events] == ["a", "b"]
    appended = [message.timestamp()[1] for message in deployment.messages(events)]
    assert [round(event.arrived_at.timestamp() * 1000) for event in run.events] == appended
    assert deployment.notices() == []


def test_a_worker_that_restores_and_fails_in_a_loop_is_unhealthy(deployment, health):
    def publish_until_refused():
        deployment.publish("a", extra=f'{{"noise": "{deployment.prefix}{time.time_ns()}"}}')
        return health.registry.get_sample_value("streamer_transaction_aborts_total", {"stage": "evaluate"})

    configure(deployment, deployment.names.triggers, "max.message.bytes", "100")
    wait_for(publish_until_refused, "a commit to fail")
    assert wait_for(health.stuck_stages, "the worker to be unhealthy", 30)

    configure(deployment, deployment.names.triggers, "max.message.bytes", "1000000")
    wait_for(lambda: not health.stuck_stages(), "the worker to be healthy again")


def test_one_stuck_shard_makes_its_worker_unhealthy(deployment, health):
    holder = open_transaction(deployment, f"{deployment.prefix}.holder", deployment.names.signals, b"", partition=1)
    wait_for(lambda: health.stuck_stages() == ["shard 1"], "shard 1 alone to be stuck", 30)

    holder.abort_transaction(30)
    wait_for(lambda: not health.stuck_stages(), "the worker to be healthy again")


def test_a_dead_workers_transaction_is_ended_even_if_it_touched_no_state(deployment):
    deployment.apply(EACH)
    survivor, victim = deployment.worker(), deployment.worker(name="two")
    for worker in (survivor, victim):
        wait_for(lambda worker=worker: "owns shards" in worker.log.read_text(), "both workers to own shards")
    deployment.settle()
    victim.kill()
    runs = (deployment.names.triggers, 0)
    left_open = open_transaction(deployment, f"{deployment.prefix}.evaluate.two", runs[0], b"")

    with closing(Offsets(deployment.connection)) as offsets:
        assert offsets.ends([runs])[runs] == 0
        wait_for(lambda: offsets.ends([runs])[runs] > 0, "readers to get past the transaction", 40)
    del left_open


def test_accepting_lost_signals_restores_the_definitions_that_went_with_them(deployment):
    def named(*names):
        return {"assets": ["a"], "triggers": {name: {"when": "a"} for name in names}}

    old, new = [name for name in map("t{}".format, range(50)) if shard_of(name, deployment.shards) == 1][:2]
    signals = (deployment.names.signals, 1)
    deployment.apply(named(old))
    worker = deployment.worker()
    deployment.settle()
    # This keeps the shard from reading what is routed next.
    holder = open_transaction(deployment, f"{deployment.prefix}.holder", signals[0], b"", partition=1)
    deployment.apply(named(new), "--prune")
    wait_for(lambda: "revision 2" in worker.log.read_text(), "the change to be read")
    read_at = high_watermarks(deployment.connection, [signals])[signals]
    wait_for(lambda: high_watermarks(deployment.connection, [signals])[signals] > read_at + 4, "it to be routed")
    worker.terminate()
    worker.wait()
    holder.abort_transaction(30)
    admin = deployment.connection.admin()
    end = high_watermarks(deployment.connection, [signals])[signals]
    for outcome in admin.delete_records([TopicPartition(*signals, end)]).values():
        outcome.result()

    refusing = deployment.worker()
    assert refusing.wait(60) == 1
    assert "--accept-data-loss" in refusing.log.read_text()
    deployment.worker("--accept-data-loss")
    deployment.settle()
    deployment.publish("a")
    deployment.settle()

    assert [run.trigger for run in deployment.runs()] == [new]


def test_a_worker_can_leave_while_an_assignment_waits_for_it(deployment):
    deployment.create_topics()
    admin, group = deployment.connection.admin(), deployment.names.worker_group
    membership = ShardMembership(deployment.connection, "leaver", lambda shards: None, lambda shards: None)

    def described():
        return admin.describe_consumer_groups([group])[group].result()

    def is_assigned():
        with suppress(KafkaException):
            return described().state == ConsumerGroupState.STABLE

    wait_for(is_assigned, "the group to assign the shards")
    membership.close()

    assert described().members == []


def test_a_worker_goes_on_after_sending_offsets_hangs(deployment, health, monkeypatch):
    """The harness met this when the group's coordinator died. It is too rare to wait for."""
    has_hung, test_is_over = threading.Event(), threading.Event()

    class HangsOnce(Producer):
        def send_offsets_to_transaction(self, *arguments):
            if not has_hung.is_set():
                has_hung.set()
                test_is_over.wait()
            super().send_offsets_to_transaction(*arguments)

    monkeypatch.setattr(connection, "Producer", HangsOnce)
    monkeypatch.setattr(transactions, "_HUNG_SECONDS", 3)
    # Fenced, the worker makes a new producer.
    end_transaction_of(deployment.connection, f"{deployment.prefix}.evaluate.one")
    deployment.publish("a", id="only")
    try:
        deployment.runs(1)
        deployment.settle()
    finally:
        test_is_over.set()

    assert has_hung.is_set()
    assert [run.events[0].id for run in deployment.runs()] == ["only"]


def test_a_commit_that_a_rebalance_overtakes_costs_no_restore(deployment, health, monkeypatch, caplog):
    admin, group = deployment.connection.admin(), deployment.names.worker_group
    is_armed, is_committing, has_rebalanced = threading.Event(), threading.Event(), threading.Event()

    class Overtaken(Producer):
        def send_offsets_to_transaction(self, *arguments):
            if is_armed.is_set():
                is_committing.set()
                has_rebalanced.wait(60)
            super().send_offsets_to_transaction(*arguments)

    def has_two_members():
        described = admin.describe_consumer_groups([group])[group].result()
        return described.state == ConsumerGroupState.STABLE and len(described.members) == 2

    monkeypatch.setattr(connection, "Producer", Overtaken)
    end_transaction_of(deployment.connection, f"{deployment.prefix}.evaluate.one")
    deployment.settle()
    caplog.clear()
    is_armed.set()
    deployment.publish("a", id="only")
    assert is_committing.wait(60)
    # A member that wants another topic starts a new generation, and takes no shard.
    settings = {"group.id": group, "partition.assignment.strategy": "cooperative-sticky"}
    with closing(deployment.connection.consumer(required=settings)) as bystander, caplog.at_level("INFO"):
        aborts = health.registry.get_sample_value("streamer_transaction_aborts_total", {"stage": "evaluate"})
        bystander.subscribe([deployment.names.notices])
        wait_for(has_two_members, "the rebalance")
        has_rebalanced.set()
        deployment.settle()

        assert health.registry.get_sample_value("streamer_transaction_aborts_total", {"stage": "evaluate"}) > aborts
        assert "owns shards" not in caplog.text
    assert [run.events[0].id for run in deployment.runs()] == ["only"]
