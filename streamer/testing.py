"""The engine on a virtual clock, for testing definitions with no broker."""

from __future__ import annotations

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

from streamer import times
from streamer.definitions.loading import load_definitions
from streamer.definitions.plan import Plan
from streamer.definitions.values import did_you_mean, shown
from streamer.engine import asset_commands
from streamer.engine.driver import Driver
from streamer.engine.journal import is_notice
from streamer.engine.missing import select_missing
from streamer.engine.revisions import changes_between, check_pools, records_of
from streamer.engine.selecting import backfill_range, read_time, select_keys, select_range
from streamer.errors import InputError
from streamer.messages.control import NO_TRIGGER, new_command, new_status
from streamer.messages.event import record_from_fields
from streamer.messages.formats import RUN
from streamer.messages.json_lines import read_json_lines
from streamer.messages.markers import new_marker, read_through
from streamer.messages.outputs import Notice, Run, notice_from_record, run_from_record
from streamer.messages.records import RunRecord
from streamer.messages.results import Outcome, outcome_of, result_from_fields
from streamer.messages.stored import Applied
from streamer.wording import counted

__all__ = ["simulate"]

log = logging.getLogger("streamer.simulate")

_NAMED_UNDECLARED = 10
_Script = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
_OF_A_RESULT = ("extra", "partition_keys", "skipped")
_OPTIONS = {
    "pause": (),
    "resume": ("drop",),
    "fire": ("partition_key", "logical_date"),
    "backfill": ("from", "to", "from_partition", "to_partition", "partition_keys", "newest_first", "missing"),
    "rerun": (),
    "retract": ("partition_key", "downstream"),
    "mark": ("partition_key", "from_partition", "to_partition"),
    "skip": ("partition_key", "from_partition", "to_partition"),
    "done": ("partition_key", "skipped"),
    "clear": ("partition_key",),
    "complete": ("through",),
    "finish": ("failed", *_OF_A_RESULT),
    "apply": (),
}


def simulate(
    definitions: Any, script: _Script, *, start: str | date | None = None, until: str | date | None = None
) -> list[Run | Notice]:
    """Apply `definitions` at `start`, play `script`, and return the runs and notices up to `until`, in order.

    `definitions` is a path, a mapping or a list of triggers. `script` is a JSON Lines file or a list of steps.
    `start` defaults to the first step's time, and `until` to the last's. An event for an undeclared asset is logged
    as a warning.
    """
    return list(_Simulation(Driver()).play(definitions, script, start, until))


class _Simulation:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._router = driver.router
        self._active: defaultdict[str, dict[str, RunRecord]] = defaultdict(dict)
        self._undeclared: Counter[str] = Counter()
        self._failed: defaultdict[str, dict[str, RunRecord]] = defaultdict(dict)
        self._events = self._commands = 0

    def play(self, definitions: Any, script: _Script, start: object, until: object) -> Iterator[Run | Notice]:
        records = records_of(load_definitions(definitions, needs_jobs=False))
        steps = sorted(_read_steps(script), key=lambda step: step[0])
        if start is None and not steps:
            raise InputError("The script has no steps, so the simulation needs a start.")
        first = steps[0][0] if start is None else times.parse_instant(start, "start")
        last = max(first, steps[-1][0] if steps else first) if until is None else times.parse_instant(until, "until")
        if last < first:
            raise InputError(f"The simulation would end at {times.iso(last)}, before it starts at {times.iso(first)}.")
        self._apply(records, first)
        for at, where, step in steps:
            if at > last:
                break
            # What a command does may depend on all that came before, and so do the notes that are still to route.
            if "asset" not in step or self._router.has_links:
                yield from self._advance(at)
            try:
                if at < first:
                    raise InputError(f"it is at {times.iso(at)}, before the start at {times.iso(first)}")
                self._take(step, at)
            except InputError as error:
                raise type(error)(f"{where}: {error}") from None
            if step.keys() & {"apply", "retract"}:  # These leave notes, whatever the definitions.
                yield from self._advance(at)
        yield from self._advance(last)
        self._warn_of_undeclared()

    def _warn_of_undeclared(self) -> None:
        for name, count in self._undeclared.most_common(_NAMED_UNDECLARED):
            hint = did_you_mean(name, self._router.catalogue.canonical.keys() - {name}) or "."
            log.warning("%s came for %s, which was not declared%s", counted(count, "event"), shown(name), hint)
        if (others := len(self._undeclared) - _NAMED_UNDECLARED) > 0:
            log.warning("Events came for %s too.", counted(others, "other undeclared asset"))

    def _take(self, step: dict[str, Any], at: int) -> None:
        action = next((name for name in _OPTIONS if name in step), None)
        if action is None:
            self._publish(step, at)
            return
        if unknown := sorted(step.keys() - {action, *_OPTIONS[action]}):
            raise InputError(f"a {action} step takes no {unknown[0]!r}")
        for flag in ("drop", "failed", "newest_first", "missing", "downstream", "skipped"):
            if not isinstance(step.get(flag, False), bool):
                raise InputError(f"{flag} must be true or false")
        if action == "apply":
            self._apply(records_of(load_definitions(step["apply"], needs_jobs=False)), at)
            return
        if action == "complete":
            asset = asset_commands.completed_asset(self._router.catalogue, str(step[action]))
            if (through := read_through(step.get("through"))) <= at:  # Its command refuses a time in the future.
                self._command(at, action, NO_TRIGGER, asset=asset, end=through)
            return
        if action in ("retract", "mark", "skip"):
            for command in self._retraction(step) if action == "retract" else self._marking(action, step):
                self._command(at, **command)
            return
        name = self._router.catalogue.trigger(str(step[action]))["name"]
        if action == "finish":
            self._finish(name, step, at)
            return
        if action == "rerun":
            for run in self._failed.pop(self._id(name), {}).values():
                self._command(at, action, name, run=RUN.encode(run), only_failed=True)
            return
        arguments: dict[str, Any] = {
            key: step[key] for key in ("partition_key", "drop", "newest_first", "skipped") if key in step
        }
        plan = self._router.catalogue.plan(name)
        if step.get("logical_date") is not None:
            arguments["logical_date"] = read_time(plan, step["logical_date"], "logical_date")
        selections = [_selection(plan, step) if action == "backfill" else {}]
        if step.get("missing"):
            selections = select_missing(self._driver.shard.triggers[self._id(name)], selections[0])[0]
        for selection in selections:
            self._command(at, action, name, **arguments, **selection)

    def _marking(self, action: str, step: Mapping[str, Any]) -> Iterator[asset_commands.Arguments]:
        asset = asset_commands.declared_asset(self._router.catalogue, str(step[action]))
        key, first, last = (_text(step.get(name)) for name in _OPTIONS[action])
        keys = asset_commands.selected_keys([] if key is None else [key], first, last)
        if action == "skip":
            keys = asset_commands.skippable(keys, self._driver.entries([asset])[asset])
        return asset_commands.marking_commands(action, asset, keys)

    def _retraction(self, step: Mapping[str, Any]) -> list[asset_commands.Arguments]:
        def unfinished(trigger: str) -> list[RunRecord]:
            return [*self._active[self._id(trigger)].values(), *self._failed[self._id(trigger)].values()]

        catalogue, key = self._router.catalogue, _text(step.get("partition_key"))
        asset, downstream = str(step["retract"]), step.get("downstream", False)
        retracted = asset_commands.retracted_keys(catalogue, self._driver.entries, asset, key, downstream)
        return asset_commands.retraction_commands(catalogue, retracted, key, unfinished)

    def _id(self, trigger: str) -> str:
        """Runs are kept under it, since they outlast a rename."""
        return self._router.catalogue.id_of(trigger)

    def _command(self, at: int, action: str, trigger: str, **arguments: Any) -> None:
        self._commands += 1
        self._router.control(new_command(action, trigger, id=f"command-{self._commands}", **arguments), at)

    def _apply(self, records: dict[str, Applied], at: int) -> None:
        check_pools(records)
        catalogue = self._router.catalogue
        every_project = {record["project"] for record in catalogue.records.values()}
        self._driver.revise(changes_between(catalogue, records, every_project), at)

    def _publish(self, fields: Mapping[str, Any], at: int) -> None:
        event = record_from_fields(fields)
        self._events += 1
        event["id"] = event["id"] or f"simulated-{self._events}"
        undeclared = self._router.undeclared
        self._router.event(event, at)
        if self._router.undeclared > undeclared:
            self._undeclared[event["asset"]] += 1

    def _finish(self, name: str, step: Mapping[str, Any], at: int) -> None:
        if not (active := self._active[self._id(name)]):
            raise InputError(f"{name} has no active run to finish at {times.iso(at)}")
        run, catalogue = active.pop(next(iter(active))), self._router.catalogue
        failed, message = step.get("failed", False), None
        try:
            results = [result_from_fields({field: step.get(field) for field in _OF_A_RESULT})]
            outcome = outcome_of(
                run_from_record(run), results, catalogue.triggers[name]["produces"], catalogue.listed_as
            )
        except InputError as error:
            outcome, failed, message = Outcome([], []), True, f"its result is not valid: {error}"
            log.warning("The run %s fails, since %s", run["run_id"], message)
        if failed:
            self._failed[self._id(name)][run["run_id"]] = run
        else:
            for event in outcome.events:
                self._publish(event, at)
            for id, asset, key in outcome.skips:
                self._router.marker(new_marker("skip", asset, partition_key=key, id=id, source=name), at)
        status = new_status(run["run_id"], name, "failed" if failed else "succeeded", at, message=message)
        self._router.control(status | {"partition_key": run["partition_key"]}, at)

    def _advance(self, until: int) -> Iterator[Run | Notice]:
        for output in self._driver.advance(until):
            id = self._id(output["trigger"])
            if is_notice(output):
                if timed_out := self._active[id].pop(output["run_id"] or "", None):
                    self._failed[id][timed_out["run_id"]] = timed_out
                yield notice_from_record(output)
            else:
                self._active[id][output["run_id"]] = output
                yield run_from_record(output)
        while self._driver.cancelled:
            status = self._driver.cancelled.pop()
            self._active[self._id(status["trigger"])].pop(status["run_id"], None)


def _text(value: object) -> str | None:
    """YAML and Python give a key that looks like a date or a number as one."""
    return None if value is None else str(value)


def _selection(plan: Plan, step: Mapping[str, Any]) -> dict[str, Any]:
    ways = [
        way for way in (("from", "to"), ("from_partition", "to_partition"), ("partition_keys",)) if step.keys() & way
    ]
    if len(ways) > 1:
        raise InputError(f"a backfill step takes either {ways[0][0]!r} or {ways[1][0]!r}, not both")
    if not ways and step.get("missing"):
        return {}
    if "partition_keys" in step:
        if not isinstance(step["partition_keys"], list | tuple):
            raise InputError("partition_keys must be a list")
        return select_keys(plan, list(map(str, step["partition_keys"])))
    if ways == [("from_partition", "to_partition")]:
        if not step.keys() >= set(ways[0]):
            raise InputError("a backfill step needs both from_partition and to_partition")
        return select_range(plan, str(step["from_partition"]), str(step["to_partition"]))
    return dict(zip(("start", "end"), backfill_range(plan, step.get("from"), step.get("to")), strict=True))


def _read_steps(script: _Script) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """Each step's time, where it is written, and its other fields."""
    numbered: Iterable[tuple[str, object]]
    if isinstance(script, str | os.PathLike):
        numbered = ((f"{script}, line {number}", step) for number, step in read_json_lines(Path(script)))
    else:
        numbered = ((f"Step {number}", step) for number, step in enumerate(script, 1))
    for where, step in numbered:
        if not isinstance(step, Mapping) or "at" not in step:
            raise InputError(f"{where}: a step is an object with the time in 'at'")
        fields = dict(step)
        yield times.parse_instant(fields.pop("at"), f"{where}: at"), where, fields
