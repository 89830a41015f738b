"""What questions about past runs cost, however many runs there are."""

import json
import os
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from io import BytesIO
from pathlib import Path

import psutil
from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from fastavro import schemaless_reader

from streamer import times
from streamer.kafka.restoring import high_watermarks
from streamer.messages.control import new_command, new_status
from streamer.messages.formats import COMMAND, HEADER_LENGTH, RUN, RUN_STATUS
from streamer.messages.outputs import run_key
from tests.support.deployment import Deployment, wait_for
from tests.support.runs import backdating, run_record
from tests.web.server import Server
from tests.web.works import OPERATOR_TOKEN, signed_in

from .commands import median_usage, usage
from .rig import PATIENCE_SECONDS, new_deployment

Figures = Iterator[tuple[str, float]]

_TRIGGERS, _BACKFILLS = 20, 10
_PERIOD = 25 * times.DAY
_FETCHES = 5
_MIB = 2**20


def index(servers: str, events: int) -> Figures:
    for size, runs in (("small", 1_000), ("large", events // 2), ("huge", 5 * events)):
        yield f"{size}_runs", runs
        with new_deployment(servers) as deployment:
            deployment.env["STREAMER_INDEX_DIR"] = str(deployment.folder / "index")
            for name, value in _measure(deployment, runs):
                yield f"{size}_{name}", value


def _measure(deployment: Deployment, runs: int) -> Figures:
    triggers = {f"t{each}": {"when": f"a{each}", "partition_by": "identity"} for each in range(_TRIGGERS)}
    deployment.apply({"assets": [f"a{each}" for each in range(_TRIGGERS)], "triggers": triggers})
    _write_runs(deployment, runs)
    worker = deployment.worker()
    deployment.publish("a0", partition_key=_key(0))
    _wait_until_idle(worker.pid)
    deployment.settle()

    yield "bare_seconds", _read_and_decode(deployment, runs)
    build = usage(deployment, "runs", "list", "--limit", 1)
    yield "build_seconds", build.seconds
    yield "build_mib", build.mib
    yield "bytes", sum(each.stat().st_size for each in Path(deployment.env["STREAMER_INDEX_DIR"]).rglob("*")) / runs
    yield from _commands(deployment, runs)
    yield from _pages(deployment, runs)


def _commands(deployment: Deployment, runs: int) -> Figures:
    """Each with the number of lines that it must print."""
    lists = {
        (): 50,
        ("t3",): 50,
        ("t3", "t4"): 50,
        ("--status", "failed", "--limit", 10): 10,
        ("--status", "timed_out"): 0,
        ("t3", "--status", "succeeded"): 50,
        ("t0", "--status", "failed"): 0,
        ("--partition", _key(0)): _TRIGGERS + 1,
        ("t3", "--partition", _key(0), "--status", "succeeded"): 1,
    }
    for name, commands in {
        "list": {("runs", "list", *options): lines for options, lines in lists.items()},
        "show": {("runs", "show", _run_id(3)): 1},
        "backfills": {("triggers", "backfills"): _BACKFILLS},
        "retract": {("assets", "retract", "a0", "--partition", _key(0), "--dry-run"): None},
    }.items():
        used = [median_usage(deployment, *command, "--json") for command in commands]
        for (command, lines), each in zip(commands.items(), used, strict=True):
            assert len(each.output) == lines if lines is not None else _run_id(0) in "".join(each.output), command
        if name == "backfills":
            assert sum(json.loads(line)["fired"] for line in used[0].output) == runs // 10, "the counts are wrong"
        yield f"{name}_ms", 1_000 * max(each.seconds for each in used)
        yield f"{name}_mib", max(each.mib for each in used)


def _pages(deployment: Deployment, runs: int) -> Figures:
    (token := deployment.folder / "operator").write_text(OPERATOR_TOKEN)
    server, oldest, pending = Server(deployment, "--operator-token-file", token), _run_id(3), _run_id(runs - 1)
    wait_for(lambda: server.http.get("/readyz").is_success, "the server to read it all", PATIENCE_SECONDS)
    assert server.api("/runs")["total"] == runs + 1, "runs are lost"
    server.http = signed_in(server, OPERATOR_TOKEN)
    pages = [
        *("/", "/triggers/t3", "/asset?name=a3", "/backfills", f"/runs/{oldest}", "/runs", f"/runs?offset={runs - 50}"),
        *("/runs?status=succeeded", "/runs?trigger=t3&status=succeeded", "/runs?request_id=backfill-0"),
        *(f"/runs?partition_key={_key(0)}", "/runs?q=t1", "/runs?q=key", "/runs?q=nothing", f"/runs?q={oldest}"),
        *("/slower", "/runners"),
    ]
    previews = [
        *(f"/do/rerun?run_id={oldest}", f"/do/cancel?run_id={pending}", "/do/rerun-failed?trigger=t3"),
        *("/do/cancel-backfill?id=backfill-0", f"/do/retract?asset=a0&partition_key={_key(0)}"),
    ]
    for name, paths in (("page", pages), ("preview", previews)):
        medians = {path: _median_ms(server, path) for path in paths}
        yield from ((f"{name} {path}", each) for path, each in medians.items())
        yield f"{name}_ms", max(medians.values())
    yield "serve_mib", psutil.Process(server.process.pid).memory_info().rss / _MIB


def _median_ms(server: Server, path: str) -> float:
    return statistics.median(
        1_000 * server.http.get(path).raise_for_status().elapsed.total_seconds() for _ in range(_FETCHES)
    )


def _write_runs(deployment: Deployment, runs: int) -> None:
    """One in a hundred fails, the oldest tenth are backfills', and the latest is pending."""
    names, start, template = deployment.names, times.now() - _PERIOD, run_record()
    with backdating(deployment) as write:
        for number in range(_BACKFILLS):
            selection = {"selects": "key", "partition_keys": [_key(0)], "total": runs // 10 // _BACKFILLS}
            command = new_command("backfill", f"t{2 * number}", id=f"backfill-{number}", **selection)
            write(names.control, COMMAND.encode(command), None, start)
        for number in range(runs):
            at, key, owner = start + _PERIOD * number // runs, _key(number), number % _TRIGGERS
            event = template["events"][0] | {"asset": f"a{owner}", "id": os.urandom(16).hex(), "partition_key": key}
            run = template | {"run_id": _run_id(number), "trigger": f"t{owner}", "fired_at": at, "events": [event]}
            run |= {"partition_key": key, "partition_keys": [key], "revision": 1}
            if number < runs // 10:
                run["request_id"] = f"backfill-{owner // 2}"
            write(names.triggers, RUN.encode(run), run_key(run), at)
            for status in ("started", "failed" if number % 100 == 1 else "succeeded") if number < runs - 1 else ():
                report = new_status(run["run_id"], run["trigger"], status, at, "jobs")
                write(names.control, RUN_STATUS.encode(report), None, at)


def _wait_until_idle(pid: int) -> None:
    """The worker routes the statuses, and copies them and the runs into the history."""
    worker = psutil.Process(pid)
    wait_for(lambda: worker.cpu_percent(3) < 10, "the worker to catch up", 3 * PATIENCE_SECONDS)


def _read_and_decode(deployment: Deployment, runs: int) -> float:
    """The seconds that a bare loop takes for the runs and the statuses."""
    names, schemas = deployment.names, {each.header: each.schema for each in (RUN, RUN_STATUS, COMMAND)}
    with closing(deployment.connection.consumer()) as consumer:
        topics = consumer.list_topics().topics
        partitions = [(name, each) for name in (names.triggers, names.control) for each in topics[name].partitions]
        ends, started, count = high_watermarks(deployment.connection, partitions), time.monotonic(), 0
        consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in ends])
        while any(
            max(0, each.offset) < ends[each.topic, each.partition] for each in consumer.position(consumer.assignment())
        ):
            for message in consumer.consume(10_000, 0.02):
                value, count = message.value(), count + 1
                schemaless_reader(BytesIO(value[HEADER_LENGTH:]), schemas[value[:HEADER_LENGTH]])
        assert count >= 3 * runs - 2, "the bare loop missed records"
        return time.monotonic() - started


def _run_id(number: int) -> str:
    return f"t{number % _TRIGGERS}-0123456789-{number // _TRIGGERS + 1}"


def _key(number: int) -> str:
    return f"key-{number // _TRIGGERS:06}"
