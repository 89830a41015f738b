"""Following what a partition lacks to the partitions that should make it, until something is to blame."""

from __future__ import annotations

import shlex
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.mappers import ProductMapper
from streamer.engine.explain import explain_partition, where_stuck
from streamer.engine.explain_condition import doubts_of, operands_in
from streamer.engine.explain_status import run_in_words
from streamer.engine.explanation import Branch, LatestRun, Operand, Readiness
from streamer.engine.lateness import firing_tick
from streamer.engine.lineage import Lineage
from streamer.engine.origins import awaited_keys, lacking_keys
from streamer.engine.state import UNPARTITIONED, Partition
from streamer.engine.trigger import TriggerState
from streamer.messages.statuses import CANCELLED, FAILURES, PENDING, STARTED
from streamer.query import partition_queries
from streamer.query.marking_hints import in_a_row, mark_command
from streamer.query.pools import pool_report
from streamer.query.queues import Obstacle, loss_of, obstacle_to, pool_obstacle
from streamer.query.root_causes import RootCauses, UpstreamStep
from streamer.query.runners import Runners
from streamer.query.triggers import longest_waiting, troubled_keys
from streamer.query.view import View
from streamer.times import iso

MOST_STEPS = 10_000


class Trace:
    """It goes breadth first, so the nearest steps come first."""

    def __init__(self, view: View, runners: Runners) -> None:
        self._view, self._runners, self._lineage = view, runners, Lineage(view.catalogue)
        self._pool_waits: dict[str, Obstacle] = {}
        self._seen: set[tuple[str, str]] = set()
        self._known: dict[str, list[str]] = {}
        self.steps: list[UpstreamStep] = []
        self.causes = RootCauses(self.steps)
        self._queue: deque[tuple[int, TriggerState, Readiness]] = deque()
        self.is_cut = False

    def follow(self, name: str, keys: list[str]) -> None:
        self._visit(name, keys, None, None)
        while self._queue:
            self._examine(*self._queue.popleft())

    def telling_keys(self, name: str, limit: int) -> list[str]:
        """The partitions that are most worth following. If there are none, it is the trigger as a whole."""
        view = self._view
        if not self._lineage.plan(name).partitioned:
            return [UNPARTITIONED]
        running = (key for key, _ in partition_queries.with_status(view, name, [STARTED]))
        keys = chain(troubled_keys(view, name, limit), longest_waiting(view, name, limit), islice(running, limit))
        return list(dict.fromkeys(keys))[:limit] or [UNPARTITIONED]

    def _visit(self, name: str, keys: list[str], parent: int | None, via: str | None) -> None:
        new, room = [key for key in keys if (name, key) not in self._seen], MOST_STEPS - len(self.steps)
        self.is_cut |= len(new) > room
        if not (new := new[:room]):
            return
        trigger = partition_queries.with_partitions(self._view, name, new)
        for key in new:
            self._seen.add((name, key))
            readiness = explain_partition(trigger, key)
            self._queue.append((len(self.steps), trigger, readiness))
            self.steps.append(
                {
                    "trigger": name,
                    "partition_key": key or None,
                    "depth": 0 if parent is None else self.steps[parent]["depth"] + 1,
                    "parent": parent,
                    "via": via,
                    "status": readiness["status"],
                    "summary": where_stuck(trigger, trigger.find(key) or Partition(key)),
                    "latest_run": readiness["latest_run"],
                }
            )

    def _examine(self, at: int, trigger: TriggerState, readiness: Readiness) -> None:
        step, status, run = self.steps[at], readiness["status"], readiness["latest_run"]
        name, key = step["trigger"], step["partition_key"]
        selected = name + (f" --partition {shlex.quote(key)}" if key else "")
        has_run = bool(key) and status in ("succeeded", "fired", "skipped")
        for hold in readiness["holds"]:
            if hold["kind"] in ("paused", "set_aside"):
                if not has_run:
                    self.causes.blame("paused", at, hold["message"], f"triggers resume {name}")
            elif hold["kind"] == "pool" and readiness["state"] == "held":
                self._blame_obstacle(at, self._pool_wait(name))
            elif readiness["state"] == "held" or hold["kind"] == "history":
                self.causes.blame("held", at, hold["message"])
        if run and status in (*FAILURES, CANCELLED, PENDING, STARTED):
            self._examine_run(at, run, status)
            self._follow_doubts(at, trigger, operands_in(readiness["condition"]))
        elif readiness["state"] == "held":
            if not readiness["holds"]:
                self.causes.blame("held", at, readiness["summary"])
            if trigger.plan.waits_for_runs:  # What holds it is a run of its own trigger.
                active = [each["partition_key"] or UNPARTITIONED for each in islice(trigger.runs.active.values(), 10)]
                self._visit(name, active, at, None)
            for work in chain(
                trigger.links.blockers.get(key or UNPARTITIONED, ()), trigger.links.blockers.get(None, ())
            ):
                other, _, other_key = work.partition("/")
                if (other := self._view.catalogue.current_name(other)) in self._view.catalogue.triggers:
                    self._visit(other, [other_key], at, None)
        elif has_run:
            if step["via"]:
                what = "was skipped" if status == "skipped" else "has run"
                message = f"it {what}, but no event of {step['via']} counted: it was retracted, ignored or never sent"
                if status != "skipped":
                    message += f"; if it was only never sent: {mark_command(step['via'], [key or ''])}"
                self.causes.blame("not_counted", at, message, f"triggers fire {selected}")
            self._follow_doubts(at, trigger, operands_in(readiness["condition"]))
        elif trigger.plan.manual:
            self.causes.blame("manual", at, "it starts only by hand", f"triggers fire {selected}")
        elif not (key and trigger.plan.is_before_first(key)):
            self._examine_condition(at, trigger, readiness, selected)

    def _examine_run(self, at: int, run: LatestRun, status: str) -> None:
        step, id, obstacle = self.steps[at], run["run_id"], None
        name = step["trigger"]
        if status == PENDING:
            obstacle = obstacle_to(self._view, self._runners, name, step["partition_key"], id)
        elif status == STARTED:
            obstacle = loss_of(self._view, self._runners, id)
        if obstacle:
            step["summary"] = obstacle.message
            self._blame_obstacle(at, obstacle, id)
        else:
            repairs = {"pending": f"run DEFS {name}", "started": None, "cancelled": f"runs rerun {id}"}
            kind = "running" if status == STARTED else status
            self.causes.blame(kind, at, run_in_words(run), repairs.get(status, f"runs rerun --failed {name}"), id)

    def _pool_wait(self, name: str) -> Obstacle:
        if name not in self._pool_waits:
            pool = pool_report(self._view, self._lineage.plan(name).pool or "")
            self._pool_waits[name] = pool_obstacle(self._view, self._runners, name, pool)
        return self._pool_waits[name]

    def _blame_obstacle(self, at: int, obstacle: Obstacle, run_id: str | None = None) -> None:
        self.causes.blame(obstacle.kind, at, obstacle.message, run_id=run_id, holders=obstacle.holders)

    def _blame_tick(self, at: int, trigger: TriggerState) -> None:
        """A partition waits for its own tick, which need not be the next."""
        plan, key, coming = trigger.plan, self.steps[at]["partition_key"], trigger.ticks.next_at
        start = plan.timeline.start_of(key) if plan.timeline and key else None
        if not key or start is None or plan.schedule is None:
            if coming is None:
                self.causes.blame("missed_tick", at, "it waits for its schedule, which has no tick to come")
            else:
                self.causes.blame("tick", at, f"it waits for its schedule, whose next tick is {iso(coming)}")
            return
        ticks, tick = plan.ticks_of(start), firing_tick(plan, start)
        if ticks is None or ticks.last is None or tick is None or plan.schedule.latest_tick(tick) != tick:
            why = "the schedule has no tick for it"
        elif coming is not None and tick >= coming:
            self.causes.blame("tick", at, f"it waits for its own tick, which is due at {iso(tick)}")
            return
        else:
            why = (
                f"its tick was due at {iso(tick)}, and will not come again: "
                "that was before the schedule was applied, or the tick was skipped or used up"
            )
        self.causes.blame("missed_tick", at, why, f"triggers backfill {plan.name} --partition {shlex.quote(key)}")

    def _examine_condition(self, at: int, trigger: TriggerState, readiness: Readiness, selected: str) -> None:
        condition, via = readiness["condition"], self.steps[at]["via"]
        if not condition["met"]:
            for leaf in _unmet(condition):
                self._follow(at, trigger, leaf)
        elif readiness["waiting_events"]:  # All its news is in doubt.
            self._follow_doubts(at, trigger, operands_in(condition))
        elif via:
            message = (
                f"its inputs exist, but none is news, so nothing has announced {via}; to make that, use "
                f"`triggers backfill {self.steps[at]['trigger']} --missing`"
            )
            self.causes.blame("unannounced", at, message, to_mark=self._top_of_silence(at))
        elif readiness["state"] == "idle" and readiness["partition_key"]:
            self.causes.blame("no_news", at, "its inputs exist, but none is news", f"triggers backfill {selected}")

    def _follow_doubts(self, at: int, trigger: TriggerState, leaves: Iterable[Operand]) -> bool:
        """A doubt names its run and its key, so nothing need be guessed. Returns whether any led somewhere."""
        key, is_followed = self.steps[at]["partition_key"] or UNPARTITIONED, False
        for name in (leaf["operand"] for leaf in leaves if leaf["doubts"]):
            doubts = doubts_of(trigger, trigger.find(key) or Partition(key), name)
            for producer in self._lineage.producers.get(trigger.sources[name], ()):
                maker = self._view.trigger_state(producer)
                keys = {each["partition_key"] for each in doubts if maker.number_of(each["run_id"]) is not None}
                self._visit(producer, sorted(keys), at, name)
                is_followed |= bool(keys)
        return is_followed

    def _follow(self, at: int, trigger: TriggerState, leaf: Operand) -> None:
        name, key = leaf["operand"], self.steps[at]["partition_key"]
        if name == SCHEDULE:
            self._blame_tick(at, trigger)
            return
        asset, operand = trigger.sources[name], trigger.plan.operands[name]
        if (completeness := leaf["completeness"]) and completeness["needed"] and not completeness["met"]:
            # Until then nobody can say that anything of it is missing.
            so_far = (
                f"is complete only through {through}" if (through := completeness["through"]) else "is not complete"
            )
            repair = f"assets complete {shlex.quote(name)} --through TIME"
            self.causes.blame("source", at, f"{name} {so_far}", repair, asset=asset)
            return
        members, is_made = leaf["members"], self._follow_doubts(at, trigger, [leaf])
        is_made &= not members or members["present"] + members["in_doubt"] >= members["needed"]
        for producer in self._lineage.producers.get(asset, ()):
            plan = self._lineage.plan(producer)
            if key and plan.partitioned and operand.keys and not operand.key_from:
                keys = awaited_keys(trigger, key, name, plan, self._keys_of(producer))
                if not members and not leaf["needed_events"]:  # Any one would do.
                    keys = [each for each in keys if each in self._view.stored[producer].readiness] or keys[:1]
            else:
                keys = self.telling_keys(producer, 10)
            is_made |= bool(keys)
            self._visit(producer, keys, at, name)
        if not is_made:
            self._blame_source(at, trigger, leaf)

    def _blame_source(self, at: int, trigger: TriggerState, leaf: Operand) -> None:
        name, key = leaf["operand"], self.steps[at]["partition_key"]
        asset, operand = trigger.sources[name], trigger.plan.operands[name]
        takes_marks = not (operand.key_from or operand.count)
        lacking = lacking_keys(trigger, key, name) if key and operand.keys and not operand.key_from else []
        ranges = leaf["members"]["missing"] if leaf["members"] else []
        if ranges and lacking and isinstance(operand.mapper, ProductMapper):  # Members are named without segments.
            ranges = [" to ".join(dict.fromkeys((row[0], row[-1]))) for row in in_a_row(lacking)]
        to_mark = (name, [""] if operand.latest else lacking) if takes_marks and (operand.latest or lacking) else None
        to_mark = self._top_of_silence(at) or to_mark
        message = f"{name} has not come"
        if streak := trigger.ignored.streaks.get(name):
            message, to_mark = f"the latest events of {name} were all ignored: {streak['detail']}", None
        elif self._lineage.producers.get(asset):
            message += ", and none of its producers' partitions leads here"
        self.causes.blame("source", at, message, asset=asset, keys=ranges or None, to_mark=to_mark)

    def _top_of_silence(self, at: int) -> tuple[str, list[str]] | None:
        """A mark starts no run. So where producers hold no news, it is their output that would have to be marked."""
        found, step = None, self.steps[at]
        while step["status"] == "idle" and step["via"] and step["parent"] is not None:
            found, step = (step["via"], [step["partition_key"] or ""]), self.steps[step["parent"]]
        return found

    def _keys_of(self, name: str) -> Iterator[str]:
        """It leaves out partitions that have succeeded: they may be very many, and are seldom what is missing."""
        if name not in self._known:
            self._known[name] = list(partition_queries.unsettled(self._view, name))
        yield from self._known[name]


def _unmet(node: Branch | Operand) -> Iterator[Operand]:
    if node["met"]:
        return
    if "operand" in node:
        yield node
    else:
        for child in node["children"]:
            yield from _unmet(child)
