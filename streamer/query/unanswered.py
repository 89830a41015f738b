"""The commands that are in Kafka, but not yet in a trigger's state: all of them since a worker last ran."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress

from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader, appended_at
from streamer.messages.records import CommandRecord
from streamer.query.view import View


def commands_since(connection: Connection, since: int, words: Collection[str]) -> Iterator[tuple[int, CommandRecord]]:
    """Each with the time it was sent. Only records with one of these words are decoded, since most are statuses."""
    wanted = [word.encode() for word in words]
    with Reader(connection, wait_ms=10) as reader:
        reader.add(reader.offsets.since(reader.offsets.partitions(connection.names.control), since))
        for message in reader.catch_up():
            if any(map((message.value() or b"").__contains__, wanted)):
                with suppress(InputError):
                    if "action" in (record := connection.wire.read_control(message.value(), message)):
                        yield appended_at(message), record


def unanswered_commands(
    connection: Connection, view: View, names: Collection[str], actions: Collection[str]
) -> dict[str, list[CommandRecord]]:
    """By trigger, oldest first. One from the very instant of the state may be in it, which the trigger then knows."""
    as_of = {name: view.as_of(name) or 0 for name in names}
    found: dict[str, list[CommandRecord]] = {name: [] for name in names}
    sent = commands_since(connection, min(as_of.values()), actions) if names else ()
    for at, command in sorted(sent, key=lambda each: each[0]):
        name = view.catalogue.current_name(command["trigger"])
        if command["action"] in actions and name in found and at >= as_of[name]:
            found[name].append(command)
    return found
