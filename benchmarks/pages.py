"""How long the web UI's pages take on a large deployment."""

import statistics
import time
from collections.abc import Iterator

from streamer import times
from streamer.messages.control import new_status
from streamer.messages.formats import RUN, RUN_STATUS
from tests.support.deployment import wait_for
from tests.web.server import Server

from .rig import PATIENCE_SECONDS, worker_rig
from .workloads import joins

TRIGGERS, RUNS = 5_000, 100_000
_FETCHES = 5


def pages(servers: str, events: int) -> Iterator[tuple[str, float]]:
    """Each page's median, in milliseconds. The size is the target's, whatever `events` is."""
    workload = joins(2 * RUNS, TRIGGERS)
    with worker_rig(servers, workload.definitions) as rig:
        deployment, now = rig.deployment, times.now()
        runs = [RUN.decode(value) for value in rig.drain(workload.events, RUNS)[1]]
        statuses = (
            new_status(run["run_id"], run["trigger"], "succeeded" if number % 100 else "failed", now, "jobs")
            for number, run in enumerate(runs)
        )
        deployment.produce(deployment.names.control, *map(RUN_STATUS.encode, statuses))
        deployment.settle()
        server = Server(deployment)
        wait_for(lambda: server.http.get("/readyz").is_success, "the server to read it all", PATIENCE_SECONDS, 1)
        assert server.api("/failing")["total"] == RUNS // 100, "the server's state is wrong"
        assert server.api(f"/runs/{min(runs, key=lambda run: run['fired_at'])['run_id']}")["events"], (
            "an old run is lost"
        )
        paths = [
            *("/", "/failing", "/triggers", "/triggers?q=join_49", "/triggers?q=jion_77", "/triggers/join_7"),
            *("/slower", "/runners"),
            *("/triggers/join_7/upstream", "/assets", "/assets?q=a_49", "/asset?name=a_7", "/runs", "/runs?q=join_49"),
            *("/backfills", "/pools", "/graph", "/graph?q=49", "/notices", "/dead-letters"),
        ]
        for path in paths:
            yield path, _median(server, [path] * _FETCHES)
        yield "/runs/RUN_ID", _median(server, [f"/runs/{id}" for id in server.column("/runs", "run_id")[:_FETCHES]])


def _median(server: Server, paths: list[str]) -> float:
    samples = []
    for path in paths:
        started = time.perf_counter()
        server.http.get(path).raise_for_status()
        samples.append(1_000 * (time.perf_counter() - started))
    return statistics.median(samples)
