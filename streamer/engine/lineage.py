"""Which triggers lead to which, through the assets that they make and wait for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache

from streamer import limits
from streamer.definitions.plan import Plan
from streamer.engine.catalogue import Catalogue
from streamer.engine.mapping import targets_for
from streamer.engine.state import UNPARTITIONED

Keys = set[str] | None
"""None where it may be any of a trigger's partitions."""


class Lineage:
    """Of the definitions as they are now. Assets go by their canonical names."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self.plan: Callable[[str], Plan] = cache(catalogue.plan)
        self.readers: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        """The trigger and the operand of each that waits for an asset."""
        self.producers: defaultdict[str, list[str]] = defaultdict(list)
        """Those of an asset with `match` are those of the assets that it stands for."""
        for name, trigger in sorted(catalogue.triggers.items()):
            for operand, asset in catalogue.sources(trigger).items():
                self.readers[asset].append((name, operand))
            for asset in dict.fromkeys(
                asset for made in catalogue.made_by(trigger) for asset in self._standing_for(made)
            ):
                self.producers[asset].append(name)

    def readers_of(self, asset: str) -> list[tuple[str, str]]:
        return [reader for each in self._standing_for(asset) for reader in self.readers.get(each, ())]

    def upstream_of(self, name: str) -> set[str]:
        """Over any number of hops, and without itself."""
        found, pending = {name}, [name]
        while pending:
            sources = self._catalogue.sources(self._catalogue.triggers[pending.pop()]).values()
            new = {producer for asset in sources for producer in self.producers.get(asset, ())} - found
            found |= new
            pending += new
        return found - {name}

    def readers_below(self, name: str) -> set[str]:
        """Those that read what it makes, over any number of hops."""
        found, pending = set[str](), [name]
        while pending:
            made = self._catalogue.made_by(self._catalogue.triggers[pending.pop()])
            new = {reader for asset in made for reader, _ in self.readers_of(asset)} - found
            found |= new
            pending += new
        return found

    def downstream_of(self, name: str, keys: Iterable[str], within: Collection[str] | None = None) -> dict[str, Keys]:
        """The partitions that runs for these lead to, over any number of hops, but not those of the same trigger."""
        reached: dict[str, Keys] = {}
        pending: list[tuple[str, Keys]] = [(name, set(keys))]
        while pending:
            producer, made = pending.pop(0)
            for reader, found in self._next_hop(producer, made, within):
                known = reached.get(reader, set())
                if known is None or (found is not None and found <= known):
                    continue
                is_all = found is None or len(known | found) > limits.FAN_OUT_KEYS
                reached[reader] = None if found is None or is_all else known | found
                pending.append((reader, None if found is None or is_all else found - known))
        return reached

    def _standing_for(self, asset: str) -> list[str]:
        return [asset, *self._catalogue.patterns_of(asset)]

    def _next_hop(self, producer: str, keys: Keys, within: Collection[str] | None) -> Iterator[tuple[str, Keys]]:
        trigger = self._catalogue.triggers[producer]
        for made in (*trigger["outlets"], *trigger["produces"]):
            for reader, operand in self.readers_of(self._catalogue.listed_as(made)):
                if reader != producer and (within is None or reader in within):
                    # A job that publishes for itself may give keys, although its own trigger has none.
                    is_known = keys != {UNPARTITIONED} or made in trigger["outlets"]
                    yield reader, _counted_for(self.plan(reader), operand, keys if is_known else None)


def _counted_for(plan: Plan, name: str, keys: Keys) -> Keys:
    operand = plan.operands[name]
    if not plan.partitioned:
        return {UNPARTITIONED}
    if keys is None or operand.keys is None or operand.key_from:
        return None
    found: set[str] = set()
    for key in keys:
        found.update(target.key for target in targets_for(plan, name, key or None))
        if len(found) > limits.FAN_OUT_KEYS:
            return None
    return found
