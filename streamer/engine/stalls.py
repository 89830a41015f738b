"""Warnings of definitions that are valid, but would wait, or use the wrong data, in silence."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice, pairwise

from streamer import times
from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.key_zones import misread_zone
from streamer.definitions.mappers import IdentityMapper
from streamer.definitions.model import Definitions
from streamer.definitions.plan import Operand, Plan
from streamer.definitions.samples import mapped_samples, own_samples, refusal_of
from streamer.definitions.timelines import Timeline
from streamer.engine.catalogue import Catalogue
from streamer.engine.lineage import Lineage
from streamer.engine.revisions import records_of
from streamer.messages.stored import Applied

_PERIODS_TRIED = 400
_TICKS_FROM = times.parse_instant("2026-01-01", "")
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
    for operand in plan.operands.values():
        for window in operand.time_windows:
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
    if not (plan.builds_on and plan.needs_tick):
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


def _late_events(plan: Plan) -> Iterator[str]:
    """With `then: alert` the tick goes on waiting, so a late event meets its own."""
    if plan.partitioned or not (plan.schedule and plan.deadline_fires) or plan.condition.holds({SCHEDULE}):
        return
    for name, each in plan.operands.items():
        if name == SCHEDULE or each.latest or plan.condition.holds({name}):
            continue
        if each.expire_after is None or _outlasts_the_gap(plan, each.expire_after):
            yield (
                f"an event of {name} that comes after the deadline waits, and meets the next tick, whose run then "
                "starts on old data; use a cron_partition schedule, so that each event counts for its own key"
            )
            return


def _outlasts_the_gap(plan: Plan, lifetime: int) -> bool:
    """Whether an event that just misses a deadline can still be there at the next tick."""
    assert plan.schedule and plan.deadline
    ticks = islice(plan.schedule.between(_TICKS_FROM, times.LATEST), _PERIODS_TRIED)
    return any(plan.deadline.passes_at(tick, plan.zone) + lifetime >= later for tick, later in pairwise(ticks))


_RULES = (_deadline, _retention, _gaps, _late_events)


class _Handovers:
    """Where one trigger's outlet is another's operand, and either of them is among `plans`."""

    def __init__(self, catalogue: Catalogue, plans: Mapping[str, Plan]) -> None:
        self._catalogue, self._plans, self._lineage = catalogue, plans, Lineage(catalogue)
        self._keys_made, self._timeline = cache(self._sample_keys), cache(self._timeline_of_keys)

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
        timelines = {timeline: each for each in producers if (timeline := self._timeline(each, _MOST_HOPS))}
        for reader, name in readers:
            operand = self._plan(reader).operands[name]
            if operand.mapper is None or operand.key_from:
                continue
            if has_no_keys and operand.mapper.kind != "fixed":
                warning = (
                    f"it is partitioned, but {name} is an outlet of {producers[0]}, which is not, so those events "
                    f"have no key and are ignored; to use the newest one, set `latest: true` on the input {name}"
                )
                yield reader, warning
            if operand.complete and are_all:
                warning = (
                    f"it waits for {name} to be complete, but that is an outlet of {producers[0]}, and a run does not "
                    f"say how far its outlets are complete; remove `complete` from the input {name}"
                )
                yield reader, warning
            for samples, producer in makers.items():
                if refusal := refusal_of(operand.mapper, samples):
                    yield reader, f"its mapper refuses the keys that {producer} gives {name}: {refusal}"
                    break
            for timeline, producer in timelines.items():
                if zone := misread_zone(self._plan(reader), operand.mapper, timeline):
                    warning = (
                        f"it reads the keys of {name} in {zone.name}, but {producer} writes them in "
                        f"{timeline.periods.zone.name} with no offset, so they are taken for other times; "
                        f"use the same `timezone`, or add %z to the format of {producer}'s keys"
                    )
                    yield reader, warning
                    break

    def _plan(self, name: str) -> Plan:
        return self._plans.get(name) or self._lineage.plan(name)

    def _by_outlet(self, asset: str) -> list[str]:
        """The producers whose keys are known. A job that publishes for itself may give any."""
        triggers, listed_as = self._catalogue.triggers, self._catalogue.listed_as
        producers = self._lineage.producers.get(asset, ())
        return [each for each in producers if asset in map(listed_as, triggers[each]["outlets"])]

    def _timeline_of_keys(self, name: str, hops: int) -> Timeline | None:
        plan = self._plan(name)
        if plan.timeline or not hops:
            return plan.timeline
        for operand, asset in self._catalogue.sources(self._catalogue.triggers[name]).items():
            if isinstance(plan.operands[operand].mapper, IdentityMapper) and not plan.operands[operand].key_from:
                for producer in self._by_outlet(asset):
                    if timeline := self._timeline(producer, hops - 1):
                        return timeline
        return None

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
