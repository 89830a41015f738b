"""Sending commands to triggers, and waiting for the workers' receipts."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import groupby
from operator import itemgetter

from streamer import limits, times
from streamer.engine.catalogue import shard_of
from streamer.kafka.applied import read_catalogue, text_key
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader
from streamer.kafka.shards import count_shards
from streamer.messages import keys
from streamer.messages.formats import COMMAND
from streamer.messages.records import CommandRecord, Receipt
from streamer.messages.stored import TriggerStatus
from streamer.publish.sending import Sender
from streamer.query.unanswered import commands_since
from streamer.query.view import STALE_AFTER
from streamer.wording import counted


def send_commands(
    connection: Connection,
    commands: Sequence[CommandRecord],
    patience: float,
    on_progress: Callable[[int], None] = lambda done: None,
    follow: bool = False,
) -> dict[str, Receipt]:
    """The receipts that came, by id, before `patience` seconds passed without progress.

    A backfill is answered once its trigger has taken it. To `follow` is to wait until its last run has fired, for as
    long as a worker is alive. `on_progress` is told how many commands are answered. With only one, it is told how many
    partitions a backfill has fired, or how many events a clear has discarded.
    """
    names, receipts, ids = connection.names, dict[str, Receipt](), {command["id"] for command in commands}
    if not commands:
        return receipts
    # A trigger's state, and so its receipts, stay under its id when it is renamed.
    stored_as = set(map(read_catalogue(connection).id_of, {command["trigger"] for command in commands}))
    status_key = f"{keys.STATUS}/{min(stored_as)}"
    backfills = {command["id"]: command for command in commands if command["action"] == "backfill"}
    with Reader(connection) as reader, closing(Sender(connection)) as sender:
        shards = count_shards(reader.offsets, names)
        reader.add(reader.offsets.ends({(names.conditions, shard_of(each, shards)) for each in stored_as}))
        for trigger, some in groupby(commands, itemgetter("trigger")):
            sender.send(names.control, COMMAND, list(some), trigger)
        progress, deadline, is_following = None, time.monotonic() + patience, False
        while len(receipts) < len(ids) and time.monotonic() < deadline:
            for message in reader.poll(0.1):
                latest: tuple[int, object] | None = None
                key, value = text_key(message), message.value()
                if value is None:
                    continue
                if key == keys.RECEIPT and (receipt := keys.RECEIPT.decode(value))["id"] in ids:
                    receipts.setdefault(receipt["id"], receipt)
                    latest = None if len(ids) == 1 else (len(receipts), None)
                elif key == status_key and (backfills or len(ids) == 1):
                    status = keys.STATUS.decode(value, key)
                    taken = [backfills[each["id"]] for each in status["backfills"] if each["id"] in backfills]
                    if taken and not follow:
                        receipts = {each["id"]: _started(each) for each in taken} | receipts
                    elif len(ids) == 1:
                        latest = _progress(status, commands[0]["id"])
                    is_following = is_following or bool(taken and follow)
                if latest and latest != progress:
                    progress, deadline = latest, time.monotonic() + patience
                    on_progress(latest[0])
                if is_following:  # Any record shows that a worker is alive.
                    deadline = time.monotonic() + max(patience, STALE_AFTER / times.SECOND)
    return receipts


def sent_before(connection: Connection, commands: Sequence[CommandRecord], since: int) -> dict[str, Receipt]:
    """Receipts for those that are repeats, if there are too many for the workers to remember them all."""
    if len(commands) <= limits.REMEMBERED_COMMANDS:
        return {}
    ids, actions = {each["id"] for each in commands}, {each["action"] for each in commands}
    sent = {command["id"] for _, command in commands_since(connection, since, actions) if command["id"] in ids}
    return {id: {"id": id, "done": True, "message": "This command was sent before.", "run_id": None} for id in sent}


def _started(backfill: CommandRecord) -> Receipt:
    how_many = counted(backfill["total"], "tick" if backfill["selects"] == "tick" else "partition")
    message = f"Started the backfill {backfill['id']} of {backfill['trigger']}, for {how_many}."
    return {"id": backfill["id"], "done": True, "message": message, "run_id": None}


def _progress(status: TriggerStatus, command_id: str) -> tuple[int, object] | None:
    """How much is done, and a cursor that also moves while a clear finds nothing to discard."""
    for backfill in status["backfills"]:
        if backfill["id"] == command_id:
            return backfill["done"], None
    sweep = status["sweep"]
    return (sweep["count"], sweep["after"]) if sweep and sweep["id"] == command_id else None
