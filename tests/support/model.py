"""The rules of news, history and doubt, written a second time so that the engine can be compared with them.

It shares no code with the engine and is as plain as can be: it keeps every fact for ever, and works out each partition
from scratch whenever it is asked. It has no clock, since nothing that it covers may depend on one.
"""

import calendar
import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache
from itertools import count

_WIDTHS = {"month": 7, "day": 10, "hour": 13}
_MEMBERS = {"month": "day", "day": "hour"}


def period(key, grain):
    """The month, day or hour in which a key starts."""
    return (key + "0000-01-01T00"[len(key) :])[: _WIDTHS[grain]]


@cache
def shifted(key, steps):
    if len(key) == _WIDTHS["month"]:
        year, month = divmod(int(key[:4]) * 12 + int(key[5:]) - 1 + steps, 12)
        return f"{year}-{month + 1:02}"
    step = timedelta(days=1) if len(key) == _WIDTHS["day"] else timedelta(hours=1)
    return (datetime.fromisoformat(period(key, "hour")) + steps * step).isoformat()[: len(key)]


def inside(key, outer):
    return key == outer or (key is not None and outer is not None and key.startswith(outer))


@dataclass(frozen=True)
class Mapping:
    """How one input's keys reach partitions. A slot is what one key can meet: a period and a member of it."""

    kind: str
    grain: str | None = None
    offsets: tuple = (0,)
    first: str | None = None
    min_count: int | None = field(default=None, compare=False)

    @cache  # noqa: B019
    def places(self, key):
        """Each partition that a key counts for, with its slot there."""
        if self.kind == "whole":
            return {None: None}
        if key is None or self.kind == "latest":
            return {}
        if self.kind == "identity":
            return {key: None}
        own = period(key, self.grain)
        slot = own, period(key, _MEMBERS[self.grain]) if self.kind == "rollup" else None
        partitions = [shifted(own, -offset) for offset in self.offsets]
        return {partition: slot for partition in partitions if self._begun(own) and self._begun(partition)}

    def _begun(self, key):
        return self.first is None or key >= period(self.first, self.grain)

    def is_met(self, partition, slots, wholly=False):
        if self.grain is None:
            return None in slots
        if len(partition) != _WIDTHS[self.grain]:
            return False
        have = Counter(own for own, _ in slots)
        periods = filter(self._begun, (shifted(partition, offset) for offset in self.offsets))
        return all(have[own] >= self._needed(own, wholly) for own in periods)

    def _needed(self, own, wholly):
        if self.kind != "rollup":
            return 1
        members = 24 if self.grain == "day" else calendar.monthrange(int(own[:4]), int(own[5:]))[1]
        return members if wholly else self.min_count or members


def mappings_of(definition):
    mappings = {}
    for asset in re.findall(r"\w+", definition["when"]):
        settings = definition.get("inputs", {}).get(asset, {})
        mapper = settings.get("mapper", definition.get("partition_by"))
        shared = tuple(settings.get("offsets", [0])), definition.get("first_partition")
        if settings.get("latest"):
            mappings[asset] = Mapping("latest")
        elif mapper in (None, "identity"):
            mappings[asset] = Mapping(mapper or "whole")
        elif isinstance(mapper, str):
            mappings[asset] = Mapping("plain", mapper.removeprefix("start_of_"), *shared)
        else:
            mappings[asset] = Mapping("rollup", mapper["window"], *shared, mapper.get("min_count"))
    return mappings


@dataclass(frozen=True, eq=False)
class Fact:
    """What was said of one key: `event`, `mark`, `history`, `skip`, `retraction`, `doubt` or `lift`."""

    number: int
    kind: str
    asset: str
    key: str | None
    id: str | None = None
    good: bool = True
    """Whether it passes the one `where` that the model knows."""
    source: tuple | None = None
    """The trigger and partition that published it, or whose failure it is about."""
    barred: frozenset = frozenset()
    """The partitions that had consumed it when its mapping changed."""


@dataclass(eq=False)
class Run:
    """What became of a partition: a run, or in its place `done`, `skipped`, `afresh`, `reopened` or `cancelled`."""

    number: int
    kind: str
    partition: str | None
    events: tuple = ()
    used: frozenset = frozenset()
    outlets: tuple = ()
    revision: int | None = None
    status: str = "pending"
    id: str | None = None
    alone_since: int = 0
    history: dict = field(default_factory=dict)
    """The marks, skips and history that met its slots. A cancellation has those that it gives back."""
    is_outdated: bool = False
    """Its trigger's mapping has changed since it fired."""


@dataclass
class Entry:
    standing: str | None = None
    event: Fact | None = None
    good: bool = True
    doubts: dict = field(default_factory=dict)
    mark: Fact | None = None


@dataclass
class Partition:
    news: list = field(default_factory=list)
    known: dict = field(default_factory=dict)
    """The fact that last met each slot of each asset."""
    used: set = field(default_factory=set)
    """The slots that its runs have relied on."""
    keys: set = field(default_factory=set)
    """The assets and keys behind what is known."""
    doubts: defaultdict = field(default_factory=lambda: defaultdict(set))
    runs: list = field(default_factory=list)
    requests: set = field(default_factory=set)
    closed: bool = False
    skipped: bool = False


class Trigger:
    def __init__(self):
        self.name, self.definition, self.mappings = None, {}, {}
        self.story = []
        """All the facts that it has heard and all its runs, in order."""
        self.paused = self.has_recalled = False
        self.active, self.failed = [], []

    @property
    def on_repeat(self):
        return self.definition.get("on_repeat", "refire" if "partition_by" in self.definition else "rearm")

    @property
    def is_chain(self):
        return any(asset in self.mappings for asset in self.definition.get("outlets", ()))

    @property
    def outputs(self):
        return [*self.definition.get("outlets", ()), *self.definition.get("produces", ())]

    def setting(self, asset, name):
        return self.definition.get("inputs", {}).get(asset, {}).get(name)

    def hear(self, fact):
        is_filtered = not fact.good and self.setting(fact.asset, "where")
        if is_filtered or (fact.kind == "doubt" and self.setting(fact.asset, "use_after_failure")):
            return False
        self.story.append(fact)
        return True

    def partitions(self):
        partitions = defaultdict(Partition)
        for item in self.story:
            if isinstance(item, Run):
                self._after_run(partitions[item.partition], item)
                continue
            for key, slot in self.mappings[item.asset].places(item.key).items():
                if key not in item.barred:
                    self._after_fact(partitions[key], item, (item.asset, slot))
        return partitions

    def _after_fact(self, partition, fact, slot):
        if fact.kind == "doubt":
            # One that carries over is older than its place in the story, and later news has ended it.
            if not any(event.number > fact.number for event, other in partition.news if other == slot):
                partition.doubts[slot].add((fact.source, fact.key))
        elif fact.kind == "lift":
            partition.doubts[slot].discard((fact.source, fact.key))
        elif fact.kind == "retraction":
            partition.news = [(e, s) for e, s in partition.news if (e.asset, e.key) != (fact.asset, fact.key)]
            partition.keys.discard((fact.asset, fact.key))
            partition.used.discard(slot)
            partition.known.pop(slot, None)
        elif fact.kind == "event":
            if not partition.closed:
                partition.news.append((fact, slot))
                partition.doubts[slot].clear()
                if slot in partition.known and partition.known[slot].kind == "skip":
                    del partition.known[slot]
        elif not self._is_repeat(partition, fact, slot):
            partition.keys.add((fact.asset, fact.key))
            partition.requests.add((fact.id, slot))
            if fact.kind != "skip" or slot not in [*partition.known, *(slot for _, slot in partition.news)]:
                partition.known[slot] = fact
            if fact.kind == "mark":
                partition.doubts[slot].clear()

    def _is_repeat(self, partition, fact, slot):
        """A range of marks counts for one round."""
        is_plain = self.mappings[fact.asset].kind != "rollup" and self.mappings[fact.asset].offsets == (0,)
        return self.on_repeat == "rearm" and is_plain and fact.id and (fact.id, slot) in partition.requests

    def _after_run(self, partition, run):
        if run.kind == "skipped":
            partition.skipped = True
        elif run.kind == "afresh":
            partition.known, partition.keys = {}, set()
        elif run.kind == "reopened":
            partition.closed = False
        elif run.kind == "cancelled":
            partition.closed = False
            if self.on_repeat == "rearm":
                partition.known |= {slot: fact for slot, fact in run.history.items() if slot[0] in self.mappings}
            for event in run.events:
                places = self.mappings[event.asset].places(event.key) if event.asset in self.mappings else {}
                if run.partition in places and all(event.id != other.id for other, _ in partition.news):
                    partition.news.append((event, (event.asset, places[run.partition])))
        else:
            partition.runs.append(run)
            if run.kind != "rerun":
                left = [each for each in partition.news if run.kind == "run" and partition.doubts[each[1]]]
                partition.news = [each for each in partition.news if each not in left]
                partition.known |= {slot: event for event, slot in partition.news}
                partition.used |= partition.known.keys()
                partition.keys |= {(event.asset, event.key) for event, _ in partition.news}
                partition.closed = self.on_repeat == "ignore"
                partition.news = [] if partition.closed else left
                if self.on_repeat == "rearm":
                    partition.known, partition.keys = {}, set()

    def learns(self, fact, key):
        return fact and fact.kind in ("mark", "skip", "lift") and key in self.mappings[fact.asset].places(fact.key)

    def uses(self, run, keys):
        """A run uses what it lists, and all that its partition knows."""
        if keys & {(event.asset, event.key) for event in run.events}:
            return True
        if run.kind == "run" and any(self._needs_history(run, asset, key) for asset, key in keys):
            return True
        partition = self.partitions()[run.partition]
        return run.partition is not None and any(
            place == run.partition and (asset, slot) in partition.used | partition.known.keys()
            for asset, key in keys
            if asset in self.mappings
            for place, slot in self.mappings[asset].places(key).items()
        )

    def _needs_history(self, run, asset, key):
        """Where no key tells, it is enough that the run needed the asset and lists no event of it."""
        if asset not in self.mappings or any(event.asset == asset for event in run.events):
            return False
        newest = self.newest(asset)[0] if self.mappings[asset].kind == "latest" else None
        is_needed = all(asset in branch.split(" & ") for branch in self.definition["when"].split(" | "))
        return is_needed and ("partition_by" not in self.definition or (newest is not None and newest.key == key))

    def newest(self, asset):
        """What meets a `latest` input, and whether it is in doubt."""
        newest, doubts = None, set()
        for fact in self.story:
            if isinstance(fact, Run) or fact.asset != asset:
                continue
            if fact.kind in ("event", "mark"):
                newest, doubts = fact if fact.kind == "event" else newest or fact, set()
            elif fact.kind == "doubt":
                if newest is None or fact.number > newest.number:
                    doubts.add((fact.source, fact.key))
            elif fact.kind == "lift":
                doubts.discard((fact.source, fact.key))
            elif fact.kind == "retraction" and newest and newest.key == fact.key:
                newest = None
        return newest, bool(doubts)

    def holds(self, key, slots):
        def is_met(asset):
            if self.mappings[asset].kind != "latest":
                return self.mappings[asset].is_met(key, [slot for name, slot in slots if name == asset])
            newest, in_doubt = self.newest(asset)
            return newest is not None and not in_doubt

        branches = self.definition["when"].split(" | ")
        return any(all(map(is_met, branch.split(" & "))) for branch in branches)

    def is_ready(self, key, partition, doubting=True, history=True):
        def sound(slots):
            return {slot for slot in slots if not (doubting and partition.doubts[slot])}

        news = sound(slot for _, slot in partition.news)
        known = sound(slot for slot, fact in partition.known.items() if history or fact.kind == "event")
        return bool(news) and self.holds(key, news | known)

    def is_all_skipped(self, key, partition):
        if partition.runs or partition.news or partition.skipped:
            return False
        slots = [slot for slot, fact in partition.known.items() if fact.kind == "skip" and not partition.doubts[slot]]
        own = self.definition.get("outlets", ())
        if any(name not in own for name, _ in slots):  # In a chain, its own earlier partitions may be any history.
            slots = {*slots, *(slot for slot in partition.known if slot[0] in own and not partition.doubts[slot])}
        return bool(slots) and all(
            mapping.kind == "latest" or mapping.is_met(key, [slot for name, slot in slots if name == asset], True)
            for asset, mapping in self.mappings.items()
        )


class Model:
    """`take` plays one step of a script, and gives the runs that it must cause. `reached` counts the rules it used."""

    def __init__(self):
        self.facts, self.triggers, self.reached = [], {}, Counter()
        self._numbers = count()
        self._notes = deque()
        self._fired, self._recalling = [], ()

    def take(self, step, recalling=()):
        """Triggers that are `recalling` decide nothing yet, but must end up as if their history had come at once."""
        self._fired, self._recalling = [], recalling
        actions = ("asset", "apply", "mark", "skip", "retract", "finish", "rerun", "done", "pause", "resume")
        action = next((action for action in actions if action in step), "history")
        if action in step:
            getattr(self, f"_{action}")(step[action], step)
        self.reached[f"{action} while history comes"] += bool(recalling)
        self._evaluate()
        while self._notes:
            self._say(*self._notes.popleft())
        self.reached[f"a run after {action}"] += bool(self._fired)
        return self._fired

    def ledger(self, asset):
        entries = defaultdict(Entry)
        for fact in (fact for fact in self.facts if fact.asset == asset):
            entry = entries[fact.key]
            if fact.kind in ("event", "mark"):
                entry.standing, entry.good, entry.doubts = "present", fact.good, {}
                entry.event, entry.mark = (fact, None) if fact.kind == "event" else (entry.event, fact)
            elif fact.kind == "skip":
                if entry.standing != "present":
                    entry.standing, entry.good = "skipped", True
            elif fact.kind == "retraction":
                entry.standing, entry.event, entry.mark = "retracted", None, None
            elif fact.kind == "doubt":
                entry.doubts[fact.source] = fact
            else:
                entry.doubts.pop(fact.source, None)
        return entries

    def _say(self, kind, asset, key, source=None, id=None, good=True, evaluate=True):
        self.facts.append(fact := Fact(next(self._numbers), kind, asset, key, id, good, source))
        for trigger in (trigger for trigger in self.triggers.values() if asset in trigger.mappings):
            self.reached[f"a reader passes over: {kind}"] += not trigger.hear(fact)
        if kind in ("event", "mark"):
            self._lift(lambda doubter: doubter[1] is None, asset)
        if evaluate:
            self._evaluate(fact)

    def _evaluate(self, fact=None):
        for trigger in self.triggers.values():
            if trigger.name in self._recalling or (fact and fact.asset not in trigger.mappings):
                continue
            if trigger.has_recalled and trigger.on_repeat == "rearm":
                for key, partition in trigger.partitions().items():
                    if not trigger.is_all_skipped(key, partition):
                        self._start_afresh_if_complete(trigger, key, partition)
            partitions = trigger.partitions()
            busy = [run.partition for run in trigger.active]
            for key, partition in sorted(partitions.items(), key=lambda item: item[0] or ""):
                if trigger.is_ready(key, partition):
                    if trigger.is_chain and any(other < key for other in busy):
                        self.reached["a chain holds a later day"] += 1
                    elif trigger.paused:
                        self.reached["a pause holds a run"] += 1
                    else:
                        self._fire(trigger, key, partition)
                    busy.append(key)
                elif trigger.is_ready(key, partition, doubting=False):
                    self.reached["a doubt stops a run"] += 1
                elif key is not None and trigger.is_all_skipped(key, partition):
                    self.reached["a partition is skipped"] += 1
                    trigger.story.append(Run(next(self._numbers), "skipped", key))
                    self._notes += [("skip", output, key) for output in trigger.outputs]
                if trigger.on_repeat == "rearm" and not partition.news and trigger.learns(fact, key):
                    self._start_afresh_if_complete(trigger, key, partition)
            trigger.has_recalled = False

    def _start_afresh_if_complete(self, trigger, key, partition):
        if partition.known and trigger.holds(key, [slot for slot in partition.known if not partition.doubts[slot]]):
            self.reached["history alone starts afresh"] += 1
            trigger.story.append(Run(next(self._numbers), "afresh", key))

    def _fire(self, trigger, key, partition):
        newest = [trigger.newest(asset)[0] for asset, mapping in trigger.mappings.items() if mapping.kind == "latest"]
        events = [event for event, slot in partition.news if not partition.doubts[slot]]
        events += [fact for fact in newest if fact and fact.kind == "event"]
        run = Run(next(self._numbers), "run", key, tuple(sorted(events, key=lambda event: event.number)))
        run.used = frozenset((event.asset, event.key) for event in events)
        run.used |= partition.keys if key else set()
        run.history = {slot: fact for slot, fact in partition.known.items() if fact.kind != "event"}
        run.outlets = tuple(trigger.definition.get("outlets", ()))
        run.revision = None if key is None else 1 + sum(earlier.kind == "run" for earlier in partition.runs)
        self._start(trigger, run)
        if not trigger.is_ready(key, partition, history=False):
            self.reached.update({f"a run needs {fact.kind}" for fact in partition.known.values()})
        self.reached.update({f"a run of {mapping.kind}" for mapping in trigger.mappings.values()})
        self.reached["a run of offsets"] += any(mapping.offsets != (0,) for mapping in trigger.mappings.values())
        self.reached[f"a second run under {trigger.on_repeat}"] += bool(key and partition.runs)

    def _start(self, trigger, run):
        trigger.story.append(run)
        trigger.active.append(run)
        self._fired.append((trigger, run))

    def _asset(self, asset, step):
        self._say("event", asset, step.get("partition_key"), id=step["id"], good=step["extra"]["good"])

    def _mark(self, asset, step, kind="mark"):
        keys = [step.get("from_partition", step.get("partition_key"))]
        while keys[-1] != step.get("to_partition", keys[-1]):
            keys.append(shifted(keys[-1], 1))
        request = f"request-{next(self._numbers)}"
        for key in keys:
            if kind == "skip" and self.ledger(asset)[key].standing == "present":
                self.reached["a skip of a present key"] += 1
            else:
                self._say(kind, asset, key, id=request)

    def _skip(self, asset, step):
        self._mark(asset, step, "skip")

    def _pause(self, name, step):
        self.triggers[name].paused = True

    def _resume(self, name, step):
        self.triggers[name].paused = False

    def _retract(self, asset, step):
        outer = step.get("partition_key")
        entries = self.ledger(asset).items()
        keys = [key for key, entry in entries if inside(key, outer) and entry.standing in ("present", "skipped")]
        self.reached["a retraction of finer keys"] += any(key != outer for key in keys)
        taken = {(asset, key) for key in keys}
        using = {
            trigger: [run for run in trigger.active if trigger.uses(run, taken)] for trigger in self.triggers.values()
        }
        for trigger in (trigger for trigger in self.triggers.values() if asset in trigger.mappings):
            partitions = trigger.partitions()
            for place, slot in (each for key in keys for each in trigger.mappings[asset].places(key).items()):
                if partitions[place].closed and (asset, slot) in partitions[place].known:
                    trigger.story.append(Run(next(self._numbers), "reopened", place))
        for key in keys:
            self._say("retraction", asset, key, evaluate=False)
        for trigger, runs in using.items():
            for run in runs:
                self.reached["a retraction cancels a run"] += 1
                run.status = "cancelled"
                trigger.active.remove(run)
                rest = tuple(event for event in run.events if (event.asset, event.key) not in taken)
                places = (trigger.mappings[asset].places(key) for key in keys)
                gone = {(asset, each[run.partition]) for each in places if run.partition in each}
                history = {slot: fact for slot, fact in run.history.items() if slot not in gone}
                trigger.story.append(Run(next(self._numbers), "cancelled", run.partition, rest, history=history))

    def _latest_run(self, trigger, key):
        runs = [run for run in trigger.partitions()[key].runs if run.status != "cancelled"]
        return runs[-1] if runs else None

    def _finish(self, name, step):
        trigger = self.triggers[name]
        run = trigger.active.pop(step.get("nth", 0))
        # What has been published so far may be this run's work, so it says nothing for the partition's later runs.
        for later in (each for each in trigger.active if each.partition == run.partition):
            later.alone_since = next(self._numbers)
        source, is_latest = (trigger, run.partition), run is self._latest_run(trigger, run.partition)
        if not step.get("failed"):
            # Its events come before its status, so a chain's next day still waits for it.
            trigger.active.append(run)
            for outlet in run.outlets:
                self._say("event", outlet, run.partition, source, run.id)
            trigger.active.remove(run)
            run.status = "succeeded"
            self._lift(lambda doubter: doubter == source)
            return
        run.status = "failed"
        trigger.failed.append(run)
        for asset in trigger.outputs if is_latest else ():
            since = [fact for fact in self.facts if fact.number > max(run.number, run.alone_since)]
            since = [fact for fact in since if fact.source != source]
            keys = [fact.key for fact in since if (fact.kind, fact.asset) == ("event", asset)]
            if run.partition in keys or (keys and run.partition is None):  # Such a job may publish any keys.
                self.reached["an event spares a doubt"] += 1
            else:
                self._say("doubt", asset, run.partition, source, evaluate=False)

    def _lift(self, chosen, asset=None):
        doubts = {}
        for fact in self.facts:
            if fact.kind in ("doubt", "lift") and chosen(fact.source) and asset in (None, fact.asset):
                doubts[fact.asset, fact.key, fact.source] = fact.kind
        self._notes += [("lift", *doubt) for doubt, kind in doubts.items() if kind == "doubt"]

    def retracted_since(self, run):
        return {(fact.asset, fact.key) for fact in self.facts if fact.kind == "retraction" and fact.number > run.number}

    def _rerun(self, name, step):
        trigger = self.triggers[name]
        failed, trigger.failed = trigger.failed, []
        for run in (run for run in failed if run is self._latest_run(trigger, run.partition)):
            if self.retracted_since(run) & run.used:
                self.reached["a rerun is refused"] += 1
            else:
                again = replace(run, number=next(self._numbers), kind="rerun", revision=None, status="pending")
                self._start(trigger, again)

    def _done(self, name, step):
        trigger, key = self.triggers[name], step.get("partition_key")
        news = tuple(event for event, _ in trigger.partitions()[key].news)
        trigger.story.append(Run(next(self._numbers), "done", key, news, status="succeeded"))
        if step.get("skipped"):
            self._notes += [("skip", output, key) for output in trigger.outputs]
        else:
            self._notes += [("event", outlet, key, None, "done") for outlet in trigger.definition.get("outlets", ())]
        self._lift(lambda doubter: doubter == (trigger, key))

    def _apply(self, definitions, step):
        before, self.triggers = self.triggers, {}
        for name, definition in definitions["triggers"].items():
            self.reached["a rename"] += name not in before and definition.get("formerly") in before
            trigger = before.pop(name, None) or before.pop(definition.get("formerly"), None) or Trigger()
            trigger.name, self.triggers[name] = name, trigger
            self._redefine(trigger, definition)
        self.reached["a removal"] += len(before)
        self._lift(lambda doubter: doubter[0] in before.values())

    def _redefine(self, trigger, definition):
        partitions, old = trigger.partitions(), trigger.mappings
        settings = trigger.definition.get("inputs", {})
        trigger.definition, trigger.mappings = definition, mappings_of(definition)
        kept = {asset for asset, mapping in trigger.mappings.items() if old.get(asset) == mapping}
        trigger.story = [item for item in trigger.story if isinstance(item, Run) or item.asset in kept]
        for run in (run for run in trigger.story if run.kind == "cancelled"):
            run.events = tuple(event for event in run.events if event.asset in kept)
        for run in trigger.active + trigger.failed if old.keys() - kept else ():
            run.is_outdated = True
        waiting = {event.number: event for partition in partitions.values() for event, _ in partition.news}
        for _, event in sorted(waiting.items()):
            if event.asset in trigger.mappings.keys() - kept:
                self.reached["news is mapped again"] += 1
                consumers = [
                    key
                    for key, partition in partitions.items()
                    if any(event.id == other.id for run in partition.runs for other in run.events)
                    and all(event.id != other.id for other, _ in partition.news)
                ]
                trigger.story.append(replace(event, barred=event.barred | {*consumers}))
        for asset in trigger.mappings:
            before = settings.get(asset, {})
            if trigger.setting(asset, "use_after_failure"):
                trigger.story = [item for item in trigger.story if item.kind != "doubt" or item.asset != asset]
            is_rearmed = trigger.mappings[asset].kind == "whole" and trigger.on_repeat != "refire"
            if is_rearmed and asset in old.keys() - kept:
                self._recall(trigger, asset, only_doubts=True)
            elif asset not in kept or before.get("where") != trigger.setting(asset, "where"):
                self._recall(trigger, asset)
            elif before.get("use_after_failure") and not trigger.setting(asset, "use_after_failure"):
                self._recall(trigger, asset, only_doubts=True)

    def _recall(self, trigger, asset, only_doubts=False):
        entries, kind = self.ledger(asset), trigger.mappings[asset].kind
        if kind == "whole" and trigger.on_repeat != "refire" and not only_doubts:
            return
        trigger.has_recalled |= bool(entries)
        facts = [doubt for entry in entries.values() for doubt in entry.doubts.values()]
        for key, entry in () if only_doubts else entries.items():
            if kind == "latest":
                facts += filter(None, [entry.event, entry.mark])
            elif entry.standing in ("present", "skipped"):
                facts.append(
                    Fact(-1, "history" if entry.standing == "present" else "skip", asset, key, good=entry.good)
                )
        for fact in sorted(facts, key=lambda fact: fact.number):
            self.reached["a doubt carries over"] += fact.kind == "doubt"
            trigger.hear(fact)
