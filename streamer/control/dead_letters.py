"""Listing dead letters, and sending them again."""

from __future__ import annotations

import base64
from collections.abc import Collection, Iterable
from contextlib import closing

from confluent_kafka import Message

from streamer import times
from streamer.errors import InputError
from streamer.kafka.applied import read_catalogue
from streamer.kafka.connection import Connection
from streamer.kafka.dead_letters import HEADER_PREFIX, facts_of, own_headers
from streamer.kafka.reading import Reader, appended_at
from streamer.kafka.restoring import wait_until_stable
from streamer.kafka.transactions import BY_KEY, Outgoing, Transactor
from streamer.messages.formats import COMMAND
from streamer.messages.headers import headers_of
from streamer.messages.records import Row
from streamer.query.retained import retained_messages
from streamer.redact import masked, masked_bytes

_PREVIEW_LENGTH = 200
_REPLAYED = "replayed"


def note_letter(rows: dict[int, Row], message: Message) -> Row | None:
    """Returns the row that it adds. A replay leaves a mark on the topic, which only changes its letter's row."""
    mark = facts_of(message).get(_REPLAYED, "")
    if not mark.isdecimal():
        row = rows[message.offset() or 0] = _row(message)
        return row
    rows.get(int(mark), {})["replayed"] = True
    return None


def _row(message: Message) -> Row:
    facts, value = facts_of(message), masked_bytes(message.value() or b"")  # An earlier release kept the secrets.
    return {
        "id": message.offset(),
        "at": times.iso(appended_at(message)),
        "reason": masked(facts.get("reason", "")) or None,
        "topic": facts.get("topic"),
        **{name: int(facts[name]) if facts.get(name, "").isdecimal() else None for name in ("partition", "offset")},
        "trigger": facts.get("trigger"),
        "truncated": "truncated_from" in facts,
        "replayed": False,
        "preview": value[: 4 * _PREVIEW_LENGTH].decode(errors="backslashreplace")[:_PREVIEW_LENGTH],
        "value_base64": base64.b64encode(value).decode(),
    }


def list_dead_letters(connection: Connection, since: int | None = None) -> list[Row]:
    return list(_rows(retained_messages(connection, [connection.names.dead_letters], since)).values())


def _rows(messages: Iterable[Message]) -> dict[int, Row]:
    rows: dict[int, Row] = {}
    for message in messages:
        note_letter(rows, message)
    return rows


def replay_dead_letters(connection: Connection, ids: Collection[int] | None, dry_run: bool) -> list[Row]:
    """Send these again, or with None all that can be. Each result has the `id`, `sent`, and a `message`."""
    names = connection.names
    inputs = {names.events, names.control, *read_catalogue(connection).event_topics}
    with closing(Transactor(connection, f"{names.prefix}.replay")) as transactor:
        if not dry_run:
            transactor.open()  # Before the read, so that two replays cannot both find a letter unsent.
            wait_until_stable(connection, (names.dead_letters, 0))
        messages = {each.offset(): each for each in retained_messages(connection, [names.dead_letters])}
        letters = _rows(messages.values())
        if unknown := sorted(set(ids or ()) - letters.keys()):
            raise InputError(f"There is no dead letter {unknown[0]}. `streamer dead-letters list` shows their ids.")
        results: list[Row] = []
        records: list[Outgoing] = []
        for number in [each for each in letters if not letters[each]["replayed"]] if ids is None else sorted(set(ids)):
            letter, message = letters[number], messages[number]
            value = message.value() or b""
            topic = letter["topic"] or (names.control if COMMAND.wrote(value) else names.events)
            obstacle = _obstacle(letter, value) if topic in inputs else f"it came from {topic}, not from an input"
            if obstacle is None and "masked" in facts_of(message):
                if (original := _original(connection, letter, value)) is None:
                    obstacle = f"its secrets were masked, and {topic} no longer holds the message"
                else:
                    message = original
            results.append({"id": number, "sent": obstacle is None, "message": obstacle or f"to {topic}"})
            if obstacle is None:
                mark = [(HEADER_PREFIX + _REPLAYED, str(number).encode())]
                headers = own_headers(headers_of(message))
                records += [(topic, message.value(), None, BY_KEY, headers), (names.dead_letters, None, None, 0, mark)]
        if records and not dry_run:
            transactor.commit(records)
    return results


def _original(connection: Connection, letter: Row, value: bytes) -> Message | None:
    """Masking may have spoilt the message, as it does the lengths in Avro."""
    partition, offset = (letter["topic"], letter["partition"]), letter["offset"]
    with Reader(connection, wait_ms=10) as reader:
        offsets = reader.offsets
        if partition not in offsets.partitions(letter["topic"]):
            return None
        if not offsets.starts([partition])[partition] <= offset < offsets.ends([partition])[partition]:
            return None
        found = list(reader.between({partition: offset}, {partition: offset + 1}))
    return next((each for each in found if masked_bytes(each.value() or b"") == value), None)


def _obstacle(letter: Row, value: bytes) -> str | None:
    if letter["replayed"]:
        return "it was replayed already"
    if letter["truncated"]:
        return "the message was not kept whole"
    return None if value else "the message is empty"
