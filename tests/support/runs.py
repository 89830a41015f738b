"""Runs written by hand, and what runners leave behind."""

import json
import threading
import uuid
from contextlib import contextmanager

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from streamer import times
from streamer.messages.formats import RUN, RUN_STATUS
from streamer.messages.outputs import run_from_record, run_key
from streamer.runner.runner import Runner
from tests.support.deployment import PATIENCE_SECONDS, wait_for


def run_record(trigger="t", key=None, *, extra=None, params=None, **fields):
    now = times.now()
    event = {"asset": "a", "id": "e1", "time": now, "arrived_at": now, "extra": json.dumps(extra or {})}
    record = {
        "run_id": f"run-{uuid.uuid4().hex[:8]}",
        "trigger": trigger,
        "reason": "assets",
        "fired_at": now,
        "partition_key": key,
        "events": [event],
        "event_count": 1,
        "missing": [],
        "params": json.dumps(params or {}),
        "outlets": [],
    }
    return RUN.decode(RUN.encode(record | fields))


def a_run(*arguments, **fields):
    return run_from_record(run_record(*arguments, **fields))


class Stage:
    """A deployment with topics and no worker: the test fires the runs."""

    def __init__(self, deployment):
        deployment.create_topics()
        self.deployment = deployment
        self.names = deployment.names
        self._encode = deployment.connection.wire.encode
        self._producer = deployment.connection.producer()
        deployment.connection.partitions(self._producer, self.names.triggers)

    def fire(self, *arguments, partition=-1, topic=None, **fields):
        return self.fire_all([run_record(*arguments, **fields)], partition, topic)[0]

    def fire_all(self, records, partition=-1, topic=None):
        topic = topic or self.names.triggers
        for record in records:
            self._producer.produce(topic, self._encode(topic, RUN, record), run_key(record), partition)
        assert self._producer.flush(PATIENCE_SECONDS) == 0
        return [record["run_id"] for record in records]

    def report(self, run_id, status, trigger="t", **fields):
        record = {"run_id": run_id, "trigger": trigger, "status": status, "at": times.now(), **fields}
        self.deployment.produce(self.names.control, self._encode(self.names.control, RUN_STATUS, record))

    def statuses(self, *wanted):
        read = self.deployment.connection.wire.read_control
        records = [read(message.value()) for message in self.deployment.messages(self.names.control)]
        return [record for record in records if "status" in record and (not wanted or record["status"] in wanted)]

    def finished(self, count):
        wait_for(lambda: len(self.statuses("succeeded", "failed")) >= count, f"{count} final statuses")
        return self.statuses("succeeded", "failed")

    def events(self):
        read = self.deployment.connection.wire.read_input
        records = (read(message.value()) for message in self.deployment.messages(self.names.events))
        return [each for each in records if "asset" in each]

    def group(self, name):
        return f"{self.deployment.prefix}.{name}"

    def committed(self, group, partition=0):
        consumer = self.deployment.connection.consumer(required={"group.id": group})
        try:
            return consumer.committed([TopicPartition(self.names.triggers, partition)], PATIENCE_SECONDS)[0].offset
        finally:
            consumer.close()

    def runner(self, handler, *triggers, **options):
        options.setdefault("schema_registry", self.deployment.schema_registry)
        runner = Runner(self.deployment.connection.bootstrap_servers, prefix=self.deployment.prefix, **options)
        runner.on(*(triggers or ["t"]))(handler)
        return runner


@contextmanager
def backdating(deployment):
    """Gives a function that writes a record as of an instant, even to the control topic."""
    admin, producer = deployment.connection.admin(), deployment.connection.producer({"compression.type": "lz4"})

    def stamp_by(kind):
        setting = ConfigEntry("message.timestamp.type", kind, incremental_operation=AlterConfigOpType.SET)
        topic = ConfigResource(ConfigResource.Type.TOPIC, deployment.names.control, incremental_configs=[setting])
        admin.incremental_alter_configs([topic])[topic].result()
        wait_for(lambda: admin.describe_configs([topic])[topic].result()[setting.name].value == kind)

    def write(topic, value, key, at):
        if len(producer) > 50_000:
            producer.flush(PATIENCE_SECONDS)
        producer.produce(topic, value, key, timestamp=at // times.MILLISECOND)

    stamp_by("CreateTime")
    yield write
    assert producer.flush(PATIENCE_SECONDS) == 0
    stamp_by("LogAppendTime")


@contextmanager
def running(runner):
    errors = []

    def run():
        try:
            runner.run()
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield runner
    finally:
        runner.stop()
        thread.join(PATIENCE_SECONDS)
    assert not thread.is_alive()
    assert errors == []


def wait_until_it_says(process, text):
    wait_for(lambda: text in process.log.read_text() or process.poll() is not None, f"the words {text!r}")
    assert text in process.log.read_text()
