"""The triggers that the harness applies, and the events that it publishes. Every shard has one trigger of each kind."""

from datetime import UTC, datetime, timedelta
from itertools import count
from math import lcm
from typing import NamedTuple
from zlib import crc32

SECOND = 1_000_000
SHARDS = 6
SHARD_COUNTS = (3, 4, 6)
"""With any of these, every shard has a trigger of each kind."""
EVENT_PARTITIONS = 3
DEBOUNCE = 1 * SECOND
MAX_WAIT = 5 * SECOND
TICK = 2 * SECOND
WINDOW_DAYS = 3
POOL_SLOTS = 3
FIRST_KINDS = ("either", "both", "pair", "rollup", "quiet", "tick")
"""Those that 0.1.0 has."""
KINDS = (*FIRST_KINDS, "window", "enrich", "pooled")
FIRST_HOUR = datetime(2000, 1, 1)
SHARED_ASSET = "shared"

_PAIR_LAG = 40  # So many partitions of each `pair` wait at any time.


class Draft(NamedTuple):
    kind: str
    asset: str
    key: str | None
    partition: int


def shard_of(trigger, shards=SHARDS):
    return crc32(trigger.encode()) % shards


def trigger_name(kind, shard):
    return next(name for number in count() if shard_of(name := f"{kind}_{number}", lcm(*SHARD_COUNTS)) == shard)


TRIGGERS = {trigger_name(kind, shard): kind for kind in KINDS for shard in range(SHARDS)}
WITH_JOBS = [*(name for name, kind in TRIGGERS.items() if kind == "pooled"), trigger_name("tick", 0)]
"""A schedule's runs are all of one partition, so they queue up behind a job that is slow."""


def operands(trigger):
    left, right = f"{trigger}.left", f"{trigger}.right"
    by_kind = {"either": [left, SHARED_ASSET], "tick": []} | dict.fromkeys(["both", "pair", "enrich"], (left, right))
    return by_kind.get(TRIGGERS[trigger], [left])


def definitions(start, version, kinds=KINDS):
    """Every run carries `version`, which is all that differs from one `apply` to the next."""
    start_date = datetime.fromtimestamp(start // SECOND, UTC).isoformat()
    rollup = {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day"}
    settings = {
        "either": {},
        "both": {},
        # A short retention, so that state is deleted as well as written.
        "pair": {"partition_by": "identity", "retention": "1m"},
        "rollup": {"partition_by": rollup, "retention": "1m"},
        "quiet": {"debounce": f"{DEBOUNCE // SECOND}s", "max_wait": f"{MAX_WAIT // SECOND}s"},
        "tick": {
            "schedule": {"kind": "interval", "every": f"{TICK // SECOND}s", "start_date": start_date, "catchup": True}
        },
        # This retention outlasts any outage, since it also drops a window that waits for its own day.
        "window": {"partition_by": "start_of_day", "first_partition": f"{FIRST_HOUR:%F}", "retention": "10m"},
        "enrich": {"partition_by": "identity", "retention": "1m"},
        "pooled": {"partition_by": "identity", "retention": "1m", "pool": "pool"},
    }
    last_input = {"window": {"offsets": {"from": 1 - WINDOW_DAYS, "to": 0}}, "enrich": {"latest": True}}
    chosen = {name: kind for name, kind in TRIGGERS.items() if kind in kinds}
    triggers = {name: {**settings[kind], "params": {"version": version}} for name, kind in chosen.items()}
    for name, kind in chosen.items():
        if kind in last_input:
            triggers[name]["inputs"] = {operands(name)[-1]: last_input[kind]}
        if operands(name):
            triggers[name]["when"] = [" | ".join(operands(name))] if kind == "either" else list(operands(name))
    assets = sorted({asset for name in chosen for asset in operands(name)})
    return {"assets": assets, "triggers": triggers} | ({"pools": {"pool": POOL_SLOTS}} if "pooled" in kinds else {})


def pooled_drafts(random):
    """These are apart from the others, since runners set their pace."""
    names = [name for name, kind in TRIGGERS.items() if kind == "pooled"]
    for number in count():
        yield Draft("pooled", operands(random.choice(names))[0], str(number), random.randrange(EVENT_PARTITIONS))


def drafts(random):
    """Events without end. Those whose order decides the runs share a partition, and the rest are scattered."""
    weights = {"either": 8, "both": 28, "pair": 15, "rollup": 33, "quiet": 2, "window": 6, "enrich": 8}
    names = list(TRIGGERS)
    name_weights = [weights.get(kind, 0) for kind in TRIGGERS.values()]
    counters = {name: count() for name in names}
    while True:
        for name in random.choices(names, name_weights, k=1000):
            kind, assets, number = TRIGGERS[name], operands(name), next(counters[name])
            pinned, anywhere = shard_of(name) % EVENT_PARTITIONS, random.randrange(EVENT_PARTITIONS)
            if kind == "either":
                yield Draft(kind, assets[random.random() < 0.02], None, anywhere)
            elif kind == "both":
                yield Draft(kind, assets[random.random() < 0.15], None, pinned)
            elif kind == "pair":
                pair, side = divmod(number, 2)
                yield Draft(kind, assets[side], str(pair - side * _PAIR_LAG), anywhere)
            elif kind == "rollup":
                yield Draft(
                    kind, assets[0], (FIRST_HOUR + timedelta(hours=number)).isoformat(timespec="hours"), anywhere
                )
            elif kind == "window":  # Each two days come the wrong way round.
                yield Draft(kind, assets[0], f"{FIRST_HOUR + timedelta(days=number ^ 1):%F}", anywhere)
            elif kind == "enrich":
                yield Draft(kind, assets[random.random() < 0.2], str(number), pinned)
            else:
                yield Draft(kind, assets[0], None, pinned)
