"""Taking what waits to wherever a new definition maps it.

A sweep first goes through the partitions, and shelves each event that has somewhere new to go. It delivers those only
once every partition fits the new plan. An event may wait in many partitions, but is shelved once.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from copy import copy
from functools import lru_cache

from streamer import limits
from streamer.definitions.building import build_plan
from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.mappers.targets import Target
from streamer.definitions.plan import Operand, Plan
from streamer.engine.mapping import key_in_extra, targets_for
from streamer.engine.partition.adapting import arrive_late, forget_operands, renumber, replace_arrivals
from streamer.engine.partition.knowledge import unskip
from streamer.engine.partition.transitions import settle
from streamer.engine.partition.waking import wake
from streamer.engine.partition_records import arrival_from, encode_arrival
from streamer.engine.readiness import is_closed, no_room
from streamer.engine.seen_ids import digest_of
from streamer.engine.state import Arrival, Partition
from streamer.engine.trigger import TriggerState
from streamer.messages import keys
from streamer.messages.stored import Sweep


class Move:
    """One operand, under the old plan and under the new."""

    def __init__(self, old: Plan, former_name: str, new: Plan, name: str) -> None:
        self._old, self._new, self.name = old, new, name
        self.was, self.operand = old.operands[former_name], new.operands[name]
        self._targets = lru_cache(maxsize=64)(self._targets_by_key)
        self._old_keys = lru_cache(maxsize=64)(self._keys_before)

    def key_of(self, arrival: Arrival) -> str | None:
        """`key_from` has replaced the event's own key, so that is gone."""
        if self.operand.key_from == self.was.key_from:
            return arrival.partition_key
        key = key_in_extra(json.loads(arrival.extra or "{}"), self.operand.key_from) if self.operand.key_from else None
        return key if isinstance(key, str) and 0 < len(key) <= limits.KEY_LENGTH and "\0" not in key else None

    def targets(self, arrival: Arrival) -> dict[str, Target]:
        return self._targets(self.key_of(arrival))

    def new_targets(self, arrival: Arrival) -> list[Target]:
        """The partitions that it counted for before either still have it, or have consumed it."""
        before = self._old_keys(arrival.partition_key)
        return [target for key, target in self.targets(arrival).items() if key not in before]

    def _targets_by_key(self, key: str | None) -> dict[str, Target]:
        return {target.key: target for target in targets_for(self._new, self.name, key)}

    def _keys_before(self, key: str | None) -> set[str]:
        return {target.key for target in targets_for(self._old, self.was.name, key)}


def move_of(trigger: TriggerState, sweep: Sweep, name: str) -> Move:
    former = next((old for old, new in sweep["renamed"].items() if new == name), name)
    return _move(sweep["document"], former, trigger.plan.document, name)


@lru_cache(maxsize=64)
def _move(old: str, former_name: str, new: str, name: str) -> Move:
    return Move(build_plan("", "", old), former_name, build_plan("", "", new), name)


def remap(trigger: TriggerState, partition: Partition, move: Move) -> Sequence[Arrival]:
    """Returns what now counts for no partition."""
    _carry_memory(trigger, partition, move.was, move.operand)
    arrivals = list(partition.waiting.get(move.name, ()))
    staying = {each: target for each in arrivals if (target := move.targets(each).get(partition.key))}
    for arrival in arrivals:
        if move.new_targets(arrival):
            _shelve(trigger, arrival)
    lost = [each for each in arrivals if not move.targets(each)]
    for arrival in staying:
        arrival.partition_key = move.key_of(arrival)
    replace_arrivals(trigger, partition, move.name, staying)
    return lost


def _carry_memory(trigger: TriggerState, partition: Partition, was: Operand, operand: Operand) -> None:
    """What it knew stays true if keys mean what they meant. Otherwise the ledger has to say it afresh."""
    old, new = was.shifted, operand.shifted
    is_same = was.mapper and operand.mapper and was.mapper.identity == operand.mapper.identity
    is_same = is_same and was.key_from == operand.key_from and (old is None) == (new is None)
    if not is_same or (new and new.period_for(partition.key) is None):
        forget_operands(trigger, partition, [operand.name])
    elif old and new and not new.mapper.is_rollup:
        names, starts = old.timeline.periods.name_of, new.timeline.periods.start_of
        renumber(trigger, partition, operand.name, lambda start: starts(names(start)))


def _shelve(trigger: TriggerState, arrival: Arrival) -> None:
    identity = (arrival.operand, arrival.asset, arrival.id, arrival.partition_key, arrival.at, arrival.time)
    if (id := digest_of(repr(identity)).hex()) not in trigger.shelf(keys.MOVED):
        trigger.shelve(keys.MOVED, id, {"order": arrival.sequence, "arrival": encode_arrival(arrival)})


def deliver(trigger: TriggerState, sweep: Sweep, id: str) -> None:
    moved = trigger.shelf(keys.MOVED)[id]
    trigger.shelve(keys.MOVED, id, None)
    arrival = arrival_from(0, keys.ARRIVAL.decode(moved["arrival"]), 0, {})
    name = arrival.operand
    if name not in sweep["remapped"]:  # The engine failed in mid-sweep, and the definition has changed again.
        trigger.notify("expired", None, f"Dropped because the definition changed: an event of {name}")
        return
    move = move_of(trigger, sweep, name)
    targets, key = move.new_targets(arrival), move.key_of(arrival)
    digest = b"" if name == SCHEDULE or not arrival.id else trigger.inputs[name].digest(arrival.id, arrival.asset, key)
    counts = len(targets) < len(move.targets(arrival))
    for target in targets:
        partition = wake(trigger, target.key) or Partition(target.key)
        if is_closed(trigger, partition) or no_room(trigger, target.key):
            continue
        counts = True
        if digest and partition.has_seen(digest) and partition.fired_at >= arrival.at:
            continue  # It consumed it under a definition before the last.
        arrived = copy(arrival)
        arrived.sequence, arrived.stored, arrived.partition_key = trigger.context.next_number(), False, key
        arrived.anchor, arrived.members = 0, ()
        arrive_late(trigger, partition, arrived, target, digest)
        unskip(trigger, partition)
        settle(trigger, partition)
    if not counts:
        what = trigger.inputs[name].describe(arrival)
        trigger.notify(
            "expired", targets[0].key, f"{what} was dropped: its partition in the new definition takes no more"
        )
