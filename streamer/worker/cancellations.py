"""Reading ahead in the control topic while the router is behind, so that a cancellation overtakes what it cancels.

In their own order, a backfill would fire its runs long before its shard came to the cancellation.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from streamer import times
from streamer.engine.router import Router
from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.names import Partition
from streamer.kafka.reading import Reader
from streamer.messages.formats import RUN
from streamer.messages.records import CommandRecord, RunStatusRecord
from streamer.worker.inputs import Inputs

_BEHIND = 2 * times.SECOND  # The clock of an idle router moves once a second.
_WORDS = (b"cancel_", b"clear", b"resume")  # Most records are statuses, which need not be decoded.

_Aim = tuple[str, str | None]
"""A kind of request and which one, or "all" and a trigger."""


class Cancellations:
    """It stores nothing: a router that starts reads ahead again."""

    def __init__(self, connection: Connection, router: Router, inputs: Inputs) -> None:
        self._connection, self._router, self._inputs = connection, router, inputs
        self._read_to: dict[Partition, int] | None = None
        self._coming: dict[_Aim, dict[str, CommandRecord]] = {}
        self._by_name: dict[str, CommandRecord] = {}
        """Those for all of a trigger's requests wait for unread definitions, which may give its name to another."""

    def look_ahead(self) -> None:
        """Before a round. Requests that triggers have queued already are cancelled at once."""
        if self._read_to is None or self._router.clock < times.now() - _BEHIND:
            for command in self._unread():
                if (aim := _aim_of(command)) and aim[0] == "all":
                    self._by_name[command["id"]] = command
                elif aim:
                    self._expect(aim, command)
        if self._by_name and self._has_all_definitions():
            for command in self._by_name.values():
                self._expect(("all", command["trigger"]), command)
            self._by_name.clear()

    def precede(self, record: CommandRecord | RunStatusRecord) -> None:
        """Before the router is given this record."""
        if not (self._coming or self._by_name) or "action" not in record:
            return
        self._by_name.pop(record["id"], None)
        if (aim := _aim_of(record)) in self._coming:
            self._coming[aim].pop(record["id"], None)
            if not self._coming[aim]:
                del self._coming[aim]
        for each in _aims_at(record):
            for cancellation in self._coming.get(each, {}).values():
                self._withdraw(cancellation, record)

    def _expect(self, aim: _Aim, cancellation: CommandRecord) -> None:
        self._coming.setdefault(aim, {})[cancellation["id"]] = cancellation
        self._withdraw(cancellation)

    def _has_all_definitions(self) -> bool:
        partition = self._connection.names.definitions, 0
        return self._inputs.positions()[partition] >= self._inputs.written.ends([partition])[partition]

    def _withdraw(self, cancellation: CommandRecord, request: CommandRecord | None = None) -> None:
        target = cancellation["target"] if cancellation["action"].startswith("cancel_") else None
        instruction = {**cancellation, "action": "withdraw", "target": target, "operands": []}
        if request:
            instruction |= {"trigger": request["trigger"], "operands": [request["id"]]}
        self._router.control(cast(CommandRecord, instruction), self._router.clock)

    def _unread(self) -> Iterator[CommandRecord]:
        control, read_to = self._connection.names.control, self._read_to or {}
        starts = {
            each: max(at, read_to.get(each, 0)) for each, at in self._inputs.positions().items() if each[0] == control
        }
        self._read_to = ends = self._inputs.written.ends(starts)
        if starts == ends:
            return
        # No cancellation is in a transaction, and a dead worker's open one must not hide any.
        with Reader(self._connection, wait_ms=10, lean=True, isolation="read_uncommitted") as reader:
            for message in reader.between(starts, ends):
                if any(map((message.value() or b"").__contains__, _WORDS)):
                    with suppress(InputError):  # The router dead-letters it.
                        if "action" in (record := self._connection.wire.read_control(message.value(), message)):
                            yield record


def _aim_of(command: CommandRecord) -> _Aim | None:
    """What it cancels, if anything."""
    action = command["action"]
    if action in ("cancel_backfill", "cancel_rerun"):
        return (action.removeprefix("cancel_"), command["target"]) if command["target"] else None
    if (action == "clear" and command["partition_key"] is None) or (action == "resume" and command["drop"]):
        return "all", command["trigger"]
    return None


def _aims_at(command: CommandRecord) -> Iterator[_Aim]:
    action = command["action"]
    if action == "backfill":
        yield action, command["id"]
    elif action == "rerun":
        yield action, RUN.decode(command["run"] or b"")["run_id"]
    if action in ("backfill", "rerun", "fire"):
        yield "all", command["trigger"]
