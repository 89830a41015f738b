"""What a large ledger costs a worker, and a new trigger that takes its history from it."""

import random
from collections.abc import Iterator

from streamer.control.applying import Request, apply
from streamer.definitions.loading import load_definitions

from .bursts import BYSTANDERS, beside_bystanders
from .rig import worker_rig
from .workloads import event

_ASSETS = [f"a_{number}" for number in range(20)]
_KEYS_AT_ONCE = 10_000
_SMALL_KEYS = 50
_MIB = 2**20


def ledger(servers: str, events: int) -> Iterator[tuple[str, float]]:
    rng, history = random.Random(11), events // 2
    definitions = {"assets": [*_ASSETS, "news", "ping"], "triggers": BYSTANDERS}
    yield from (("history", history), ("records", history * len(_ASSETS)))
    with worker_rig(servers, definitions) as rig:
        deployment = rig.deployment
        for name, numbers in (("small", range(_SMALL_KEYS)), ("large", range(_SMALL_KEYS, history))):
            for first in range(0, len(numbers), _KEYS_AT_ONCE):
                some = numbers[first : first + _KEYS_AT_ONCE]
                rig.drain([event(asset, f"key-{number}", rng) for number in some for asset in _ASSETS], outputs=0)
            yield f"{name}_written_mib", rig.memory() / _MIB
            yield f"{name}_restore_seconds", rig.restart()
            yield f"{name}_restored_mib", rig.memory() / _MIB

        def add_trigger() -> None:
            """Its one run needs a key of its history, and is held until it has them all."""
            triggers = BYSTANDERS | {"big": {"when": f"{_ASSETS[0]} & news", "partition_by": "identity"}}
            apply(deployment.connection, Request(definitions=load_definitions(definitions | {"triggers": triggers})))
            deployment.publish("news", partition_key=f"key-{history - 1}")

        yield from beside_bystanders(rig, "recall", add_trigger, runs=1)
