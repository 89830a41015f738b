"""Reading `when` in each of its forms: text, a list, or assets joined in Python."""

from __future__ import annotations

from streamer import limits
from streamer.definitions.assets import Asset, AssetAny, AssetCombination
from streamer.definitions.catalog import Catalog
from streamer.definitions.conditions import Condition, join, parse_condition, too_deep, too_many_operands
from streamer.definitions.plan import SCHEDULE
from streamer.definitions.problems import Invalid, inside
from streamer.definitions.values import read_text

# Each level of parentheses, and the top, can hold an OR of ANDs.
_DEEPEST_TREE = 2 * (limits.NESTING_LEVELS + 1)


def resolve_operand(reference: object, catalog: Catalog) -> str:
    return SCHEDULE if reference == SCHEDULE else catalog.resolve(reference)


def read_when(value: object, catalog: Catalog) -> Condition:
    """The condition over declared names."""
    operand_count = 0

    def resolve(reference: object) -> str:
        nonlocal operand_count
        operand_count += 1
        if operand_count > limits.CONDITION_OPERANDS:
            raise too_many_operands()
        return resolve_operand(reference, catalog)

    def read(part: object, depth: int) -> Condition:
        if depth > _DEEPEST_TREE:
            raise too_deep()
        if isinstance(part, Asset):
            return Condition(resolve(part))
        if not isinstance(part, AssetCombination | list | tuple):
            text = read_text(part, "when")
            # YAML takes the quotes off `when: 'R&D spend'`.
            return Condition(resolve(text)) if catalog.spells_exactly(text) else parse_condition(text, resolve)
        children = []
        for position, child in enumerate(part.objects if isinstance(part, AssetCombination) else part):
            with inside(position):
                children.append(read(child, depth + 1))
        if not children:
            raise Invalid("when is empty; name at least one asset")
        return join("|" if isinstance(part, AssetAny) else "&", children)

    # What is stored is the text, so the limit on its parentheses is the one that counts.
    return parse_condition(str(read(value, 0)))
