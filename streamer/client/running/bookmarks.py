"""What a group keeps with each committed offset."""

from __future__ import annotations

import json
from dataclasses import dataclass, field


@dataclass
class Bookmark:
    """`founded` is the append time of the last status before the group began. A run that any group had finished by
    then is skipped; after that, only this group's own statuses count, so two groups each get every run.

    `running` maps offsets to the members working on them, so that a partition's next owner does not start them again.
    """

    selection: str
    reports: bool
    founded: int = 0
    running: dict[int, str] = field(default_factory=dict)

    def to_text(self) -> str:
        by_member: dict[str, list[int]] = {}
        for offset, member in sorted(self.running.items()):
            by_member.setdefault(member, []).append(offset)
        return json.dumps({**vars(self), "running": by_member}, separators=(",", ":"))


def read_bookmark(text: str | None) -> Bookmark | None:
    """None if something else made the commit, as Kafka's tool for resetting offsets does."""
    try:
        stored = json.loads(text or "")
        running = {int(offset): member for member, offsets in stored["running"].items() for offset in offsets}
        return Bookmark(stored["selection"], stored["reports"], int(stored["founded"]), running)
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
