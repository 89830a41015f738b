"""What a worker's memory holds for partitions that fired long ago."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from streamer import times
from streamer.definitions.loading import load_definitions
from streamer.engine.catalogue import shard_of
from streamer.engine.driver import Driver
from streamer.engine.readiness import QUIET
from streamer.engine.revisions import records_of
from streamer.messages import keys
from streamer.messages.control import new_status
from streamer.messages.event import record_from_fields
from streamer.messages.stored import SettledBlock

from .rig import PATIENCE_SECONDS, worker_rig
from .workloads import days

_HOURS = 3 * 365 * 24
_KEYS_A_DAY = 240


def settled(servers: str, events: int) -> Iterator[tuple[str, float]]:
    triggers, rng = events // 2_000, random.Random(10)
    hours = [f"{day}T{hour:02}" for day in days(10 * _HOURS // 24) for hour in range(24)]
    ids = [f"{rng.getrandbits(128):032x}" for _ in range(events // 2)]
    yield "triggers", triggers
    yield "hourly_bytes", _bytes_each(servers, "start_of_hour", hours[:_HOURS], triggers)
    yield "longer_bytes", _bytes_each(servers, "start_of_hour", hours, triggers // 10)
    yield "untimed_bytes", _bytes_each(servers, "identity", ids, 10)


def _definitions(mapper: str, triggers: int) -> dict[str, Any]:
    return {"assets": ["a"], "triggers": {f"t{n}": {"when": "a", "partition_by": mapper} for n in range(triggers)}}


def _bytes_each(servers: str, mapper: str, partition_keys: Sequence[str], triggers: int) -> float:
    definitions, blocks = _definitions(mapper, triggers), _lived_through(mapper, partition_keys)
    with worker_rig(servers, definitions) as rig:
        deployment, producer = rig.deployment, rig.deployment.connection.producer()
        rig.restart()
        empty = rig.memory()
        rig.stop()
        for name in definitions["triggers"]:
            for lowest, block in blocks.items():
                key, value = keys.SETTLED.entry(block, name, lowest)
                producer.produce(deployment.names.partitions, value, key, shard_of(name, deployment.shards))
            assert producer.flush(PATIENCE_SECONDS) == 0
        rig.restart()
        grown = rig.memory() - empty
        deployment.publish("a", partition_key=partition_keys[0])
        assert [run.revision for run in deployment.runs(triggers)] == [2] * triggers, "a correction is not known as one"
    return grown / (triggers * len(partition_keys))


def _lived_through(mapper: str, partition_keys: Sequence[str]) -> Mapping[str, SettledBlock]:
    """One trigger's blocks once each key has fired, succeeded and been quiet. Only a virtual clock has the time."""
    driver, at, remaining = Driver(), times.now(), iter(partition_keys)
    driver.revise(records_of(load_definitions(_definitions(mapper, 1))), at)
    while some := list(islice(remaining, _KEYS_A_DAY)):
        at += times.DAY
        for key in some:
            driver.router.event(record_from_fields({"asset": "a", "id": key, "partition_key": key}), at)
        for run in list(driver.advance(at)):
            driver.router.control(new_status(run["run_id"], "t0", "succeeded", at), at)
    assert not list(driver.advance(at + QUIET + times.DAY))
    packed = driver.shard.triggers["t0"].settled
    assert len(packed) == len(partition_keys), "not every partition has settled"
    return packed.blocks
