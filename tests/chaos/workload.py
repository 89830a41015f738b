"""The triggers that the harness applies, and the events that it publishes. Every shard has one trigger of each kind."""

from datetime import UTC, datetime, timedelta
from itertools import count
from typing import NamedTuple
from zlib import crc32

SECOND = 1_000_000
SHARDS = 12
EVENT_PARTITIONS = 3
DEBOUNCE = 1 * SECOND
MAX_WAIT = 5 * SECOND
TICK = 2 * SECOND
KINDS = ("either", "both", "pair", "rollup", "quiet", "tick")
SHARED_ASSET = "shared"

_PAIR_LAG = 40  # So many partitions of each `pair` wait at any time.
_FIRST_HOUR = datetime(2000, 1, 1)


class Draft(NamedTuple):
    asset: str
    key: str | None
    partition: int


def shard_of(trigger):
    return crc32(trigger.encode()) % SHARDS


def trigger_name(kind, shard):
    return next(name for number in count() if shard_of(name := f"{kind}_{number}") == shard)


TRIGGERS = {trigger_name(kind, shard): kind for kind in KINDS for shard in range(SHARDS)}


def operands(trigger):
    left, right = f"{trigger}.left", f"{trigger}.right"
    by_kind = {"either": [left, SHARED_ASSET], "both": [left, right], "pair": [left, right], "tick": []}
    return by_kind.get(TRIGGERS[trigger], [left])


def definitions(start, version):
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
    }
    triggers = {name: {**settings[kind], "params": {"version": version}} for name, kind in TRIGGERS.items()}
    for name, kind in TRIGGERS.items():
        if operands(name):
            triggers[name]["when"] = [" | ".join(operands(name))] if kind == "either" else operands(name)
    return {"assets": sorted({asset for name in TRIGGERS for asset in operands(name)}), "triggers": triggers}


def drafts(random):
    """Events without end. Those whose order decides the runs share a partition, and the rest are scattered."""
    weights = {"either": 8, "both": 35, "pair": 15, "rollup": 40, "quiet": 2, "tick": 0}
    names = list(TRIGGERS)
    name_weights = [weights[kind] for kind in TRIGGERS.values()]
    counters = {name: count() for name in names}
    while True:
        for name in random.choices(names, name_weights, k=1000):
            kind, assets, number = TRIGGERS[name], operands(name), next(counters[name])
            pinned, anywhere = shard_of(name) % EVENT_PARTITIONS, random.randrange(EVENT_PARTITIONS)
            if kind == "either":
                yield Draft(assets[random.random() < 0.02], None, anywhere)
            elif kind == "both":
                yield Draft(assets[random.random() < 0.15], None, pinned)
            elif kind == "pair":
                pair, side = divmod(number, 2)
                yield Draft(assets[side], str(pair - side * _PAIR_LAG), anywhere)
            elif kind == "rollup":
                yield Draft(assets[0], (_FIRST_HOUR + timedelta(hours=number)).isoformat(timespec="hours"), anywhere)
            else:
                yield Draft(assets[0], None, pinned)
