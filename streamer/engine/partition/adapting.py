"""Making what a partition holds fit a new definition."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from operator import attrgetter
from typing import TypeVar

from streamer.definitions.mappers.targets import Target
from streamer.engine.partition.memory import in_order, progress_of, recount
from streamer.engine.partition.transitions import arrive, drop_arrivals
from streamer.engine.rollups import Progress
from streamer.engine.state import Arrival, Partition
from streamer.engine.trigger import TriggerState

_Value = TypeVar("_Value")
Renumbering = Callable[[int], int | None]
"""An anchor's or a member's new number. None if it has none."""


def rename_operands(trigger: TriggerState, partition: Partition, new_names: Mapping[str, str]) -> None:
    def renamed(by_operand: Mapping[str, _Value] | None) -> dict[str, _Value]:
        return {new_names.get(name, name): each for name, each in (by_operand or {}).items()}

    for operand in partition.waiting.keys() & new_names.keys():
        for arrival in partition.waiting[operand]:
            arrival.operand = new_names[operand]
            trigger.context.journal.keep(trigger.id, partition.key, arrival)
    partition.waiting = renamed(partition.waiting)
    partition.known, partition.doubts = renamed(partition.known) or None, renamed(partition.doubts) or None
    partition.consumed = in_order(frozenset(new_names.get(name, name) for name in partition.consumed))
    rollups = (partition.rollups or {}).items()
    partition.rollups = {(new_names.get(name, name), anchor): each for (name, anchor), each in rollups} or None
    trigger.changed(partition)


def forget_operands(trigger: TriggerState, partition: Partition, operands: Collection[str]) -> None:
    """All that it knows of these, but for what waits."""
    consumed = tuple(operand for operand in partition.consumed if operand not in operands)
    rollups = {place: progress for place, progress in (partition.rollups or {}).items() if place[0] not in operands}
    if consumed != partition.consumed or len(rollups) != len(partition.rollups or ()):
        partition.consumed, partition.rollups = consumed, rollups or None
        trigger.changed(partition)
    forget_known(trigger, partition, operands)
    forget_doubts(trigger, partition, operands)


def forget_known(trigger: TriggerState, partition: Partition, operands: Collection[str]) -> None:
    if partition.known and not partition.known.keys().isdisjoint(operands):
        partition.known = {name: each for name, each in partition.known.items() if name not in operands} or None
        trigger.changed(partition)


def forget_doubts(trigger: TriggerState, partition: Partition, operands: Collection[str]) -> None:
    if partition.doubts and not partition.doubts.keys().isdisjoint(operands):
        partition.doubts = {name: each for name, each in partition.doubts.items() if name not in operands} or None
        trigger.changed(partition)


def renumber(trigger: TriggerState, partition: Partition, operand: str, number_of: Renumbering) -> None:
    """For periods that keep their keys, but start at other times. What waits is placed again by `replace_arrivals`."""

    def renumbered(places: dict[str, dict[int, _Value]] | None) -> dict[str, dict[int, _Value]] | None:
        if places and (old := places.pop(operand, None)):
            new = {number: each for member, each in old.items() if (number := number_of(member)) is not None}
            places.update({operand: new} if new else {})
        return places or None

    partition.known, partition.doubts = renumbered(partition.known), renumbered(partition.doubts)
    rollups = {place: progress for place, progress in (partition.rollups or {}).items() if place[0] != operand}
    for (name, anchor), progress in (partition.rollups or {}).items():
        if name == operand and (new_anchor := number_of(anchor)) is not None:
            consumed = {number for member in progress.consumed if (number := number_of(member)) is not None}
            rollups[operand, new_anchor] = Progress(consumed)
    partition.rollups = rollups or None
    trigger.changed(partition)


def replace_arrivals(
    trigger: TriggerState, partition: Partition, operand: str, targets: Mapping[Arrival, Target]
) -> list[Arrival]:
    """Those that have a target stay, and count for its members. Returns the others. The caller calls `recount`."""
    left = drop_arrivals(trigger, partition, operand, lambda arrival: arrival not in targets)
    for arrival, target in targets.items():
        arrival.anchor, arrival.members = target.period.anchor if target.period else 0, target.members
        if target.period:
            progress_of(partition, operand, target.period)
        trigger.context.journal.keep(trigger.id, partition.key, arrival)
    return left


def arrive_late(trigger: TriggerState, partition: Partition, arrival: Arrival, target: Target, digest: bytes) -> None:
    """For news that came before some of what waits, and takes its place among that. The caller calls `settle`."""
    doubts, partition.doubts = partition.doubts, None  # They are later than this news, so it does not end them.
    arrive(trigger, partition, arrival, target, digest)
    if doubts:
        partition.doubts = doubts
        recount(trigger, partition)
    arrivals, journal = partition.waiting[arrival.operand], trigger.context.journal
    if len(arrivals) < 2 or arrivals[-2].at <= arrival.at:
        return
    numbers = [each.sequence for each in arrivals]
    partition.waiting[arrival.operand] = in_time = sorted(arrivals, key=attrgetter("at"))
    stored = {each.sequence: each.stored for each in arrivals}
    for number, each in zip(numbers, in_time, strict=True):
        if each.sequence != number:
            each.sequence, each.stored = number, stored[number]
            journal.keep(trigger.id, partition.key, each)
