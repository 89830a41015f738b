"""The triggers that the harness applies, and the events that it publishes. Every shard has one trigger of each kind."""

from datetime import UTC, datetime, timedelta
from itertools import count
from math import lcm
from typing import NamedTuple
from zlib import crc32

SECOND = 1_000_000
SHARDS = 6
SHARD_COUNTS = (3, 4, 6)
"""With any of these, every worker has a shard, and every shard has a trigger of each kind."""
EVENT_PARTITIONS = 3
DEBOUNCE = 1 * SECOND
MAX_WAIT = 5 * SECOND
TICK = 2 * SECOND
WINDOW_DAYS = 3
POOL_SLOTS = 3
_FIRST_KINDS = ("either", "both", "pair", "rollup", "quiet", "tick", "spread")
OLD_KINDS = {"0.1.0": _FIRST_KINDS, "0.2.0": (*_FIRST_KINDS, "window", "enrich", "pooled")}
"""Those that each earlier release has."""
KINDS = (*OLD_KINDS["0.2.0"], "marked", "complete", "maker", "reader")
FIRST_HOUR = datetime(2000, 1, 1)
SHARED_ASSET = "shared"
SAYINGS = ("event", "event", "mark", "skip")

_PAIR_LAG = 40  # So many partitions of each `pair` wait at any time.


class Draft(NamedTuple):
    kind: str
    asset: str
    key: str | None
    partition: int
    says: str = "event"
    """Or it is a marker: "mark", "skip" or "complete". The last has the time in place of a key."""


def shard_of(trigger, shards=SHARDS):
    return crc32(trigger.encode()) % shards


def trigger_name(kind, shard):
    return next(name for number in count() if shard_of(name := f"{kind}_{number}", lcm(*SHARD_COUNTS)) == shard)


TRIGGERS = {trigger_name(kind, shard): kind for kind in KINDS for shard in range(SHARDS)}
WITH_JOBS = [*(name for name, kind in TRIGGERS.items() if kind == "pooled"), trigger_name("tick", 0)]
"""A schedule's runs are all of one partition, so they queue up behind a job that is slow."""


def kind_of(trigger):
    return trigger.rpartition("_")[0]


def newcomer(version):
    """The trigger that this `apply` adds. Its assets were declared by the one before."""
    return f"newcomer_{version}"


def outlet(trigger):
    return f"{trigger}.out"


def maker_for(reader):
    """It is on another shard, unless there is only one."""
    return trigger_name("maker", (shard_of(reader) + 1) % SHARDS)


def operands(trigger):
    kind, left, right = kind_of(trigger), f"{trigger}.left", f"{trigger}.right"
    if kind == "reader":
        return [left, outlet(maker_for(trigger))]
    if kind in ("both", "pair", "enrich", "marked", "newcomer"):
        return [left, right]
    return {"either": [left, SHARED_ASSET], "tick": []}.get(kind, [left])


def hour_key(number):
    return (FIRST_HOUR + timedelta(hours=number)).isoformat(timespec="hours")


def definitions(start, version, kinds=KINDS):
    """Every run carries `version`, and each version after the first adds a newcomer."""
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
        "spread": {"partition_by": {"kind": "fan_out", "upstream_mapper": "start_of_quarter", "window": "quarter"}},
        "complete": {"partition_by": "start_of_hour", "first_partition": hour_key(0)},
        **{kind: {"partition_by": "identity"} for kind in ("marked", "maker", "reader", "newcomer")},
    }
    last_input = {
        "window": {"offsets": {"from": 1 - WINDOW_DAYS, "to": 0}},
        "enrich": {"latest": True},
        "complete": {"complete": True},
    }
    chosen = {name: kind for name, kind in TRIGGERS.items() if kind in kinds}
    chosen |= {newcomer(each): "newcomer" for each in range(1, version + 1)}
    triggers = {name: {**settings[kind], "params": {"version": version}} for name, kind in chosen.items()}
    assets = {asset for name in [*chosen, newcomer(version + 1)] for asset in operands(name)}
    for name, kind in chosen.items():
        if kind in last_input:
            triggers[name]["inputs"] = {operands(name)[-1]: last_input[kind]}
        if kind in ("maker", "complete"):
            triggers[name]["outlets"] = [outlet(name)]
            assets.add(outlet(name))
        if operands(name):
            triggers[name]["when"] = [" | ".join(operands(name))] if kind == "either" else list(operands(name))
    pools = {"pools": {"pool": POOL_SLOTS}} if "pooled" in kinds else {}
    return {"assets": sorted(assets), "triggers": triggers} | pools


def pooled_drafts(random):
    """These are apart from the others, since runners set their pace."""
    names = [name for name, kind in TRIGGERS.items() if kind == "pooled"]
    for number in count():
        yield Draft("pooled", operands(random.choice(names))[0], str(number), random.randrange(EVENT_PARTITIONS))


def spread_drafts(name):
    for number in count():
        year, quarter = divmod(number, 4)
        yield Draft("spread", operands(name)[0], f"{FIRST_HOUR.year + year}-Q{quarter + 1}", number % EVENT_PARTITIONS)


def _hours(name, random):
    """Each hour has up to three events. Now and then a marker follows them, and says that all so far are complete."""
    asset, partition = operands(name)[0], shard_of(name) % EVENT_PARTITIONS
    for number in count():
        for _ in range(random.randint(0, 3)):
            yield Draft("complete", asset, hour_key(number), partition)
        if random.random() < 0.4:
            yield Draft("complete", asset, hour_key(number + 1), partition, "complete")


def drafts(random):
    """Events without end. Those whose order decides the runs share a partition, and the rest are scattered."""
    weights = {"either": 8, "both": 26, "pair": 13, "rollup": 31, "quiet": 2, "window": 6, "enrich": 7}
    weights |= {"marked": 4, "complete": 3}
    names = list(TRIGGERS)
    name_weights = [weights.get(kind, 0) for kind in TRIGGERS.values()]
    counters = {name: count() for name in names}
    hours = {name: _hours(name, random) for name in names if TRIGGERS[name] == "complete"}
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
                yield Draft(kind, assets[0], hour_key(number), anywhere)
            elif kind == "marked":  # Each side of a key has one event, mark or skip, and either may come first.
                key, side = divmod(number, 2)
                yield Draft(kind, assets[side ^ key % 2], str(key), anywhere, random.choice(SAYINGS))
            elif kind == "complete":
                yield next(hours[name])
            elif kind == "window":  # Each two days come the wrong way round.
                yield Draft(kind, assets[0], f"{FIRST_HOUR + timedelta(days=number ^ 1):%F}", anywhere)
            elif kind == "enrich":
                yield Draft(kind, assets[random.random() < 0.2], str(number), pinned)
            else:
                yield Draft(kind, assets[0], None, pinned)
