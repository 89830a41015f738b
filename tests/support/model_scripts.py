"""Random definitions and scripts within what the model covers, and playing one through both it and the engine."""

import random
from copy import deepcopy
from datetime import UTC, datetime, timedelta

from streamer import DefinitionError, Run
from streamer.definitions.loading import load_definitions
from tests.support.model import Model, shifted
from tests.support.restarts import Stepper

START = datetime(2026, 3, 10, tzinfo=UTC)
DAYS = ["2026-02-27", "2026-02-28", "2026-03-01", "2026-03-02"]
SOURCES = ["a", "b"]
MADE = ["x", "y", "z"]
ASSETS = [*SOURCES, *MADE]
_SHAPES = ["{}", "{}", "{} & {}", "{} & {}", "{} & {}", "{} | {}", "{} & {} | {}"]


def _mapper(rng, grain):
    if grain == "hour":
        return rng.choice(["identity", "start_of_hour"])
    rollup = {"kind": "rollup", "upstream_mapper": f"start_of_{grain}", "window": grain}
    counted = rollup | {"min_count": rng.choice([1, 2, 2, 3])}
    return rng.choice([f"start_of_{grain}"] * 4 + [counted] * 2 + [rollup, *["identity"] * (grain == "day")])


def _input(rng, grain):
    settings = {}
    if rng.random() < 0.12:
        settings["latest"] = True
    elif grain:
        settings["mapper"] = _mapper(rng, grain)
        if settings["mapper"] != "identity" and rng.random() < 0.3:
            settings["offsets"] = rng.choice([[-1], [-1, 0], [-2, -1, 0], [0, 1]])
    if rng.random() < 0.15:
        settings["where"] = {"good": {"ne": False}}
    if rng.random() < 0.15:
        settings["use_after_failure"] = True
    return settings


def _is_valid(triggers):
    try:
        load_definitions({"assets": ASSETS, "triggers": triggers})
    except DefinitionError:
        return False
    return True


def can_rerun(model, trigger):
    """The model has no queue for reruns. Nor does it say whether one is refused for a key that it may have used."""
    if trigger.paused or (trigger.is_chain and (trigger.active or len(trigger.failed) > 1)):
        return False
    retracted = [(run, model.retracted_since(run)) for run in trigger.failed]
    return all(not keys or (keys & run.used and not run.is_outdated) for run, keys in retracted)


class Author:
    """Writes each step in view of the model, which knows the runs that there are to finish."""

    def __init__(self, seed, model):
        self.rng, self.model = random.Random(seed), model
        self.triggers, self._ranks, self._grains = {}, {}, {}
        self._at, self._number, self._slow = START, 0, 0

    def steps(self, length):
        for rank in range(self.rng.choice([1, 2, 3, 3])):
            self._add(rank)
        yield self._stamped(self._apply())
        for _ in range(length):
            if self.rng.random() < 0.03:
                yield from map(self._stamped, self._before_a_gap())
                self._at += timedelta(days=self.rng.choice([31, 45, 400, 1500]))
                self.model.reached["a gap"] += 1
            step = self._step()
            if "apply" in step and self.rng.random() < 0.4:
                self._slow = self.rng.randrange(1, 6)
            yield self._stamped(step | ({"pieces": 0} if self._slow else {}))
            if self._slow:
                self._slow -= 1
                yield self._stamped({"pieces": self.rng.randrange(3) if self._slow else None})

    def _stamped(self, step):
        self._at += timedelta(seconds=10)
        return {"at": self._at.isoformat(), **step}

    def _before_a_gap(self):
        """The model has no clock, but a chain's holds end after a day, and no run is followed for over 30."""
        self._slow = 0
        yield {"pieces": None}
        while busy := [t for t in self.model.triggers.values() if t.active or (t.is_chain and t.paused)]:
            name = busy[0].name
            yield {"finish": name, "failed": self.rng.random() < 0.3} if busy[0].active else {"resume": name}

    def _step(self):
        rng, name = self.rng, self.rng.choice(list(self.triggers))
        trigger, roll = self.model.triggers[name], rng.random()
        busy = [each for each in self.model.triggers.values() if each.active]
        if busy and rng.random() < 0.3:
            trigger = rng.choice(busy)
            keys = [run.partition for run in trigger.active]
            nth = keys.index(rng.choice(keys))  # The runs of one partition are taken in order.
            return {"finish": trigger.name, "nth": nth, "failed": rng.random() < 0.4}
        may_retract = not any(run.is_outdated for each in busy for run in each.active)
        if trigger.failed and rng.random() < 0.25 and not self._slow and can_rerun(self.model, trigger):
            event = rng.choice(trigger.failed[-1].events)
            if may_retract and event.key and rng.random() < 0.3:
                return {"retract": event.asset, "partition_key": event.key}
            return {"rerun": name}
        asset = rng.choice([*trigger.mappings] * 4 + ASSETS)
        if roll < 0.1:
            self._change(name)
            return self._apply()
        if roll < 0.26:
            return {rng.choice(["mark", "skip"]): asset, **self._keys()}
        if roll < 0.33 and may_retract:
            known = [key for key in self.model.ledger(asset) if key] or DAYS
            return {"retract": asset, "partition_key": rng.choice([*known, *known, *DAYS])}
        if 0.33 < roll < 0.36:
            return {"resume" if trigger.paused else "pause": name}
        if roll < 0.44 and trigger.paused:
            return {"resume": name}
        if 0.44 < roll < 0.47 and (grain := self._grains[name]):
            key = {"month": rng.choice(DAYS)[:7], "day": rng.choice(DAYS), "hour": self._hour()}[grain]
            return {"done": name, "partition_key": key, "skipped": rng.random() < 0.3}
        self._number += 1
        key = rng.choice([rng.choice(DAYS)] * 12 + [self._hour()] * 7 + [None])
        extra = {"number": self._number, "good": rng.random() < 0.85}
        return {"asset": asset, "id": f"e{self._number}", "partition_key": key, "extra": extra}

    def _hour(self):
        return f"{self.rng.choice(DAYS[1:3])}T0{self.rng.randrange(3)}"

    def _keys(self):
        day = self.rng.choice(DAYS)
        ranges = [(shifted(day, -2), day), (shifted(day, -1), day), (f"{day}T00", f"{day}T23")]
        ways = [{"from_partition": first, "to_partition": last} for first, last in ranges]
        return self.rng.choice([*ways, *[{"partition_key": key} for key in (day, day, day, self._hour(), None)]])

    def _apply(self):
        return {"apply": {"assets": ASSETS, "triggers": deepcopy(self.triggers)}}

    def _name(self):
        self._number += 1
        return f"t{self._number}"

    def _add(self, rank):
        """A trigger reads only what those of a lower rank make, so there are no cycles."""
        rng, name = self.rng, self._name()
        grain = rng.choice(["day"] * 6 + ["hour", "month", None, None])
        while True:
            trigger = {"partition_by": f"start_of_{grain}"} if grain else {}
            if rng.random() < 0.4:
                trigger["on_repeat"] = rng.choice(["rearm", "ignore"]) if grain else "refire"
            if rank < len(MADE):
                trigger[rng.choice(["outlets", "outlets", "outlets", "produces"])] = [MADE[rank]]
            trigger |= self._condition(rank, grain, {})
            if grain == "day" and "outlets" in trigger and "|" not in trigger["when"] and rng.random() < 0.3:
                trigger["when"] += f" & {MADE[rank]}"
                trigger["inputs"][MADE[rank]] = {"offsets": [-1]}
                trigger["first_partition"] = DAYS[0]
            if _is_valid(self.triggers | {name: trigger}):
                self.triggers[name], self._ranks[name], self._grains[name] = trigger, rank, grain
                return

    def _condition(self, rank, grain, kept):
        shape, assets = self.rng.choice(_SHAPES), [*SOURCES, *MADE[:rank]]
        if shape.count("{}") > len(assets):
            shape = "{} & {}"
        names = self.rng.sample(assets, shape.count("{}"))
        if rank and MADE[rank - 1] not in names:
            names[0] = MADE[rank - 1]
        inputs = {name: kept[name] if name in kept else _input(self.rng, grain) for name in names}
        return {"when": shape.format(*names), "inputs": inputs}

    def _change(self, name):
        rng, roll = self.rng, self.rng.random()
        if roll < 0.3 and len(self.triggers) < 4:
            self._add(rng.randrange(4))
        elif roll < 0.38 and len(self.triggers) > 1:
            del self.triggers[name]
        elif roll < 0.5:
            new = self._name()
            self.triggers[new] = self.triggers.pop(name) | {"formerly": name}
            self._ranks[new], self._grains[new] = self._ranks[name], self._grains[name]
        else:
            trigger, grain = deepcopy(self.triggers[name]), self._grains[name]
            own = trigger.get("outlets", [None])[0]
            if roll < 0.62 and own not in trigger["inputs"]:
                trigger |= self._condition(self._ranks[name], grain, trigger["inputs"])
            elif roll < 0.7 and grain and own not in trigger["inputs"]:
                grain = rng.choice(["hour", "day", "month"])
                trigger["partition_by"] = f"start_of_{grain}"
                trigger["inputs"] = {asset: _input(rng, grain) for asset in trigger["inputs"]}
            else:
                asset = rng.choice([asset for asset in trigger["inputs"] if asset != own])
                trigger["inputs"][asset] = _input(rng, grain)
            if _is_valid(self.triggers | {name: trigger}):
                self.triggers[name], self._grains[name] = trigger, grain


class Comparison:
    def __init__(self, driver):
        self.model, self.engine = Model(), Stepper(driver)

    def take(self, step):
        """Both sides' runs, as the trigger, key, revision and events of each."""
        runs = [output for output in self.engine.step(step) if isinstance(output, Run)]
        # How soon history comes is up to the driver, so the model is told who still waits for it.
        names = step["apply"]["triggers"] if "apply" in step else self.model.triggers
        fired = self.model.take(step, recalling={name for name in names if self.engine.state_of(name).recall})
        ids = {(run.trigger, run.partition_key): run.run_id for run in runs}
        for trigger, run in fired:
            run.id = ids.get((trigger.name, run.partition))
        actual = [
            (run.trigger, run.partition_key, run.revision, _named((e.asset, e.partition_key, e.id) for e in run.events))
            for run in runs
        ]
        expected = [
            (by.name, run.partition, run.revision, _named((e.asset, e.key, e.id) for e in run.events))
            for by, run in fired
        ]
        if sorted(actual, key=str) == sorted(expected, key=str):
            for name, trigger in self.model.triggers.items():
                order = list(self.engine.active(name))
                actual.append((name, "unfinished", sorted(order)))
                expected.append((name, "unfinished", sorted(run.id for run in trigger.active)))
                trigger.active.sort(key=lambda run: order.index(run.id) if run.id in order else 0)
        return sorted(actual, key=str), sorted(expected, key=str)


def _named(events):
    """The events that outlets publish for one key all say the same, so a run may list them once."""
    return sorted({f"{asset}[{key}] {id if id.startswith('e') else 'outlet'}" for asset, key, id in events})
