"""Reading the deployment's topics with plain Kafka clients."""

import json
import threading
import time
from collections import Counter
from contextlib import closing, suppress

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.chaos import workload
from tests.chaos.avro import EVENT, RUN, STATUS
from tests.chaos.history import Event, Run
from tests.chaos.workload import EVENT_PARTITIONS, shard_of
from tests.support.deployment import wait_for

PREFIX = "chaos"
EVENTS, SIGNALS, TRIGGERS = f"{PREFIX}.events", f"{PREFIX}.signals", f"{PREFIX}.triggers"
CONTROL = f"{PREFIX}.control"
_READ_SECONDS = 300


def now():
    return time.time_ns() // 1000


def client_settings(servers):
    return {"bootstrap.servers": servers, "log_level": 0, "reconnect.backoff.max.ms": 500}


def create(servers, topic, partitions, settings=None):
    admin = AdminClient(client_settings(servers))
    admin.create_topics([NewTopic(topic, partitions, config=settings or {})])[topic].result()


def consumer(servers, topic, partitions, offset=OFFSET_BEGINNING, **settings):
    own = {
        "group.id": "harness",
        "enable.auto.commit": False,
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
        "fetch.queue.backoff.ms": 10,
    }
    reader = Consumer(client_settings(servers) | own | {name.replace("_", "."): settings[name] for name in settings})
    reader.assign([TopicPartition(topic, partition, offset) for partition in partitions])
    return reader


def persistently(action, what):
    """The result of a request that may fail while a broker is down."""

    def attempt():
        with suppress(KafkaException):
            return [action()]

    return wait_for(attempt, what)[0]


def read(servers, topic, partitions):
    """Every committed record."""
    unfinished, deadline = set(partitions), time.monotonic() + _READ_SECONDS
    with closing(consumer(servers, topic, partitions, enable_partition_eof=True)) as reader:
        while unfinished:
            assert time.monotonic() < deadline, f"gave up reading {topic}"
            for message in reader.consume(5000, 0.1):
                if not message.error():
                    yield message
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())


def read_events(servers):
    events = []
    for message in read(servers, EVENTS, range(EVENT_PARTITIONS)):
        event = EVENT.decode(message.value())
        events.append(Event(event["id"], event["asset"], event["partition_key"], message.timestamp()[1] * 1000))
    # A duplicate's first copy comes first, even from another partition. Append times never go back within one.
    return sorted(events, key=lambda event: event.appended_at)


def read_successes(servers):
    """When each run was first reported to have succeeded."""
    found = {}
    for message in read(servers, CONTROL, [0]):
        if STATUS.wrote(message.value()) and (status := STATUS.decode(message.value()))["status"] == "succeeded":
            found.setdefault(status["run_id"], message.timestamp()[1] * 1000)
    return found


class RunWatcher(threading.Thread):
    """Reads the runs as a runner would, as soon as they are committed."""

    def __init__(self, servers, partitions):
        super().__init__(daemon=True)
        settings = {"fetch_wait_max_ms": 200, "fetch_min_bytes": 1_000_000, "enable_partition_eof": True}
        self._reader = consumer(servers, TRIGGERS, range(partitions), **settings)
        self._reached = [0] * partitions
        self._closing = threading.Event()
        self._fired_at = dict.fromkeys(workload.TRIGGERS, 0)
        self.runs = []
        self.fired = Counter()

    def shards_silent_since(self, instant, shards):
        return set(range(shards)) - {shard_of(name, shards) for name, at in self._fired_at.items() if at > instant}

    def run(self):
        while not self._closing.is_set():
            for message in self._reader.consume(5000, 0.1):
                self._take(message)
        self._reader.close()

    def _take(self, message):
        partition, offset = message.partition(), message.offset()
        if message.error():
            if message.error().code() == KafkaError._PARTITION_EOF:  # Only this shows that markers have been passed.
                self._reached[partition] = max(self._reached[partition], offset)
        elif offset >= self._reached[partition]:  # A record that is handed out twice was still written once.
            run = decode_run(message.value())
            self.runs.append(run)
            self.fired[workload.TRIGGERS[run.trigger]] += 1
            self._reached[partition] = offset + 1
            self._fired_at[run.trigger] = max(self._fired_at[run.trigger], run.fired_at)

    def has_read_all(self, ends):
        return all(self._reached[partition] >= end for partition, end in ends.items())

    def close(self):
        self._closing.set()
        self.join(5)


def decode_run(value):
    run = RUN.decode(value)
    return Run(
        *(run[name] for name in ("run_id", "trigger", "partition_key", "revision", "logical_date", "fired_at")),
        event_ids=tuple(event["id"] for event in run["events"]),
        arrivals=tuple(event["arrived_at"] for event in run["events"]),
        event_count=run["event_count"],
        version=json.loads(run["params"])["version"],
        rerun_of=run.get("rerun_of"),
    )
