"""When each asset was last updated, and its latest events."""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from streamer import limits
from streamer.messages import keys, signals

RECENT_EVENTS = 20
UNDECLARED_ASSETS = 10_000
_RECENT_BYTES = 96 * limits.KIB
_ROUND_BYTES = 8 * limits.KIB * limits.KIB


@dataclass(slots=True)
class _Asset:
    count: int = 0
    updated_at: int = 0
    recent: deque[bytes] = field(default_factory=lambda: deque(maxlen=RECENT_EVENTS))


class Activity:
    def __init__(self) -> None:
        self._assets: dict[str, _Asset] = {}
        self._changed: set[str] = set()

    def note(self, name: str, encoded_event: bytes, at: int) -> None:
        asset = self._assets.get(name)
        if asset is None:
            asset = self._assets[name] = _Asset()
        asset.count += 1
        asset.updated_at = at
        asset.recent.append(encoded_event)
        self._changed.add(name)

    def updated_at(self, name: str) -> int | None:
        return self._assets[name].updated_at if name in self._assets else None

    def load(self, key: str, value: bytes) -> None:
        record = keys.decode(key, value)
        asset = self._assets[key.partition("/")[2]] = _Asset(record["count"], record["updated_at"])
        asset.recent.extend(map(signals.encode_event, record["recent"]))

    def take_changes(self, declared: Container[str], declared_count: int) -> Iterator[tuple[str, bytes | None]]:
        # A producer that makes up a name for every event must not fill the memory.
        if len(self._assets) > declared_count + UNDECLARED_ASSETS:
            undeclared = sorted(
                (asset.updated_at, name) for name, asset in self._assets.items() if name not in declared
            )
            for _, name in undeclared[: -(UNDECLARED_ASSETS * 9 // 10)]:
                del self._assets[name]
                self._changed.add(name)
        room = _ROUND_BYTES  # The rest wait for the next round, so that no transaction outlasts its time-out.
        while self._changed and room > 0:
            name = self._changed.pop()
            value = _encode(self._assets[name]) if name in self._assets else None
            room -= len(value or b"")
            yield f"{keys.ACTIVITY}/{name}", value


def _encode(asset: _Asset) -> bytes:
    while len(asset.recent) > 1 and sum(map(len, asset.recent)) > _RECENT_BYTES:
        asset.recent.popleft()
    return signals.encode_activity(asset.count, asset.updated_at, asset.recent)
