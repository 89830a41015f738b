"""Each measure yields named figures. It is run several times, and the medians are reported."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from io import BytesIO
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from fastavro import schemaless_reader

from streamer import times
from streamer.definitions.writing import as_yaml
from streamer.kafka.restoring import high_watermarks
from streamer.messages import keys
from streamer.messages.control import new_status
from streamer.messages.formats import HEADER_LENGTH, RUN, RUN_STATUS
from tests.support.deployment import STREAMER, Deployment, wait_for

from . import workloads
from .beside import side_by_side
from .bursts import bursts
from .history import history
from .latency import latencies, warm_broker
from .ledger import ledger
from .pages import pages
from .rig import PATIENCE_SECONDS, floor_rig, worker_rig
from .run_index import index
from .runners import job_latency, many_jobs, scaling
from .settled import settled
from .tables import tables
from .undeclared import undeclared
from .watching import watching

Figures = Iterator[tuple[str, float]]

MIB = 2**20
MANY_TRIGGERS = 10_000
_IDLE_SECONDS = 10
# A load's name, its events a second, its events in all, and the days to skip so that its partitions are new.
_BUSY, _IDLE = ("busy", 1_000, 10_000, 100), ("idle", 20, 400, 300)


def throughput(servers: str, events: int) -> Figures:
    workload = workloads.joins(events)
    with floor_rig(servers) as floor:
        cost = floor.copy(workload.events)
    yield "floor_per_second", cost.per_second
    yield "floor_cpu", cost.cpu_microseconds()
    with worker_rig(servers, workload.definitions) as rig:
        yield "idle_mib", rig.memory() / MIB
        cost = rig.run(workload)
    yield "per_second", cost.per_second
    yield "cpu", cost.cpu_microseconds()
    for threads in ("route", "evaluate", "librdkafka"):
        yield f"{threads}_cpu", cost.cpu_microseconds(threads)


def latency(servers: str, events: int) -> Figures:
    warm_broker(servers)
    floor, worker = partial(floor_rig, servers), partial(worker_rig, servers, workloads.join_definitions())
    for name, rig_of, loads in (
        ("floor", floor, (_BUSY, _IDLE)),
        ("streamer", worker, (_BUSY, _IDLE)),
        ("shards_2", partial(worker, shards=2), (_BUSY,)),
        ("shards_12", partial(worker, shards=12), (_BUSY,)),
    ):
        with rig_of() as rig:
            latencies(rig, 1_000, 2_000, skip_days=0)  # warms the process
            for load, rate, count, skip_days in loads:
                median, p99 = latencies(rig, rate, count, skip_days)
                yield f"{name}_{load}_median", median
                yield f"{name}_{load}_p99", p99


def beside(other: Path, servers: str, events: int) -> Figures:
    warm_broker(servers)
    yield from side_by_side("worker", other, servers, events)


def empty_jobs(servers: str, events: int, other: Path | None = None) -> Figures:
    warm_broker(servers)
    yield from side_by_side("runner", other, servers, events)


def shapes(servers: str, events: int) -> Figures:
    for name, workload in (
        ("few_triggers", workloads.joins(events)),
        ("many_defined", workloads.joins(events, defined=MANY_TRIGGERS)),
        ("many_active", workloads.joins(events, MANY_TRIGGERS)),
        ("fan_out", workloads.fan_out(events // 2)),
        ("rollups", workloads.rollups(events)),
    ):
        with worker_rig(servers, workload.definitions) as rig:
            cost = rig.run(workload)
        yield f"{name}_cpu", cost.cpu_microseconds()
        yield f"{name}_per_second", cost.per_second


def dependencies(servers: str, events: int) -> Figures:
    for name, workload in (
        ("plain", workloads.joins(events)),
        ("window", workloads.windows(events // 20)),
        ("few_patterns", workloads.files(events // 2, workloads.TRIGGERS)),
        ("many_patterns", workloads.files(events // 2, 1_000)),
    ):
        with worker_rig(servers, workload.definitions) as rig:
            cost = rig.run(workload)
        yield f"{name}_cpu", cost.cpu_microseconds()
        yield f"{name}_per_second", cost.per_second


def large_state(servers: str, events: int) -> Figures:
    waiting, workload = 5 * events, workloads.joins(events)
    yield "waiting", waiting
    for name, partitions in (("small", 1_000), ("large", waiting)):
        with worker_rig(servers, workload.definitions) as rig:
            deployment, empty = rig.deployment, rig.memory()
            rig.drain(workloads.first_halves(partitions, skip_days=events), outputs=0)
            if name == "large":
                yield "waiting_bytes", (rig.memory() - empty) / waiting
                yield "explain_seconds", _seconds(deployment.cli, "explain", "join_0")
                yield "assets_list_seconds", _seconds(deployment.cli, "assets", "list")
                rig.stop()
                yield "bare_read_seconds", _seconds(_read_and_decode, deployment)
                started, rig.process = time.monotonic(), deployment.worker()
                wait_for(lambda log=rig.process.log: "owns shards" in log.read_text(), seconds=PATIENCE_SECONDS)
                yield "restore_seconds", time.monotonic() - started
                yield "restored_bytes", (rig.memory() - empty) / waiting
                deployment.settle()
            yield f"{name}_state_cpu", rig.run(workload).cpu_microseconds()


def repairs(servers: str, events: int) -> Figures:
    workload, failed = workloads.chain(events // 2)
    yield "past_runs", len(workload.runs)
    with worker_rig(servers, workload.definitions) as rig:
        deployment, statuses = rig.deployment, []
        for run in map(RUN.decode, rig.drain(workload.events, len(workload.runs))[1]):
            ended = "failed" if run["partition_key"] in failed else "succeeded"
            statuses.append(RUN_STATUS.encode(new_status(run["run_id"], run["trigger"], ended, times.now())))
        for first in range(0, len(statuses), 10_000):
            deployment.produce(deployment.names.control, *statuses[first : first + 10_000])
        deployment.settle()
        (upstream,) = deployment.json("explain", "report", "--upstream", "--limit", len(failed))
        assert {key for cause in upstream["causes"] for key in cause["partition_keys"]} == failed
        for _ in range(3):
            yield "explain_seconds", _seconds(deployment.cli, "explain", "report")
            yield "upstream_seconds", _seconds(deployment.cli, "explain", "report", "--upstream")
        yield "rerun_seconds", _seconds(deployment.cli, "runs", "rerun", "--failed")
        deployment.settle()
        assert sum(row["pending"] for row in deployment.json("triggers", "list")) == len(failed)


def idle(servers: str, events: int) -> Figures:
    daily = {f"t{number}": {"schedule": f"{number % 60} {number // 60 % 24} * * *"} for number in range(MANY_TRIGGERS)}
    with worker_rig(servers, {"triggers": daily}) as rig:
        before = rig.cpu_seconds().total()
        time.sleep(_IDLE_SECONDS)
        yield "idle_percent", 100 * (rig.cpu_seconds().total() - before) / _IDLE_SECONDS
        yield "idle_scheduled_mib", rig.memory() / MIB


def start_up(servers: str, events: int) -> Figures:
    commands = {
        "libraries": [sys.executable, "-c", "import confluent_kafka, fastavro"],
        "help": [*STREAMER, "--help"],
        "publisher": [sys.executable, "-c", "from streamer import Publisher"],
    }
    for _ in range(5):
        for name, command in commands.items():
            yield f"{name}_ms", 1_000 * _seconds(subprocess.check_output, command)


def validate(servers: str, events: int) -> Figures:
    definitions = workloads.join_definitions(5_000)
    too_long = {"triggers": {"t": {"manual": True, "params": {f"k{each}": each for each in range(100_000)}}}}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "definitions.yaml")
        for name, document, code in (("valid", definitions, 0), ("too_long", too_long, 2)):
            file.write_text(as_yaml(document))
            started = time.monotonic()
            assert subprocess.run([*STREAMER, "validate", file], capture_output=True).returncode == code
            yield f"{name}_seconds", time.monotonic() - started


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.monotonic()
    work(*arguments)
    return time.monotonic() - started


def _read_and_decode(deployment: Deployment) -> None:
    topics = (deployment.names.conditions, deployment.names.partitions)
    ends = high_watermarks(
        deployment.connection, [(topic, each) for topic in topics for each in range(deployment.shards)]
    )
    schemas = {format.header: format.schema for format in keys.FORMATS.values()}
    with closing(deployment.connection.consumer()) as consumer:
        consumer.list_topics()
        consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in ends])
        while any(
            max(0, each.offset) < ends[each.topic, each.partition] for each in consumer.position(consumer.assignment())
        ):
            for message in consumer.consume(10_000, 0.02):
                if value := message.value():
                    schemaless_reader(BytesIO(value[HEADER_LENGTH:]), schemas[value[:HEADER_LENGTH]])


MEASURES = {
    each.__name__: each
    for each in (
        shapes,
        dependencies,
        bursts,
        large_state,
        settled,
        ledger,
        repairs,
        history,
        index,
        undeclared,
        throughput,
        latency,
        job_latency,
        empty_jobs,
        scaling,
        many_jobs,
        idle,
        start_up,
        validate,
        pages,
        watching,
        tables,
    )
}
