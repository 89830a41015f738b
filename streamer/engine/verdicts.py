"""Which events a trigger has lately ignored, and why. It stores nothing of those that count."""

from __future__ import annotations

from collections import defaultdict
from hashlib import blake2b

from streamer.definitions.plan import Operand
from streamer.messages.records import AnyEvent

KEPT = 100
REASONS = (
    "duplicate",
    "filtered",
    "unchanged",
    "already_fired",
    "no_key",
    "before_first",
    "outside_window",
    "rejected",
)
"""A verdict is stored as its reason's place here, in one byte, and then the event's digest."""
_SIZE = 8
_CODES = {reason: bytes([place]) for place, reason in enumerate(REASONS)}


def event_digest(operand: Operand, own_asset: str, event: AnyEvent) -> bytes:
    """The time of arrival tells an event from an earlier one with its id."""
    key = None if operand.key_from else event["partition_key"]
    text = f"{operand.name}\0{own_asset}\0{event['id']}\0{key or ''}\0{event['arrived_at']}\0{event['extra']}"
    return blake2b(text.encode(errors="replace"), digest_size=_SIZE - 1).digest()


def with_verdict(earlier: bytes | None, reason: str, digest: bytes) -> bytes:
    return (earlier or b"")[(1 - KEPT) * _SIZE :] + _CODES[reason] + digest


def with_last_of(earlier: bytes | None, later: bytes) -> bytes:
    return (earlier or b"")[(1 - KEPT) * _SIZE :] + later[-_SIZE:]


def reasons_by_digest(packed: bytes) -> dict[bytes, list[str]]:
    """Oldest first. A digest has several if equal events came within one millisecond."""
    found = defaultdict[bytes, list[str]](list)
    for start in range(0, len(packed), _SIZE):
        found[packed[start + 1 : start + _SIZE]].append(REASONS[packed[start]])
    return dict(found)
