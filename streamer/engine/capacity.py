"""How many more runs of a trigger its runners could start, so that no pool's slot goes to one that would only wait."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from streamer.engine.catalogue import Catalogue
from streamer.messages.leases import Offer


class _Share(NamedTuple):
    """The slots of one group's runners that are open to a trigger."""

    slots: int
    rivals: Collection[str]
    """The triggers that have no other slots in that group, with itself."""


class Capacity:
    """Of the triggers that have a pool, by their ids. Where it is unsure, it errs towards there being room."""

    def __init__(self, catalogue: Catalogue, offers: Sequence[Offer] = ()) -> None:
        pooled = (
            {catalogue.id_of(name) for name, each in catalogue.triggers.items() if each["pool"]} if offers else set()
        )
        by_group: dict[str, dict[str, set[int]]] = {}
        for number, offer in enumerate(offers):
            if offer["reports"]:
                for id in pooled.intersection(map(catalogue.id_of, offer["triggers"])) if offer["triggers"] else pooled:
                    by_group.setdefault(offer["group"], {}).setdefault(id, set()).add(number)
        self.shares: dict[str, list[_Share]] = {}
        """Only of the triggers that have runners."""
        for open_to in by_group.values():
            alike: dict[frozenset[int], list[str]] = {}
            for id, numbers in open_to.items():
                alike.setdefault(frozenset(numbers), []).append(id)
            for theirs, ids in alike.items():
                rivals = [id for others, each in alike.items() if others <= theirs for id in each]
                share = _Share(sum(offers[number]["slots"] for number in theirs), rivals)
                for id in ids:
                    self.shares.setdefault(id, []).append(share)

    def has_room(self, trigger: str, held: Mapping[str, int]) -> bool:
        """`held` has how many pool slots each trigger holds. Each group does every run, so any one will do."""
        shares = self.shares.get(trigger)
        return not shares or any(sum(held.get(id, 0) for id in each.rivals) < each.slots for each in shares)
