"""Assets: what is declared, and what events have come."""

from __future__ import annotations

import heapq
import json
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import islice, takewhile

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer.definitions.suggestions import closest
from streamer.engine.explanation import NearMiss
from streamer.engine.lineage import Lineage
from streamer.errors import NotFound
from streamer.kafka.connection import Connection
from streamer.messages import keys
from streamer.messages.records import JsonObject
from streamer.messages.stored import AssetActivity
from streamer.query.message_answers import Event, event_answer
from streamer.query.retained import retained_events
from streamer.query.view import View
from streamer.times import Time, iso, iso_or_none

_LIKENESS = 0.8
_HINTS = 20  # A producer that names each file of an asset can make a thousand near misses.
_REMEMBERED = 100_000


class AssetSummary(TypedDict):
    name: str
    uri: str | None
    group: str | None
    description: str | None
    extra: JsonObject
    declared: bool
    aliases: list[str]
    projects: list[str]
    updated_at: Time | None
    event_count: int
    complete_through: Time | None
    completed_by: str | None
    producers: list[str]
    consumers: list[str]


class ListedAsset(AssetSummary):
    """A row of `assets list`. `did_you_mean` is the declared asset that an undeclared one looks like."""

    did_you_mean: str | None


class AssetDetails(ListedAsset):
    match: str | None
    formerly: list[str]
    near_misses: list[NearMiss]
    events: list[Event]


class Assets:
    """A snapshot of a view. Events that came under any of an asset's names or its URI count for it.

    Looking for mistyped names is quadratic, so one call compares no more than `comparisons` pairs, the latest first.
    """

    def __init__(self, view: View, comparisons: int = 200_000) -> None:
        self._comparisons = comparisons
        self._view = view
        self._catalogue = catalogue = view.catalogue
        self._totals: dict[str, tuple[bytes, int, int]] = {}
        self._stored_as: defaultdict[str, list[str]] = defaultdict(list)
        self._grouped: set[str] = set()
        self._nearly = lru_cache(_REMEMBERED)(nearly)
        self._meant: dict[str, str | None] = {}
        self.counted_for = lru_cache(_REMEMBERED)(self._counted_for)
        self.regroup()
        lineage = Lineage(catalogue)
        self._producers = lineage.producers
        for name, trigger in sorted(catalogue.triggers.items()):
            for asset in catalogue.failure_outlets_of(trigger):
                self._producers[asset] = sorted({*self._producers[asset], name})
        self._consumers: defaultdict[str, list[str]] = defaultdict(list)
        for asset in catalogue.assets:
            self._consumers[asset] = sorted({trigger for trigger, _ in lineage.readers_of(asset)})

    def regroup(self) -> None:
        """Catch up with the view's events. A change of definitions needs a new snapshot."""
        stored = self._view.activity.keys()
        if not stored >= self._grouped:
            self._stored_as, self._grouped, self._totals = defaultdict(list), set(), {}
        for name in sorted(stored - self._grouped):
            self._stored_as[self._catalogue.listed_as(name)].append(name)
            self._grouped.add(name)

    def names(self) -> list[str]:
        """The declared assets come first, and then the others."""
        return [*self._catalogue.assets, *sorted(self._undeclared())]

    def find(self, name: str) -> str:
        found = self._catalogue.listed_as(name)
        if found in self._catalogue.assets or found in self._stored_as:
            return found
        meant = self.closest(found)
        hint = f"Did you mean {meant}?" if meant else "`streamer assets list` shows them."
        raise NotFound(f"No asset is called {found:.200}. {hint}")

    def closest(self, name: str, others: Iterable[str] = ()) -> str | None:
        """An undeclared name is likely a typo itself, so it is offered only if no declared or other name is near."""
        return closest(name, [*self._catalogue.canonical, *others]) or closest(name, self._undeclared())

    def rows(self, names: Collection[str]) -> list[ListedAsset]:
        meant = self.meant_by(names)
        return [{**self.summary(name), "did_you_mean": meant.get(name)} for name in names]

    def details(self, name: str) -> AssetDetails:
        name = self.find(name)
        declarations = self._catalogue.assets.get(name, ())
        return {
            **self.rows([name])[0],
            "match": next((each["match"] for each in declarations if each["match"]), None),
            "formerly": sorted({each["formerly"] for each in declarations if each["formerly"]}),
            "near_misses": self.near_misses([name]) if declarations else [],
            "events": self.recent_events(name)[::-1],
        }

    def summary(self, name: str) -> AssetSummary:
        declarations = self._catalogue.assets.get(name, [])
        event_count, updated_at = self._count_and_time(name)
        complete = self._view.completeness(name)
        declared = {
            field: next((each[field] for each in declarations if each[field]), None)
            for field in ("uri", "group", "description", "extra")
        }
        return {
            "name": name,
            "uri": declared["uri"],
            "group": declared["group"],
            "description": declared["description"],
            "extra": json.loads(declared["extra"] or "{}"),
            "declared": bool(declarations),
            "aliases": sorted({each["name"] for each in declarations} - {name}),
            "projects": sorted({each["project"] for each in declarations}),
            "updated_at": iso_or_none(updated_at),
            "event_count": event_count,
            "complete_through": iso_or_none(complete["through"]) if complete else None,
            "completed_by": complete["by"] if complete else None,
            "producers": self._producers.get(name, []),
            "consumers": self._consumers.get(name, []),
        }

    def events(self, connection: Connection, name: str, since: int | None, limit: int | None) -> list[Event]:
        """Oldest first. It reads the event topics only if the workers remember too few."""
        rows = self.recent_events(name)
        if since is not None or (limit and limit > len(rows)):
            retained = (
                event | {"asset": name}
                for event in retained_events(connection, self._catalogue.event_topics, since)
                if self._catalogue.listed_as(event["asset"]) == name
            )
            found = list(map(event_answer, deque(retained, maxlen=limit)))
            # The latest few are remembered even after the topic has let them go.
            if since is not None or len(found) > len(rows):
                rows = found
        return rows[-limit:] if limit else rows

    def recent_events(self, name: str) -> list[Event]:
        """The latest few, oldest first."""
        events = [event for activity in self._activity(name) for event in activity["recent"]]
        return [
            event_answer(event | {"asset": name}) for event in sorted(events, key=lambda event: event["arrived_at"])
        ]

    def near_misses(self, operands: Collection[str]) -> list[NearMiss]:
        """The latest undeclared assets that had events, and look like one of these."""
        wanted = {self._catalogue.resolve(operand) for operand in operands}
        spellings = [spelling for spelling, name in self._catalogue.canonical.items() if name in wanted]
        return list(islice(self._near_misses(self._undeclared(), spellings), _HINTS))

    def meant_by(self, names: Iterable[str]) -> dict[str, str]:
        """The declared asset that each undeclared one looks like. A later call goes on where the limit stopped one."""
        unknown, spellings = [name for name in names if not self.is_known(name)], self._catalogue.canonical
        if len(self._meant) > _REMEMBERED:
            self._meant.clear()
        for name in self._latest([name for name in unknown if name not in self._meant], len(spellings)):
            meant = nearly(name, spellings)
            self._meant[name] = None if meant and self._are_dbt_tables(name, meant) else meant
        return {name: meant for name in unknown if (meant := self._meant.get(name))}

    def is_known(self, written: str) -> bool:
        """Whether it is declared, or a `match` stands for it."""
        return any(name in self._catalogue.assets for name in self.counted_for(written))

    def _counted_for(self, written: str) -> tuple[str, ...]:
        name = self._catalogue.listed_as(written)
        return name, *self._catalogue.patterns_of(name, written)

    def _latest(self, names: Collection[str], candidates: int) -> list[str]:
        """As many as may be compared with so many candidates."""
        most = max(5, self._comparisons // max(1, candidates))
        return heapq.nlargest(most, names, key=lambda name: self._count_and_time(name)[1] or 0)

    def _undeclared(self) -> list[str]:
        return [name for name in self._stored_as if name not in self._catalogue.assets]

    def _activity(self, name: str) -> list[AssetActivity]:
        return [keys.ACTIVITY.decode(self._view.activity[each]) for each in self._stored_as.get(name, ())]

    def _count_and_time(self, name: str) -> tuple[int, int | None]:
        """These are cached, since a record holds its recent events too and is slow to decode."""
        totals = []
        for each in self._stored_as.get(name, ()):
            value = self._view.activity[each]
            if each not in self._totals or self._totals[each][0] is not value:
                activity = keys.ACTIVITY.decode(value)
                self._totals[each] = value, activity["count"], activity["updated_at"]
            totals.append(self._totals[each])
        return sum(count for _, count, _ in totals), max((at for _, _, at in totals), default=None)

    def _near_misses(self, undeclared: Collection[str], spellings: Collection[str]) -> Iterator[NearMiss]:
        candidates = tuple(spellings)
        for name in self._latest(undeclared, len(candidates)):
            if (meant := self._nearly(name, candidates)) and not self._are_dbt_tables(name, meant):
                count, at = self._count_and_time(name)
                yield {"asset": name, "meant": meant, "event_count": count, "updated_at": iso(at or 0)}

    def _are_dbt_tables(self, name: str, meant: str) -> bool:
        """dbt mistypes no name. The declaration may, unless it is known for another table."""
        if not self._is_from_dbt(name):
            return False
        declared = self._catalogue.canonical[meant]
        ours, theirs = (set(each.rpartition(".")[2].split("_")) for each in (name, meant))
        is_layer = ours < theirs or theirs < ours  # So stg_orders is no typo for orders, even before that is built.
        return is_layer or declared in self._producers or self._is_from_dbt(declared)

    def _is_from_dbt(self, name: str) -> bool:
        events = (event for activity in self._activity(name) for event in activity["recent"])
        return any((event["source"] or "").startswith("dbt:") for event in events)


def nearly(name: str, spellings: Collection[str]) -> str | None:
    meant = closest(name, spellings, _LIKENESS)
    if meant is None:
        return None
    # Any two tables of one lake look alike, so what they share does not count.
    shared = "".join(ours for ours, _ in takewhile(lambda pair: pair[0] == pair[1], zip(name, meant, strict=False)))
    start = max(shared.rfind(separator) for separator in "/.") + 1
    return meant if closest(name[start:], [meant[start:]], 0.7) else None
