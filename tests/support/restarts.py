"""Playing a script one step at a time, through a router and a shard that restart at random moments."""

import random

from streamer import times
from streamer.engine import storage
from streamer.engine.router import Router
from streamer.testing import _Simulation
from tests.support.scenarios import StoringDriver


class RestartingDriver(StoringDriver):
    """Also restarts the router from its stored records, and has history come in small pieces.

    While `pieces` is a number, only so many more requests for history reach the router. The others stay on their way.
    """

    def __init__(self, seed, chance=0.2):
        self._rng, self._chance = random.Random(seed), chance
        super().__init__(budget=self._rng.choice([1, 3, 100]), restarts=False)
        self.pieces = self.offers = None
        self._piece_size = self._rng.choice([1, 2, 5])
        self._requests, self._definitions, self._router_records = [], [], {}

    def revise(self, changes, at):
        take = self.router.definition

        def recording(key, value, at):
            self._definitions.append((key, value))
            return take(key, value, at)

        self.router.definition = recording
        super().revise(changes, at)
        del self.router.definition

    def _keep_ledger(self):
        if self._rng.random() < self._chance:
            self._restart_router()
        super()._keep_ledger()

    def _restart_router(self):
        old, self.router = self.router, Router(shards=1)
        self._router_records |= old.take_changes()
        for key, value in reversed(self._router_records.items()):
            if value is not None:
                self.router.load(key, value)
        for key, value in self._definitions:
            self.router.catalogue.take(key, value)
        # These were in the old one's last transaction.
        self.router._dispatch.outboxes, self.router.ledger.records = old._dispatch.outboxes, old.ledger.records
        self.router.resume(old.clock, old.sent)
        if self.offers is not None:
            self.router.take_offers(self.offers)

    def _feed(self, signals):
        self._router_records |= self.router.take_changes()
        done = False
        while not done:
            done = self.shard.feed(signals, self.budget)
            journal = self.shard.take_journal()
            self._store(storage.changes(self.shard, journal, 0))
            if (journal.triggers or journal.partitions) and self._rng.random() < self._chance:
                self.shard, _ = storage.restore(dict(reversed(self.stored.items())))
            self._requests += [note | {"total": self._piece_size} for note in journal.notes if _asks(note)]
            journal.notes[:] = [note for note in journal.notes if not _asks(note)]
            while self._requests and self.pieces != 0:
                self.pieces = self.pieces and self.pieces - 1
                journal.notes.append(self._requests.pop(0))
            yield journal


def _asks(note):
    return note["action"] == "recall"


class Stepper(_Simulation):
    """`simulate`, a step at a time. A step may also say how many `pieces` of history come, and which run finishes."""

    @property
    def _router(self):
        return self._driver.router

    @_router.setter
    def _router(self, router):
        pass

    def step(self, step):
        fields = dict(step)
        at, self._driver.pieces = times.parse_instant(fields.pop("at"), "at"), 0
        outputs = list(self._advance(at)) if self._router.clock else []
        self._driver.pieces = fields.pop("pieces", None)
        if nth := fields.pop("nth", 0):  # `simulate` finishes the first run, so the others go behind this one.
            active = self.active(fields["finish"])
            for id in list(active)[:nth] + list(active)[nth + 1 :]:
                active[id] = active.pop(id)
        if fields:
            self._take(fields, at)
        return outputs + list(self._advance(at))

    def active(self, name):
        return self._active[self._id(name)]

    def state_of(self, name):
        return self._driver.shard.triggers[self._id(name)]
