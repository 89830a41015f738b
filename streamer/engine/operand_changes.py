"""How a new definition differs from the old one, operand by operand."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.plan import Operand, Plan

# These say when enough has come, or when ticks fire, and not where a key goes.
_NOT_OF_MAPPING = frozenset({"min_count", "start_date", "end_date", "catchup", "run_offset"})


class OperandChanges(NamedTuple):
    """But for those that are dropped, operands go by their new names."""

    dropped: set[str]
    """Nothing of these counts any more."""
    renamed: dict[str, str]
    """Each new name, by the old one."""
    remapped: set[str]
    refiltered: set[str]
    recalled: set[str]
    """Those that take history and doubts from the ledger."""
    doubted: set[str]
    """Those that take only its doubts."""


def operand_changes(old: Plan | None, new: Plan, renames: Mapping[str, str]) -> OperandChanges:
    """`old` is None for a new trigger. `renames` has each asset's `formerly`."""
    before = old.operands if old else {}
    renamed = {
        former: name
        for name, former in renames.items()
        if former in before and former not in new.operands and name in new.operands.keys() - before.keys()
    }
    changes = OperandChanges(set(), renamed, set(), set(), set(new.operands), set())
    for former, was in before.items():
        assert old is not None
        operand = new.operands.get(name := renamed.get(former, former))
        if operand is None or operand.latest != was.latest:
            changes.dropped.add(former)
            renamed.pop(former, None)
            continue
        is_remapped = _mapping(old, was) != _mapping(new, operand)
        first_was, first = _firsts(was, operand)
        if is_remapped or first_was != first:
            changes.remapped.add(name)
        if is_refiltered := str(was.where) != str(operand.where):
            changes.refiltered.add(name)
        if not (is_remapped or is_refiltered or first < first_was):
            changes.recalled.remove(name)
            if was.use_after_failure and not operand.use_after_failure:
                changes.doubted.add(name)
    for name in list(changes.recalled):
        operand = new.operands[name]
        has_no_facts = name == SCHEDULE or operand.key_from
        is_rearmed = not (new.partitioned or operand.latest or new.on_repeat == "refire")
        if has_no_facts or is_rearmed or operand.count:
            changes.recalled.remove(name)
            # News that is mapped again may be in doubt, even where no history is taken.
            if not (has_no_facts or operand.use_after_failure) and (not is_rearmed or name in changes.remapped):
                changes.doubted.add(name)
    return changes


def _mapping(plan: Plan, operand: Operand) -> object:
    counts_ticks = operand.shifted and operand.mapper and operand.mapper.kind == "identity" and plan.schedule
    documents = [operand.mapper and operand.mapper.document, counts_ticks and counts_ticks.document]
    shape = operand.offsets or None, operand.shifted is None, operand.key_from
    return json.loads(json.dumps(documents), object_hook=_only_mapping), shape


def _only_mapping(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in _NOT_OF_MAPPING}


def _firsts(was: Operand, operand: Operand) -> list[float]:
    """Under `complete`, an earlier first period needs history too, or the periods that it adds would seem empty."""
    parts = (
        (was.completion, operand.completion) if was.complete and operand.complete else (was.shifted, operand.shifted)
    )
    return [float("-inf") if each is None or each.first is None else each.first for each in parts]
