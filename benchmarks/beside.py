"""This checkout's figures beside another's, in turns on one broker.

Each side runs this file as a script, with its own `streamer` and its own rig. So what is measured here may use only
what both have.
"""

import contextlib
import io
import json
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import streamer
from benchmarks import workloads
from benchmarks.latency import latencies
from benchmarks.rig import worker_rig

# Neither always gets the warmer broker.
_ORDERS: dict[str, Iterator[tuple[str, str]]] = defaultdict(lambda: cycle([("ours", "theirs"), ("theirs", "ours")]))


def side_by_side(measure: str, other: Path | None, servers: str, events: int) -> Iterator[tuple[str, float]]:
    """`measure` is `worker` or `runner`."""
    checkouts = {"ours": Path(__file__).parents[1], "theirs": other}
    for side in next(_ORDERS[measure]):
        if checkout := checkouts[side]:
            folder, command = checkout.resolve(), [sys.executable, "-P", __file__, measure, servers, str(events)]
            printed = subprocess.check_output(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)})
            yield from ((f"{side}_{name}", value) for name, value in json.loads(printed).items())


def _worker(servers: str, events: int) -> dict[str, float]:
    workload = workloads.joins(events)
    with worker_rig(servers, workload.definitions) as rig:
        cost = rig.run(workload)
    figures = {"per_second": cost.per_second, "cpu": cost.cpu_microseconds()}
    with worker_rig(servers, workload.definitions) as rig:
        latencies(rig, 1_000, 2_000, skip_days=0)  # warms the process
        for load, rate, count, skip_days in (("busy", 1_000, 10_000, 100), ("idle", 20, 400, 300)):
            figures[f"{load}_median"], figures[f"{load}_p99"] = latencies(rig, rate, count, skip_days)
    return figures


def _runner(servers: str, events: int) -> dict[str, float]:
    """Runs a second, for a function that does nothing."""
    figures, rng = {}, random.Random(9)
    definitions = {"assets": ["a"], "triggers": {"t": {"when": "a", "partition_by": "identity"}}}
    for concurrency, count in ((1, events // 100), (16, events // 20)):
        with worker_rig(servers, definitions) as rig:
            rig.drain([workloads.event("a", str(key), rng) for key in range(count)], count)
            calls: list[tuple[float, str]] = []
            runner = streamer.Runner(servers, prefix=rig.deployment.prefix, concurrency=concurrency)
            runner.on("t")(lambda run, calls=calls: calls.append((time.monotonic(), run.run_id)))
            runner.run(count=count)
        assert len(calls) == len({run_id for _, run_id in calls}) == count, "the runs are wrong"
        figures[f"at_{concurrency}"] = (count - 1) / (max(calls)[0] - min(calls)[0])
    return figures


if __name__ == "__main__":
    assert Path(streamer.__file__).parents[1] == Path.cwd(), "this is not the checkout that was asked for"
    with contextlib.redirect_stdout(io.StringIO()):  # A deployment prints its workers' logs as it closes.
        measured = {"worker": _worker, "runner": _runner}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
    print(json.dumps(measured))
