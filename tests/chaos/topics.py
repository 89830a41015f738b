"""Reading the deployment's topics with plain Kafka clients."""

import json
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from datetime import UTC, datetime

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.chaos.avro import EVENT, LEDGER_EVENT, LEDGER_FACT, MARKER, RUN, STATUS
from tests.chaos.history import Entry, Event, Run
from tests.chaos.workload import EVENT_PARTITIONS, SECOND, kind_of, shard_of
from tests.support.deployment import wait_for

PREFIX = "chaos"
EVENTS, SIGNALS, TRIGGERS = f"{PREFIX}.events", f"{PREFIX}.signals", f"{PREFIX}.triggers"
CONTROL, LEDGER = f"{PREFIX}.control", f"{PREFIX}.state.ledger"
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


def encode_draft(draft, id):
    if draft.says == "event":
        return EVENT.encode({"asset": draft.asset, "id": id, "partition_key": draft.key})
    if draft.says == "complete":
        through = int(datetime.fromisoformat(draft.key).replace(tzinfo=UTC).timestamp()) * SECOND
        return MARKER.encode({"complete": draft.asset, "id": id, "through": through})
    return MARKER.encode({draft.says: draft.asset, "id": id, "partition_key": draft.key})


def _decode_event(value, appended_at):
    if EVENT.wrote(value):
        event = EVENT.decode(value)
        return Event(event["id"], event["asset"], event["partition_key"], appended_at)
    marker = MARKER.decode(value)
    says, key = next(each for each in ("mark", "skip", "complete") if marker[each]), marker["partition_key"]
    if says == "complete":
        key = f"{datetime.fromtimestamp(marker['through'] // SECOND, UTC):%FT%H}"
    return Event(marker["id"], marker[says], key, appended_at, says)


def read_events(servers):
    messages = read(servers, EVENTS, range(EVENT_PARTITIONS))
    events = [_decode_event(each.value(), each.timestamp()[1] * 1000) for each in messages]
    # A duplicate's first copy comes first, even from another partition. Append times never go back within one.
    return sorted(events, key=lambda event: event.appended_at)


def read_reports(servers):
    """For each status, when each run was first reported to have it."""
    found = defaultdict(dict)
    for message in read(servers, CONTROL, [0]):
        if STATUS.wrote(message.value()):
            status = STATUS.decode(message.value())
            found[status["status"]].setdefault(status["run_id"], message.timestamp()[1] * 1000)
    return found


def read_ledger(servers):
    latest = {message.key(): message.value() for message in read(servers, LEDGER, [0])}
    return [_decode_entry(key, value) for key, value in latest.items() if value is not None]


def _decode_entry(whole_key, value):
    says, _, rest = whole_key.decode().partition("/")
    asset, key, suffix = rest.split("\0")
    if says == "event":
        event = LEDGER_EVENT.decode(value)
        return Entry(says, asset, key or None, event["id"], event["arrived_at"])
    return Entry(says, asset, key or None, suffix if says == "doubt" else None, LEDGER_FACT.decode(value)["at"])


class DoubtWatcher:
    """A doubt is entered in the ledger with the signals that tell its readers, so a later event comes after it."""

    def __init__(self, servers):
        self._reader = consumer(servers, LEDGER, [0], fetch_wait_max_ms=1000, fetch_min_bytes=1_000_000)
        self.run_ids = set()

    def poll(self):
        for message in self._reader.consume(100_000, 0):
            if not message.error() and message.key().startswith(b"doubt/"):
                self.run_ids.add(message.key().rpartition(b"\0")[2].decode())

    def close(self):
        self._reader.close()


class RunWatcher(threading.Thread):
    """Reads the runs as a runner would, as soon as they are committed."""

    def __init__(self, servers, partitions):
        super().__init__(daemon=True)
        settings = {"fetch_wait_max_ms": 200, "fetch_min_bytes": 1_000_000, "enable_partition_eof": True}
        self._reader = consumer(servers, TRIGGERS, range(partitions), **settings)
        self._reached = [0] * partitions
        self._closing = threading.Event()
        self._fired_at = {}
        self.runs = []
        self.fired = Counter()
        self.made = {}
        """The makers' runs, by trigger, key and revision."""

    def shards_silent_since(self, instant, shards):
        fired_at = self._fired_at.copy()
        return set(range(shards)) - {shard_of(name, shards) for name, at in fired_at.items() if at > instant}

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
            self.fired[kind := kind_of(run.trigger)] += 1
            if kind == "maker":
                self.made[run.trigger, run.key, run.revision] = run
            self._reached[partition] = offset + 1
            self._fired_at[run.trigger] = max(self._fired_at.get(run.trigger, 0), run.fired_at)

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
