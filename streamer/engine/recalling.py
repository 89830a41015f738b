"""A trigger takes its history from the ledger, one operand after the other and a piece at a time.

Meanwhile it counts its news as usual, but a gate holds its runs.
"""

from __future__ import annotations

from collections.abc import Collection

from streamer.engine.mapping import keys_a_step
from streamer.engine.operand_changes import OperandChanges
from streamer.engine.sweeps import start_release
from streamer.engine.trigger import TriggerState
from streamer.messages.records import Fact, Instruction

_ANNOUNCED = 50
"""So many of the assets to come are named in a request, so that one reading of the ledger serves them too."""


def start_recall(trigger: TriggerState, changes: OperandChanges, in_ledger: Collection[str]) -> None:
    """After a new definition. One that was under way starts again, which also makes up for a request that was lost."""
    recalled, doubted = changes.recalled & {*in_ledger}, changes.doubted & {*in_ledger}
    if earlier := trigger.recall:
        for name in earlier["operands"]:
            (doubted if name in earlier["only_doubts"] else recalled).add(changes.renamed.get(name, name))
    operands = sorted((recalled | doubted) & trigger.sources.keys())
    trigger.recall = None
    if operands:
        trigger.recall = {
            "id": "",
            "operands": operands,
            "only_doubts": sorted(doubted - recalled),
            "after": None,
            "since": trigger.context.now,
            "has_skips": bool(earlier and earlier["has_skips"]),
        }
        _ask(trigger)


def _ask(trigger: TriggerState) -> None:
    recall = trigger.recall
    assert recall is not None
    recall["id"] = f"{trigger.incarnation}-{trigger.context.next_number()}"
    asset, *later = (trigger.sources[name] for name in recall["operands"][:_ANNOUNCED])
    size = keys_a_step(trigger.plan.operands[recall["operands"][0]])
    trigger.note("recall", recall["id"], asset=asset, operands=later, partition_key=recall["after"], total=size)
    trigger.changed()


def take_recalled(trigger: TriggerState, fact: Fact) -> None:
    recall = trigger.recall
    if recall is None or recall["id"] != fact["recall"]:
        return
    name, kind = recall["operands"][0], fact["kind"]
    # What has come about since the new definition is news, and has reached it as such.
    if kind == "doubt" or (fact["at"] <= recall["since"] and name not in recall["only_doubts"]):
        trigger.inputs[name].take_fact(trigger, fact)


def end_piece(trigger: TriggerState, instruction: Instruction) -> None:
    recall = trigger.recall
    if recall is None or recall["id"] != instruction["id"]:
        return
    recall["after"] = instruction["partition_key"]
    if recall["after"] is None:
        recall["operands"] = recall["operands"][1:]
    if recall["operands"]:
        _ask(trigger)
    else:
        trigger.recall = None
        start_release(trigger, is_deep=recall["has_skips"] or not trigger.remembers)
        trigger.changed()
