"""What whoever asks for a change should know of it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from streamer import times
from streamer.control.answers import Downstream
from streamer.definitions.mappers.base import some_of
from streamer.definitions.plan import Plan
from streamer.definitions.timelines import ANY_SEGMENT, declared_keys
from streamer.definitions.values import shown
from streamer.engine.catalogue import Catalogue
from streamer.engine.lineage import Lineage

_MOST_WARNINGS = 10


def key_warnings(plan: Plan, keys: Sequence[str]) -> list[str]:
    """Warns of keys that the trigger could never make itself."""
    if not plan.partitioned:
        return [f"{plan.name} is not partitioned, so no run of its own would have a key."] if keys else []
    if not keys:
        return [f"{plan.name} is partitioned, but this run has no key, so no partition follows it. See --partition."]
    warnings = [f"{plan.name} would never make the key {shown(key)}: {why}." for key, why in _foreign_keys(plan, keys)]
    more = len(warnings) - _MOST_WARNINGS
    return warnings[:_MOST_WARNINGS] + ([f"The same goes for {more:,} more."] if more > 0 else [])


def _foreign_keys(plan: Plan, keys: Sequence[str]) -> Iterator[tuple[str, str]]:
    mappers = [each.mapper for each in plan.operands.values() if each.mapper] or filter(None, [plan.partition_by])
    listed = list(map(declared_keys, mappers))
    declared = {key for each in listed for key in each or ()} if all(listed) else set()
    for key in keys:
        if timeline := plan.timeline:
            start = timeline.start_of(key)
            if start is None or timeline.summing_up(key) not in timeline.keys_at(start):
                example = timeline.keys_at(start or timeline.periods.containing(times.now() // times.SECOND) or 0)[0]
                yield key, f"its keys look like {example.replace(ANY_SEGMENT, 'SEGMENT')}"
            elif plan.is_before_first(key):
                yield key, f"its first partition is {plan.first_partition}"
        elif declared and key not in declared:
            yield key, f"its keys are {some_of(declared)}"


def future_warning(future: Sequence[str], total: int, consequence: str) -> str | None:
    """`future` has the names of those of a selection whose time has yet to come, in order of time."""
    if not future:
        return None
    which = future[0] if len(future) == 1 else f"{len(future):,} of the {total:,}, {future[0]} to {future[-1]},"
    return f"{which} {'is' if len(future) == 1 else 'are'} in the future, and {consequence}. Is a date mistyped?"


def what_follows(catalogue: Catalogue, name: str, keys: Collection[str]) -> list[Downstream]:
    reached = Lineage(catalogue).downstream_of(name, keys)
    return [{"trigger": each, "partition_keys": sorted(filter(None, found or ()))} for each, found in reached.items()]
