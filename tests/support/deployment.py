"""A deployment of its own on a broker, used as people use it: through commands and processes."""

import json
import os
import sys
import time
import uuid

from streamer import times
from streamer.control.commands import send_commands
from streamer.engine.catalogue import shard_of
from streamer.kafka.connection import Connection
from streamer.kafka.reading import ONE_PARTITION_WAIT_MS, Reader
from streamer.kafka.restoring import high_watermarks
from streamer.kafka.topics import Topics
from streamer.messages.control import new_command, new_status
from streamer.messages.formats import EVENT, NOTICE, RUN, RUN_STATUS
from streamer.messages.outputs import notice_from_record, outlet_ids, run_from_record
from tests.support import forks

STREAMER = [sys.executable, "-m", "streamer"]
PATIENCE_SECONDS = 90
_QUEUED = 50_000  # A producer refuses more than 100,000 records that are not yet delivered.


def wait_for(condition, what="the condition", seconds=PATIENCE_SECONDS, pause=0.05):
    """Returns the condition's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return result


class Deployment:
    def __init__(self, bootstrap_servers, folder, shards=3, schema_registry=None):
        self.folder = folder
        self.shards = shards
        self.prefix = f"test-{uuid.uuid4().hex[:8]}"
        self.connection = Connection(bootstrap_servers, self.prefix, schema_registry=schema_registry)
        self.names = self.connection.names
        self.env = {"STREAMER_BOOTSTRAP_SERVERS": bootstrap_servers, "STREAMER_PREFIX": self.prefix}
        self.schema_registry = schema_registry
        if schema_registry:
            self.env["STREAMER_SCHEMA_REGISTRY"] = schema_registry
        self._processes = []
        self._followed = {}
        self._producer = None

    def environment(self, more=None):
        return os.environ | self.env | (more or {})

    def cli(self, *arguments, code=0, input=None, env=None, fresh=False):
        """`fresh` asks for a new interpreter rather than a fork."""
        done = forks.run("streamer", arguments, self.environment(env), PATIENCE_SECONDS, input, fresh)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, *arguments):
        return [json.loads(line) for line in self.cli(*arguments, "--json").stdout.splitlines()]

    def spawn(self, *arguments, env=None, fresh=False):
        """Start a command that ends with the test. What it prints goes to the file `process.log`."""
        log = self.folder / f"process-{len(self._processes)}.log"
        # A second worker or runner must agree with the first although its hash seed differs, as it does in real life.
        earlier = sum(process.args[len(STREAMER)] == arguments[0] for process in self._processes)
        process = forks.start("streamer", arguments, self.environment(env), log, fresh=fresh, server=earlier)
        process.log = log
        self._processes.append(process)
        return process

    def worker(self, *arguments, name="one", env=None):
        return self.spawn("worker", "--name", name, "--metrics-port", 0, *arguments, env=env)

    def create_topics(self):
        Topics(self.connection).create(self.shards, None, (), ())

    def apply(self, definitions, *arguments, code=0):
        """`definitions` is a mapping, or YAML text."""
        path = self.folder / "definitions.yaml"
        path.write_text(definitions if isinstance(definitions, str) else json.dumps(definitions))
        return self.cli("apply", path, "--shards", self.shards, *arguments, code=code)

    def produce(self, topic, *values, key=None):
        self._producer = self._producer or self.connection.producer()
        for start in range(0, len(values), _QUEUED):
            for value in values[start : start + _QUEUED]:
                self._producer.produce(topic, value, key)
            assert self._producer.flush(PATIENCE_SECONDS) == 0

    def publish(self, asset, **fields):
        self.produce(
            self.names.events, self.connection.wire.encode(self.names.events, EVENT, {"asset": asset, **fields})
        )

    def report(self, run, status, message=None):
        """As a runner would, outlets included."""
        for outlet in run.outlets if status == "succeeded" else ():
            for id, key in outlet_ids(run.run_id, run.partition_keys):
                self.publish(outlet, id=id, partition_key=key)
        record = new_status(run.run_id, run.trigger, status, times.now(), "by-hand", message)
        self.produce(self.names.control, self.connection.wire.encode(self.names.control, RUN_STATUS, record))

    def runs_of(self, trigger):
        """Once all that was sent has been processed."""
        self.settle()
        return self.runs_so_far(trigger)

    def runs_so_far(self, trigger):
        """By their numbers, since several may fire at one instant."""
        runs = [run for run in self.runs() if run.trigger == trigger]
        return sorted(runs, key=lambda run: int(run.run_id.rpartition("-")[2]))

    def messages(self, topic):
        """All that is committed to a topic by now."""
        if topic not in self._followed:
            # A long wait can hold back the first fetch of a second partition.
            is_single = topic in (self.names.control, self.names.notices, self.names.dead_letters, self.names.events)
            self._followed[topic] = (Reader(self.connection, wait_ms=ONE_PARTITION_WAIT_MS if is_single else 100), [])
            self._followed[topic][0].add_topics(topic)
        reader, messages = self._followed[topic]
        messages += reader.catch_up()
        return list(messages)

    def runs(self, count=0, topic=None):
        """Every run, oldest first, once there are `count` or more."""
        runs = [run_from_record(record) for record in self._records(topic or self.names.triggers, RUN, count)]
        return sorted(runs, key=lambda run: run.fired_at)

    def notices(self, count=0):
        return [notice_from_record(record) for record in self._records(self.names.notices, NOTICE, count)]

    def settle(self):
        """Return once every trigger has processed all that was published before, and readers can see the outcome."""
        by_shard = {shard_of(name, self.shards): name for name in (f"nobody-{number}" for number in range(200))}
        commands = [new_command("pause", name) for name in by_shard.values()]
        assert len(send_commands(self.connection, commands, PATIENCE_SECONDS)) == len(commands)
        wait_for(self._is_all_written, "the triggers to catch up", pause=0.25)

    def _is_all_written(self):
        """Waits for the commit markers, and says whether no trigger lags. Each checkpoint ends with all its lags."""
        with Reader(self.connection, wait_ms=10) as reader:
            offsets = reader.offsets
            state = [(self.names.conditions, shard) for shard in range(self.shards)]
            saved = offsets.ends(state)
            outputs = offsets.partitions(self.names.triggers, self.names.notices)
            ends = high_watermarks(self.connection, outputs)
            wait_for(
                lambda: all(end >= ends[each] for each, end in offsets.ends(outputs).items()), "the commit markers"
            )
            starts = offsets.starts(state)
            tail = reader.between({each: max(starts[each], end - 20) for each, end in saved.items()}, saved)
            latest = {message.key() or b"": message.value() for message in tail}
        return not any(value and key.startswith(b"lag/") for key, value in latest.items())

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
            print(f"--- {' '.join(process.args[len(STREAMER) :])}\n{process.log.read_text()[-5000:]}")
        for reader, _ in self._followed.values():
            reader.close()

    def delete_topics(self):
        """Many commands list all the topics, so a shared broker that kept them would grow ever slower."""
        admin = self.connection.admin()
        if own := [name for name in admin.list_topics(timeout=PATIENCE_SECONDS).topics if name.startswith(self.prefix)]:
            for outcome in admin.delete_topics(own).values():
                outcome.exception()  # A test may have just deleted one itself.

    def _records(self, topic, format, count):
        wait_for(lambda: len(self.messages(topic)) >= count, f"{count} messages on {topic}")
        return [self.connection.wire.read_output(format, message.value()) for message in self.messages(topic)]
