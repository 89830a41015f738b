"""How far each asset is complete. It is one time for an asset, so the router keeps it in memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from streamer import times
from streamer.engine.dispatch import Dispatch
from streamer.messages import keys, signals
from streamer.messages.records import Fact
from streamer.messages.stored import CompletenessRecord

UNREMEMBERED = "unremembered"
"""The id of a fact about an asset whose keys the ledger does not keep, so that a new reader has no history of it."""
NEVER = times.EARLIEST
"""What an asset is complete through until somebody says more."""


class Completeness:
    def __init__(self, dispatch: Dispatch) -> None:
        self.assets: dict[str, CompletenessRecord] = {}
        self.due: int | None = None
        """When the first of what is held takes effect."""
        self._dispatch = dispatch
        self._holding: set[str] = set()
        self._changed: set[str] = set()

    def load(self, key: str, value: bytes) -> None:
        self.assets[asset := key.partition("/")[2]] = keys.COMPLETENESS.decode(value, key)
        self._index([asset])

    def through(self, asset: str) -> int | None:
        return self.assets[asset]["through"] if asset in self.assets else None

    def advance(self, asset: str, through: int, by: str | None, reason: str | None = None) -> bool:
        """Tell the asset's readers, unless it was complete so far already. Returns whether it has moved."""
        if not self._is_ahead(asset, through):
            return False
        now = self._dispatch.clock
        self._record(asset).update({"through": through, "at": now, "by": by, "reason": reason})
        encoded = signals.encode_fact(self._fact(asset))
        for outbox in self._dispatch.interested.get(asset, ()):
            outbox.add(encoded, now)
        return True

    def hold(self, asset: str, through: int, by: str | None, until: int) -> None:
        if self._is_ahead(asset, through):
            self._record(asset)["held"].append({"through": through, "until": until, "by": by})
            self._index([asset])

    def release(self, now: int) -> None:
        """Call it before the clock moves on to `now`, so that each takes effect at its own time."""
        while self.due is not None and self.due <= now:
            self._dispatch.clock = max(self.due, self._dispatch.clock)
            for asset in sorted(self._holding):
                while (held := self.assets[asset]["held"]) and held[0]["until"] <= self.due:
                    first = self._record(asset)["held"].pop(0)
                    self.advance(asset, first["through"], first["by"])
            self._index([])

    def tell(self, trigger: str, asset: str, is_remembered: bool, updated_at: int | None) -> None:
        """For a trigger that has just been given a definition. It also hears if nothing is known.

        The fact is dated at the asset's last update, for an input that gets no history.
        """
        fact = self._fact(asset)
        fact.update({"trigger": trigger, "id": "" if is_remembered else UNREMEMBERED, "at": updated_at or NEVER})
        self._dispatch.outbox_of(trigger).add(signals.encode_fact(fact), self._dispatch.clock)

    def rename(self, old: str, new: str) -> None:
        if record := self.assets.pop(old, None):
            self._changed.add(old)
            self._holding.discard(old)
            if record["through"] is not None and self._is_ahead(new, record["through"]):
                self._record(new).update({**record, "held": self._record(new)["held"]})
            self._record(new)["held"] += record["held"]
            self._index([new])

    def take_changes(self) -> Iterator[tuple[str, bytes | None]]:
        changed, self._changed = self._changed, set()
        return (keys.COMPLETENESS.entry(self.assets.get(asset), asset) for asset in sorted(changed))

    def _is_ahead(self, asset: str, through: int) -> bool:
        return (known := self.through(asset)) is None or through > known

    def _fact(self, asset: str) -> Fact:
        through = self.through(asset)
        return signals.new_fact(
            "complete", asset, "", None, self._dispatch.clock, time=NEVER if through is None else through
        )

    def _record(self, asset: str) -> CompletenessRecord:
        """For a caller that will change it."""
        self._changed.add(asset)
        return self.assets.setdefault(asset, {"through": None, "at": 0, "by": None, "reason": None, "held": []})

    def _index(self, assets: Iterable[str]) -> None:
        self._holding = {asset for asset in (*self._holding, *assets) if self.assets[asset]["held"]}
        self.due = min((self.assets[asset]["held"][0]["until"] for asset in self._holding), default=None)
