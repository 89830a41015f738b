"""One asset's events, each with the reasons why it did not count."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache

from streamer import times
from streamer.definitions.mappers import KeyRefused
from streamer.definitions.plan import Operand, Plan
from streamer.messages.event import event_dict
from streamer.messages.fields import NO_EXTRA
from streamer.messages.records import RoutedEvent, Row
from streamer.web.data.mirror import Mirror
from streamer.web.data.paging import PageRange
from streamer.web.data.state import Indexes

_JUDGED_READERS = 20


class AssetEvents:
    def __init__(self, mirror: Mirror, name: str) -> None:
        self._state = mirror.state.get()
        with self._state.held() as now:
            self._name = name = now.assets.find(name)
            self._counted_for, remembered = now.assets.counted_for, now.assets.recent_events(name)
        log = mirror.events.latest  # A server may lack the right to read the event topics.
        logged = log.events(name, self._counted_for) if log else []
        # The workers remember the latest few for longer than the topic or this server may.
        ids = {event["id"] for event in logged}
        self._events = [*(_record(event) for event in remembered if event["id"] not in ids), *logged]
        self._events.sort(key=lambda event: event["arrived_at"])

    def keys(self) -> list[str]:
        return list({key: None for event in self._events if (key := event["partition_key"])})

    def page(self, search: str, partition_key: str | None, window: PageRange) -> Row:
        """Newest first."""
        wanted, seen, found = search.strip().casefold(), set(), []
        for event in self._events:
            key = event["partition_key"]
            if partition_key in (None, key) and (wanted in (key or "").casefold() or wanted in event["id"].casefold()):
                identity = (self._counted_for(event["asset"])[0], event["id"], key)
                found.append((event, identity in seen))
                seen.add(identity)
        page = window.of(found[::-1])
        with self._state.held() as now:
            readers = _readers(now, self._name)
        rows = [
            event_dict(event | {"asset": self._counted_for(event["asset"])[0]})
            | {"ignored": _verdicts(event, is_repeat, readers)}
            for event, is_repeat in page["items"]
        ]
        return page | {"items": rows}


_Awaiting = tuple[Plan, Operand, list[Row]]
"""A trigger, its operand for the asset, and the latest event of that operand that it ignored for each reason."""


def _readers(now: Indexes, asset: str) -> list[_Awaiting]:
    catalogue, readers = now.view.catalogue, list[_Awaiting]()
    for name in now.assets.summary(asset)["consumers"][:_JUDGED_READERS]:
        plan, status = catalogue.plan(name), now.view.status(name)
        for operand, source in catalogue.sources(catalogue.trigger(name)).items():
            if source in now.assets.counted_for(asset):
                ignored = [dict(each) for each in (status["ignored"] if status else ()) if each["asset"] == operand]
                readers.append((plan, plan.operands[operand], ignored))
    return readers


def _verdicts(event: RoutedEvent, is_repeat: bool, readers: list[_Awaiting]) -> list[Row]:
    if is_repeat:
        return [{"reason": "duplicate", "detail": "an earlier event has this id", "triggers": []}]
    extra = cache(lambda: json.loads(event["extra"]))
    triggers: dict[tuple[str, str], list[str]] = {}
    for plan, operand, ignored in readers:
        failure = operand.where.failure(extra()) if operand.where else None
        recorded = [
            (each["reason"], each["detail"])
            for each in ignored
            if each["id"] == event["id"] and each["reason"] != "duplicate"  # Its original has the same id.
        ]
        found = recorded or ([("filtered", failure)] if failure else _objections(operand, event["partition_key"]))
        for verdict in found:
            triggers.setdefault(verdict, []).append(plan.name)
    return [{"reason": reason, "detail": detail, "triggers": names} for (reason, detail), names in triggers.items()]


def _objections(operand: Operand, key: str | None) -> Iterator[tuple[str, str]]:
    """A trigger records only its latest of each kind, so these are worked out from today's definitions."""
    if operand.mapper is None or operand.key_from:
        return
    if key is None:
        yield "no_key", "it has no partition key, and this trigger is partitioned"
        return
    try:
        if not operand.mapper.map(key):
            yield "outside_window", "its key is not a member of the rollup's window"
    except KeyRefused as refusal:
        yield "rejected", str(refusal)


def _record(event: Row) -> RoutedEvent:
    return {
        "asset": event["asset"],
        "id": event["id"],
        "time": times.parse_instant(event["time"], "time"),
        "partition_key": event["partition_key"],
        "source": event["source"],
        "extra": json.dumps(event["extra"]) if event["extra"] else NO_EXTRA,
        "arrived_at": times.parse_instant(event["arrived_at"], "time"),
    }
