"""How many waiting events a change of definitions would drop."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice

from streamer.client.view import View
from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.plan import Plan
from streamer.engine.operand_changes import operand_changes
from streamer.engine.readiness import is_closed
from streamer.engine.remapping import Move
from streamer.engine.state import Arrival
from streamer.engine.trigger import TriggerState
from streamer.kafka.connection import Connection

_AT_ONCE = 10_000  # partitions: a trigger may have a million


def events_dropped(
    connection: Connection, plans: Mapping[str, Plan | None], renames: Mapping[str, str]
) -> dict[str, int]:
    """For applied triggers, each with its new plan, or None if it is to be removed. `renames` has `formerly`."""
    with View(connection, partitions_of=plans) as view:
        return {name: _dropped(view, name, plan, renames) for name, plan in plans.items()}


def _dropped(view: View, name: str, plan: Plan | None, renames: Mapping[str, str]) -> int:
    count, waiting = 0, iter(view.stored[name].arrivals)
    while partition_keys := list(islice(waiting, _AT_ONCE)):
        trigger = view.trigger_state(name, partition_keys)
        if plan is None:
            count += sum(each.waiting_events() for each in trigger.waiting.values())
        else:
            count += sum(each.count for each in _lost(trigger, plan, renames) if each.operand != SCHEDULE)
    return count


def _lost(trigger: TriggerState, plan: Plan, renames: Mapping[str, str]) -> Iterator[Arrival]:
    old, trigger.plan = trigger.plan, plan
    changes = operand_changes(old, plan, renames)
    names = {former: changes.renamed.get(former, former) for former in old.operands}
    moves = {former: Move(old, former, plan, name) for former, name in names.items() if name in changes.remapped}
    for partition in trigger.waiting.values():
        is_over = plan.is_before_first(partition.key) or is_closed(trigger, partition)
        for operand, arrivals in partition.waiting.items():
            if move := moves.get(operand):
                yield from (
                    each for each in arrivals if move.targets(each).keys() <= ({partition.key} if is_over else set())
                )
            elif is_over or (
                operand in changes.dropped and not (operand in plan.operands and plan.operands[operand].latest)
            ):
                yield from arrivals
