"""How many more runs of a trigger its runners could start, so that no pool's slot goes to one that would only wait."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from streamer.engine.catalogue import Catalogue
from streamer.messages.groups import share_of
from streamer.messages.leases import Offer


class _Share(NamedTuple):
    """The slots of one group's runners that are open to a trigger."""

    slots: int
    rivals: Collection[str]
    """The triggers that have no other slots in that group, with itself."""


class Capacity:
    """Of the triggers that have a pool, by their ids. Where it is unsure, it errs towards there being room."""

    def __init__(self, catalogue: Catalogue, offers: Sequence[Offer] = ()) -> None:
        pooled = [name for name, each in catalogue.triggers.items() if each["pool"]] if offers else []
        pooled_ids = set(map(catalogue.id_of, pooled))
        # For each trigger and each group that does its runs, the numbers of that group's offers.
        open_to: dict[tuple[str, str], set[int]] = {}
        for number, offer in enumerate(offers):
            for name in (offer["triggers"] or pooled) if offer["reports"] else ():
                if (id := catalogue.id_of(name)) in pooled_ids:
                    open_to.setdefault((id, share_of(offer["group"], name)), set()).add(number)
        alike: dict[frozenset[int], list[str]] = {}
        for (id, _), numbers in open_to.items():
            alike.setdefault(frozenset(numbers), []).append(id)
        self.shares: dict[str, list[_Share]] = {}
        """Only of the triggers that have runners."""
        for theirs, ids in alike.items():
            rivals = {id for others, each in alike.items() if others <= theirs for id in each}
            share = _Share(sum(offers[number]["slots"] for number in theirs), rivals)
            for id in ids:
                self.shares.setdefault(id, []).append(share)

    def slots_of(self, trigger: str) -> int:
        return max((each.slots for each in self.shares.get(trigger, ())), default=0)

    def has_room(self, trigger: str, held: Mapping[str, int]) -> bool:
        """`held` has how many pool slots each trigger holds. Each group does every run, so any one will do."""
        shares = self.shares.get(trigger)
        return not shares or any(sum(held.get(id, 0) for id in each.rivals) < each.slots for each in shares)
