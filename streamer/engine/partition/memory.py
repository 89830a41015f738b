"""What a partition remembers beside its news: ids, versions, members and what its runs consumed.

Nothing here changes its state, so the caller calls `settle` where that may follow.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import TypeVar

from streamer import limits
from streamer.definitions.mappers.targets import Period
from streamer.engine.rollups import Progress
from streamer.engine.seen_ids import EarlierIds
from streamer.engine.state import NO_MEMBERS, PRESENT, SKIPPED, Partition
from streamer.engine.trigger import TriggerState

_Value = TypeVar("_Value")
_REMEMBERED_PERIODS = 2  # for each operand; a repeated hour is two periods with one key
_REMEMBERED_VERSIONS = 2 * limits.ROLLUP_MEMBERS


def shelve_ids(trigger: TriggerState, partition: Partition) -> None:
    """So that a busy partition's own record stays small."""
    journal, earlier = trigger.context.journal, partition.earlier_ids or EarlierIds()
    journal.ids[trigger.id, earlier.numbers.stop, partition.key] = partition.ids
    if (dropped := earlier.add(partition.ids)) is not None:
        journal.ids[trigger.id, dropped, partition.key] = None
    partition.ids, partition.earlier_ids = b"", earlier


def set_version(trigger: TriggerState, partition: Partition, place: int, version: int | None) -> None:
    versions = partition.versions or {}
    versions.pop(place, None)
    if version is not None:
        versions[place] = version
    if len(versions) > _REMEMBERED_VERSIONS:
        del versions[next(iter(versions))]
    partition.versions = versions or None
    trigger.changed(partition)


def supersede(partition: Partition, operand: str, members: Iterable[int]) -> None:
    """An event ends the doubts where it counts, and shows that there was something after all where there was a skip."""
    known = partition.known_of(operand)
    partition.known = without(
        partition.known, operand, [each for each in members if known.get(each, PRESENT).is_skipped]
    )
    partition.doubts = without(partition.doubts, operand, members)


def without(
    places: dict[str, dict[int, _Value]] | None, operand: str, members: Iterable[int]
) -> dict[str, dict[int, _Value]] | None:
    """A partition's `known` or `doubts`, less these. It changes them in place."""
    if places and (by_member := places.get(operand)):
        for member in members:
            by_member.pop(member, None)
        if not by_member:
            del places[operand]
    return places or None


def progress_of(partition: Partition, operand: str, period: Period) -> Progress:
    partition.rollups = partition.rollups or {}
    place = operand, period.anchor
    progress = partition.rollups.get(place) or partition.rollups.setdefault(place, Progress())
    progress.period = period
    return progress


def is_in_use(partition: Partition, operand: str, progress: Progress) -> bool:
    assert progress.period is not None
    known = partition.known_of(operand)
    return bool(progress.waiting or progress.consumed or (known and not progress.period.members.isdisjoint(known)))


def drop_unused_periods(trigger: TriggerState, partition: Partition) -> None:
    """After `recount`."""
    rollups = partition.rollups or {}
    for place in [place for place, progress in rollups.items() if not is_in_use(partition, place[0], progress)]:
        del rollups[place]
        trigger.changed(partition)


def recount(trigger: TriggerState, partition: Partition) -> None:
    """Work the rollups out afresh from its news, its history and its doubts."""
    if not partition.rollups:
        return
    for (operand, anchor), progress in partition.rollups.items():
        mapper, shifted = trigger.plan.operands[operand].mapper, trigger.plan.operands[operand].shifted
        period = shifted.period_for(partition.key) if shifted else mapper and mapper.period_at(anchor)
        assert isinstance(period, Period)
        progress.restart(period)
    for operand, arrivals in partition.waiting.items():
        for arrival in arrivals:
            if arrival.members:
                partition.rollups[operand, arrival.anchor].add(arrival.members)
    for (operand, _), progress in partition.rollups.items():
        assert progress.period is not None
        known, doubted = partition.known_of(operand), partition.doubts_of(operand)
        if trigger.remembers:
            progress.present |= progress.consumed & progress.period.members
        if known:
            progress.present |= progress.period.members.intersection(known)
        if doubted:
            progress.present.difference_update(doubted)


def remember(trigger: TriggerState, partition: Partition, operands: Iterable[str]) -> None:
    """These operands' arrivals have been consumed."""
    if partition.key and partition.known and not trigger.remembers:
        # It no longer counts, but a retraction has to know that this run used it.
        operands = [*operands, *partition.known]
        for (operand, _), progress in (partition.rollups or {}).items():
            assert progress.period is not None
            progress.consumed.update(progress.period.members.intersection(partition.known_of(operand)))
    if partition.key or trigger.remembers:
        partition.consumed = in_order(frozenset([*partition.consumed, *operands]))
    elif partition.known or partition.consumed:
        # A retraction needs the history that this run and the unfinished ones used. Their events they list themselves.
        earlier = partition.consumed if partition.history and partition.history.unfinished else ()
        partition.consumed = in_order(frozenset([*earlier, *(partition.known or ())]))
    if partition.rollups:
        _remember_members(partition)
    if partition.known:
        _use_history(trigger, partition)
    if partition.rollups:
        recount(trigger, partition)


def _use_history(trigger: TriggerState, partition: Partition) -> None:
    """Under `rearm` it is used up. Otherwise it no longer expires, and gives way where an event was consumed."""
    assert partition.known is not None
    consumed: dict[str, set[int]] = {operand: {*NO_MEMBERS} for operand in partition.consumed}
    for (operand, _), progress in (partition.rollups or {}).items():
        consumed.setdefault(operand, set()).update(progress.consumed)
    kept = {
        operand: left
        for operand, known in (partition.known.items() if trigger.remembers else ())
        if (
            left := {
                member: SKIPPED if known[member].is_skipped else PRESENT
                for member in known.keys() - consumed.get(operand, ())
            }
        )
    }
    partition.known = kept or None


def _remember_members(partition: Partition) -> None:
    assert partition.rollups is not None
    # A rollup remembers its members instead.
    partition.consumed = in_order(frozenset(partition.consumed) - {name for name, _ in partition.rollups})
    kept: dict[str, int] = {}
    for (operand, anchor), progress in sorted(partition.rollups.items(), reverse=True):
        left = partition.doubts_of(operand) if operand in partition.waiting else ()  # Their news was not taken.
        progress.consumed.update(progress.waiting.keys() - left)
        kept[operand] = kept.get(operand, 0) + 1
        if kept[operand] > _REMEMBERED_PERIODS:
            del partition.rollups[operand, anchor]


@lru_cache(maxsize=1_024)  # Most of a trigger's partitions can then share one tuple.
def in_order(operands: frozenset[str]) -> tuple[str, ...]:
    return tuple(sorted(operands))
