"""Answering the triggers that ask for history.

A trigger asks for one piece at a time, so its shard is never sent more than it can take between its neighbours' events.
A fold is kept up to date while it is in use. Each piece is therefore true at its place among the signals, and whatever
happens to its keys later reaches the trigger in the ordinary way.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from streamer import limits, times
from streamer.engine.ledger.entries import Entry, Fold, LedgerRecord
from streamer.engine.ledger.ranges import RangeFold
from streamer.engine.ledger.writing import Ledger
from streamer.messages import keys
from streamer.messages.records import Fact
from streamer.messages.signals import new_fact
from streamer.messages.stored import RecallRequest

_PIECE_BYTES = 256 * limits.KIB
_KEPT_UNUSED = 10 * times.SECOND
_FOLDS = 2  # Triggers that are far apart in one large asset each go on while the next range is read.


class Piece(NamedTuple):
    trigger: str
    id: str
    facts: list[Fact]
    after: str | None
    """Where the next piece starts. None if this is the last."""


class Recalls:
    """Whoever can read the ledger calls `begin_reading`, gives that fold all that is written, and ends the reading."""

    def __init__(self, ledger: Ledger) -> None:
        self.requests: dict[str, RecallRequest] = {}
        """By the trigger's id."""
        self._ledger = ledger
        self._changed: set[str] = set()
        self._loaded: dict[RangeFold, int] = {}
        """Each with the time of its last use."""
        self._is_stale = False
        self._reading: tuple[RangeFold, list[LedgerRecord]] | None = None
        """The fold, and what has been written since it began."""

    def load(self, key: str, value: bytes) -> None:
        self.requests[key.partition("/")[2]] = keys.RECALL.decode(value, key)

    def ask(self, trigger: str, request: RecallRequest) -> None:
        self.requests[trigger] = request
        self._changed.add(trigger)

    @property
    def can_answer(self) -> bool:
        """Whether `pieces` would give any."""
        return any(self._loaded_for(each) for each in self.requests.values())

    def begin_reading(self) -> Fold | None:
        """None if nothing has to be read. All that the ledger has handed out must be written by now."""
        if self._reading or self._ledger.backlog:
            return None
        waiting = [each for each in self.requests.values() if self._loaded_for(each) is None]
        if not waiting:
            return None
        after: dict[str, str | None] = {asset: None for each in waiting for asset in each["assets"]}
        for each in sorted(waiting, key=lambda each: each["after"] or "", reverse=True):
            after[each["assets"][0]] = each["after"]
        self._reading = RangeFold({asset: self._ledger.assets.get(asset, {}) for asset in after}, after), []
        return self._reading[0]

    def end_reading(self, now: int) -> None:
        assert self._reading is not None
        (fold, written), self._reading = self._reading, None
        if not self._is_stale:
            fold.take(written)
            if len(self._loaded) >= _FOLDS:
                del self._loaded[min(self._loaded, key=self._loaded.__getitem__)]
            self._loaded[fold] = now
        self._is_stale = False

    def abandon_reading(self) -> None:
        self._reading, self._is_stale = None, False

    def follow(self, records: Mapping[str, bytes | None]) -> None:
        """Keep the folds up to date with the records that are being written."""
        if self._reading or self._loaded:
            written = [(key.encode(), value) for key, value in records.items()]
            for each in self._loaded:
                each.take(written)
            if self._reading:
                self._reading[1].extend(written)

    def pieces(self, now: int) -> Iterator[Piece]:
        """Call it right after `follow`. The caller may stop after any of them."""
        self._loaded = {fold: at for fold, at in self._loaded.items() if now - at < _KEPT_UNUSED or self.requests}
        for trigger, request in sorted(self.requests.items()):
            if fold := self._loaded_for(request):
                del self.requests[trigger]
                self._changed.add(trigger)
                self._loaded[fold] = now
                yield _piece(trigger, request, fold)

    def drop_folds(self) -> None:
        """After assets were renamed, since a fold knows them by name. What is being read is dropped at its end."""
        self._loaded, self._is_stale = {}, self._reading is not None

    def take_changes(self) -> list[tuple[str, bytes | None]]:
        changed, self._changed = self._changed, set()
        return [keys.RECALL.entry(self.requests.get(trigger), trigger) for trigger in sorted(changed)]

    def _loaded_for(self, request: RecallRequest) -> RangeFold | None:
        return next((each for each in self._loaded if each.reaches(request["assets"][0], request["after"])), None)


def _piece(trigger: str, request: RecallRequest, fold: RangeFold) -> Piece:
    asset = request["assets"][0]
    in_order, entries = fold.keys_of(asset, is_fresh=request["after"] is None), fold.entries[asset]
    first = 0 if request["after"] is None else bisect_right(in_order, request["after"])
    facts: list[Fact] = []
    size = 0
    for position in range(first, len(in_order)):
        key = in_order[position]
        found = list(_facts_of(asset, key, entries[key]))
        facts += found
        size += sum(len(each["extra"]) for each in found)
        # The empty key cannot be a cursor.
        if key and (position + 1 - first >= request["size"] or size > _PIECE_BYTES) and position + 1 < len(in_order):
            return Piece(trigger, request["id"], facts, key)
    return Piece(trigger, request["id"], facts, fold.last.get(asset))


def _facts_of(asset: str, key: str, entry: Entry) -> Iterable[Fact]:
    if entry.event > entry.retraction:
        event = entry.event.event
        body = {"id": event["id"], "time": event["time"], "source": event["source"], "extra": event["extra"]}
        yield new_fact("event", asset, event["own_asset"], key, entry.event.at, **body)
    if entry.mark > max(entry.event, entry.retraction):
        yield new_fact("mark", asset, entry.mark.fact["own_asset"], key, entry.mark.at)
    if entry.data == "skipped":
        yield new_fact("skip", asset, entry.skip.fact["own_asset"], key, entry.skip.at)
    elif entry.data == "retracted":
        yield new_fact("retraction", asset, entry.retraction.fact["own_asset"], key, entry.retraction.at)
    for run_id, doubt in entry.doubts.items() if entry.failures else ():
        yield new_fact("doubt", asset, doubt.fact["own_asset"], key, doubt.at, id=run_id)
