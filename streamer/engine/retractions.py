"""Taking back what an asset said for one key."""

from __future__ import annotations

from typing import Any

from streamer.definitions.values import did_you_mean, shown
from streamer.engine.catalogue import Catalogue
from streamer.engine.lineage import Lineage
from streamer.engine.partition.transitions import mark_retracted, settle
from streamer.engine.trigger import Asker, TriggerState
from streamer.errors import InputError
from streamer.messages.records import Instruction
from streamer.wording import counted


def retraction_commands(catalogue: Catalogue, asset: str, key: str | None) -> list[dict[str, Any]]:
    """The arguments of a command for each trigger that waits for the asset."""
    name, operands = catalogue.listed_as(asset), dict[str, list[str]]()
    for trigger, operand in Lineage(catalogue).readers_of(name):
        operands.setdefault(trigger, []).append(operand)
    if not operands and name not in catalogue.assets:
        raise InputError(f"No asset is called {shown(asset)}{did_you_mean(asset, catalogue.canonical) or '.'}")
    shared = {"action": "retract", "asset": name, "partition_key": key}
    return [{**shared, "trigger": trigger, "operands": names} for trigger, names in operands.items()]


def retract(trigger: TriggerState, command: Instruction) -> None:
    asset, key = command["asset"] or "", command["partition_key"]
    dropped: dict[str, int] = {}
    operands = [name for name in command["operands"] if name in trigger.sources]
    for name in operands:
        own_asset = "" if trigger.sources[name] == asset else asset
        for touched, arrivals in trigger.inputs[name].retract(trigger, own_asset, key).items():
            dropped[touched] = dropped.get(touched, 0) + sum(each.count for each in arrivals)
    what = Asker.of(command).said(f"{asset}{f' [{key}]' if key else ''} was retracted")
    for touched, events in dropped.items():
        lost = f"{counted(events, 'event')} dropped" if events else "what was used of it no longer counts"
        trigger.notify("retracted", touched, f"{what}; {lost}", operands)
        if partition := trigger.find(touched):
            mark_retracted(trigger, partition)
            settle(trigger, partition)
    effect = f"{counted(len(dropped), 'partition')}, dropping {counted(sum(dropped.values()), 'event')}"
    trigger.acknowledge(command["id"], f"Retracted from {trigger.name}: {effect if dropped else 'it had nothing'}.")
