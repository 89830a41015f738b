"""A watch of a topic with `time`, on real Kafka."""

import json
from collections import Counter
from datetime import datetime
from io import BytesIO

import pytest
from confluent_kafka.admin import NewPartitions
from fastavro import schemaless_writer

from streamer import times
from streamer.watches import hours, topic_clock
from streamer.watches.memory import WatchMemory
from tests.integrations.tools import completions, published
from tests.support.deployment import wait_for
from tests.support.terminal import Terminal
from tests.watches.test_watcher import marked, new_topic, wait_for_note, watching


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(hours, "BATCH_SECONDS", 0.1)


def at(time):
    return f"2026-03-10T{time}+00:00"


class Clicks:
    """A topic, and the definitions that watch it."""

    def __init__(self, deployment, partitions, partition_by="start_of_hour", **watch):
        self.deployment, self.topic = deployment, new_topic(deployment, partitions)
        self.document = {
            "assets": {"a": {"watch": {"topic": self.topic, "time": "at", "lateness": "10m", **watch}}},
            "triggers": {"t": {"when": "a", "partition_by": partition_by, "inputs": {"a": {"complete": True}}}},
        }
        self.terminal = Terminal(deployment)
        self.terminal.apply(self.document)
        self.producer = deployment.connection.producer()

    def watched(self):
        return watching(self.deployment, self.document)

    def send(self, partition, *records, **options):
        for record in records:
            fields = {"at": at(record)} if isinstance(record, str) else record
            value = json.dumps(fields).encode() if isinstance(fields, dict) else fields
            self.producer.produce(self.topic, value, partition=partition, **options)
        assert self.producer.flush(30) == 0

    def counts(self):
        counts = Counter()
        for event in published(self.deployment):
            counts[event.partition_key] += event.extra["records"]
        return counts

    def wait_for_records(self, count):
        wait_for(lambda: self.counts().total() >= count, f"events for {count} records")

    def completions(self):
        return completions(self.deployment)

    def wait_until_complete(self, time):
        wait_for(lambda: max(self.completions(), default="") >= at(time), f"completeness through {time}")

    def runs(self, count):
        return [(run.partition_key, run.revision) for run in self.deployment.runs(count)]


def test_hours_run_once_the_slowest_partition_has_passed_them_through_a_restart_and_a_second_runner(deployment):
    clicks = Clicks(deployment, 2)
    deployment.worker()
    clicks.send(0, *["01:10:00"] * 500, "03:20:00", "05:30:00")
    with clicks.watched():
        clicks.wait_for_records(502)
        clicks.send(1, "01:50:00", "02:09:59")
        clicks.wait_until_complete("01:59:59")
    assert len(published(deployment)) < 10
    assert deployment.runs_of("t") == []

    with clicks.watched():
        clicks.send(1, "02:10:00")
        assert clicks.runs(1) == [("2026-03-10T01", 1)]
        assert sum(event.extra["records"] for event in deployment.runs()[0].events) == 501
        with clicks.watched():
            clicks.send(1, "07:00:00")
            assert clicks.runs(3)[1:] == [("2026-03-10T02", 1), ("2026-03-10T03", 1)]
        clicks.send(0, "01:59:00")
        assert clicks.runs(4)[3:] == [("2026-03-10T01", 2)]
    assert clicks.completions() == [at("01:59:59"), at("02:00:00"), at("05:20:00")]
    assert clicks.counts() == {
        f"2026-03-10T0{hour}Z": count for hour, count in {1: 502, 2: 2, 3: 1, 5: 1, 7: 1}.items()
    }


def test_a_wrong_time_is_reported_and_ends_no_hour(deployment):
    clicks = Clicks(deployment, 1)
    clicks.send(0, "01:10:00", {}, None, b"\xff", {"at": 0}, {"at": "soon"}, {"at": "2999-01-01T00:00:00Z"})
    # When this was written its time was far ahead, although it has passed since.
    clicks.send(0, "09:00:00", timestamp=times.parse_instant(at("01:20:00"), "a time") // 1000)
    with clicks.watched():
        clicks.wait_for_records(2)
        clicks.wait_until_complete("01:10:00")
        wait_for_note(clicks.terminal, "passed over 5 records, the last at offset 6")
        wait_for_note(clicks.terminal, "2999-01-01T00:00:00+00:00, is in the future")
    assert clicks.counts() == {"2026-03-10T01Z": 1, "2026-03-10T09Z": 1}
    assert clicks.completions()[-1] == at("01:10:00")


def test_an_idle_partition_and_then_an_idle_topic_let_the_hour_end_but_an_open_transaction_does_not(
    deployment, monkeypatch
):
    monkeypatch.setattr(topic_clock, "IDLE_AFTER", 300 * times.MILLISECOND)
    clicks = Clicks(deployment, 3, partition_by={"kind": "start_of_hour", "timezone": "Asia/Tokyo"})
    deployment.worker()
    slow = deployment.connection.producer(required={"transactional.id": clicks.topic})
    slow.init_transactions(30)
    slow.begin_transaction()
    slow.produce(clicks.topic, json.dumps({"at": at("01:05:00")}).encode(), partition=1)
    slow.flush(30)
    clicks.send(0, "01:10:00", "02:09:59")
    with clicks.watched():
        wait_for_note(clicks.terminal, f"Hours wait for {clicks.topic} [1]")
        assert clicks.completions() == []
        slow.commit_transaction(30)
        assert clicks.runs(1) == [("2026-03-10T10", 1)]
        wait_for_note(clicks.terminal, "its time goes on from that of its newest record")
    assert len(deployment.runs()[0].events) == 2
    assert clicks.completions()[-1] < at("02:05:00")


def test_an_added_partition_holds_the_hour_back_before_it_is_read(deployment):
    clicks = Clicks(deployment, 1)
    clicks.send(0, "01:10:00")
    with clicks.watched():
        clicks.wait_until_complete("01:00:00")
        admin = deployment.connection.admin()
        admin.create_partitions([NewPartitions(clicks.topic, 2)])[clicks.topic].result()
        wait_for(lambda: len(clicks.producer.list_topics(clicks.topic).topics[clicks.topic].partitions) == 2)
        clicks.send(1, "01:30:00")
        clicks.send(0, "05:00:00")
        clicks.wait_for_records(2)
        clicks.send(0, "06:00:00")
        clicks.wait_for_records(3)
    with clicks.watched():
        clicks.wait_until_complete("01:20:00")
    assert clicks.completions() == [at("01:00:00"), at("01:20:00")]


def test_avro_with_a_key_waits_for_its_registry_and_old_hours_are_marked(deployment, registry):
    clicks = Clicks(deployment, 1, key="region", catchup=False)
    time = {"type": "long", "logicalType": "timestamp-millis"}
    schema = {
        "type": "record",
        "name": "C",
        "fields": [{"name": "region", "type": "string"}, {"name": "at", "type": time}],
    }
    header = b"\0" + registry.add(f"{clicks.topic}-value", schema).to_bytes(4)

    def click(region, time):
        schemaless_writer(datum := BytesIO(), schema, {"region": region, "at": datetime.fromisoformat(at(time))})
        return header + datum.getvalue()

    clicks.send(0, click("eu", "00:10:00"), click("eu", "00:20:00"))
    registry.denied.add(f"{clicks.topic}-value")
    with clicks.watched():
        wait_for_note(clicks.terminal, "It waits at offset 0")
        clicks.send(0, click("eu", "01:10:00"), click("us", "01:20:00"), click("eu", "01:30:00"))
        assert clicks.completions() == []
        registry.denied.clear()
        clicks.wait_until_complete("01:20:00")
    assert clicks.counts() == {"eu|2026-03-10T01Z": 2, "us|2026-03-10T01Z": 1}
    assert {key for keys in marked(deployment) if keys for key in keys} == {"eu|2026-03-10T00Z"}


def test_each_batch_fits_one_transaction_however_many_keys_there_are(deployment, monkeypatch):
    commits, commit = [], WatchMemory.commit
    monkeypatch.setattr(WatchMemory, "commit", lambda memory, batch: (commits.append(batch), commit(memory, batch)))
    clicks = Clicks(deployment, 1, key="user")
    clicks.send(0, *({"at": at("01:10:00"), "user": number} for number in range(2_100)))
    with clicks.watched():
        clicks.wait_for_records(2_100)
    counted = 0
    for batch in commits:
        if events := sum(each.event is not None for each in batch):
            counted += events
            assert [each.value for each in batch if each.name.startswith("topic/")] == [str(counted)]
    assert counted == len(clicks.counts()) == 2_100
