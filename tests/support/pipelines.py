"""Random pipelines of three triggers that depend on one another, with their runs finished, failed and repaired."""

import random
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from streamer import DefinitionError, InputError
from streamer.definitions.loading import load_definitions
from streamer.messages.control import new_status
from streamer.testing import _Simulation

START = datetime(2026, 3, 28, tzinfo=UTC)  # Berlin's clocks go forward the night after.
TRIGGERS = {"t": "x", "u": "y", "v": "z"}
"""With what each makes."""
_DAYS = [f"2026-03-{day}" for day in range(26, 31)]
_DAY = {"kind": "start_of_day", "timezone": "Europe/Berlin"}
_ROLLUP = {"kind": "rollup", "upstream_mapper": _DAY, "window": "day", "min_count": 2}
_BY_REGION = {"kind": "product", "mappers": [{"kind": "each", "segments": ["eu", "us"]}, _DAY]}
_CONDITIONS = {
    "t": ["a", "a & b", "a | files", "a & x", "schedule & a", None],
    "u": ["x", "a & x", "x | b", "x & y", "2 of (a, b, x)", "b"],
    "v": ["x & y", "y", "a & y", "y & b", "y & z", "files & y"],
}


def _trigger(rng, name):
    def sometimes(chance, **choices):
        return {key: rng.choice(values) for key, values in choices.items() if rng.random() < chance}

    when = rng.choice(_CONDITIONS[name])
    trigger = {"when": when, "manual": when is None, rng.choice(["outlets"] * 5 + ["produces"]): [TRIGGERS[name]]}
    trigger |= sometimes(0.4, pool=["p"], wait_for_upstream=[True], sla=["3h", "30m"], run_timeout=["3h"])
    trigger |= sometimes(0.15, debounce=["20m"], cooldown=["20m"], max_active_runs=[1, 2], max_events=[1, 2])
    trigger |= sometimes(0.2, deadline=[{"at": "03:00", "timezone": "Europe/Berlin"}, {"after": "1h", "then": "fire"}])
    trigger |= sometimes(0.2, on_repeat=["refire", "rearm", "ignore"], retention=["2h", "forever"])
    trigger |= sometimes(0.3, priority=[1, -1], order=["oldest_first", "newest_first"], failure_outlets=[["failures"]])
    if rng.random() < 0.75:
        trigger["partition_by"] = rng.choice([_DAY] * 5 + [_BY_REGION])
        trigger |= sometimes(0.3, first_partition=_DAYS[:2], max_partitions=[2, 3])
    trigger["inputs"] = {
        operand: sometimes(0.2, offsets=[-1, 1, [-1, 0], {"from": -2, "to": 0}], latest=[True])
        | sometimes(0.15, complete=[True])
        | sometimes(0.1, count=[2], changed=["version"], key_from=["day"], expire_after=["2h"], mapper=[_ROLLUP])
        for operand in re.findall(r"\b(?:[abxyz]|files)\b", when or "")
    }
    if TRIGGERS[name] in trigger["inputs"]:
        trigger["inputs"][TRIGGERS[name]], trigger["first_partition"] = (
            {"offsets": rng.choice([-1, [-2, -1]])},
            _DAYS[0],
        )
    if "schedule" in (when or ""):
        trigger["schedule"] = {"kind": "cron_partition", "cron": "0 */6 * * *"}
    return trigger


def _definitions(triggers, slots, renamed):
    assets = dict.fromkeys([*"abxyz", "failures"]) | {"files": {"match": "s3://in/*"}}
    if renamed:
        assets = {name: each for name, each in assets.items() if name != "b"} | {"b2": {"formerly": "b"}}
        triggers = {
            name: each
            | {"when": each["when"] and re.sub(r"\bb\b", "b2", each["when"])}
            | {"inputs": {"b2" if operand == "b" else operand: value for operand, value in each["inputs"].items()}}
            for name, each in triggers.items()
        }
    return {"assets": assets, "pools": {"p": slots}, "triggers": triggers}


def _valid_trigger(rng, name):
    while True:
        with suppress(DefinitionError):
            load_definitions(_definitions({name: (trigger := _trigger(rng, name))}, 1, False))
            return trigger


def pipeline(seed, steps=70):
    """Definitions, a script for `Operator`, and the time to stop."""
    rng = random.Random(seed)
    triggers, slots, renamed = {name: _valid_trigger(rng, name) for name in TRIGGERS}, rng.choice([1, 2]), False
    first, script, at = _definitions(triggers, slots, renamed), [], START
    for number in range(steps):
        at += timedelta(minutes=rng.choice([0, 0, 10, 10, 20, 90]))
        name, day, roll = rng.choice(list(TRIGGERS)), rng.choice(_DAYS), rng.random()
        key = rng.choice([day, day, day, f"{day}T01", None])
        if roll < 0.45:
            asset = rng.choice(["a", "a", "a", "b", "b", "s3://in/1", "s3://in/2", "x"])
            extra = {"version": rng.randrange(2), "day": day}
            step = {"asset": asset, "id": str(number - rng.choice([0, 0, 0, 1])), "partition_key": key, "extra": extra}
        elif roll < 0.78:
            step = {"finish": name, "failed": rng.random() < 0.25}
        elif roll < 0.83:
            triggers = {**triggers, name: _valid_trigger(rng, name)} if rng.random() < 0.7 else triggers
            if rng.random() < 0.15:
                triggers = {other: each for other, each in triggers.items() if other != name}
            renamed = renamed or rng.random() < 0.4
            step = {"apply": _definitions(triggers, slots, renamed)}
        else:
            step = rng.choice(
                [
                    *({"pause": name}, {"resume": name}, {"resume": name}, {"resume": name, "drop": True}),
                    *({"fire": name, "partition_key": key}, {"clear": name}, {"clear": name, "partition_key": day}),
                    *({"complete": asset, "through": at} for asset in "abx"),
                    *({"runners": slots} for slots in (0, 1, 3)),
                    *({"rerun": name}, {"rerun": name}, {"retract": "a", "partition_key": key}),
                    *({"retract": rng.choice(["b", "x", "s3://in/1"]), "partition_key": key},) * 2,
                    {"backfill": name, "from_partition": _DAYS[1], "to_partition": _DAYS[3]},
                    {"backfill": name, "partition_keys": _DAYS[2:], "newest_first": rng.random() < 0.3},
                ]
            )
        script.append({"at": at, **step})
    return first, script, at + timedelta(hours=8)


class Operator(_Simulation):
    """Passes over a step that makes no sense just then, and reports that a run has started before it finishes it."""

    def _take(self, step, at):
        if "runners" in step:
            offer = {"group": "g", "triggers": [], "slots": step["runners"], "reports": True}
            self._router.take_offers([offer] if step["runners"] else [])
            return
        with suppress(InputError):
            super()._take(step, at)

    def _finish(self, name, step, at):
        for run_id in list(self._active[name])[:2]:
            self._router.control(new_status(run_id, name, "started", at), at)
        super()._finish(name, step, at)
