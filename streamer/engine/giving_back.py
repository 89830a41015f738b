"""What a run had consumed is news again, if a retraction cancels that run."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.mappers.targets import Target
from streamer.definitions.schedules import CronPartitionTimetable
from streamer.engine.partition.adapting import arrive_late
from streamer.engine.partition.knowledge import learn
from streamer.engine.partition.transitions import settle
from streamer.engine.state import PRESENT, Arrival, MatchedArrival, Partition
from streamer.engine.trigger import TriggerState
from streamer.messages.fields import NO_EXTRA
from streamer.messages.outputs import keys_of
from streamer.messages.records import RoutedEvent, RunRecord

_News = Iterator[tuple[Arrival, Target]]


def operands_of(trigger: TriggerState, event: RoutedEvent) -> list[str]:
    """Those that an event which a run lists may have counted for."""
    name = next((new for new, old in trigger.renames.items() if old == event["asset"]), event["asset"])
    if name in trigger.sources:
        return [name]
    # It came by `match`, so it bears its own asset's name. Only its digest still says for which operand.
    found = []
    for name in sorted(trigger.sources):
        each, key = trigger.inputs[name], event["partition_key"]
        partitions = filter(None, (trigger.find(target.key) for target in each.targets_of(trigger, key)))
        if any(partition.has_seen(each.digest(event["id"], event["asset"], key)) for partition in partitions):
            found.append(name)
    return found or [name for name in sorted(trigger.sources) if trigger.plan.operands[name].latest]


def give_back(trigger: TriggerState, key: str, run: RunRecord | None, events: Sequence[RoutedEvent]) -> None:
    """`events` are those of the run's that still stand. The run is None if the retraction did not bring it."""
    partition = trigger.find(key)
    assert partition is not None
    news = [*_listed(trigger, key, events), *(_tick(trigger, partition, run) if run else ())]
    if run is None or run["event_count"] > len(run["events"]):
        news += _unlisted(trigger, partition)
    for arrival, target in news:
        arrival.sequence = trigger.context.next_number()
        arrive_late(trigger, partition, arrival, target, b"")
    settle(trigger, partition)


def _is_whole(run: RunRecord) -> bool:
    """Whether its condition held, and it lists all the events that it consumed."""
    return run["reason"] in ("assets", "schedule") and run["event_count"] == len(run["events"])


def _listed_operands(trigger: TriggerState, run: RunRecord) -> set[str]:
    return {name for event in run["events"] for name in operands_of(trigger, event)}


def _open_to(trigger: TriggerState, run: RunRecord) -> set[str]:
    """The inputs that may have been met when it fired. A run that consumes a tick has another reason."""
    return trigger.inputs.keys() - ({SCHEDULE} if run["reason"] == "assets" else set())


def relies_on(trigger: TriggerState, run: RunRecord, unkeyed: Mapping[str, set[range]]) -> bool:
    """Whether it lists no event for one of these operands, and needed its history.

    Each operand comes with the numbers of the runs that may have used it. A rerun uses what its original did.
    """
    number = trigger.number_of(run["rerun_of"] or run["run_id"]) or 0
    suspects = {name for name, spans in unkeyed.items() if any(number in span for span in spans)}
    # These ask for no data. A rerun of one is known by its having no events.
    is_asked_for = run["reason"] in ("manual", "backfill") or (run["reason"] == "rerun" and not run["event_count"])
    if not suspects or is_asked_for:
        return False
    unlisted = trigger.sources.keys() - _listed_operands(trigger, run) - set(run["missing"])
    return bool(suspects & unlisted) and not trigger.plan.condition.holds(_open_to(trigger, run) - unlisted)


def give_history_back(trigger: TriggerState, key: str, run: RunRecord, retracted: Collection[str]) -> None:
    """Under `rearm` a run uses its partition's history up. That is whatever it needed and lists no event for."""
    partition, plan = trigger.find(key), trigger.plan
    if partition is None or trigger.remembers or not _is_whole(run):
        return
    listed, inputs = _listed_operands(trigger, run), _open_to(trigger, run)
    unlisted = {name for name in trigger.sources.keys() - listed if not plan.operands[name].latest}
    used = set() if plan.condition.holds(inputs - unlisted) else unlisted
    if partition.revision > 1:  # It also remembers what earlier rounds used, so only what was essential is certain.
        rollups = (name for (name, _), progress in (partition.rollups or {}).items() if progress.consumed)
        possible = inputs - unlisted.difference(partition.consumed, rollups, retracted)
        used = {name for name in used if not plan.condition.holds(possible - {name})}
    targets = [(name, Target(key)) for name in sorted(used) if name in partition.consumed]
    for (name, _), progress in sorted((partition.rollups or {}).items()):
        period = progress.period
        is_certain = partition.revision <= 1 or (period is not None and period.needed >= len(period.members))
        if is_certain and name in listed | used and (members := progress.consumed - progress.waiting.keys()):
            targets.append((name, Target(key, period, tuple(sorted(members)))))
    for name, target in targets:
        if not plan.operands[name].expire_after:  # How old that history is, nothing remembers.
            learn(trigger, name, target, PRESENT, ends_doubts=False)


def _listed(trigger: TriggerState, key: str, events: Sequence[RoutedEvent]) -> _News:
    for event in events:
        body = (event["id"], event["time"], event["partition_key"], event["source"], event["extra"])
        for name in operands_of(trigger, event):
            targets = () if trigger.plan.operands[name].latest else trigger.inputs[name].targets_of(trigger, body[2])
            for target in (each for each in targets if each.key == key):
                arrival = MatchedArrival(0, name, event["arrived_at"], *body, event["arrived_at"])
                arrival.asset = "" if event["asset"] in (name, trigger.renames.get(name)) else event["asset"]
                yield arrival, target


def _tick(trigger: TriggerState, partition: Partition, run: RunRecord) -> _News:
    schedule, date = trigger.plan.schedule, run["logical_date"]
    if schedule is None or date is None or run["reason"] != "schedule" or SCHEDULE in partition.waiting:
        return
    at = schedule.firing_tick(date) if isinstance(schedule, CronPartitionTimetable) else run["data_interval_end"]
    tick, now = schedule.tick(at or date), trigger.context.now
    for target in trigger.inputs[SCHEDULE].targets_of(trigger, tick.key):
        if target.key == partition.key and len(keys_of(run)) < 2:
            yield Arrival(0, SCHEDULE, now, "", tick.at, tick.key, None, "", now), target


def _unlisted(trigger: TriggerState, partition: Partition) -> _News:
    """A tally stands for the events of each operand that the partition remembers having consumed."""
    now, targets = trigger.context.now, [(name, Target(partition.key)) for name in partition.consumed]
    for (name, _), progress in sorted((partition.rollups or {}).items()):
        if progress.consumed:
            targets.append((name, Target(partition.key, progress.period, tuple(sorted(progress.consumed)))))
    for name, target in targets:
        if name != SCHEDULE and name not in partition.waiting:
            yield Arrival(0, name, now, "", now, partition.key or None, None, NO_EXTRA, now), target
