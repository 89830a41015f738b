"""Listing dead letters."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping

from confluent_kafka import Message
from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer import times
from streamer.kafka.connection import Connection
from streamer.kafka.dead_letters import facts_of
from streamer.kafka.reading import appended_at
from streamer.query.retained import retained_messages
from streamer.redact import masked, masked_bytes
from streamer.times import Time

REPLAYED = "replayed"
_PREVIEW_LENGTH = 200


class LetterFacts(TypedDict):
    """`topic`, `partition` and `offset` say where the message was."""

    id: int
    at: Time
    reason: str | None
    topic: str | None
    partition: int | None
    offset: int | None
    trigger: str | None
    truncated: bool
    replayed: bool
    preview: str


class DeadLetter(LetterFacts):
    value_base64: str


def note_replay(letters: Mapping[int, LetterFacts], message: Message) -> bool:
    """A replay leaves a mark on the topic, which only changes its letter. Returns whether this is such a mark."""
    mark = facts_of(message).get(REPLAYED, "")
    if mark.isdecimal() and (letter := letters.get(int(mark))):
        letter["replayed"] = True
    return mark.isdecimal()


def letter_facts(message: Message) -> LetterFacts:
    return _facts(message, _masked_value(message))


def _masked_value(message: Message) -> bytes:
    return masked_bytes(message.value() or b"")  # An earlier release kept the secrets.


def _facts(message: Message, value: bytes) -> LetterFacts:
    facts = facts_of(message)
    partition, offset = (
        int(facts[name]) if facts.get(name, "").isdecimal() else None for name in ("partition", "offset")
    )
    return {
        "id": message.offset() or 0,
        "at": times.iso(appended_at(message)),
        "reason": masked(facts.get("reason", "")) or None,
        "topic": facts.get("topic"),
        "partition": partition,
        "offset": offset,
        "trigger": facts.get("trigger"),
        "truncated": "truncated_from" in facts,
        "replayed": False,
        "preview": value[: 4 * _PREVIEW_LENGTH].decode(errors="backslashreplace")[:_PREVIEW_LENGTH],
    }


def list_dead_letters(connection: Connection, since: int | None = None) -> list[DeadLetter]:
    return list(letters_among(retained_messages(connection, [connection.names.dead_letters], since)).values())


def letters_among(messages: Iterable[Message]) -> dict[int, DeadLetter]:
    letters: dict[int, DeadLetter] = {}
    for message in messages:
        if not note_replay(letters, message):
            value = _masked_value(message)
            letter: DeadLetter = {**_facts(message, value), "value_base64": base64.b64encode(value).decode()}
            letters[letter["id"]] = letter
    return letters
