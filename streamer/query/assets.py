"""Assets as plain JSON data: what is declared, and what events have come."""

from __future__ import annotations

import heapq
import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import islice, takewhile

from streamer.definitions.suggestions import closest
from streamer.engine.explanation import NearMiss
from streamer.engine.lineage import Lineage
from streamer.errors import NotFound
from streamer.messages import keys
from streamer.messages.event import event_dict
from streamer.messages.records import Row
from streamer.messages.stored import AssetActivity
from streamer.query.view import View
from streamer.times import iso, iso_or_none

_LIKENESS = 0.8
_COMPARISONS = 200_000  # Looking for near misses is quadratic, so only the latest undeclared assets get it.
_HINTS = 20  # A producer that names each file of an asset can make a thousand near misses.
_REMEMBERED = 10_000


class Assets:
    """A snapshot of a view. Events that came under any of an asset's names or its URI count for it."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._catalogue = catalogue = view.catalogue
        self._totals: dict[str, tuple[bytes, int, int]] = {}
        self._stored_as: defaultdict[str, list[str]] = defaultdict(list)
        self._grouped: set[str] = set()
        self._nearly = lru_cache(_REMEMBERED)(nearly)
        self.regroup()
        lineage = Lineage(catalogue)
        self._producers = lineage.producers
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
        """The declared ones, then the others."""
        return [*self._catalogue.assets, *sorted(self._undeclared())]

    def find(self, name: str) -> str:
        found = self._catalogue.listed_as(name)
        if found in self._catalogue.assets or found in self._stored_as:
            return found
        meant = closest(found, [*self._catalogue.canonical, *self._stored_as])
        hint = f"Did you mean {meant}?" if meant else "`streamer assets list` shows them."
        raise NotFound(f"No asset is called {found:.200}. {hint}")

    def rows(self, names: Collection[str]) -> list[Row]:
        undeclared = [name for name in names if name not in self._catalogue.assets]
        misses = self._near_misses(undeclared, self._catalogue.canonical)
        meant = {miss["asset"]: miss["meant"] for miss in misses}
        return [self.row(name) | {"did_you_mean": meant.get(name)} for name in names]

    def recent_events(self, name: str) -> list[Row]:
        """The latest few, oldest first."""
        events = [event for activity in self._activity(name) for event in activity["recent"]]
        return [event_dict(event | {"asset": name}) for event in sorted(events, key=lambda event: event["arrived_at"])]

    def near_misses(self, operands: Collection[str]) -> list[NearMiss]:
        """The latest undeclared assets that had events, and look like one of these."""
        wanted = {self._catalogue.resolve(operand) for operand in operands}
        spellings = [spelling for spelling, name in self._catalogue.canonical.items() if name in wanted]
        return list(islice(self._near_misses(self._undeclared(), spellings), _HINTS))

    def _undeclared(self) -> list[str]:
        return [name for name in self._stored_as if name not in self._catalogue.assets]

    def _activity(self, name: str) -> list[AssetActivity]:
        return [keys.ACTIVITY.decode(self._view.activity[each]) for each in self._stored_as.get(name, ())]

    def _count_and_time(self, name: str) -> tuple[int, int | None]:
        """Remembered, since a record holds its recent events too and is slow to decode."""
        totals = []
        for each in self._stored_as.get(name, ()):
            value = self._view.activity[each]
            if each not in self._totals or self._totals[each][0] is not value:
                activity = keys.ACTIVITY.decode(value)
                self._totals[each] = value, activity["count"], activity["updated_at"]
            totals.append(self._totals[each])
        return sum(count for _, count, _ in totals), max((at for _, _, at in totals), default=None)

    def row(self, name: str) -> Row:
        """Without `did_you_mean`, which is slow to find."""
        declarations = self._catalogue.assets.get(name, [])
        event_count, updated_at = self._count_and_time(name)
        details = {
            field: next((each[field] for each in declarations if each[field]), None)
            for field in ("uri", "group", "description", "extra")
        }
        return {
            "name": name,
            **details,
            "extra": json.loads(details["extra"] or "{}"),
            "declared": bool(declarations),
            "aliases": sorted({each["name"] for each in declarations} - {name}),
            "projects": sorted({each["project"] for each in declarations}),
            "updated_at": iso_or_none(updated_at),
            "event_count": event_count,
            "producers": self._producers.get(name, []),
            "consumers": self._consumers.get(name, []),
        }

    def _near_misses(self, undeclared: Collection[str], spellings: Collection[str]) -> Iterator[NearMiss]:
        most, candidates = max(5, _COMPARISONS // max(1, len(spellings))), tuple(spellings)
        totals = {name: self._count_and_time(name) for name in undeclared}
        for name in heapq.nlargest(most, totals, key=lambda name: totals[name][1] or 0):
            if (meant := self._nearly(name, candidates)) and not self._are_dbt_tables(name, meant):
                count, at = totals[name]
                yield {"asset": name, "meant": meant, "event_count": count, "updated_at": iso(at or 0)}

    def _are_dbt_tables(self, name: str, meant: str) -> bool:
        """dbt mistypes no name. The declaration may, unless it is known for another table."""
        if not self._is_from_dbt(name):
            return False
        declared = self._catalogue.canonical[meant]
        ours, theirs = (set(each.rpartition(".")[2].split("_")) for each in (name, meant))
        is_layer = ours < theirs or theirs < ours  # as stg_orders is of orders, even before that is first built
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
