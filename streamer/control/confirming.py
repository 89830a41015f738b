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

_TOKEN = re.compile(r"(?P<promise>\w{32})-(?P<outline>\w{32})-(?P<command>[0-9a-f]*)-(?P<made_at>[0-9]{1,16})")
"""The digests of the plan's promise and of its outline, the id of its last command, and when it was made."""
_CLOCK_MARGIN = 60 * times.SECOND


@dataclass
class Confirmation:
    """For one request. Its preview and its confirmation must have the same request id."""

    previewed: str = ""
    """The token that came back."""
    accepts_events: bool = False
    """The person has agreed that it also covers events that came after the preview. Nothing else may differ."""
    token: str | None = None
    """It is set when the answer is a preview: for a dry run, or because the change is no longer the same."""

    def answer(self, plan: ChangePlan, dry_run: bool) -> Repair:
        now, preview = times.now(), plan.preview()
        promise, outline = _digest(plan.promise(preview)), _digest(_outline(plan, preview))
        for step in plan.steps:
            if step.expected["status"] == "refused":  # A worker might take it after all, which was not promised.
                step.commands = []
        if not dry_run and (shown := _TOKEN.fullmatch(self.previewed)):
            plan.not_sent_before = max(0, int(shown["made_at"]) - _CLOCK_MARGIN)
            if shown["promise"] == promise:
                return plan.carry_out()
            if shown["command"] and (repeat := _as_repeat(plan, shown["command"])):
                return repeat
            is_done = preview["outcomes"] and all(each["status"] == "done" for each in preview["outcomes"])
            if is_done or (self.accepts_events and shown["outline"] == outline):
                return plan.carry_out()
        last = next((step.commands[-1]["id"] for step in reversed(plan.steps) if step.commands), "")
        self.token = f"{promise}-{outline}-{last}-{now}"
        return preview


def _digest(data: object) -> str:
    return blake2b(json.dumps(data, sort_keys=True).encode(), digest_size=16).hexdigest()


def _outline(plan: ChangePlan, preview: Repair) -> object:
    """What more events leave as it is: whom the change concerns, and its warnings, which list what people queued."""
    concerned = [(each["action"], each["trigger"], each["asset"], each["status"]) for each in preview["outcomes"]]
    return concerned, list(filter(None, plan.warnings))


def _as_repeat(plan: ChangePlan, command_id: str) -> Repair | None:
    """After a second click or a reload, it is the first that has changed the preview."""
    for _, command in commands_since(plan.request.connection, plan.not_sent_before, [command_id]):
        if command["id"] == command_id:
            trigger = None if command["asset"] else command["trigger"]
            message = "This was confirmed before, and it is carried out only once."
            done = outcome(command["action"], trigger, "done", message, asset=command["asset"])
            outcomes = [done | {"request_id": command_id}]
            return {"ok": True, "outcomes": outcomes, "affected": [], "downstream": [], "warnings": []}
    return None
