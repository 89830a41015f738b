"""What the integrations share: their result, and ids that make publishing twice harmless."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field

from streamer.messages.event import FIELDS, Event, record_from_fields

KEY_DELIMITER = "|"  # The `product` mapper splits keys at this by default.


@dataclass(frozen=True, slots=True)
class Findings:
    """The events to publish, and notes for people on what was left out or looks wrong."""

    events: list[Event] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def stable_id(*parts: str | int | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def checked(event: Event) -> Event:
    """Raises InputError if the event could not be published."""
    record_from_fields({name: getattr(event, name) for name in FIELDS})
    return event
