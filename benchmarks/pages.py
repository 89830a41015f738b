"""How long the web UI's pages take on a large deployment."""

import random
import statistics
import time
from collections.abc import Iterator, Sequence

from streamer import times
from streamer.control.steering import Steering
from streamer.messages.control import new_status
from streamer.messages.formats import RUN, RUN_STATUS
from streamer.messages.records import RunRecord
from tests.support.deployment import Deployment, wait_for
from tests.web.server import Server

from .rig import PATIENCE_SECONDS, worker_rig
from .workloads import days, event, joins

TRIGGERS = 5_000
_DAYS, _STORES = 20, 200
_FETCHES = 5
_PATHS = (
    *("/", "/failing", "/triggers", "/triggers?q=join_49", "/triggers?q=jion_77", "/triggers/join_7"),
    *("/triggers/join_7/upstream", "/assets", "/assets?q=a_49", "/asset?name=a_7", "/asset/clear?name=a_7"),
    *("/asset?name=sales", "/asset?name=sales&q=store7", "/asset?name=sales&partition_key=store7|2000-01-02"),
    *("/runs", "/runs?q=join_49", "/slower", "/runners", "/activity", "/activity?q=join_7", "/backfills", "/pools"),
    *("/graph", "/graph?q=49", "/notices", "/dead-letters"),
)


def pages(servers: str, events: int, triggers: int = TRIGGERS) -> Iterator[tuple[str, float]]:
    """Each page's median, in milliseconds. The size is the target's, whatever `events` is.

    The asset `sales` has as many keys in the ledger as the other assets have together.
    """
    workload = joins(2 * _DAYS * triggers, triggers)
    workload.definitions["assets"].append("sales")
    keys = [f"store{store}|{day}" for day in days(len(workload.events) // _STORES) for store in range(_STORES)]
    with worker_rig(servers, workload.definitions) as rig:
        deployment, rng = rig.deployment, random.Random(8)
        sales = [event("sales", key, rng) for key in keys]
        runs = [RUN.decode(value) for value in rig.drain([*sales, *workload.events], len(workload.runs))[1]]
        _work_on(deployment, runs)
        server = Server(deployment)
        wait_for(lambda: server.http.get("/readyz").is_success, "the server to read it all", PATIENCE_SECONDS, 1)
        assert server.api("/failing")["total"] == len(runs) // 100, "the server's state is wrong"
        oldest = min(runs, key=lambda run: run["fired_at"])
        assert server.api(f"/runs/{oldest['run_id']}")["events"], "an old run is lost"
        counted = f"{len(keys):,} present"
        wait_for(lambda: counted in server.page("/asset?name=sales").text, "the ledger", PATIENCE_SECONDS, 1)

        for path in _PATHS:
            yield path, _median(server, [path] * _FETCHES)
        for path in ("/runs/RUN_ID", "/runs/RUN_ID/logs"):
            yield path, _median(server, [path.replace("RUN_ID", run["run_id"]) for run in runs[-_FETCHES:]])
        [backfill] = server.column("/backfills", "id")
        yield "/backfills/ID", _median(server, [f"/backfills/{backfill}"] * _FETCHES)


def _work_on(deployment: Deployment, runs: Sequence[RunRecord]) -> None:
    """Every run starts and ends, one in a hundred fails, and somebody asks for a backfill."""
    now = times.now()
    statuses = (
        new_status(run["run_id"], run["trigger"], status, at, "jobs")
        for number, run in enumerate(runs)
        for status, at in (("started", now - 1), ("succeeded" if number % 100 else "failed", now))
    )
    deployment.produce(deployment.names.control, *map(RUN_STATUS.encode, statuses))
    deployment.settle()
    first, *_, last = days(_DAYS, _DAYS)
    steering = Steering.over(deployment.connection, wait=PATIENCE_SECONDS)
    assert steering.backfill("join_7", from_partition=first, to_partition=last)["ok"], "the backfill is refused"


def _median(server: Server, paths: list[str]) -> float:
    samples = []
    for path in paths:
        started = time.perf_counter()
        server.http.get(path).raise_for_status()
        samples.append(1_000 * (time.perf_counter() - started))
    return statistics.median(samples)
