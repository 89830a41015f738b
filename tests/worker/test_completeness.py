"""Markers, completeness and failure outlets on real Kafka, with a Schema Registry and several event partitions."""

import json
from contextlib import closing

import pytest
from confluent_kafka.admin import NewPartitions

from streamer import InputError, Publisher, Steering
from streamer.control.replay import replay
from streamer.definitions.loading import load_definitions
from streamer.kafka.dead_letters import facts_of
from tests.deploy.scraping import metrics_port, total
from tests.support.deployment import PATIENCE_SECONDS, Deployment, wait_for
from tests.support.registry import fake_registry
from tests.support.terminal import Terminal

DAY = "2026-04-01"
PARTITIONS = 4


def hourly(asset, **more):
    return {"when": asset, "partition_by": "start_of_hour", "inputs": {asset: {"complete": True}}, **more}


DEFINITIONS = {
    "assets": ["clicks", "sessions", "spread", "by_hand", "keys", "failures", "lasting"],
    "triggers": {
        "sessionise": hourly("clicks", outlets=["sessions"], failure_outlets=["failures"]),
        "clean_up": {"when": "failures"},
        "gather": hourly("spread"),
        "manual": hourly("by_hand"),
        "last": hourly("lasting"),
    },
}


@pytest.fixture(scope="module")
def terminal(kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("completeness")
    with fake_registry() as registry, closing(Deployment(kafka.bootstrap_servers, folder, 1, registry.url)) as place:
        terminal = Terminal(place)
        terminal.apply(DEFINITIONS)
        admin, events = place.connection.admin(), place.names.events
        admin.create_partitions([NewPartitions(events, PARTITIONS)])[events].result()
        wait_for(lambda: len(admin.list_topics(events, PATIENCE_SECONDS).topics[events].partitions) == PARTITIONS)
        terminal.worker = place.worker()
        place.settle()
        yield terminal


@pytest.fixture
def place(terminal):
    return terminal.deployment


@pytest.fixture
def client(place):
    return Steering(place.connection.bootstrap_servers, prefix=place.prefix, schema_registry=place.schema_registry)


@pytest.fixture
def publisher(place):
    address, registry = place.connection.bootstrap_servers, place.schema_registry
    with Publisher(address, prefix=place.prefix, schema_registry=registry, source="stream") as publisher:
        yield publisher


def runs_of(place, trigger, count):
    return wait_for(lambda: (runs := place.runs_of(trigger))[count - 1 :] and runs)


def standings(client, asset):
    return [(row["from_partition"], row["standing"]) for row in client.partitions(asset)["ranges"]]


def test_a_publishers_hours_run_once_complete_and_a_failure_is_published(terminal, place, publisher, client):
    publisher.publish_many({"asset": "clicks", "partition_key": f"{DAY}T0{hour}"} for hour in (0, 0, 2, 3))
    publisher.complete("clicks", f"{DAY}T03:30")
    publisher.complete("undeclared", DAY)

    first, third = runs_of(place, "sessionise", 2)
    assert [(run.partition_key, run.event_count) for run in (first, third)] == [(f"{DAY}T00", 2), (f"{DAY}T02", 1)]
    assert wait_for(lambda: standings(client, "sessions")) == [(f"{DAY}T01", "skipped")]
    (details,) = terminal.json("assets", "details", "clicks")
    assert (details["complete_through"], details["completed_by"]) == (f"{DAY}T03:30:00+00:00", "stream")
    assert "not yet complete through" in terminal("explain", "sessionise").out
    (cause,) = [each for each in client.upstream("sessionise", f"{DAY}T03")["causes"] if each["asset"] == "clicks"]
    assert cause["repair"] == "streamer assets complete clicks --through TIME"
    assert len(terminal.json("assets", "events", "clicks", "--since", "1h")) == 4

    place.report(first, "failed", "no disk")
    place.report(first, "failed", "said twice")
    (cleaning,) = runs_of(place, "clean_up", 1)
    assert [each.extra["message"] for each in cleaning.events] == ["no disk"]
    assert len(terminal.json("assets", "events", "failures")) == 1


def test_a_replay_heeds_the_completeness_that_producers_sent(terminal, publisher):
    publisher.publish_many({"asset": "tried", "partition_key": f"{DAY}T0{hour}"} for hour in (0, 1))
    publisher.complete("tried", f"{DAY}T01")
    proposed = {"project": "trial", "assets": ["tried"], "triggers": {"trial": hourly("tried")}}

    comparison = replay(terminal.deployment.connection, load_definitions(proposed), None, None)

    assert [(run["change"], run["partition_key"]) for run in comparison.differences] == [("added", f"{DAY}T00")]


def test_completeness_follows_the_events_on_every_partition(place):
    producer, hours = place.connection.producer({"linger.ms": 0}), [f"{DAY}T{hour:02}" for hour in range(24)]
    for hour, following in zip(hours, [*hours[1:], "2026-04-02"], strict=True):
        for partition in range(PARTITIONS):
            producer.produce(
                place.names.events, json.dumps({"asset": "spread", "partition_key": hour}), None, partition
            )
        assert producer.flush(PATIENCE_SECONDS) == 0
        producer.produce(place.names.events, json.dumps({"complete": "spread", "through": following}), None, 0)
    assert producer.flush(PATIENCE_SECONDS) == 0

    runs = runs_of(place, "gather", len(hours))

    assert [(run.partition_key, run.event_count) for run in runs] == [(hour, PARTITIONS) for hour in hours]


def test_marks_and_skips_reach_the_ledger_and_a_time_in_the_future_is_refused(place, publisher, client):
    publisher.mark("keys", partition_key=DAY)
    publisher.skip("keys", partition_key=DAY)
    place.produce(place.names.events, b'{"skip": "keys", "partition_key": "2026-04-02"}')
    place.produce(place.names.events, b'{"complete": "keys", "through": "2999-01-01"}')

    assert standings(client, "keys") == [(DAY, "present"), ("2026-04-02", "skipped")]
    (letter,) = wait_for(lambda: place.messages(place.names.dead_letters))
    assert "in the future" in facts_of(letter)["reason"]
    with pytest.raises(InputError, match="in the future"):
        publisher.complete("keys", "2999-01-01")


def test_the_command_previews_says_who_asked_and_never_moves_back(terminal, place):
    def complete(through, *more):
        return terminal.json("assets", "complete", "by_hand", "--through", through, *more)[0]

    place.publish("by_hand", partition_key=f"{DAY}T00")
    assert complete(f"{DAY}T01", "--dry-run")["status"] == "planned"
    assert place.runs_of("manual") == []

    assert complete(f"{DAY}T03:00+02:00", "--reason", "the stream is down")["status"] == "done"
    assert len(place.runs_of("manual")) == 1
    assert complete(DAY)["message"] == f"by_hand is complete through {DAY}T01:00:00+00:00 already."
    assert "said by" in terminal("assets", "details", "by_hand").out
    assert "in the future" in terminal("assets", "complete", "by_hand", "--through", "2999-01-01", code=2).err
    assert "none waits for this" in terminal("assets", "complete", "keys", "--through", DAY).err


def test_it_outlasts_a_reshard_and_is_in_the_next_workers_metrics(terminal, place, client):
    place.publish("lasting", partition_key=f"{DAY}T01")
    client.complete("lasting", f"{DAY}T01")
    terminal.worker.terminate()
    terminal.worker.wait(PATIENCE_SECONDS)
    terminal("reshard", "--shards", 2)
    place.shards = 2
    port = metrics_port(place.worker())

    place.publish("lasting", partition_key=f"{DAY}T00")
    assert [run.partition_key for run in place.runs_of("last")] == [f"{DAY}T00"]
    client.complete("lasting", f"{DAY}T02")
    assert [run.partition_key for run in place.runs_of("last")] == [f"{DAY}T00", f"{DAY}T01"]
    assert total(port, "streamer_asset_completeness_lag_seconds", asset="lasting") > 0
