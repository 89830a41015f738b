"""Folding one range of each asset's keys, so that the router's memory does not grow with the ledger."""

from __future__ import annotations

from collections.abc import Mapping

from streamer import limits
from streamer.engine.ledger.entries import Entry, Fold

_ENTRY_BYTES = 350  # What Python needs for a key, beside its records.


def _size(entry: Entry) -> int:
    return _ENTRY_BYTES + len(entry.event.value) + len(entry.mark.value) + len(entry.skip.value)


class RangeFold(Fold):
    """It has the lowest keys beyond each asset's `after`, and as many of them as fit in `limits.FOLD_BYTES`."""

    def __init__(self, assets: Mapping[str, Mapping[str, int]], after: Mapping[str, str | None]) -> None:
        super().__init__(assets)
        self.last: dict[str, str] = {}
        """The highest key of each asset whose further keys were left out."""
        self._after = after
        self._bytes = 0
        self._sorted: dict[str, list[str]] = {}

    def reaches(self, asset: str, after: str | None) -> bool:
        """Whether it has the keys that come next after this one."""
        if asset not in self.entries:
            return False
        start = self._after[asset]
        has_begun = start is None or (after is not None and start <= after)
        return has_begun and (after is None or asset not in self.last or after < self.last[asset])

    def keys_of(self, asset: str, is_fresh: bool) -> list[str]:
        """In order. A key that is new since a trigger first asked has reached it already, so it may be left out."""
        entries = self.entries[asset]
        if asset not in self._sorted or (is_fresh and len(self._sorted[asset]) != len(entries)):
            self._sorted[asset] = sorted(entries)
        return self._sorted[asset]

    def _wants(self, asset: str, key: str, size: int) -> bool:
        if self._bytes > limits.FOLD_BYTES:
            self._trim()
        start = self._after[asset]
        if (start is not None and key <= start) or key > self.last.get(asset, key):
            return False
        self._bytes += size + (0 if key in self.entries[asset] else _ENTRY_BYTES)
        return True

    def _trim(self) -> None:
        """Halve the largest assets until a quarter of the room is free. Records that were replaced count no more."""
        sizes = {asset: sum(map(_size, entries.values())) for asset, entries in self.entries.items()}
        while sum(sizes.values()) > 0.75 * limits.FOLD_BYTES:
            # Two keys always stay, since the empty key cannot be a cursor.
            asset = max((each for each in sizes if len(self.entries[each]) > 2), key=sizes.__getitem__, default=None)
            if asset is None:
                break
            entries, in_order = self.entries[asset], sorted(self.entries[asset])
            kept = (len(in_order) + 1) // 2
            sizes[asset] -= sum(_size(entries.pop(key)) for key in in_order[kept:])
            self.last[asset] = in_order[kept - 1]
            self._sorted.pop(asset, None)
        self._bytes = sum(sizes.values())
