"""One trigger makes a burst of runs, while two others are asked to fire again and again."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any

from streamer import times
from streamer.engine.catalogue import shard_of
from streamer.kafka.reading import Reader
from streamer.messages.formats import EVENT, RUN

from .rig import PATIENCE_SECONDS, Rig, worker_rig
from .workloads import event

# A bystander's run cuts the burst's batch short, so frequent ones would hide how long a batch can get.
_PING_SECONDS = (0.2, 0.7)
_KEYS = 1_000


def bursts(servers: str, events: int) -> Iterator[tuple[str, float]]:
    rng, released, fanned = random.Random(8), events // 2, events // _KEYS
    yield from (("released", released), ("fanned", fanned))
    latest = {"when": "facts & table", "partition_by": "identity", "inputs": {"table": {"latest": True}}}
    facts = [event("facts", str(key), rng) for key in range(released)]
    yield from _burst(servers, "release", latest, facts, [event("table", "all", rng)], released)
    window = {"kind": "segment", "segments": [f"s{number}" for number in range(_KEYS)]}
    mapper = {"kind": "fan_out", "upstream_mapper": "identity", "window": window, "downstream_mapper": "identity"}
    tables = [event("table", str(key), rng) for key in range(fanned)]
    yield from _burst(servers, "fan_out", {"when": "table", "partition_by": mapper}, [], tables, fanned * _KEYS)


def _bystander(on_same_shard: bool) -> str:
    names = (f"bystander_{number}" for number in count())
    return next(each for each in names if (shard_of(each, 2) == shard_of("big", 2)) == on_same_shard)


BYSTANDERS: dict[str, Any] = {_bystander(True): {"when": "ping"}, _bystander(False): {"when": "ping"}}
"""If there are two shards, each has one."""


def _burst(
    servers: str, name: str, big: dict[str, Any], waiting: Sequence[bytes], causes: Sequence[bytes], runs: int
) -> Iterator[tuple[str, float]]:
    definitions = {"assets": ["facts", "table", "ping"], "triggers": {"big": big, **BYSTANDERS}}
    for label, options in ((name, {}), (f"{name}_sharded", {"shards": 2})):
        with worker_rig(servers, definitions, **options) as rig:
            rig.drain(waiting, outputs=0)
            cause = partial(rig.deployment.produce, rig.deployment.names.events, *causes)
            yield from beside_bystanders(rig, label, cause, runs)


def beside_bystanders(rig: Rig, name: str, cause: Callable[[], None], runs: int) -> Iterator[tuple[str, float]]:
    """From the cause until the trigger `big` has made its runs."""
    deployment, rng = rig.deployment, random.Random(9)
    slowest, fired, pings, answers = 0.0, 0, 0, 0
    with Reader(deployment.connection, wait_ms=10) as reader:
        reader.add(reader.offsets.ends(reader.offsets.partitions(rig.output)))
        started = ended = next_ping = time.monotonic()
        cause()
        while fired < runs or answers < 2 * pings:
            assert time.monotonic() - started < PATIENCE_SECONDS, "no more output"
            if fired < runs and time.monotonic() >= next_ping:
                deployment.produce(deployment.names.events, EVENT.encode({"asset": "ping", "time": times.now()}))
                pings, next_ping = pings + 1, time.monotonic() + rng.uniform(*_PING_SECONDS)
            for message in reader.poll(0.01):
                if (message.key() or b"").startswith(b"big/"):
                    fired, ended = fired + 1, time.monotonic()
                    continue
                run, answers = RUN.decode(message.value()), answers + 1
                waited = (times.now() - run["events"][0]["time"]) / times.SECOND
                slowest = max(slowest, waited)
    yield f"{name}_seconds", ended - started
    yield f"{name}_slowest", slowest
