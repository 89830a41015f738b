"""A shard: the triggers that hash to it, and the order in which its signals and their timers make them take steps."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from itertools import islice
from typing import cast

from streamer.engine.inputs.ticks import OUTAGE
from streamer.engine.journal import Journal
from streamer.engine.steps import Steps
from streamer.engine.timers import Timers
from streamer.engine.turns import ALLOWANCE, Lag, Turns
from streamer.errors import StreamerError
from streamer.messages.records import AnyEvent, Fact, Instruction, RoutedInput, Signals
from streamer.messages.stored import ShardCheckpoint

NO_TURNS = sys.maxsize


class SignalsLost(StreamerError):
    """Signals between the last that were processed and these are gone."""


class Shard:
    def __init__(self, skipped: Mapping[Hashable, str] = {}) -> None:
        """`skipped` has the steps of earlier faults, each with its reason."""
        self.steps = Steps(skipped)
        self.context, self.triggers = self.steps.context, self.steps.triggers
        self.turns = Turns(self.context)
        self.inputs = 0
        self.delivered = 0
        """How many listeners have had the next input. One event may be more work than a transaction has time for."""
        self._share = NO_TURNS
        self._spent_out: dict[str, None] = {}

    def feed(self, signals: Signals, budget: int = sys.maxsize, share: int = NO_TURNS) -> bool:
        """Process signals until the journal weighs `budget`, at most. If this returns False, feed the same ones again.

        A trigger whose work weighs more than its `share` lags from then on, and goes on only in `give_turn`.
        """
        if signals["sequence"] > self.inputs:
            raise SignalsLost(f"{signals['sequence'] - self.inputs:,} routed inputs are gone")
        context, turns = self.context, self.turns
        timers, lagging = context.timers, turns.lagging
        # Which ticks an outage skips depends on the signals that pass them, so late ones are for all triggers at once.
        self._share = NO_TURNS if signals["routed_at"] - context.now > OUTAGE else share
        if lagging and not self._give_turns(lambda: self._share == NO_TURNS or turns.is_full, budget):
            return False
        context.routed_at = signals["routed_at"]
        turns.note_time(signals["clock"])
        for item in signals["inputs"][self.inputs - signals["sequence"] :]:
            at, is_resumed = item["arrived_at"], self.delivered
            if lagging and not self._give_turns(partial(turns.is_too_large, item), budget):
                return False
            if timers.any_due(at) and not self.delivered and not self._advance(at, budget):
                return False
            if context.journal.weight >= budget:
                return False
            if at > context.now:
                context.now = at
            if "action" in item or item.get("recall"):
                self._hand_over(cast(Instruction | Fact, item))
            elif not self._deliver(item, budget):
                return False
            self.inputs += 1
            if is_resumed and lagging:  # No turn is given in mid-event, which is where most budgets end.
                return False
        return self._advance(signals["clock"], budget)

    def give_turn(self, budget: int) -> None:
        """The next trigger that lags goes on, until it has caught up or the journal weighs `budget`."""
        context, turns = self.context, self.turns
        # It could catch up in mid-event and get that twice, or pass a timer of its own that the shard still has.
        if not turns.lagging or self.delivered or not self._advance(until := context.now, budget):
            return
        lag = next(iter(turns.lagging.values()))
        with turns.at_own_time(lag):
            has_caught_up = self._catch_up(lag, until, budget)
        turns.end_turn(lag, has_caught_up)

    @property
    def slowest_clock(self) -> int:
        """Another thread may ask."""
        return min([self.context.now, *(each.clock for each in list(self.turns.lagging.values()))])

    def take_journal(self) -> Journal:
        """The caller stores it, or else throws this shard away."""
        journal, self.context.journal = self.context.journal, Journal()
        journal.note_stored()
        return journal

    def checkpoint(self, offset: int) -> ShardCheckpoint:
        now, sequence = self.context.now, self.context.sequence
        return {
            "offset": offset,
            "inputs": self.inputs,
            "delivered": self.delivered,
            "clock": now,
            "sequence": sequence,
        }

    def leave_behind(self, id: str, clock: int) -> Lag:
        lag = Lag(id, clock, Timers(self.steps.is_current))
        self.turns.leave_behind(lag, self.steps.assets_of(id))
        return lag

    def _give_turns(self, must_wait: Callable[[], bool], budget: int) -> bool:
        """For as long as the shard must wait for the triggers that lag. Returns False if the budget ends first."""
        while self.turns.lagging and not self.delivered and must_wait():
            if self.context.journal.weight >= budget:
                return False
            self.give_turn(budget)
        return True

    def _deliver(self, event: AnyEvent | Fact, budget: int) -> bool:
        """The triggers that lag are the same from an event's first listener to its last."""
        turns, asset = self.turns, event["asset"]
        if by_name := self.steps.listeners_of(asset):
            journal, lagging, spent, tell = self.context.journal, turns.lagging, turns.spent, self.steps.tell
            listeners, done = by_name.values(), self.delivered
            for trigger, listener in islice(listeners, done, None) if done else listeners:
                if (before := journal.weight) >= budget:
                    self.delivered = done
                    return False
                done += 1
                if trigger.id not in lagging:
                    tell(trigger, listener, event, self.inputs)
                    if (extra := journal.weight - before - ALLOWANCE) > 0 or trigger.id in spent:
                        self._charge(trigger.id, extra)
            self.delivered = 0
        if asset in turns.by_asset:
            for lag in turns.by_asset[asset].values():
                turns.defer(lag, self.inputs, event)
        if self._spent_out:
            self._leave_spent_behind()
        return True

    def _hand_over(self, item: Instruction | Fact) -> None:
        """An input for one trigger."""
        turns, id, before = self.turns, item["trigger"], self.context.journal.weight
        is_probe = "action" in item and item["action"] == "probe"
        if lag := turns.awaited_by(cast(Instruction, item)) if is_probe else turns.lagging.get(id):
            turns.defer(lag, self.inputs, item)
            return
        self._take(id, item, self.inputs)
        if not is_probe and id in self.triggers:
            self._charge(id, self.context.journal.weight - before - ALLOWANCE)
            self._leave_spent_behind()

    def _take(self, id: str, item: RoutedInput, number: int) -> None:
        if "action" in item:
            self.steps.instruct(item, number)
        elif item.get("recall"):
            self.steps.recall(cast(Fact, item), number)
        else:
            self.steps.tell_trigger(id, item, number)

    def _advance(self, until: int, budget: int) -> bool:
        context, lagging = self.context, self.turns.lagging
        journal, until = context.journal, max(until, context.now)
        while context.timers.any_due(until):
            if (before := journal.weight) >= budget:
                return False
            journal.weight += 1
            if timer := context.timers.pop():
                context.now, id = max(timer[0], context.now), timer[2]
                if id in lagging:
                    lagging[id].timers.add(timer)
                else:
                    self.steps.ring(timer)
                    self._charge(id, journal.weight - before)
                    self._leave_spent_behind()
        context.now = until
        return True

    def _charge(self, id: str, weight: int) -> None:
        if self._share != NO_TURNS and self.turns.charge(id, weight) > self._share:
            self._spent_out[id] = None

    def _leave_spent_behind(self) -> None:
        for id in self._spent_out:
            self.leave_behind(id, self.context.now)
        self._spent_out.clear()

    def _catch_up(self, lag: Lag, until: int, budget: int) -> bool:
        """The context has the trigger's own clock and timers."""
        context, turns = self.context, self.turns
        while True:
            at = max(lag.inputs[0][1]["arrived_at"] if lag.inputs else until, context.now)
            is_timer = lag.timers.any_due(at)
            if not (is_timer or lag.inputs):
                return True
            if context.journal.weight >= budget:
                return False
            context.journal.weight += 1
            if not is_timer:
                context.now, (number, item) = at, turns.next_input(lag)
                if "action" in item and item["action"] == "probe" and (other := turns.awaited_by(item, lag.id)):
                    turns.defer(other, number, item)
                else:
                    self._take(lag.id, item, number)
            elif timer := lag.timers.pop():
                context.now = max(timer[0], context.now)
                self.steps.ring(timer)
