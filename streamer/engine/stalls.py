"""Warnings of definitions that are valid, but would wait in silence."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache

from streamer import times
from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.mappers import PartitionMapper, ProductMapper, RollupMapper
from streamer.definitions.mappers.windows import TimeWindow
from streamer.definitions.model import Definitions
from streamer.definitions.plan import Operand, Plan
from streamer.definitions.samples import mapped_samples, own_samples, refusal_of
from streamer.engine.catalogue import Catalogue
from streamer.engine.lineage import Lineage
from streamer.engine.revisions import records_of
from streamer.messages.stored import Applied

_PERIODS_TRIED = 400
_MOST_HOPS = 8  # through triggers that pass their keys on as they are


def stall_warnings(definitions: Definitions, others: Mapping[str, Applied | None] = {}) -> list[str]:
    """`others` are the applied records that stay beside these definitions."""
    plans = definitions.plans
    found = [(name, each) for name, plan in plans.items() for rule in _RULES for each in rule(plan)]
    if others or any(plan.outlets for plan in plans.values()):
        catalogue = Catalogue()
        catalogue.revise({**others, **records_of(definitions)}, None)
        found += _Handovers(catalogue, plans).warnings()
    return [f"trigger {name}: {warning}" for name, warning in sorted(found, key=lambda each: each[0])]


def _deadline(plan: Plan) -> Iterator[str]:
    if plan.deadline is None:
        return
    after = plan.deadline.after
    # Data that waits for a tick starts no deadline, unless its partition has fired and starts afresh.
    only_ticks = plan.schedule is not None and not (plan.partitioned and plan.on_repeat == "rearm")
    starters = [
        each for name, each in plan.operands.items() if not each.latest and (name == SCHEDULE or not only_ticks)
    ]
    lingering = [each for each in starters if _needs_several(each) or not plan.condition.holds({each.name})]
    if not lingering:
        yield (
            "its deadline can never pass: it starts with the first event or tick, and that alone makes the run ready; "
            "to be told when nothing comes, use `sla`"
        )
    elif after is not None and all(each.expire_after and each.expire_after <= after for each in lingering):
        yield (
            "its deadline can never pass: what would start it expires first; "
            "make `expire_after` longer than the deadline, or use `sla`"
        )


def _needs_several(operand: Operand) -> bool:
    return bool(operand.count or len(operand.offsets or ()) > 1 or (operand.mapper and operand.mapper.is_rollup))


def _retention(plan: Plan) -> Iterator[str]:
    if plan.retention is None or plan.on_repeat == "rearm":  # A correction waits for every member anyway.
        return
    for mapper in dict.fromkeys(each.mapper for each in plan.operands.values() if each.mapper):
        for window in _time_windows(mapper):
            if window.most_hours * times.HOUR >= plan.retention:
                retention = times.format_duration(plan.retention)
                yield (
                    f"it rolls up a {window.kind}, but its `retention` is only {retention}, so a later correction "
                    f"finds the {window.kind} forgotten, and waits for all its other members again; "
                    "set a longer `retention`, or `forever`"
                )
                return


def _gaps(plan: Plan) -> Iterator[str]:
    """A partition that needs a tick cannot build on a period that has none."""
    if not (plan.builds_on and plan.schedule) or plan.condition.holds(plan.operands.keys() - {SCHEDULE}):
        return
    shifted = plan.operands[plan.builds_on[0]].shifted
    if shifted is None or plan.first_start is None:
        return
    for start in shifted.timeline.periods.walk(shifted.first or plan.first_start, range(_PERIODS_TRIED)):
        if plan.logical_date_of(key := shifted.timeline.keys_at(start)[0]) is None:
            yield (
                f"its schedule has no tick for {key}, so the next partition would wait for its {plan.builds_on[0]} "
                "for ever; to count ticks rather than periods, leave that input's mapper as `identity`"
            )
            return


_RULES = (_deadline, _retention, _gaps)


def _time_windows(mapper: PartitionMapper) -> list[TimeWindow]:
    parts = mapper.mappers if isinstance(mapper, ProductMapper) else (mapper,)
    return [part.window for part in parts if isinstance(part, RollupMapper) and isinstance(part.window, TimeWindow)]


class _Handovers:
    """Where one trigger's outlet is another's operand, and either of them is among `plans`."""

    def __init__(self, catalogue: Catalogue, plans: Mapping[str, Plan]) -> None:
        self._catalogue, self._plans, self._lineage = catalogue, plans, Lineage(catalogue)
        self._keys_made = cache(self._sample_keys)

    def warnings(self) -> Iterator[tuple[str, str]]:
        for asset, producers in self._lineage.producers.items():
            readers, by_outlet = self._lineage.readers.get(asset, []), self._by_outlet(asset)
            if self._plans.keys().isdisjoint(producers):
                readers = [(reader, name) for reader, name in readers if reader in self._plans]
            if readers and by_outlet:
                yield from self._check(readers, by_outlet, are_all=len(by_outlet) == len(producers))

    def _check(self, readers: list[tuple[str, str]], producers: list[str], are_all: bool) -> Iterator[tuple[str, str]]:
        has_no_keys = are_all and not any(self._plan(each).partitioned for each in producers)
        makers = {self._keys_made(each, _MOST_HOPS): each for each in producers}
        for reader, name in readers:
            operand = self._plan(reader).operands[name]
            if operand.mapper is None or operand.key_from:
                continue
            if has_no_keys:
                warning = (
                    f"it is partitioned, but {name} is an outlet of {producers[0]}, which is not, so those events "
                    f"have no key and are ignored; to use the newest one, set `latest: true` on the input {name}"
                )
                yield reader, warning
            for samples, producer in makers.items():
                if refusal := refusal_of(operand.mapper, samples):
                    yield reader, f"its mapper refuses the keys that {producer} gives {name}: {refusal}"
                    break

    def _plan(self, name: str) -> Plan:
        return self._plans.get(name) or self._lineage.plan(name)

    def _by_outlet(self, asset: str) -> list[str]:
        """The producers whose keys are known. A job that publishes for itself may give any."""
        triggers, listed_as = self._catalogue.triggers, self._catalogue.listed_as
        producers = self._lineage.producers.get(asset, ())
        return [each for each in producers if asset in map(listed_as, triggers[each]["outlets"])]

    def _sample_keys(self, name: str, hops: int) -> tuple[str, ...]:
        plan = self._plan(name)
        if (samples := own_samples(plan)) or not hops:
            return samples
        for operand, asset in self._catalogue.sources(self._catalogue.triggers[name]).items():
            mapper = None if plan.operands[operand].key_from else plan.operands[operand].mapper
            for producer in self._by_outlet(asset):
                if mapper and (samples := mapped_samples(mapper, self._keys_made(producer, hops - 1))):
                    return samples
        return ()
