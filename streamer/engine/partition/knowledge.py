"""A partition's history and doubts. Both decide what is met, but neither is news, so neither starts a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from streamer.definitions.mappers.targets import Target
from streamer.engine import readiness
from streamer.engine.history import mark_late, set_status
from streamer.engine.partition.memory import progress_of, recount, shelve_ids, without
from streamer.engine.partition.transitions import drop_arrivals, settle
from streamer.engine.partition.waking import add_quiet, history_of, wake
from streamer.engine.rollups import Progress
from streamer.engine.seen_ids import CHUNK_BYTES
from streamer.engine.state import NO_MEMBERS, Arrival, Known, Partition
from streamer.engine.trigger import TakenBack, TriggerState
from streamer.messages.stored import Doubt

# They share the partition's record.
_NAMED_DOUBTS = 100
_DOUBTS_A_MEMBER = 10


def learn(trigger: TriggerState, operand: str, target: Target, known: Known, ends_doubts: bool) -> None:
    """A skip counts only where there is nothing else."""
    partition, members = _partition_for(trigger, target), target.members or NO_MEMBERS
    progress = progress_of(partition, operand, target.period) if target.period else None
    for member in members:
        before = partition.known_of(operand).get(member)
        is_consumed = trigger.remembers and (member in progress.consumed if progress else operand in partition.consumed)
        is_waiting = member in progress.waiting if progress else operand in partition.waiting
        if is_consumed or (known.is_skipped and (is_waiting or (before and not before.is_skipped))):
            continue
        if before is None or before.is_skipped != known.is_skipped or 0 < before.at < known.at:
            partition.known = partition.known or {}
            partition.known.setdefault(operand, {})[member] = known
    if ends_doubts:
        partition.doubts = without(partition.doubts, operand, members)
    if not known.is_skipped:
        unskip(trigger, partition)
    _refresh(trigger, partition, operand, members)
    conclude_soon(trigger, partition, has_skips=known.is_skipped or bool(trigger.plan.builds_on))
    settle(trigger, partition)


def note_once(trigger: TriggerState, target: Target, digest: bytes) -> bool:
    """Keep a digest among the partition's ids. Returns whether it is new, and the caller then calls `learn`."""
    if (partition := trigger.find(target.key)) and partition.has_seen(digest):
        return False
    partition = _partition_for(trigger, target)
    partition.ids += digest
    if len(partition.ids) >= CHUNK_BYTES:
        shelve_ids(trigger, partition)
    return True


def skip_empty(trigger: TriggerState, partition: Partition) -> None:
    """What its `complete` inputs still lack, if their assets are complete so far."""
    for each in trigger.complete_inputs:
        each.skip_empty(trigger, partition)


def conclude_soon(trigger: TriggerState, partition: Partition, has_skips: bool) -> None:
    """While history is still coming, that is left to the sweep which follows it."""
    if trigger.recall:
        trigger.recall["has_skips"] |= has_skips
        trigger.changed()
    elif not partition.waiting:
        conclude(trigger, partition, has_skips)


def conclude(trigger: TriggerState, partition: Partition, has_skips: bool) -> None:
    """What follows from its history, once all of that has come."""
    if has_skips and _is_all_skipped(trigger, partition):
        skip(trigger, partition)
    if not trigger.remembers and partition.known and _is_complete_by_history(trigger, partition):
        partition.known = None  # That round is over, as if a run had consumed it.
        recount(trigger, partition)
        trigger.changed(partition)


def _is_all_skipped(trigger: TriggerState, partition: Partition) -> bool:
    is_done = partition.has_run or (partition.history and partition.history.status)
    if is_done or partition.waiting or partition.doubts or not partition.known:
        return False
    others = [each for each in trigger.inputs.values() if not each.is_skipped(trigger, partition)]
    # In a chain, an earlier partition that is only history starts no run. If this one waited for that, all would.
    return not others or (
        all(each.name in trigger.plan.builds_on and each.is_met(trigger, partition) for each in others)
        and not partition.known.keys() <= {*trigger.plan.builds_on}
    )


def _is_complete_by_history(trigger: TriggerState, partition: Partition) -> bool:
    if partition.waiting:
        rollups = {place: Progress() for place in partition.rollups or ()}
        partition = Partition(partition.key, rollups=rollups, known=partition.known, doubts=partition.doubts)
        recount(trigger, partition)
    return trigger.plan.condition.holds(readiness.met(trigger, partition))


def skip(trigger: TriggerState, partition: Partition) -> None:
    """It has nothing to do, so there is nothing new in what it makes either."""
    history = history_of(trigger, partition.key)[1]
    set_status(trigger, history, "skipped")
    mark_late(trigger, history, False)
    for name in trigger.makes:
        trigger.note("skipped", trigger.name, asset=name, partition_key=partition.key or None)


def unskip(trigger: TriggerState, partition: Partition) -> None:
    history = partition.history
    if history and history.status == "skipped" and not (history.by_hand and history.by_hand.is_done):
        set_status(trigger, history, "")


def expire_history(trigger: TriggerState, partition: Partition) -> None:
    """It gives no notice, since it was never news."""
    for operand, known in list((partition.known or {}).items()):
        if lifetime := trigger.plan.operands[operand].expire_after:
            members = [member for member, each in known.items() if 0 < each.at <= trigger.context.now - lifetime]
            partition.known = without(partition.known, operand, members)
            _refresh(trigger, partition, operand, members)
            for each in trigger.complete_inputs:
                if each.name == operand and members:
                    each.note_lost(trigger, partition, members)


def with_doubt(doubts: Iterable[Doubt], doubt: Doubt) -> tuple[Doubt, ...]:
    return (*(each for each in doubts if each["id"] != doubt["id"]), doubt)[-_DOUBTS_A_MEMBER:]


def add_doubt(trigger: TriggerState, operand: str, target: Target, doubt: Doubt) -> None:
    partition, members = _partition_for(trigger, target), target.members or NO_MEMBERS
    # A doubt from the ledger may come after the news that ends it.
    later = (each for each in partition.waiting.get(operand, ()) if each.last_at > doubt["at"])
    if not (members := tuple({*members}.difference(*(each.members or NO_MEMBERS for each in later)))):
        return
    partition.doubts = partition.doubts or {}
    if sum(map(len, partition.doubts.values())) > _NAMED_DOUBTS:
        doubt = {**doubt, "run_id": "", "partition_key": ""}
    doubts = partition.doubts.setdefault(operand, {})
    for member in members:
        doubts[member] = with_doubt(doubts.get(member, ()), doubt)
    _refresh(trigger, partition, operand, members)
    settle(trigger, partition)


def lift_doubt(trigger: TriggerState, operand: str, target: Target, id: int) -> None:
    partition, members = trigger.find(target.key), target.members or NO_MEMBERS
    if partition is None or partition.doubts is None or not (doubts := partition.doubts.get(operand)):
        return
    for member in doubts.keys() & members:
        doubts[member] = tuple(each for each in doubts[member] if each["id"] != id)
    partition.doubts = without(partition.doubts, operand, [each for each in members if not doubts.get(each)])
    _refresh(trigger, partition, operand, members)
    conclude_soon(trigger, partition, has_skips=partition.known is not None)
    settle(trigger, partition)


def take_back(
    trigger: TriggerState, partition: Partition, operand: str, target: Target, is_meant: Callable[[Arrival], bool]
) -> TakenBack | None:
    """Drop the arrivals that are meant, and forget that the target was met otherwise. None if there was neither."""
    dropped, members = drop_arrivals(trigger, partition, operand, is_meant), target.members or NO_MEMBERS
    was_used = operand in partition.consumed or not partition.known_of(operand).keys().isdisjoint(members)
    partition.consumed = tuple(each for each in partition.consumed if each != operand)
    partition.known = without(partition.known, operand, members)
    if target.period and (progress := (partition.rollups or {}).get((operand, target.period.anchor))):
        was_used |= not progress.consumed.isdisjoint(members)
        progress.consumed.difference_update(members)
        recount(trigger, partition)
    trigger.changed(partition)
    return TakenBack(dropped, was_used) if dropped or was_used else None


def _partition_for(trigger: TriggerState, target: Target) -> Partition:
    trigger.context.journal.weight += 1
    if (partition := wake(trigger, target.key)) is None:
        add_quiet(trigger, partition := Partition(target.key), has_members=target.period is not None)
    return partition


def _refresh(trigger: TriggerState, partition: Partition, operand: str, members: Iterable[int]) -> None:
    for (name, _), progress in (partition.rollups or {}).items():
        if name == operand:
            progress.refresh(members, trigger.remembers, partition.known_of(operand), partition.doubts_of(operand))
    trigger.changed(partition)
