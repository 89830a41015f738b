"""The router's answers to the notes that triggers leave about their pools, and for `wait_for_upstream`."""

from __future__ import annotations

from streamer.engine.catalogue import Catalogue
from streamer.engine.dispatch import Dispatch
from streamer.engine.pools import Pools
from streamer.engine.upstream_waits import Watching
from streamer.messages.records import CommandRecord


class Relay:
    def __init__(self, catalogue: Catalogue, pools: Pools, dispatch: Dispatch) -> None:
        self.watching = Watching(catalogue)
        """The router replaces it with each revision."""
        self._catalogue = catalogue
        self._pools = pools
        self._dispatch = dispatch

    def take(self, note: CommandRecord) -> None:
        """A note's `trigger`, and an echo's `target`, are ids."""
        id, sender, action, send = note["id"], note["trigger"], note["action"], self._dispatch.send
        name, id_of = self._catalogue.name_of(sender), self._catalogue.id_of
        if action == "ask":
            self._pools.ask(id, sender, note["target"] or "")
            if self._pools.slots[id]["granted"]:  # It asks again in case the answer was lost.
                send(sender, {"id": id, "action": "grant"})
            self.grant(note["target"])
        elif action == "free":
            self.grant(self._pools.free(id))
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
            for ticket, trigger in self._pools.grant(applied["name"], applied["slots"]):
                self._dispatch.send(trigger, {"id": ticket, "action": "grant"})

    def repeat_grants(self) -> None:
        """A trigger frees one that it does not know."""
        for ticket, slot in sorted(self._pools.slots.items()):
            if slot["granted"]:
                self._dispatch.send(slot["trigger"], {"id": ticket, "action": "grant"})
