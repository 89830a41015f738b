"""A process under measurement, between an input topic and an output topic of its own."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from streamer.control.applying import Request, apply
from streamer.definitions.loading import load_definitions
from streamer.kafka.reading import Reader
from streamer.kafka.topics import DEFAULT_SHARDS, own_topics
from streamer.messages.formats import EVENT, RUN
from tests.support.deployment import Deployment

from .workloads import Workload

PATIENCE_SECONDS = 600


@dataclass
class Cost:
    events: int
    seconds: float
    cpu: Counter[str]
    """Seconds, by kind of thread."""

    @property
    def per_second(self) -> float:
        return self.events / self.seconds

    def cpu_microseconds(self, *threads: str) -> float:
        """For each event."""
        return 1e6 * sum(self.cpu[thread] for thread in threads or self.cpu) / self.events


class Rig:
    def __init__(self, deployment: Deployment, process: subprocess.Popen[bytes], output: str) -> None:
        self.deployment = deployment
        self.process = process
        self.output = output

    def cpu_seconds(self) -> Counter[str]:
        """A worker evaluates on its main thread, and routes on its only other busy Python thread."""
        seconds: Counter[str] = Counter()
        for thread in psutil.Process(self.process.pid).threads():
            name = Path(f"/proc/{self.process.pid}/task/{thread.id}/comm")
            is_kafka = name.exists() and name.read_text().startswith("rdk:")
            kind = "librdkafka" if is_kafka else "evaluate" if thread.id == self.process.pid else "route"
            seconds[kind] += thread.user_time + thread.system_time
        return seconds

    def memory(self) -> int:
        return psutil.Process(self.process.pid).memory_info().rss

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def restart(self) -> float:
        """Returns the seconds from starting a new worker until every shard has answered a command."""
        self.stop()
        started, self.process = time.monotonic(), self.deployment.worker()
        self.deployment.settle()
        return time.monotonic() - started

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        with Reader(self.deployment.connection, wait_ms=500) as reader:
            reader.add(reader.offsets.ends(reader.offsets.partitions(self.output)))
            yield reader

    def drain(self, events: Sequence[bytes], outputs: int) -> tuple[Cost, list[bytes]]:
        """Time a backlog. It is written in one transaction, so that all of it appears at once."""
        settings = {"transactional.id": f"{self.deployment.prefix}.load", "queue.buffering.max.messages": 0}
        producer = self.deployment.connection.producer(settings)
        producer.list_topics(self.deployment.names.events)
        producer.init_transactions()
        producer.begin_transaction()
        for event in events:
            producer.produce(self.deployment.names.events, event)
        producer.flush()
        with self.reading() as reader:
            received, before, started = [], self.cpu_seconds(), time.monotonic()
            producer.commit_transaction()
            while len(received) < outputs:
                assert time.monotonic() - started < PATIENCE_SECONDS and self.process.poll() is None, "no more output"
                received += reader.poll(0.1)
            cost = Cost(len(events), time.monotonic() - started, self.cpu_seconds() - before)
            if self.output == self.deployment.names.triggers:
                self.deployment.settle()
            return cost, [message.value() for message in [*received, *reader.catch_up()]]

    def run(self, workload: Workload) -> Cost:
        cost, values = self.drain(workload.events, len(workload.runs))
        runs = [RUN.decode(value) for value in values]
        fired = {(run["trigger"], run["partition_key"]): run["event_count"] for run in runs}
        assert len(runs) == len(fired) and fired == workload.runs, "the runs are wrong"
        return cost

    def copy(self, events: Sequence[bytes]) -> Cost:
        cost, values = self.drain(events, len(events))
        assert values == list(events), "the floor's output is wrong"
        return cost


@contextmanager
def new_deployment(servers: str, shards: int = DEFAULT_SHARDS) -> Iterator[Deployment]:
    with tempfile.TemporaryDirectory() as folder:
        deployment = Deployment(servers, Path(folder), shards)
        with closing(deployment):
            yield deployment
        admin = deployment.connection.admin()
        for deleted in admin.delete_topics(list(own_topics(deployment.names))).values():
            deleted.result()


@contextmanager
def worker_rig(servers: str, definitions: dict[str, Any], shards: int = DEFAULT_SHARDS) -> Iterator[Rig]:
    """One worker, on default settings, that has taken the definitions up."""
    with new_deployment(servers, shards) as deployment:
        apply(deployment.connection, Request(definitions=load_definitions(definitions), shards=shards))
        rig = Rig(deployment, deployment.worker(), deployment.names.triggers)
        deployment.settle()
        yield rig


@contextmanager
def floor_rig(servers: str) -> Iterator[Rig]:
    with new_deployment(servers) as deployment:
        deployment.create_topics()
        output = deployment.names.notices  # It has one partition, which is the cheapest for a transaction.
        process = subprocess.Popen([sys.executable, "-m", "benchmarks.floor", servers, deployment.names.events, output])
        try:
            rig = Rig(deployment, process, output)
            rig.copy([EVENT.encode({"asset": "warm-up"})])
            yield rig
        finally:
            process.kill()
            process.wait()
