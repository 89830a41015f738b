"""Which actions a page offers. It asks the rule that would refuse their previews."""

from __future__ import annotations

from collections.abc import Iterable

from fastapi import Request

from streamer.control.answers import outcome
from streamer.control.ownership import check_ownership
from streamer.errors import Forbidden
from streamer.web.data.mirror import Mirror
from streamer.web.oidc.roles import Person


class Offers:
    """For one page. Somebody who has not signed in is offered all that signing in could allow."""

    def __init__(self, request: Request) -> None:
        person: Person | None = request.state.person
        self._mirror: Mirror = request.app.state.mirror
        self._projects = person.projects if person else None
        self.has_any: bool = person.is_operator if person else request.state.access.can_be_steered

    def has(self, action: str, trigger: str | None = None, asset: str | None = None) -> bool:
        """An action on a run or a backfill goes by its trigger."""
        if not self.has_any or self._projects is None:
            return self.has_any
        if (state := self._mirror.state.latest) is None:
            return False
        with state.held() as now:
            catalogue, triggers = now.view.catalogue, [trigger]
            if action == "rerun-failed" and trigger is None:
                triggers = [row["name"] for row in now.triggers.rows() if row["failing"]]
            steps = (outcome(action, each, "planned", "", asset=asset) for each in triggers)
            try:
                check_ownership(catalogue, steps, self._projects)
            except Forbidden:
                return False
        return True

    def has_any_on(self, triggers: Iterable[str]) -> bool:
        return any(self.has("clear", trigger) for trigger in triggers)
