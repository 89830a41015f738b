"""How many waiting events a change of definitions would drop."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice

from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.plan import Plan
from streamer.engine.operand_changes import operand_changes
from streamer.engine.partition_records import partition_from
from streamer.engine.readiness import is_closed
from streamer.engine.remapping import Move
from streamer.engine.state import Arrival
from streamer.engine.trigger import TriggerState
from streamer.kafka.connection import Connection
from streamer.messages import keys
from streamer.query.view import View

_AT_ONCE = 10_000  # partitions: a trigger may have a million


def events_dropped(
    connection: Connection, plans: Mapping[str, Plan | None], renames: Mapping[str, str]
) -> dict[str, int]:
    """For applied triggers, each with its new plan, or None if it is to be removed. `renames` has `formerly`."""
    with View(connection, partitions_of=plans) as view:
        return {name: _dropped(view, name, plan, renames) for name, plan in plans.items()}


def _dropped(view: View, name: str, plan: Plan | None, renames: Mapping[str, str]) -> int:
    """An event that waits in several partitions counts once."""
    counts: dict[object, int] = {}
    stored = view.stored[name]
    waiting = iter(stored.arrivals)
    while partition_keys := list(islice(waiting, _AT_ONCE)):
        trigger = view.trigger_state(name, partition_keys)
        lost: Iterator[Arrival]
        if plan is None:
            lost = (one for each in trigger.waiting.values() for group in each.waiting.values() for one in group)
        else:
            lost = _lost(trigger, plan, renames, stored.readiness)
        for each in lost:
            if each.operand != SCHEDULE:
                counts[each.operand, each.asset, each.id, each.partition_key, each.at] = each.count
    return sum(counts.values())


def _lost(
    trigger: TriggerState, plan: Plan, renames: Mapping[str, str], readiness: Mapping[str, bytes]
) -> Iterator[Arrival]:
    old, trigger.plan = trigger.plan, plan
    changes = operand_changes(old, plan, renames)
    names = {former: changes.renamed.get(former, former) for former in old.operands}
    moves = {former: Move(old, former, plan, name) for former, name in names.items() if name in changes.remapped}

    @cache
    def takes_no_more(key: str) -> bool:
        if plan.is_before_first(key):
            return True
        value = readiness.get(key) if plan.on_repeat == "ignore" else None
        return value is not None and is_closed(trigger, partition_from(key, keys.READINESS.decode(value)))

    for partition in trigger.waiting.values():
        for operand, arrivals in partition.waiting.items():
            if move := moves.get(operand):
                yield from (each for each in arrivals if all(map(takes_no_more, move.targets(each))))
            elif operand in changes.dropped:
                # An operand that becomes `latest` is still met by the newest of them.
                yield from () if operand in plan.operands and plan.operands[operand].latest else arrivals
            elif takes_no_more(partition.key):
                yield from arrivals
