"""The router's answers to the notes that triggers leave about their pools, and for `wait_for_upstream`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from streamer.engine.capacity import Capacity
from streamer.engine.catalogue import Catalogue
from streamer.engine.dispatch import Dispatch
from streamer.engine.outbox import Outbox
from streamer.engine.pools import Place, Pools
from streamer.engine.upstream_waits import Watching
from streamer.messages.leases import Offer
from streamer.messages.records import CommandRecord

_NAMED_IN_A_PROBE = 200  # More would make every probe a large message.


class Relay:
    def __init__(self, catalogue: Catalogue, pools: Pools, dispatch: Dispatch) -> None:
        self.watching = Watching(catalogue)
        """The router replaces it with each revision."""
        self._catalogue = catalogue
        self._pools = pools
        self._dispatch = dispatch
        self._offers: Sequence[Offer] | None = None
        self._capacity = Capacity(catalogue)
        self._unstarted: Counter[str] = Counter()
        """By trigger, the runs that got a slot while it had no runner, and that cannot have started.

        It is not stored, so a router that starts takes every run that holds a slot to be running.
        """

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
        self.grant_all()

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
            self._grant([note["target"]])
        elif action == "free":
            pool = self._pools.free(id)
            if self._unstarted[sender] > self._pools.held_by[sender]:
                self.note_started(sender)
            self._grant(self._catalogue.pools if self._capacity.shares else [pool])  # A runner may serve several.
        elif action == "probe":
            self._probe(id, sender, [id_of(each) for each in self.watching.watched.get(name, ())] or [sender])
        elif action == "echo":
            send(note["target"] or sender, {"id": id, "action": action, "total": note["total"]})
        else:
            key = note["partition_key"] or ""
            for waiter, held in self.watching.held_by(name, key):
                listed = held if action == "busy" else ()
                send(id_of(waiter), {"id": f"{name}/{key}", "action": action, "partition_keys": listed})

    def _probe(self, id: str, sender: str, watched: Sequence[str]) -> None:
        """A shard gives one answer, once these triggers have reached the probe. If none is named, all must have."""
        by_shard: dict[Outbox, list[str]] = {}
        for each in watched:
            by_shard.setdefault(self._dispatch.outbox_of(each), []).append(each)
        for ids in by_shard.values():
            probe = {"id": id, "action": "probe", "target": sender, "total": len(by_shard)}
            self._dispatch.send(ids[-1], {**probe, "operands": ids if len(ids) <= _NAMED_IN_A_PROBE else []})

    def note_started(self, trigger: str) -> None:
        """One of its runs has started, or now never will."""
        if trigger in self._unstarted:
            self._unstarted -= Counter([trigger])

    def grant_all(self) -> None:
        self._grant(self._catalogue.pools)

    def _grant(self, pools: Collection[str | None]) -> None:
        """Their queues count as one, since their runs may be waiting for the same runner."""
        while first := min(filter(None, map(self._next_in, pools)), default=None):
            trigger = self._pools.grant(ticket := first[-1])
            self._dispatch.send(trigger, {"id": ticket, "action": "grant"})
            if trigger not in self._capacity.shares:
                self._unstarted[trigger] += 1

    def _next_in(self, pool: str | None) -> Place | None:
        if pool is None or pool not in self._catalogue.pools or not self._pools.queues.get(pool):
            return None
        capacity, free = self._capacity, self._catalogue.pools[pool]["slots"] - self._pools.held[pool]
        if free <= 0 and free + self._idle_slots(pool) <= 0:
            return None
        return self._pools.first_in_queue(
            pool, lambda id: capacity.has_room(id, self._pools.held_by) and (free > 0 or id in capacity.shares)
        )

    def _idle_slots(self, pool: str) -> int:
        """Those that a trigger took before its runners came, beyond what they can start.

        Other triggers may use them meanwhile if all have runners, since the leases then bound the pool's jobs.
        """
        shares = self._capacity.shares
        if not any(id in shares for id in self._unstarted):
            return 0
        if not (holders := self._pools.holders(pool)).keys() <= shares.keys():
            return 0
        return sum(max(0, min(self._unstarted[id], held - self._capacity.slots_of(id))) for id, held in holders.items())

    def repeat_grants(self) -> None:
        """A trigger frees one that it does not know."""
        for ticket, slot in sorted(self._pools.slots.items()):
            if slot["granted"]:
                self._dispatch.send(slot["trigger"], {"id": ticket, "action": "grant"})
