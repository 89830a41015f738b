"""Listing dead letters."""

from __future__ import annotations

import base64
from collections.abc import Iterable

from confluent_kafka import Message

from streamer import times
from streamer.kafka.connection import Connection
from streamer.kafka.dead_letters import facts_of
from streamer.kafka.reading import appended_at
from streamer.messages.records import Row
from streamer.query.retained import retained_messages
from streamer.redact import masked, masked_bytes

REPLAYED = "replayed"
_PREVIEW_LENGTH = 200


def note_letter(rows: dict[int, Row], message: Message) -> Row | None:
    """Returns the row that it adds. A replay leaves a mark on the topic, which only changes its letter's row."""
    mark = facts_of(message).get(REPLAYED, "")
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
    return list(letters_among(retained_messages(connection, [connection.names.dead_letters], since)).values())


def letters_among(messages: Iterable[Message]) -> dict[int, Row]:
    rows: dict[int, Row] = {}
    for message in messages:
        note_letter(rows, message)
    return rows
