"""The latest keys that were taken back from a trigger, so that no rerun uses them, whichever partition had them."""

from __future__ import annotations

from struct import Struct

from streamer.engine.trigger import TriggerState

_ENTRY = Struct("<qq")
_KEPT_BYTES = 256 * _ENTRY.size  # They share the trigger's status. Each partition also remembers its own.


def note_retracted(trigger: TriggerState, digest: int) -> None:
    trigger.retractions = ((trigger.retractions or b"") + _ENTRY.pack(digest, trigger.context.now))[-_KEPT_BYTES:]
    trigger.changed()


def retracted_at(trigger: TriggerState, digest: int) -> int:
    """0 if it is not among them."""
    packed = trigger.retractions or b""
    start = packed.rfind(digest.to_bytes(8, "little"))
    return _ENTRY.unpack_from(packed, start)[1] if start >= 0 and start % _ENTRY.size == 0 else 0
