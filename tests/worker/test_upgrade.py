"""A deployment from before the ledger gets one, with no `apply`, and fires nothing by that."""

import json

import pytest
from confluent_kafka import TopicPartition

from streamer.engine.journal import Journal
from streamer.errors import KafkaTrouble
from streamer.kafka.reading import appended_at
from streamer.kafka.topics import Topics
from streamer.kafka.transactions import Transactor
from streamer.messages.control import NOTES, new_note
from streamer.worker import backlog as backlog_reading
from streamer.worker.batch import Batch
from tests.formats.golden import goldens
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.ledgers import backlog, define, delete_topic, entries, fired, remove_ledger, send, standings
from tests.support.workers import worker_here

ASSETS = {"a": None, "b": None, "made": None, "orders": {"remember": False}, "files": {"match": "s3://lake/*"}}
PAIR = {"when": "a & b", "partition_by": "identity"}


def events(asset, *partition_keys):
    return [json.dumps({"asset": asset, "partition_key": key}) for key in partition_keys]


def retract(deployment, key):
    send(deployment, {"action": "retract", "trigger": "old", "asset": "a", "operands": ["a"], "partition_key": key})


def test_the_ledger_is_made_and_filled_from_what_kafka_holds(deployment):
    names, lake, gone = deployment.names, f"{deployment.prefix}-lake", f"{deployment.prefix}-gone"
    triggers = {"old": PAIR | {"outlets": ["made"]}}
    define(deployment, triggers, ASSETS, add_event_topics=[lake, gone], topic_config={"segment.ms": "1234567"})
    with worker_here(deployment):
        deployment.settle()
        deployment.produce(names.events, *events("a", "expired", "1", "2", "3", "4"), b"unreadable")
        deployment.produce(names.events, *events("b", "1"), *events("orders", "1"), *events("s3://lake/x", "f"))
        deployment.produce(lake, *events("a", "5"))
        deployment.produce(gone, *events("a", "6"))
        deployment.settle()
        retract(deployment, "2")
        retract(deployment, "3")
        deployment.produce(names.events, *events("a", "3"))
        assert fired(deployment, 1) == [("old", "1")]
    remove_ledger(deployment)
    delete_topic(deployment, gone)
    admin = deployment.connection.admin()
    (deleted,) = admin.delete_records([TopicPartition(names.events, 0, 1)]).values()
    deleted.result()
    notices = len(deployment.notices())

    with worker_here(deployment):
        assert standings(deployment, "a") == {**dict.fromkeys("1345", "present"), "2": "retracted"}
        assert fired(deployment, 1) == [("old", "1")]
        assert len(deployment.notices()) == notices
        found = entries(deployment, "a", "files", "orders")
        assert found["a"]["1"].event.at == appended_at(deployment.messages(names.events)[0])
        assert found["a"]["1"].event.event["id"] == deployment.runs()[0].events[0].id
        assert (found["files"]["f"].event.event["own_asset"], found["orders"]) == ("s3://lake/x", {})
        topics = Topics(deployment.connection)
        assert topics.make_of(names.ledger) == topics.make_of(names.assets)

        deployment.report(deployment.runs()[0], "failed")  # Its shard has now heard what it makes.
        wait_for(lambda: standings(deployment, "made") == {"1": "in_doubt"}, "the doubt")
    assert len(deployment.messages(names.dead_letters)) == 1


def test_the_filling_goes_on_after_failures_and_overwrites_no_news(deployment, monkeypatch):
    keys = [str(number) for number in range(300)]
    define(deployment, {"old": PAIR})
    with worker_here(deployment):
        deployment.produce(deployment.names.events, *events("a", *keys))
        deployment.settle()
    remove_ledger(deployment)
    define(deployment, {"old": PAIR, "new": PAIR})  # It makes the topic, and the new trigger has to wait for it.
    deployment.produce(deployment.names.events, *events("b", "0", "298", "299"))
    commit, enter, failures = Transactor.commit, backlog_reading.BacklogReading._enter, [1, 2]
    ledger, is_down = deployment.names.ledger, True

    def failing_commit(transactor, records, *arguments):
        if failures and any(record[2].split("\0")[1] == "50" for record in records if record[0] == ledger):
            raise KafkaTrouble(f"Failure {failures.pop()}.")
        commit(transactor, records, *arguments)

    def failing_entry(reading, message):
        if is_down and message.offset() == 200:
            raise KafkaTrouble("The registry is down.")
        enter(reading, message)

    monkeypatch.setattr(Transactor, "commit", failing_commit)
    monkeypatch.setattr(backlog_reading.BacklogReading, "_enter", failing_entry)
    with worker_here(deployment):
        wait_for(lambda: [each["offset"] for each in backlog(deployment) or ()][:1] == [200], "it to get so far")
        assert fired(deployment, 3) == [("old", "0"), ("old", "298"), ("old", "299")]
        retract(deployment, "297")
    is_down = False

    with worker_here(deployment):
        assert standings(deployment, "a") == dict.fromkeys(keys, "present") | {"297": "retracted"}
        assert fired(deployment, 6)[:3] == [("new", "0"), ("new", "298"), ("new", "299")]
    written = [each.key() for each in deployment.messages(deployment.names.ledger) if each.key().startswith(b"event/a")]
    assert (len(written), failures) == (len(keys), [])


@pytest.mark.thorough
def test_a_ledger_that_was_deleted_stops_the_workers_until_the_loss_is_accepted(deployment):
    define(deployment, {"old": PAIR})
    with worker_here(deployment):
        deployment.publish("a", partition_key="1")
        deployment.settle()
    delete_topic(deployment, deployment.names.ledger)

    worker = deployment.worker()
    assert worker.wait(PATIENCE_SECONDS) == 1
    assert f"{deployment.names.ledger} is empty" in worker.log.read_text()
    deployment.worker("--accept-data-loss")
    wait_for(lambda: standings(deployment, "a") == {"1": "present"}, "the ledger to be filled again")


def test_a_router_of_the_last_release_can_read_the_notes_that_it_knows(deployment):
    known = {each["hex"][:20] for each in goldens()["0.2.0"]["inputs"] if each["format"] == "internal/command"}
    batch = Batch(deployment.connection)
    batch.add_notes_and_failures(Journal(notes=[new_note(action, "t", id="1") for action in NOTES]))

    assert {value[:10].hex() for _, value, _, _ in batch.records} == known
