"""Random definitions and scripts that go beyond the model, and an audit of what must hold whatever they are."""

import random
from collections import Counter
from copy import deepcopy
from datetime import UTC, datetime, timedelta

from streamer import DefinitionError, Notice, Run
from streamer.definitions.loading import load_definitions
from streamer.engine import readiness, storage
from streamer.engine.explain import explain_partition, explain_trigger
from streamer.engine.partition.waking import peek
from streamer.errors import InputError
from tests.support.restarts import RestartingDriver, Stepper

START = datetime(2026, 3, 26, 3, tzinfo=UTC)  # Europe's clocks change on the 29th.
_DAYS = [f"2026-03-{day}" for day in range(26, 32)]
_ASSETS = {"a": None, "b": None, "files": {"match": "file-*"}, "ids": {"remember": False}, "x": None, "y": None}
_ASSETS |= {"failures": None}
_MADE = ["x", "y"]
_DURATIONS = ["30m", "5h", "2d", "40d"]
_ZONES = ["Europe/Berlin", "America/New_York"]
_DAILY = {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day"}
_WEEKLY = {"kind": "rollup", "upstream_mapper": "start_of_week"}
_MAPPERS = [
    *["identity", "start_of_day"] * 4,
    "start_of_week",
    *({"kind": "start_of_day", "timezone": zone} for zone in _ZONES),
    {"kind": "fixed", "downstream_key": _DAYS[1]},
    {"kind": "allowed", "allowed_keys": _DAYS[:3]},
    *(_DAILY | {"min_count": count} for count in (1, 2)),
    _DAILY | {"upstream_mapper": {"kind": "start_of_day", "timezone": _ZONES[0]}, "min_count": 2},
    _WEEKLY | {"window": "week", "min_count": 2},
    _WEEKLY | {"window": {"kind": "week", "weekdays": ["thu", "fri"]}},
    _WEEKLY | {"window": {"kind": "week", "weekdays": ["thu", "fri"], "exclude": [_DAYS[1]]}},
    {"kind": "fan_out", "upstream_mapper": "start_of_week", "window": "week"},
    {"kind": "product", "mappers": [{"kind": "each", "segments": ["eu", "us"]}, "start_of_day"]},
]
_SCHEDULE = {
    "cron": ["0 6 * * *", "0 7 * * *", "30 2 * * *", "0 18 * * mon-fri"],
    "timezone": _ZONES,
    "exclude": [[_DAYS[1]], [_DAYS[2], _DAYS[4]]],
    "catchup": [True],
    "run_offset": [-1],
}
_INPUT = {
    "mapper": _MAPPERS,
    "offsets": [[-1], [-1, 0], [-2, -1, 0], [0, 1]],
    "expire_after": _DURATIONS,
    "latest": [True],
    "key_from": ["day", "other_day"],
    "count": [2],
    "changed": ["sum"],
    "where": [{"sum": 1}, {"sum": {"ne": 0}}],
    "use_after_failure": [True],
    "first_partition": _DAYS[:3],
    "complete": [True],
}
_TRIGGER = {
    "partition_by": _MAPPERS,
    "on_repeat": ["refire", "rearm", "ignore"],
    "first_partition": _DAYS[:3],
    "retention": _DURATIONS,
    "deadline": [{"after": after, "then": then} for after in _DURATIONS[:2] for then in ("alert", "fire")],
    "sla": ["5h"],
    "debounce": _DURATIONS[:2],
    "cooldown": _DURATIONS[:1],
    "max_active_runs": [1, 2],
    "max_partitions": [3],
    "max_events": [1],
    "wait_for_upstream": [True],
    "pool": ["few"],
    "priority": [1, -1],
    "order": ["oldest_first", "newest_first"],
    "failure_outlets": [["failures"]],
}
_SHAPES = ["{}", "{} & {}", "{} & {}", "{} | {}", "2 of ({}, {}, {})", "schedule & {}", "schedule & {}", "schedule"]


def _vary(rng, settings, choices):
    name = rng.choice(list(choices))
    if name in settings and rng.random() < 0.5:
        del settings[name]
    else:
        settings[name] = rng.choice(choices[name])


def _condition(rng, trigger, rank):
    shape = rng.choice(_SHAPES)
    names = rng.sample(["a", "b", "files", "ids", *_MADE[:rank]], 3)
    if rank and _MADE[rank - 1] not in names:
        names[0] = _MADE[rank - 1]
    inputs = {name: trigger.get("inputs", {}).get(name, {}) for name in names[: shape.count("{}")]}
    trigger |= {"when": shape.format(*names), "inputs": inputs}
    schedule = trigger.pop("schedule", {"kind": "cron_partition", "cron": "0 6 * * *", "key_format": "%Y-%m-%d"})
    trigger |= {"schedule": schedule} if "schedule" in shape else {}
    if rank < len(_MADE) and "&" in shape and rng.random() < 0.3:
        trigger |= {"when": f"{trigger['when']} & {_MADE[rank]}", "first_partition": _DAYS[0]}
        inputs[_MADE[rank]] = {"offsets": [-1]}


def _definitions(triggers):
    return {"assets": _ASSETS, "pools": {"few": 2}, "triggers": triggers}


def _edited(rng, triggers):
    """One edit, if `apply` would take it. A trigger's name starts with its rank, and it reads only from lower ones."""
    edited, name, roll = deepcopy(triggers), rng.choice([*triggers] or ["0"]), rng.random()
    trigger, rank = edited.get(name), int(name[0])
    if not triggers or (roll < 0.15 and len(triggers) < 3):
        rank = rng.choice([rank for rank in range(3) if not any(each.startswith(str(rank)) for each in triggers)])
        trigger = edited[f"{rank}-new"] = {"partition_by": "start_of_day"} if rng.random() < 0.7 else {}
        trigger |= {rng.choice(["outlets", "outlets", "produces"]): _MADE[rank : rank + 1]}
        _condition(rng, trigger, rank)
    elif roll < 0.17 and len(triggers) > 1:
        del edited[name]
    elif roll < 0.2:
        edited[f"{rank}-{rng.randrange(10**9)}"] = edited.pop(name) | {"formerly": name}
    elif roll < 0.26:
        _condition(rng, trigger, rank)
    elif roll < 0.5 and "schedule" in trigger:
        _vary(rng, trigger["schedule"], _SCHEDULE)
    elif roll < 0.75 and trigger["inputs"]:
        choices = rng.choice([_INPUT, _INPUT, {name: _INPUT[name] for name in ("mapper", "offsets", "complete")}])
        _vary(rng, rng.choice(list(trigger["inputs"].values())), choices)
    else:
        _vary(rng, trigger, _TRIGGER)
    try:
        load_definitions(_definitions(edited))
    except DefinitionError:
        return triggers
    return edited


def wild_script(seed, length=60):
    rng, triggers, at = random.Random(seed), {}, START
    for _ in range(rng.randrange(5, 25)):
        triggers = _edited(rng, triggers)
    while not triggers:
        triggers = _edited(rng, triggers)
    script, slow = [{"at": at.isoformat(), "apply": _definitions(triggers)}], 0
    for number in range(length):
        at += timedelta(days=35) if rng.random() < 0.02 else timedelta(minutes=rng.choice([0, 1, 20, 200, 500]))
        name, roll, day = rng.choice(list(triggers)), rng.random(), rng.choice(_DAYS)
        asset = rng.choice([*triggers[name]["inputs"]] * 4 + ["a", "b", "x"]).replace("files", f"file-{number % 2}")
        key = rng.choice([day] * 6 + [f"{day}T0{rng.randrange(4)}"] * 4 + [None, "eu"])
        if roll < 0.14:
            for _ in range(rng.choice([1, 2, 3])):
                triggers = _edited(rng, triggers)
            step, slow = {"apply": _definitions(triggers)}, rng.choice([0, 0, 2, 5])
        elif roll < 0.34:
            result = rng.choice([{}, {}, {}, {"skipped": True}, {"partition_keys": [day]}])
            step = {"finish": name, "failed": rng.random() < 0.4, **result}
        elif roll < 0.5:
            days = {"from_partition": _DAYS[0], "to_partition": day}
            step = {rng.choice(["mark", "skip"]): asset, **rng.choice([days, {"partition_key": key}])}
            retraction = {"retract": asset, "partition_key": key, "downstream": rng.random() < 0.4}
            step = rng.choice([step, retraction])
        elif roll < 0.6:
            one = {"partition_key": rng.choice([day, day, None])}
            steering = [{"pause": name}, {"resume": name}, {"resume": name, "drop": True}, {"rerun": name}]
            steering += [{"fire": name, **one}, {"clear": name, **one}, {"done": name, **one}, {"rerun": name}]
            steering += [{"done": name, **one, "skipped": True}, {"backfill": name, "missing": True}]
            step = rng.choice([*steering, {"backfill": name, "partition_keys": _DAYS[:2]}])
        elif roll < 0.66:
            through = min(at, START + timedelta(days=10)) - timedelta(hours=rng.choice([0, 5]))
            step = {"complete": "files" if asset.startswith("file-") else asset, "through": through.isoformat()}
        else:
            extra = {"sum": rng.randrange(3), "day": day, "other_day": rng.choice(_DAYS), "number": number}
            step = {"asset": asset, "id": f"e{number}", "partition_key": key, "extra": extra}
        script.append({"at": at.isoformat(), **step, **({"pieces": rng.randrange(2)} if slow else {})})
        slow = max(slow - 1, 0)
    script += [{"at": at.isoformat(), "resume": name} for name in triggers]
    return script


class Audit:
    """Plays a script on an engine that never restarts and on one that often does."""

    def __init__(self, seed, chance=0.1):
        self._steady, self._restarting = RestartingDriver(seed, 0), RestartingDriver(seed, chance)
        self._engine, self._twin = Stepper(self._steady), Stepper(self._restarting)
        self._told = set()
        self.reached = Counter()

    def play(self, script):
        for step in script:
            self._take({"at": step["at"], "pieces": 0})
            self._take(step)
        at = datetime.fromisoformat(script[-1]["at"])
        self._take({"at": at.isoformat()})
        self._check_that_nothing_stalls()

    def _waiting(self):
        return {
            (id, key, arrival.id)
            for id, trigger in self._steady.shard.triggers.items()
            for key, partition in trigger.waiting.items()
            for arrivals in partition.waiting.values()
            for arrival in arrivals
            if arrival.id
        }

    def _ignored(self):
        triggers = self._steady.shard.triggers.items()
        return {(id, each["id"]) for id, trigger in triggers for each in trigger.ignored.reasons.values()}

    def _take(self, step):
        before, ids = self._waiting(), self._ids()
        try:
            outputs = self._engine.step(step)
        except InputError:
            self.reached["a refused step"] += 1
            return
        assert [each.to_dict() for each in self._twin.step(step)] == [each.to_dict() for each in outputs], "restarts"
        ids |= self._ids()
        runs, notices = ([each for each in outputs if isinstance(each, kind)] for kind in (Run, Notice))
        self.reached.update([*(run.reason for run in runs), *(notice.kind for notice in notices)])
        if not ({"clear", "drop", "done"} & step.keys()):
            self._check_that_no_news_is_lost(step, before, ids, runs, notices)
        for trigger in self._steady.shard.triggers.values() if outputs or "apply" in step else ():
            explain_trigger(trigger)
            for key in trigger.waiting:
                assert explain_partition(trigger, key)["summary"]

    def _ids(self):
        return {trigger.name: id for id, trigger in self._steady.shard.triggers.items()}

    def _check_that_no_news_is_lost(self, step, before, ids, runs, notices):
        kept = self._waiting()
        for run in runs:
            keys = run.partition_keys or [run.partition_key or ""]
            kept |= {(ids[run.trigger], key, event.id) for key in keys for event in run.events}
        dropping = [each for each in notices if each.kind in ("expired", "retracted", "missed")]
        noticed = {(ids[notice.trigger], notice.partition_key or "") for notice in dropping}
        self._told |= {(id, event) for id, _, event in kept - self._waiting()}
        somewhere = self._told | {(id, event) for id, _, event in kept}
        for id, key, event in before - kept:
            is_moved = "apply" in step and ((id, event) in somewhere or id in dict(noticed) or self._is_latest(id))
            self.reached["news that moved"] += is_moved and (id, key) not in noticed
            assert (id, key) in noticed or is_moved, f"{event} has left {id} [{key}] in silence"
        for id, trigger in self._steady.shard.triggers.items() if "asset" in step else ():
            name = "files" if step["asset"].startswith("file-") else step["asset"]
            if name in trigger.sources and not trigger.plan.operands[name].latest:
                assert (id, step["id"]) in somewhere | self._ignored() or id in dict(noticed), f"{id} lost an event"

    def _is_latest(self, id):
        """Of the events of an input that has become `latest`, only the newest matters."""
        trigger = self._steady.shard.triggers.get(id)
        return trigger is not None and any(operand.latest for operand in trigger.plan.operands.values())

    def _check_that_nothing_stalls(self):
        """On a shard that is built afresh, so that a tally which has gone wrong cannot hide it."""
        shard, _ = storage.restore(dict(self._steady.stored))
        for trigger in shard.triggers.values():
            assert not (trigger.recall or trigger.sweep or trigger.faults.set_aside), f"{trigger.name} is stuck"
            self.reached["a settled partition"] += len(trigger.settled)
            for key in [*trigger.waiting, *trigger.idle, *trigger.settled]:
                partition = peek(trigger, key)
                assert explain_partition(trigger, key)["summary"]
                holds = trigger.plan.condition.holds(readiness.met(trigger, partition))
                if holds and readiness.has_sound_news(partition):
                    is_held = readiness.own_holds(trigger, partition) or readiness.trigger_holds(trigger)
                    assert is_held, f"{trigger.name} [{key}] is ready, and nothing holds it"
