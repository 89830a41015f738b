"""One request for a change: who asks for it, and why."""

from __future__ import annotations

import getpass
import socket
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from streamer import limits
from streamer.kafka.connection import Connection
from streamer.messages.control import new_command
from streamer.messages.fields import check_text
from streamer.messages.records import CommandRecord
from streamer.query.index.activity import SHOWN_ITEMS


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


@dataclass(frozen=True)
class ChangeRequest:
    connection: Connection
    by: str
    reason: str | None = None
    id: str | None = None
    wait: float = 10
    on_progress: Callable[[int, int], None] = lambda done, total: None
    is_verified: bool = False
    """Whether an identity provider vouched for `by`."""
    projects: frozenset[str] | None = None
    """The only ones that it may change. None stands for all."""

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
        return new_command(
            action, trigger, id=id, by=self.by, verified=self.is_verified, reason=self.reason, **arguments
        )

    def deed(self, action: str, trigger: str, items: Sequence[str]) -> CommandRecord:
        """The record of who did something that needs no command."""
        return self.command(action, trigger, items[0], operands=items[:SHOWN_ITEMS], total=len(items))
