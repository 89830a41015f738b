"""Triggers take turns, so that one with a burst of work holds up no other.

A trigger that has done more than its share lags: its shard goes on without it. It keeps a clock and timers of its own,
and its inputs are deferred. In its turns it takes the same steps, at the same times on that clock, as it would have
without lagging. So when it gets a turn decides only how its runs are interleaved with those of the others.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from streamer import times
from streamer.engine.journal import BYTES_A_WEIGHT
from streamer.engine.timers import Timers
from streamer.engine.trigger import Context
from streamer.messages.records import Instruction, RoutedInput

ALLOWANCE = 16
"""The weight that an input may cost for free. Deferring cheaper ones would only add to the work of a backlog."""
_DEFERRED_WEIGHT = 20_000  # It bounds their memory. Past it, the shard waits for the triggers that lag.


@dataclass(slots=True, eq=False)
class Lag:
    id: str
    clock: int
    timers: Timers
    inputs: deque[tuple[int, RoutedInput]] = field(default_factory=deque)
    """Each with its number among the shard's inputs."""
    assets: set[str] = field(default_factory=set)
    """Those that it hears of, or will once it has taken the definitions among its inputs."""


class Turns:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.lagging: dict[str, Lag] = {}
        """By id. The first is the next to have a turn."""
        self.by_asset: dict[str, dict[str, Lag]] = {}
        self.spent: dict[str, int] = {}
        """What each trigger has done beyond its allowance, in this second of the signals."""
        self._second = 0
        self._deferred_weight = 0

    @property
    def is_full(self) -> bool:
        return self._deferred_weight >= _DEFERRED_WEIGHT

    def is_too_large(self, item: RoutedInput) -> bool:
        """Whether an event's copies would pass the bound by themselves. They all go into one transaction."""
        if "action" in item or (count := len(self.by_asset.get(item["asset"], ()))) < 2:
            return False
        return count * _weight_of(item) > _DEFERRED_WEIGHT

    def note_time(self, clock: int) -> None:
        if self._second != (second := clock // times.SECOND):
            self._second = second
            self.spent.clear()

    def charge(self, id: str, weight: int) -> int:
        """Returns what the trigger has now spent."""
        spent = self.spent.pop(id, 0) + weight
        if spent > 0:
            self.spent[id] = spent
        return spent

    def leave_behind(self, lag: Lag, assets: Iterable[str]) -> None:
        self.lagging[lag.id] = lag
        self._context.journal.lags[lag.id] = lag.clock
        self.spent.pop(lag.id, None)
        self.listen(lag, assets)

    def listen(self, lag: Lag, assets: Iterable[str]) -> None:
        for asset in assets:
            lag.assets.add(asset)
            self.by_asset.setdefault(asset, {})[lag.id] = lag

    def defer(self, lag: Lag, number: int, item: RoutedInput) -> None:
        journal, weight = self._context.journal, _weight_of(item)
        lag.inputs.append((number, item))
        journal.deferred[lag.id, number] = item
        journal.weight += weight
        self._deferred_weight += weight
        if "action" in item and (definition := item["definition"]):
            self.listen(lag, (*definition["sources"].values(), *definition["makes"].values()))

    def next_input(self, lag: Lag) -> tuple[int, RoutedInput]:
        number, item = lag.inputs.popleft()
        self._deferred_weight -= _weight_of(item)
        deferred = self._context.journal.deferred
        if deferred.pop((lag.id, number), None) is None:  # One that was never stored needs no deletion.
            deferred[lag.id, number] = None
        return number, item

    def awaited_by(self, probe: Instruction, after: str = "") -> Lag | None:
        """The next trigger that must reach this probe before it is answered. They go by id, so that this ends."""
        watched: Collection[str] = probe["operands"] or self.lagging
        first = min((id for id in watched if id > after and id in self.lagging), default=None)
        return None if first is None else self.lagging[first]

    @contextmanager
    def at_own_time(self, lag: Lag) -> Iterator[None]:
        """No trigger lags while the signals are late, so its ticks are not judged by when the present ones came."""
        context = self._context
        shared = context.now, context.routed_at, context.timers
        context.now, context.routed_at, context.timers = lag.clock, 0, lag.timers
        try:
            yield
        finally:
            lag.clock = context.now
            context.now, context.routed_at, context.timers = shared

    def end_turn(self, lag: Lag, has_caught_up: bool) -> None:
        del self.lagging[lag.id]
        self._context.journal.lags[lag.id] = None if has_caught_up else lag.clock
        if not has_caught_up:
            self.lagging[lag.id] = lag
            return
        self._context.timers.merge(lag.timers)
        for asset in lag.assets:
            del self.by_asset[asset][lag.id]
            if not self.by_asset[asset]:
                del self.by_asset[asset]


def _weight_of(item: RoutedInput) -> int:
    if "action" not in item:
        return 1 + len(item["extra"]) // BYTES_A_WEIGHT
    document = item["definition"]["document"] if item["definition"] else ""
    parts = (document, item["run"] or b"", *item["runs"], *item["partition_keys"], *item["operands"])
    return 1 + sum(map(len, parts)) // BYTES_A_WEIGHT
