"""The router's answers to the notes that triggers leave about their pools, and for `wait_for_upstream`."""

from __future__ import annotations

from collections.abc import Sequence

from streamer.engine.capacity import Capacity
from streamer.engine.catalogue import Catalogue
from streamer.engine.dispatch import Dispatch
from streamer.engine.pools import Pools
from streamer.engine.upstream_waits import Watching
from streamer.messages.leases import Offer
from streamer.messages.records import CommandRecord


class Relay:
    def __init__(self, catalogue: Catalogue, pools: Pools, dispatch: Dispatch) -> None:
        self.watching = Watching(catalogue)
        """The router replaces it with each revision."""
        self._catalogue = catalogue
        self._pools = pools
        self._dispatch = dispatch
        self._offers: Sequence[Offer] | None = None
        self._capacity = Capacity(catalogue)

    def follow_definitions(self) -> None:
        triggers, id_of = self._catalogue.triggers, self._catalogue.id_of
        self._pools.set_priorities({id_of(name): each["priority"] for name, each in triggers.items() if each["pool"]})
        self._capacity = Capacity(self._catalogue, self._offers or ())

    def take_offers(self, offers: Sequence[Offer]) -> None:
        """A trigger hears only when it gains or loses all its runners, and once from a router that has just started."""
        if offers == self._offers:
            return
        before, is_first = self._capacity.shares, self._offers is None
        self._offers, self._capacity = offers, Capacity(self._catalogue, offers)
        for name, trigger in sorted(self._catalogue.triggers.items()):
            id = self._catalogue.id_of(name)
            if trigger["pool"] and (is_first or (id in before) != (id in self._capacity.shares)):
                self.tell_of_runners(id)
        self._grant_all()

    def tell_of_runners(self, id: str) -> None:
        if self._offers is not None and self._catalogue.triggers[self._catalogue.name_of(id)]["pool"]:
            self._dispatch.send(id, {"id": "", "action": "runners", "total": int(id in self._capacity.shares)})

    def take(self, note: CommandRecord) -> None:
        """A note's `trigger`, and an echo's `target`, are ids."""
        id, sender, action, send = note["id"], note["trigger"], note["action"], self._dispatch.send
        name, id_of = self._catalogue.name_of(sender), self._catalogue.id_of
        if action == "ask":
            self._pools.ask(id, sender, note["target"] or "", note["total"])
            if self._pools.slots[id]["granted"]:  # It asks again in case the answer was lost.
                send(sender, {"id": id, "action": "grant"})
            self.grant(note["target"])
        elif action == "free":
            self.grant(self._pools.free(id))
            if self._capacity.shares:  # Its runner may also serve another pool.
                self._grant_all()
        elif action == "probe":
            # One trigger answers for its whole shard.
            watched = [id_of(each) for each in self.watching.watched.get(name, ())] or [sender]
            asked = {self._dispatch.outbox_of(each): each for each in watched}
            for each in asked.values():
                send(each, {"id": id, "action": action, "target": sender, "total": len(asked)})
        elif action == "echo":
            send(note["target"] or sender, {"id": id, "action": action, "total": note["total"]})
        else:
            key = note["partition_key"] or ""
            for waiter, held in self.watching.held_by(name, key):
                listed = held if action == "busy" else ()
                send(id_of(waiter), {"id": f"{name}/{key}", "action": action, "partition_keys": listed})

    def grant(self, pool: str | None) -> None:
        if applied := self._catalogue.pools.get(pool or ""):
            for ticket, trigger in self._pools.grant(applied["name"], applied["slots"], self._can_start):
                self._dispatch.send(trigger, {"id": ticket, "action": "grant"})

    def _grant_all(self) -> None:
        for pool in sorted(self._catalogue.pools):
            self.grant(pool)

    def _can_start(self, trigger: str) -> bool:
        return self._capacity.has_room(trigger, self._pools.held_by)

    def repeat_grants(self) -> None:
        """A trigger frees one that it does not know."""
        for ticket, slot in sorted(self._pools.slots.items()):
            if slot["granted"]:
                self._dispatch.send(slot["trigger"], {"id": ticket, "action": "grant"})
