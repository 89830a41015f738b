"""The plan of a change, which is either previewed or carried out.

A planner reads the state, checks what was asked, and returns a `ChangePlan`. It writes nothing, and does not know
whether the plan will be carried out. The plan holds the very records that will be sent, so carrying it out later does
no more than its preview showed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from streamer.control.answers import Affected, Downstream, Outcome, OutcomeStatus, Repair, outcome
from streamer.control.commands import send_commands, sent_before
from streamer.control.requests import ChangeRequest
from streamer.messages.control import NO_TRIGGER
from streamer.messages.records import CommandRecord, Receipt
from streamer.wording import named

_NOUNS = {"done": "mark", "complete": "completeness", "cancel_rerun": "cancellation of the rerun"}


@dataclass
class Step:
    """One outcome of a change, and the commands that bring it about. With no commands, the outcome is certain.

    Commands are sent even if a refusal is expected, because the worker may know of later events than the planner.
    """

    expected: Outcome
    commands: list[CommandRecord] = field(default_factory=list)

    def outcome(self, receipts: Mapping[str, Receipt], waited: float) -> Outcome:
        if not self.commands:
            return self.expected
        last = self.commands[-1]  # Commands are carried out in order, so the step is queued until its last is answered.
        known = self.expected | {"request_id": last["id"]}
        if last["id"] not in receipts:
            return known | {"status": "queued", "message": self._why_queued(last, waited)}
        receipt = self.summary([receipts[each["id"]] for each in self.commands if each["id"] in receipts])
        status: OutcomeStatus = "done" if receipt["done"] else "refused"
        return known | {"status": status, "message": receipt["message"], "run_id": receipt["run_id"]}

    def summary(self, receipts: Sequence[Receipt]) -> Receipt:
        """One receipt that speaks for all of the step's commands."""
        return receipts[-1]

    def _why_queued(self, command: CommandRecord, waited: float) -> str:
        action = command["action"]
        why = f"No worker answered in {waited:g} s."
        if action == "fire":
            why = f"No worker answered in {waited:g} s, or it waits for a slot of a pool."
        elif action == "backfill":
            why += f" Its id is {command['id']}."
        trigger = self.expected["trigger"]
        subject = named(trigger, self.expected["partition_key"]) if trigger else command["asset"]
        what = f"The {_NOUNS.get(action) or action.replace('_', '-')} of {subject}"
        return f"{what} is queued, and will be carried out: do not send it again. {why}"


def planned(command: CommandRecord, would: str, **details: str | None) -> Outcome:
    """What is expected of a command that nothing is known to stand against."""
    details = {"partition_key": command["partition_key"], "asset": command["asset"], **details}
    trigger = None if command["trigger"] == NO_TRIGGER else command["trigger"]
    return outcome(command["action"], trigger, "planned", would, **details)


def step_of(command: CommandRecord, would: str, **details: str | None) -> Step:
    return Step(planned(command, would, **details), [command])


@dataclass
class ChangePlan:
    """A change that is made by sending commands. Those that are made otherwise override `_send`."""

    request: ChangeRequest
    steps: list[Step]
    warnings: Sequence[str | None] = ()
    downstream: Sequence[Downstream] = ()
    partitions: Callable[[], Iterable[Affected]] = field(default=tuple, compare=False)
    """Lists the partitions that it concerns. There may be a million, so only a preview asks for them."""
    staleness: Sequence[str | None] = field(default=(), compare=False)
    """Warnings of how old the state is that it was planned from. They change by the second."""
    follows: bool = False
    """It waits until a backfill has fired its last run."""
    not_sent_before: int = field(default=0, compare=False)
    """If the request is a repeat, its first sending was after this time, so older commands need not be read."""

    def preview(self) -> Repair:
        return self._answer([step.expected for step in self.steps], self.partitions())

    def promise(self, preview: Repair) -> object:
        """What its preview says that it will do, as JSON data. Two plans with equal promises are the same change."""
        return preview | {"warnings": list(filter(None, self.warnings))}

    def carry_out(self) -> Repair:
        return self._answer(self._send(), ())

    def _send(self) -> list[Outcome]:
        request, commands = self.request, [command for step in self.steps for command in step.commands]
        repeats = sent_before(request.connection, commands, self.not_sent_before) if request.id else {}
        unsent = [command for command in commands if command["id"] not in repeats]
        # Several commands are counted as they are answered, and a lone backfill by its partitions.
        total = (
            len(unsent) if len(unsent) > 1 else sum(each["total"] for each in unsent if each["action"] == "backfill")
        )

        def show(done: int) -> None:
            if total:
                request.on_progress(min(done, total), total)

        receipts = repeats | send_commands(request.connection, unsent, request.wait, show, self.follows)
        return [step.outcome(receipts, request.wait) for step in self.steps]

    def _answer(self, outcomes: list[Outcome], affected: Iterable[Affected]) -> Repair:
        return {
            "ok": all(each["status"] != "refused" for each in outcomes),
            "outcomes": outcomes,
            "affected": list(affected),
            "downstream": list(self.downstream),
            "warnings": list(filter(None, [*self.staleness, *self.warnings])),
        }
