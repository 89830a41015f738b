"""What a producer that makes up a name for every event costs everybody else."""

import json
import random
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from streamer.messages.formats import EVENT
from tests.support.deployment import Deployment, wait_for
from tests.web.server import Server

from . import workloads
from .commands import median_usage
from .rig import PATIENCE_SECONDS, Rig, worker_rig

Figures = Iterator[tuple[str, float]]

URI = "s3://lake/warehouse/sales"
FLOODS = {"large": (10_000, 30_000), "many": (100_000, 0)}
"""How many names, and the bytes of `extra` that each has."""
_STORING_SECONDS = 12  # Their records are stored at a limited rate.


def definitions() -> dict[str, object]:
    joins = workloads.join_definitions()
    triggers = joins["triggers"] | {"report": {"when": "sales & a_0"}}
    return {"assets": {**{name: {} for name in joins["assets"]}, "sales": {"uri": URI}}, "triggers": triggers}


def undeclared(servers: str, events: int) -> Figures:
    """The sizes are the target's, whatever `events` is."""
    for name, (count, padding) in {"usual": (0, 0), **FLOODS}.items():
        with worker_rig(servers, definitions()) as rig:
            flood(rig.deployment, count, padding)
            rig.deployment.settle()
            time.sleep(_STORING_SECONDS if count else 0)
            yield from ((f"{name}_{what}", figure) for what, figure in costs(rig))


def flood(deployment: Deployment, count: int, padding: int) -> None:
    rng = random.Random(8)
    extras = (json.dumps({"x": rng.randbytes(padding // 2).hex()}) for _ in range(count))
    events = (EVENT.encode({"asset": f"{URI}/part-{number}", "extra": extra}) for number, extra in enumerate(extras))
    while some := list(islice(events, 1_000)):
        deployment.produce(deployment.names.events, *some)


def costs(rig: Rig) -> Figures:
    deployment = rig.deployment
    yield "worker_mib", rig.memory() / 2**20
    rig.process.terminate()
    rig.process.wait()
    rig.process = deployment.worker()
    deployment.settle()
    yield "restarted_mib", rig.memory() / 2**20
    for name, command in (("explain", ("explain", "report")), ("list", ("assets", "list"))):
        used = median_usage(deployment, *command)
        yield from ((f"{name}_ms", 1_000 * used.seconds), (f"{name}_cpu_ms", 1_000 * used.cpu_seconds))
        yield f"{name}_mib", used.mib
    server = Server(deployment)
    wait_for(lambda: server.http.get("/readyz").is_success, "the server to read it all", PATIENCE_SECONDS)
    paths = ("/", "/assets", "/assets?q=sails", "/asset?name=sales", "/triggers/report")
    yield "page_ms", max(statistics.median(_fetch(server, path) for _ in range(5)) for path in paths)
    with ThreadPoolExecutor(1) as thread:
        busy, waits = thread.submit(lambda: [_fetch(server, path) for path in paths * 5]), []
        while not busy.done():
            waits.append(_fetch(server, "/triggers/join_7"))
        busy.result()
    yield "other_page_ms", max(waits)


def _fetch(server: Server, path: str) -> float:
    started = time.perf_counter()
    server.http.get(path).raise_for_status()
    return 1_000 * (time.perf_counter() - started)
