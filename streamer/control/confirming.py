"""Carrying a change out only if it is still the one that was previewed.

A preview has a token, which whoever confirms sends back. The change is then planned again, so the token is all that
has to last, and any server can take it.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from hashlib import blake2b

from streamer import times
from streamer.control.answers import Repair, outcome
from streamer.control.plans import ChangePlan
from streamer.query.unanswered import commands_since

_TOKEN = re.compile(r"([0-9a-f]{32})-([0-9a-f]*)-([0-9]{1,16})")
"""The digest of the plan's promise, the id of its last command, and when it was made."""
_CLOCK_MARGIN = 60 * times.SECOND


@dataclass
class Confirmation:
    """For one request. Its preview and its confirmation must have the same request id."""

    previewed: str = ""
    """The token that came back."""
    accepts_changes: bool = False
    token: str | None = None
    """It is set when the answer is a preview: for a dry run, or because the change is no longer the same."""

    def answer(self, plan: ChangePlan, dry_run: bool) -> Repair:
        now, preview = times.now(), plan.preview()
        digest = blake2b(json.dumps(plan.promise(preview), sort_keys=True).encode(), digest_size=16).hexdigest()
        for step in plan.steps:
            if step.expected["status"] == "refused":  # A worker might take it after all, which was not promised.
                step.commands = []
        if not dry_run and (shown := _TOKEN.fullmatch(self.previewed)):
            if shown[1] == digest:
                return plan.carry_out()
            if shown[2] and (repeat := _as_repeat(plan, shown[2], int(shown[3]))):
                return repeat
            is_done = preview["outcomes"] and all(each["status"] == "done" for each in preview["outcomes"])
            if is_done or self.accepts_changes:
                return plan.carry_out()
        last = next((step.commands[-1]["id"] for step in reversed(plan.steps) if step.commands), "")
        self.token = f"{digest}-{last}-{now}"
        return preview


def _as_repeat(plan: ChangePlan, command_id: str, previewed_at: int) -> Repair | None:
    """After a second click or a reload, it is the first that has changed the preview."""
    since = max(0, previewed_at - _CLOCK_MARGIN)
    for _, command in commands_since(plan.request.connection, since, [command_id]):
        if command["id"] == command_id:
            trigger = None if command["asset"] else command["trigger"]
            message = "This was confirmed before, and it is carried out only once."
            done = outcome(command["action"], trigger, "done", message, asset=command["asset"])
            outcomes = [done | {"request_id": command_id}]
            return {"ok": True, "outcomes": outcomes, "affected": [], "downstream": [], "warnings": []}
    return None
