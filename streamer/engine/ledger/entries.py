"""Folding the ledger's records into what is known of each key."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from streamer.messages import keys
from streamer.messages.records import MatchedEvent
from streamer.messages.stored import LedgerFact

Standing = Literal["present", "skipped", "retracted", "in_doubt"]
LedgerRecord = tuple[bytes, bytes | None]
"""A key and its value, as Kafka has them."""

_WORDS = (keys.EVENT, keys.MARK, keys.SKIP, keys.RETRACTION, keys.DOUBT)
_FOR_EVER = 2**63


def record_key(word: str, asset: str, key: str | None, suffix: str = "") -> str:
    """Records that differ in their suffix do not replace one another."""
    return f"{word}/{asset}\0{key or ''}\0{suffix}"


class Stamped(NamedTuple):
    """One record. They compare by time, and within an instant by their order in the ledger."""

    at: int
    order: int
    value: bytes

    @property
    def event(self) -> MatchedEvent:
        return keys.EVENT.decode(self.value)

    @property
    def fact(self) -> LedgerFact:
        return keys.MARK.decode(self.value)


NEVER = Stamped(0, 0, b"")


@dataclass(slots=True)
class Entry:
    """The latest record of each kind for one key."""

    event: Stamped = NEVER
    mark: Stamped = NEVER
    skip: Stamped = NEVER
    retraction: Stamped = NEVER
    failures: dict[str, Stamped] | None = None

    @property
    def doubts(self) -> dict[str, Stamped]:
        """By the run that failed. An event or a mark ends those before it."""
        latest = max(self.event, self.mark)
        return {run_id: each for run_id, each in sorted((self.failures or {}).items()) if each > latest}

    @property
    def data(self) -> Standing | None:
        """Its standing but for doubts. None if there never was anything, which a retraction does not change."""
        if max(self.event, self.mark) > self.retraction:
            return "present"
        if self.skip > self.retraction:
            return "skipped"
        return None if max(self.event, self.mark, self.skip) is NEVER else "retracted"

    @property
    def standing(self) -> Standing | None:
        return "in_doubt" if self.failures and self.doubts else self.data


Entries = dict[str, Entry]
"""Of one asset, by key. Its events that had none are under the empty key."""
ReadEntries = Callable[[Collection[str]], Mapping[str, Entries]]
"""Reads the ledger for these assets, which go by their canonical names."""


class Fold:
    """Give it the ledger's records in their order. It passes over those of other assets without decoding them."""

    def __init__(self, assets: Mapping[str, Mapping[str, int]]) -> None:
        """Each asset comes with its former names."""
        self.entries: dict[str, Entries] = {asset: {} for asset in assets}
        self._order = 0
        self._wanted: dict[bytes, list[tuple[str, str, int]]] = {}
        for asset, former_names in assets.items():
            for name, until in {**former_names, asset: _FOR_EVER}.items():
                for word in _WORDS:
                    self._wanted.setdefault(f"{word}/{name}".encode(), []).append((word, asset, until))

    def take(self, records: Iterable[LedgerRecord]) -> None:
        for key, value in records:
            for word, asset, until in self._wanted.get(key.partition(b"\0")[0], ()):
                self._take(word, asset, until, key.decode(), value)

    def _wants(self, asset: str, key: str, size: int) -> bool:
        return True

    def _take(self, word: str, asset: str, until: int, whole_key: str, value: bytes | None) -> None:
        entries, (_, key, suffix) = self.entries[asset], whole_key.split("\0")
        if value is None:  # Only a doubt is ever deleted.
            if key in entries and (failures := entries[key].failures):
                failures.pop(suffix, None)
            return
        if not self._wants(asset, key, len(value)):
            return
        self._order += 1
        record = keys.decode(whole_key, value)
        stamped = Stamped(record["arrived_at" if word == keys.EVENT else "at"], self._order, value)
        if stamped.at > until:
            return
        entry = entries.get(key) or entries.setdefault(key, Entry())
        if word == keys.DOUBT:
            entry.failures = {**(entry.failures or {}), suffix: stamped}
        elif stamped > getattr(entry, word):
            setattr(entry, word, stamped)
