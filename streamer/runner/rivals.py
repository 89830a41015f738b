"""Warning of another group that reports for one of this runner's triggers."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from streamer.messages.groups import share_of
from streamer.messages.leases import Heartbeat
from streamer.query.runners import rivalry
from streamer.query.selection import log
from streamer.runner.subscription import Subscription


class Rivals:
    """It warns once of each group and trigger."""

    def __init__(self) -> None:
        self._known: set[tuple[str, str]] = set()

    def look_among(
        self, others: Iterable[Heartbeat], subscriptions: Iterable[Subscription], applied: Collection[str]
    ) -> None:
        """A runner that names no trigger has all the `applied` ones."""
        groups: dict[str, set[str]] = {}
        for offer in (offer for other in others for offer in other["offers"] if offer["reports"]):
            for trigger in offer["triggers"] or applied:
                groups.setdefault(trigger, set()).add(offer["group"])
        for subscription in subscriptions:
            for trigger in groups.keys() & (subscription.selection.triggers or applied):
                for group in groups[trigger]:
                    self.note(subscription, trigger, group)

    def note(self, subscription: Subscription, trigger: str, group: str) -> None:
        if (group, trigger) not in self._known and share_of(group, trigger) != share_of(subscription.group, trigger):
            self._known.add((group, trigger))
            log.warning("WARNING: %s", rivalry(trigger, [subscription.group, group]))
