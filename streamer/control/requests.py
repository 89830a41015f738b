"""One request for a change: who asks and why, its commands, and what became of each."""

from __future__ import annotations

import getpass
import socket
import uuid
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from streamer import limits
from streamer.control.answers import Outcome, outcome
from streamer.control.commands import send_commands
from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader
from streamer.messages.control import NO_TRIGGER, new_command
from streamer.messages.fields import check_text
from streamer.messages.records import CommandRecord, Receipt


def whoami() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = "unknown"
    return f"{user}@{socket.gethostname()}"


def distinct(texts: Iterable[str], what: str) -> list[str]:
    listed = [texts] if isinstance(texts, str) else list(texts)
    for text in listed:
        check_text(text, what, limits.KEY_LENGTH)
    return list(dict.fromkeys(listed))


def named(name: str, key: str | None) -> str:
    return f"{name} [{key}]" if key else name


@dataclass
class ChangeRequest:
    """Every command is checked as it is added, so a mistake in any sends none."""

    connection: Connection
    by: str
    wait: float
    on_progress: Callable[[int, int], None]
    reason: str | None
    dry_run: bool
    id: str | None
    _planned: list[tuple[CommandRecord, Outcome]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.reason is not None:
            check_text(self.reason, "the reason", limits.REASON_LENGTH)
        if self.id is not None:
            check_text(self.id, "request_id", limits.KEY_LENGTH)

    def command(self, action: str, trigger: str, subject: object = None, **arguments: Any) -> CommandRecord:
        """Its id follows from the request's, so a request that is sent again is carried out once.

        `subject` tells it from the request's other commands, where its trigger and partition key do not.
        """
        identity = repr((self.id or uuid.uuid4(), action, trigger, subject or arguments.get("partition_key")))
        id = blake2b(identity.encode(), digest_size=8).hexdigest()
        return new_command(action, trigger, id=id, by=self.by, reason=self.reason, **arguments)

    def add(self, command: CommandRecord, would: str, **details: str | None) -> None:
        details = {"partition_key": command["partition_key"], "asset": command["asset"], **details}
        trigger = None if command["trigger"] == NO_TRIGGER else command["trigger"]
        self._planned.append((command, outcome(command["action"], trigger, "planned", would, **details)))

    def send(self, total: int | None = None) -> list[Outcome]:
        """One for each command, in their order. `total` is how many partitions a backfill has."""
        if self.dry_run:
            return [planned for _, planned in self._planned]
        commands = [command for command, _ in self._planned]
        repeats = self._forgotten_repeats(commands)
        commands = [command for command in commands if command["id"] not in repeats]
        steps = len(commands) if len(commands) > 1 else total or 0

        def show(done: int) -> None:
            if steps:
                self.on_progress(min(done, steps), steps)

        receipts = send_commands(self.connection, commands, self.wait, show)
        for id in repeats:
            receipts[id] = {"id": id, "done": True, "message": "This command was sent before.", "run_id": None}
        return [self._answered(command, planned, receipts.get(command["id"])) for command, planned in self._planned]

    def _forgotten_repeats(self, commands: Sequence[CommandRecord]) -> set[str]:
        """Workers know only their latest commands again, so for a longer request the control topic has to tell."""
        if self.id is None or len(commands) <= limits.REMEMBERED_COMMANDS:
            return set()
        ids, actions, sent = {each["id"] for each in commands}, {each["action"].encode() for each in commands}, set()
        with Reader(self.connection) as reader:
            reader.add_topics(self.connection.names.control)
            for message in reader.catch_up():
                if any(map((message.value() or b"").__contains__, actions)):  # Most are statuses.
                    with suppress(InputError):
                        record = self.connection.wire.read_control(message.value(), message)
                        if "action" in record and record["id"] in ids:
                            sent.add(record["id"])
        return sent

    def _answered(self, command: CommandRecord, planned: Outcome, receipt: Receipt | None) -> Outcome:
        action, name, answer = command["action"], command["trigger"], planned | {"request_id": command["id"]}
        if receipt:
            status = "done" if receipt["done"] else "refused"
            return answer | {"status": status, "message": receipt["message"], "run_id": receipt["run_id"]}
        why = f"No worker answered in {self.wait:g} s."
        if action == "fire":
            why = f"No worker answered in {self.wait:g} s, or it waits for a slot of a pool."
        elif action == "backfill":
            why = f"No worker is running, or the trigger holds it back; `streamer explain {name}` says which."
            why += f" Its id is {command['id']}."
        subject = named(planned["trigger"] or planned["asset"] or "", planned["partition_key"])
        what = f"The {'mark' if action == 'done' else action.replace('_', '-')} of {subject}"
        return answer | {
            "status": "queued",
            "message": f"{what} is queued, and will be carried out: do not send it again. {why}",
        }
