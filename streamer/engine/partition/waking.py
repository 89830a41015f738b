"""Finding a partition that may be settled."""

from __future__ import annotations

from streamer import times
from streamer.engine import readiness
from streamer.engine.partition.memory import recount
from streamer.engine.partition.transitions import index
from streamer.engine.state import Partition, PastRuns
from streamer.engine.trigger import TriggerState

_LINGER = times.MINUTE


def wake(trigger: TriggerState, key: str) -> Partition | None:
    """The partition, which is unpacked if it was settled. Unless something happens to it, it soon settles again."""
    if (partition := trigger.find(key)) is None and trigger.settled and (partition := unpack(trigger, key)):
        recount(trigger, partition)
        index(trigger, partition)
    return partition


def unpack(trigger: TriggerState, key: str) -> Partition | None:
    """Like `wake`, for one that may not fit the plan yet."""
    if partition := trigger.settled.get(key):
        trigger.store_blocks(trigger.settled.remove(key))
        add_quiet(trigger, partition, has_members=bool(partition.rollups))
    return partition


def add_quiet(trigger: TriggerState, partition: Partition, has_members: bool) -> None:
    """It is due to settle. One that has members lingers, or it would be packed and unpacked again for each of them."""
    partition.touched_at = trigger.context.now - readiness.QUIET + (_LINGER if has_members else 0)
    journal = trigger.context.journal
    if (trigger.id, partition.key) not in journal.partitions:
        journal.unstored.add((trigger.id, partition.key))
    trigger.idle[partition.key] = partition
    trigger.changed(partition)


def peek(trigger: TriggerState, key: str) -> Partition | None:
    """Like `wake`, but it changes nothing: one that is settled comes as a copy."""
    if (partition := trigger.find(key)) is None and trigger.settled and (partition := trigger.settled.get(key)):
        recount(trigger, partition)
    return partition


def history_of(trigger: TriggerState, key: str) -> tuple[Partition, PastRuns]:
    """For a caller that will change the history. A partition that nothing has arrived for is made, and is idle."""
    if (partition := wake(trigger, key)) is None:
        partition = trigger.idle[key] = Partition(key, touched_at=trigger.context.now)
        index(trigger, partition)
    partition.history = partition.history or PastRuns()
    trigger.changed(partition)
    return partition, partition.history
