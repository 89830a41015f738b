"""Recording a deployment's run history, reading it, and doing what retention does."""

import threading
from contextlib import contextmanager

from confluent_kafka import OFFSET_END, TopicPartition

from streamer import times
from streamer.kafka.history.packs import History
from streamer.kafka.history.reading import SourceReader
from streamer.messages.formats import RUN
from streamer.query.run_records import RunRecords
from streamer.worker.metrics import Metrics
from streamer.worker.recording import record_history
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.runs import run_record


@contextmanager
def recording(deployment):
    """A recorder with no worker around it."""
    stop = threading.Event()
    thread = threading.Thread(target=record_history, args=(deployment.connection, Metrics(), stop))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def wait_until_recorded(deployment, *own_topics):
    names = deployment.names
    with SourceReader(deployment.connection) as reader:
        held = reader.held(reader.find([names.triggers, names.control, names.notices, *own_topics]))

        def is_recorded():
            offsets = History(reader).end().offsets
            return all(offsets.get(source, -1) >= stretch.stop for source, stretch in held.items())

        wait_for(is_recorded, "the history to be recorded")


def record(deployment, *own_topics):
    with recording(deployment):
        wait_until_recorded(deployment, *own_topics)


def expire(deployment, *topics):
    """Deletes all that they hold."""
    admin = deployment.connection.admin()
    numbers = {topic: deployment.connection.partitions(admin, topic) for topic in topics}
    ends = [TopicPartition(topic, number, OFFSET_END) for topic in topics for number in numbers[topic]]
    for outcome in admin.delete_records(ends).values():
        outcome.result()


def fire_long_ago(stage, days, **fields):
    run = run_record(fired_at=times.now() - days * times.DAY, **fields)
    producer = stage.deployment.connection.producer()
    producer.produce(stage.names.triggers, RUN.encode(run), "t", 0, timestamp=run["fired_at"] // times.MILLISECOND)
    assert producer.flush(PATIENCE_SECONDS) == 0
    return run["run_id"]


class Reading:
    """All that the reader has given. Each `on` resumes from the last position, with a new reader."""

    def __init__(self, deployment):
        self._connection = deployment.connection
        self.position, self.runs, self.reports, self.commands, self.definitions = "", [], [], [], []

    def on(self, most_batches=None):
        with RunRecords(self._connection) as records:
            for count, batch in enumerate(records.read(self.position), 1):
                self.position = batch.position
                self.runs += [run["run_id"] for _, run in batch.runs]
                self.reports += [(report["run_id"], report["status"]) for _, report in batch.reports]
                self.commands += [(command["action"], command["by"]) for _, command in batch.commands]
                self.definitions += batch.definitions
                if count == most_batches:
                    break
            self.kept_since, self.warnings = records.kept_since, records.warnings
        return self
