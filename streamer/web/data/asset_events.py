"""One asset's events, each with what its readers have recorded against it. Nothing is worked out afresh."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Annotated, NamedTuple

from pydantic import Field
from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer import times
from streamer.definitions.plan import Operand
from streamer.engine.ledger.entries import Entry
from streamer.engine.verdicts import event_digest, reasons_by_digest
from streamer.messages.fields import NO_EXTRA
from streamer.messages.records import RoutedEvent
from streamer.messages.stored import IgnoredRecord
from streamer.query.message_answers import Event, event_answer
from streamer.web.data.mirror import Mirror
from streamer.web.data.paging import Page, PageRange
from streamer.web.data.state import Indexes

_MOST_READERS = 200
_MEANINGS = {
    "duplicate": "an event with this id was counted already",
    "filtered": "it did not pass the input's where",
    "unchanged": "its value is that of the event before",
    "already_fired": "its partition had fired, and on_repeat was ignore",
    "no_key": "it gave no partition key",
    "before_first": "it is for a period before first_partition",
    "outside_window": "its key is not a member of the rollup's window",
    "rejected": "a notice says why",
}
"""A trigger keeps the particulars only of its latest event for each reason."""


class Verdict(TypedDict):
    reason: str
    detail: str
    triggers: Annotated[list[str], Field(description="Those that ignored it for this reason.")]


class JudgedEvent(Event):
    ignored: Annotated[
        list[Verdict], Field(description="A trigger remembers only the latest 100 events that it ignored.")
    ]


class _Reader(NamedTuple):
    trigger: str
    operands: list[tuple[Operand, bool]]
    """Those that hear of the asset, each with whether that is by `match`."""
    reasons: dict[bytes, list[str]]
    latest: Sequence[IgnoredRecord]


class AssetEvents:
    def __init__(self, mirror: Mirror, name: str) -> None:
        self._state = mirror.state.get()
        with self._state.held() as now:
            self._name = name = now.assets.find(name)
            self._counted_for, remembered = now.assets.counted_for, now.assets.recent_events(name)
        log = mirror.events.latest  # A server may lack the right to read the event topics.
        logged = log.events(name, self._counted_for) if log else []
        # The workers remember the latest few for longer than the topic or this server may.
        unlogged = {event["id"] for event in remembered}.difference(map(itemgetter("id"), logged))
        self._events = [*(_record(event) for event in remembered if event["id"] in unlogged), *logged]
        self._events.sort(key=itemgetter("arrived_at"))

    def page(
        self, search: str, partition_key: str | None, window: PageRange, member: str | None = None
    ) -> Page[JudgedEvent]:
        """Newest first. `member` is one of the assets that a `match` stands for."""
        found = self._events[::-1]
        if partition_key is not None:
            found = [each for each in found if each["partition_key"] == partition_key]
        if member is not None:
            found = [each for each in found if self._counted_for(each["asset"])[0] == member]
        if wanted := search.strip().casefold():
            found = [
                each
                for each in found
                if wanted in (each["partition_key"] or "").casefold() or wanted in each["id"].casefold()
            ]
        later, judged = Counter[object](), []
        for event in found[: window.end]:
            name = self._counted_for(event["asset"])[0]
            identity = (name, event["id"], event["partition_key"], event["arrived_at"], event["extra"])
            judged.append((event, name, later[identity]))
            later[identity] += 1
        with self._state.held() as now:
            readers = _readers(now, self._name)
        rows: list[JudgedEvent] = [
            {**event_answer(event | {"asset": name}), "ignored": _verdicts(event, name, twins, readers)}
            for event, name, twins in window.cut(judged)
        ]
        return window.holding(rows, len(found))


def is_retracted(event: Event, entries: Mapping[str, Entry]) -> bool:
    """Whether the ledger has a retraction of its key from after it came."""
    entry = entries.get(event["partition_key"] or "")
    if entry is None or entry.retraction.at <= times.parse_instant(event["arrived_at"], "time"):
        return False
    return entry.retraction.fact["own_asset"] in ("", event["asset"])


def _readers(now: Indexes, asset: str) -> list[_Reader]:
    catalogue, readers, names = now.view.catalogue, list[_Reader](), now.assets.counted_for(asset)
    for name in now.assets.summary(asset)["consumers"][:_MOST_READERS]:
        if (status := now.view.status(name)) and status["verdicts"]:
            operands = [
                (catalogue.plan(name).operands[operand], any(each["match"] for each in catalogue.assets[source]))
                for operand, source in catalogue.sources(catalogue.trigger(name)).items()
                if source in names
            ]
            readers.append(_Reader(name, operands, reasons_by_digest(status["verdicts"]), status["ignored"]))
    return readers


def _verdicts(event: RoutedEvent, name: str, later_twins: int, readers: list[_Reader]) -> list[Verdict]:
    """Equal events of one millisecond share a digest. If only some were ignored, those are the later ones."""
    triggers = defaultdict[tuple[str, str], list[str]](list)
    for reader in readers:
        found = [
            reader.reasons.get(event_digest(each, name * by_match, event), []) for each, by_match in reader.operands
        ]
        if found and all(len(reasons) > later_twins for reasons in found):
            reason = found[0][-1 - later_twins]
            said = (reason, event["id"], event["arrived_at"])
            details = (each["detail"] for each in reader.latest if (each["reason"], each["id"], each["at"]) == said)
            triggers[reason, next(details, _MEANINGS[reason])].append(reader.trigger)
    return [{"reason": reason, "detail": detail, "triggers": names} for (reason, detail), names in triggers.items()]


def _record(event: Event) -> RoutedEvent:
    return {
        "asset": event["asset"],
        "id": event["id"],
        "time": times.parse_instant(event["time"], "time"),
        "partition_key": event["partition_key"],
        "source": event["source"],
        "extra": json.dumps(event["extra"]) if event["extra"] else NO_EXTRA,
        "arrived_at": times.parse_instant(event["arrived_at"], "time"),
    }
