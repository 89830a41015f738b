"""A partition's condition as a tree, with how far each operand has got and by what it is met."""

from __future__ import annotations

import json
from collections.abc import Container, Iterator

from streamer.definitions.conditions import Condition, Leaf
from streamer.definitions.plan import EVENT_SETTINGS, written
from streamer.engine import readiness
from streamer.engine.completeness import complete_through, completion_of
from streamer.engine.explanation import Branch, Completeness, Doubt, Members, Operand
from streamer.engine.inputs.latest import kept
from streamer.engine.state import Partition
from streamer.engine.trigger import TriggerState
from streamer.messages import stored
from streamer.times import EARLIEST, LATEST, iso, iso_or_none

_LISTED_DOUBTS = 20
_SHOWN_OF_OPERAND = set(EVENT_SETTINGS) - {"where"}  # That one has a field of its own.


def condition_of(trigger: TriggerState, partition: Partition) -> Branch | Operand:
    return _node(trigger, partition, trigger.plan.condition, readiness.met(trigger, partition))


def operands_in(node: Branch | Operand) -> Iterator[Operand]:
    if "operand" in node:
        yield node
    else:
        for child in node["children"]:
            yield from operands_in(child)


def settings_in_words(owner: object, keys: Container[str]) -> list[str]:
    """The settings that have no field of their own here, as they are written."""
    chosen = {key: json.dumps(value, ensure_ascii=False) for key, value in written(owner).items() if key in keys}
    return [f"{key}: {value}".replace('"', "").removesuffix(": true") for key, value in chosen.items()]


def _node(trigger: TriggerState, partition: Partition, node: Condition, met: Container[str]) -> Branch | Operand:
    if isinstance(node, Leaf):
        return _leaf(trigger, partition, node.operand, node.holds(met))
    children = [_node(trigger, partition, child, met) for child in node.children]
    return {"operator": node.operator, "needed": node.needed, "met": node.holds(met), "children": children}


def _met_by(trigger: TriggerState, partition: Partition, name: str, members: Members | None) -> str | None:
    if name in partition.waiting:
        return "news"
    if members and not members["total"]:
        return None
    return "skipped" if partition.known_of(name) and trigger.inputs[name].is_skipped(trigger, partition) else "history"


def doubts_of(trigger: TriggerState, partition: Partition, name: str) -> list[stored.Doubt]:
    groups = [kept(trigger, name)["doubts"], *(each for _, each in sorted(partition.doubts_of(name).items()))]
    return list({each["id"]: each for doubts in groups for each in doubts}.values())


def _doubts(trigger: TriggerState, partition: Partition, name: str) -> list[Doubt]:
    return [
        {"run_id": each["run_id"] or None, "partition_key": each["partition_key"] or None, "since": iso(each["at"])}
        for each in doubts_of(trigger, partition, name)[:_LISTED_DOUBTS]
    ]


def _completeness(trigger: TriggerState, key: str, name: str) -> Completeness:
    through, needed = complete_through(trigger, name), completion_of(trigger, name).needed_for(key)
    return {
        "through": iso_or_none(through),
        "needed": None if needed in (EARLIEST, LATEST) else iso(needed),
        "met": needed <= (EARLIEST if through is None else through),
    }


def _leaf(trigger: TriggerState, partition: Partition, name: str, is_met: bool) -> Operand:
    operand, arrivals = trigger.plan.operands[name], partition.waiting.get(name, [])
    since, period, present = trigger.inputs[name].standing(trigger, partition)
    members: Members | None = None
    if period:
        missing = period.describe(period.members - present)
        # What one part has to spare does not make up for another.
        spare = 0 if is_met else sum(max(len(present & part) - needed, 0) for part, needed in period.parts)
        members = {
            "present": len(present),
            "skipped": sum(each.is_skipped for member, each in partition.known_of(name).items() if member in present),
            "in_doubt": len(period.members.intersection(partition.doubts_of(name))),
            "needed": period.needed + spare,
            "total": len(period.members),
            "missing": missing,
        }
    rolled_up = (each.consumed for (owner, _), each in (partition.rollups or {}).items() if owner == name)
    is_consumed = trigger.remembers and is_met and since is None and (name in partition.consumed or any(rolled_up))
    return {
        "operand": name,
        "met": is_met,
        "met_by": _met_by(trigger, partition, name, members) if is_met else None,
        "doubts": _doubts(trigger, partition, name),
        # An operand that an earlier run consumed has been met since that run, at the latest.
        "since": iso_or_none((partition.fired_at or None) if is_consumed else since) if is_met else None,
        "consumed": is_consumed,
        "needed_events": operand.count,
        "settings": settings_in_words(operand, _SHOWN_OF_OPERAND),
        "events": sum(arrival.count for arrival in arrivals),
        "last_at": iso(arrivals[-1].last_at) if arrivals else None,
        "members": members,
        "completeness": _completeness(trigger, partition.key, name) if operand.complete else None,
        "mapper": operand.mapper.summary if operand.mapper else None,
        "where": str(operand.where) if operand.where else None,
    }
