"""This checkout's throughput and latency beside another's, in turns on one broker.

Each side runs this file as a script, with its own `streamer` and its own rig.
"""

import contextlib
import io
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import streamer
from benchmarks import workloads
from benchmarks.latency import latencies
from benchmarks.rig import worker_rig

_ORDERS = cycle([("ours", "theirs"), ("theirs", "ours")])  # Neither always gets the warmer broker.


def side_by_side(other: Path, servers: str, events: int) -> Iterator[tuple[str, float]]:
    checkouts = {"ours": Path(__file__).parents[1], "theirs": other}
    for side in next(_ORDERS):
        folder, command = checkouts[side].resolve(), [sys.executable, "-P", __file__, servers, str(events)]
        printed = subprocess.check_output(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)})
        yield from ((f"{side}_{name}", value) for name, value in json.loads(printed).items())


def _one_side(servers: str, events: int) -> dict[str, float]:
    assert Path(streamer.__file__).parents[1] == Path.cwd(), "this is not the checkout that was asked for"
    workload = workloads.joins(events)
    with worker_rig(servers, workload.definitions) as rig:
        cost = rig.run(workload)
    figures = {"per_second": cost.per_second, "cpu": cost.cpu_microseconds()}
    with worker_rig(servers, workload.definitions) as rig:
        latencies(rig, 1_000, 2_000, skip_days=0)  # warms the process
        for load, rate, count, skip_days in (("busy", 1_000, 10_000, 100), ("idle", 20, 400, 300)):
            figures[f"{load}_median"], figures[f"{load}_p99"] = latencies(rig, rate, count, skip_days)
    return figures


if __name__ == "__main__":
    with contextlib.redirect_stdout(io.StringIO()):  # A deployment prints its workers' logs as it closes.
        measured = _one_side(sys.argv[1], int(sys.argv[2]))
    print(json.dumps(measured))
