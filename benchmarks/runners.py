"""What runners cost, and how well they share work. The sizes are the targets', whatever `events` is."""

import json
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from streamer import times
from streamer.messages.formats import EVENT, RUN_STATUS
from tests.support.deployment import Deployment, wait_for
from tests.support.runs import wait_until_it_says

from .latency import latencies, warm_broker
from .rig import PATIENCE_SECONDS, worker_rig
from .workloads import join_definitions

Figures = Iterator[tuple[str, float]]

_RUNNERS, _RUNS, _JOB_SECONDS = 10, 100, 2
_IDLE_SECONDS = 20
_BURST_BYTES = 6_000_000
_MIB = 2**20

# It prints how long after its last event each function began, in milliseconds.
_TIMED_RUNNER = """
import sys, time
from streamer import Runner
count, *triggers = sys.argv[1:]
runner, waits = Runner(), []
runner.on(*triggers)(lambda run: waits.append(1_000 * (time.time() - run.events[-1].time.timestamp())))
runner.run(count=int(count))
print(*waits)
"""


def scaling(servers: str, events: int) -> Figures:
    with worker_rig(servers, _definitions(["t"])) as rig:
        deployment = rig.deployment
        file = _with_jobs(deployment, ["t"], ["sleep", str(_JOB_SECONDS)])
        for runner in [deployment.spawn("run", file) for _ in range(_RUNNERS)]:
            wait_until_it_says(runner, "Listening")
        deployment.produce(deployment.names.events, _event("t", "warm-up"))
        _await_successes(deployment, 1)
        began_at = times.now()
        deployment.produce(deployment.names.events, *(_event("t", str(number)) for number in range(_RUNS)))
        statuses = _await_successes(deployment, _RUNS + 1)
        assert len(statuses) == 2 * (_RUNS + 1), "a run was started twice"
    yield "seconds", (max(each["at"] for each in statuses) - began_at) / times.SECOND
    yield "ideal_seconds", _RUNS * _JOB_SECONDS / _RUNNERS


def job_latency(servers: str, events: int) -> Figures:
    warm_broker(servers)
    definitions, warming, count = join_definitions(), 200, 400
    with worker_rig(servers, definitions) as rig:
        command = [sys.executable, "-c", _TIMED_RUNNER, str((warming + count) // 2), *definitions["triggers"]]
        with subprocess.Popen(command, env=rig.deployment.environment(), stdout=subprocess.PIPE) as runner:
            try:
                latencies(rig, 100, warming, skip_days=0)
                _await_successes(rig.deployment, warming // 2)
                latencies(rig, 20, count, skip_days=100)
                waits = [
                    float(each) for each in runner.communicate(timeout=PATIENCE_SECONDS)[0].split()[warming // 2 :]
                ]
            finally:
                runner.kill()
        yield "function_median", statistics.median(waits)
        yield "function_p99", statistics.quantiles(waits, n=100, method="inclusive")[98]
        yield from zip(("run_median", "run_p99"), latencies(rig, 20, count, skip_days=200), strict=True)


def many_jobs(servers: str, events: int) -> Figures:
    for size, count in (("few", 30), ("many", 300)):
        names = [f"t{number}" for number in range(count)]
        with worker_rig(servers, _definitions([*names, "other"])) as rig:
            deployment = rig.deployment
            process = psutil.Process(deployment.spawn("run", _with_jobs(deployment, names, ["true"])).pid)
            deployment.produce(deployment.names.events, *(_event(name, "before") for name in names))
            _await_successes(deployment, count)
            time.sleep(_IDLE_SECONDS / 2)  # For the checkpoints of those runs to be written.

            before = sum(process.cpu_times()[:2])
            time.sleep(_IDLE_SECONDS)
            yield f"{size}_idle_percent", 100 * (sum(process.cpu_times()[:2]) - before) / _IDLE_SECONDS
            yield f"{size}_threads", process.num_threads()
            yield f"{size}_files", process.num_fds()
            yield f"{size}_mib", process.memory_info().rss / _MIB

            rng, burst = random.Random(8), 20_000
            extras = (f'{{"filler": "{rng.randbytes(100).hex()}"}}' for _ in range(burst))
            runs = rig.drain([_event("other", str(key), extra) for key, extra in enumerate(extras)], burst)[1]
            assert sum(map(len, runs)) >= _BURST_BYTES
            # These are behind the burst, in every partition.
            deployment.produce(deployment.names.events, *(_event(name, "after") for name in names))
            _await_successes(deployment, 2 * count)
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            yield f"{size}_burst_mib", int(peak[0]) / 1024


def _definitions(names: list[str], **settings: object) -> dict[str, Any]:
    triggers = {name: {"when": f"{name}_in", "partition_by": "identity", **settings} for name in names}
    return {"assets": [f"{name}_in" for name in names], "triggers": triggers}


def _with_jobs(deployment: Deployment, names: list[str], command: list[str]) -> Path:
    (file := deployment.folder / "jobs.yaml").write_text(json.dumps(_definitions(names, job={"command": command})))
    return file


def _event(trigger: str, key: str, extra: str = "{}") -> bytes:
    return EVENT.encode({"asset": f"{trigger}_in", "partition_key": key, "extra": extra})


def _await_successes(deployment: Deployment, count: int) -> list[Any]:
    """Returns all the statuses."""

    def look() -> list[Any] | None:
        values = (message.value() for message in deployment.messages(deployment.names.control))
        statuses = [RUN_STATUS.decode(value) for value in values if RUN_STATUS.wrote(value)]
        return statuses if sum(each["status"] == "succeeded" for each in statuses) >= count else None

    return wait_for(look, f"{count} runs to succeed", PATIENCE_SECONDS, pause=0.5)
