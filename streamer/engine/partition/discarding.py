"""Discarding what a partition has, as `resume --drop` and `clear` do.

An input with `complete` goes on knowing that there was data, or it would later skip the period as empty.
"""

from __future__ import annotations

from streamer.engine.partition.transitions import drop_waiting, forget, settle
from streamer.engine.partition.waking import history_of
from streamer.engine.state import Partition
from streamer.engine.trigger import TriggerState


def drop_news(trigger: TriggerState, partition: Partition) -> None:
    for each in trigger.complete_inputs:
        if each.name in partition.waiting:
            each.note_lost(trigger, partition, each.members_with_data(partition))
    drop_waiting(trigger, partition)
    settle(trigger, partition)


def clear_partition(trigger: TriggerState, partition: Partition) -> None:
    lost = [(each, members) for each in trigger.complete_inputs if (members := each.members_with_data(partition))]
    forget(trigger, partition)
    for each, members in lost:
        each.note_lost(trigger, history_of(trigger, partition.key)[0], members)
