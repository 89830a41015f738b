"""A shard: the triggers that hash to it, driven by its signals."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping
from hashlib import blake2b
from itertools import islice

from streamer.definitions.building import build_plan
from streamer.definitions.plan import Operand
from streamer.engine.alarms import ring_readiness, ring_trigger
from streamer.engine.counting import count_event
from streamer.engine.journal import Failure, Journal
from streamer.engine.readiness import Readiness
from streamer.engine.settling import index_trigger
from streamer.engine.state import Context, TriggerState
from streamer.engine.steering import ACTIONS, redefine
from streamer.engine.ticks import first_tick
from streamer.engine.timers import READINESS_PHASES, Timer, Timers
from streamer.errors import StreamerError
from streamer.messages.formats import Record


class Fault(Exception):
    """A step raised, so the shard's memory cannot be trusted. Restore it, and feed it again with the step skipped."""

    def __init__(self, step: Hashable, cause: Exception) -> None:
        super().__init__(f"{type(cause).__name__}: {cause}")
        self.step = step


class SignalsLost(StreamerError):
    """Signals between the last that were processed and these are gone."""


class Shard:
    def __init__(self, skipped: Mapping[Hashable, str] = {}) -> None:
        """`skipped` has the steps of earlier faults, each with its reason."""
        self.context = Context(Timers(self._is_current))
        self.triggers: dict[str, TriggerState] = {}
        self.inputs = 0
        self.delivered = 0
        """How many listeners have had the next input. One event may be more work than a transaction has time for."""
        self._skipped = skipped
        self._listeners: dict[str, dict[tuple[str, str], tuple[TriggerState, Operand]]] = {}
        self._unsorted: set[str] = set()

    def feed(self, signals: Record, budget: int = sys.maxsize) -> bool:
        """Process signals until the journal weighs `budget`. If this returns False, feed the same ones again."""
        if signals["sequence"] > self.inputs:
            raise SignalsLost(f"{signals['sequence'] - self.inputs:,} routed inputs are gone")
        context, timers = self.context, self.context.timers
        context.routed_at = signals["routed_at"]
        for item in signals["inputs"][self.inputs - signals["sequence"] :]:
            at = item["arrived_at"]
            if timers.any_due(at) and not self.delivered and not self._advance(at, budget):
                return False
            if context.journal.weight >= budget:
                return False
            context.now = max(at, context.now)
            if "action" in item:
                self._instruct(item)
            elif not self._deliver(item, budget):
                return False
            self.inputs += 1
        return self._advance(signals["clock"], budget)

    def take_journal(self) -> Journal:
        """The caller stores it, or else throws this shard away."""
        journal, self.context.journal = self.context.journal, Journal()
        for _, _, arrival in journal.arrivals.values():
            if arrival is not None:
                arrival.stored = True
        return journal

    def adopt(self, trigger: TriggerState) -> None:
        self.triggers[trigger.name] = trigger
        for operand, asset in trigger.sources.items():
            self._listeners.setdefault(asset, {})[trigger.name, operand] = (trigger, trigger.plan.operands[operand])
            self._unsorted.add(asset)

    def _disown(self, trigger: TriggerState) -> None:
        del self.triggers[trigger.name]
        for operand, asset in trigger.sources.items():
            del self._listeners[asset][trigger.name, operand]
            if not self._listeners[asset]:
                del self._listeners[asset]
        self.context.journal.definitions.add(trigger.name)

    def _deliver(self, event: Record, budget: int) -> bool:
        asset = event["asset"]
        if asset not in self._listeners:
            return True
        if asset in self._unsorted:  # A restored shard must visit them in the same order.
            self._unsorted.remove(asset)
            self._listeners[asset] = dict(sorted(self._listeners[asset].items(), key=lambda listener: listener[0]))
        listeners, journal, done = self._listeners[asset].values(), self.context.journal, self.delivered
        for trigger, operand in islice(listeners, done, None) if done else listeners:
            if journal.weight >= budget:
                self.delivered = done
                return False
            done += 1
            if self._skipped and self._skip((self.inputs, trigger.name), trigger.name, event):
                continue
            try:
                count_event(trigger, operand, event)
                index_trigger(trigger)
            except Exception as error:
                raise Fault((self.inputs, trigger.name), error) from error
        self.delivered = 0
        return True

    def _instruct(self, instruction: Record) -> None:
        name, action, journal = instruction["trigger"], instruction["action"], self.context.journal
        journal.weight += 1
        if self._skip((self.inputs, name), name, instruction):
            return
        try:
            if action == "define":
                self._define(name, instruction["definition"], instruction["id"])
            elif name in self.triggers:
                ACTIONS[action](self.triggers[name], instruction)
            else:
                if action not in ("finish", "remove"):
                    refusal = f"No trigger is called {name}."
                    journal.receipts.append(
                        {"id": instruction["id"], "done": False, "message": refusal, "run_id": None}
                    )
                return
            index_trigger(self.triggers[name])
        except Exception as error:
            raise Fault((self.inputs, name), error) from error

    def _define(self, name: str, definition: Record, revision_id: str) -> None:
        plan = build_plan(name, definition["project"], definition["document"])
        if trigger := self.triggers.get(name):
            self._disown(trigger)
            trigger.sources = definition["sources"]
            redefine(trigger, plan, revision_id)
        else:
            incarnation = blake2b(f"{revision_id}/{name}".encode(), digest_size=5).hexdigest()
            trigger = TriggerState(self.context, name, plan, definition["sources"], incarnation)
            trigger.next_tick = first_tick(plan, self.context.now)
        self.adopt(trigger)
        self.context.journal.definitions.add(name)
        trigger.changed()

    def _advance(self, until: int, budget: int) -> bool:
        context = self.context
        until = max(until, context.now)
        while context.timers.any_due(until):
            if context.journal.weight >= budget:
                return False
            context.journal.weight += 1
            if timer := context.timers.pop():
                context.now = max(timer[0], context.now)
                self._ring(timer)
        context.now = until
        return True

    def _ring(self, timer: Timer) -> None:
        _, phase, name, _ = timer
        trigger, owner = self.triggers[name], self._owner(timer)
        assert owner is not None
        owner.timer = None
        if self._skipped and self._skip(timer, name, None):
            return
        try:
            if isinstance(owner, Readiness):
                ring_readiness(trigger, owner, phase)
            else:
                ring_trigger(trigger, phase)
            if trigger.removed:
                self._disown(trigger)
            else:
                index_trigger(trigger)
        except Exception as error:
            raise Fault(timer, error) from error

    def _skip(self, step: Hashable, trigger: str, item: Record | None) -> bool:
        if step in self._skipped:
            self.context.journal.failures.append(Failure(trigger, item, self._skipped[step]))
        return step in self._skipped

    def _owner(self, timer: Timer) -> TriggerState | Readiness | None:
        trigger = self.triggers.get(timer[2])
        return trigger.find(timer[3]) if trigger and timer[1] in READINESS_PHASES else trigger

    def _is_current(self, timer: Timer) -> bool:
        owner = self._owner(timer)
        return owner is not None and owner.timer is timer
