"""A dead letter is the message as it came, less its secrets, with the reason and its origin in headers."""

from __future__ import annotations

from collections.abc import Sequence

from confluent_kafka import Message

from streamer import limits
from streamer.kafka.names import Names
from streamer.kafka.transactions import Outgoing
from streamer.messages.headers import SCHEMA_ID, Header, headers_of
from streamer.redact import masked, masked_bytes

HEADER_PREFIX = "streamer."
_HEADER_LENGTH = 2_000
_KEPT_HEADER_BYTES = 32 * limits.KIB
_HEADER_OVERHEAD = 6


def dead_letter(
    names: Names, value: bytes | None, reason: str, headers: Sequence[Header] = (), /, **origin: object
) -> Outgoing:
    """`origin` has `topic`, `partition` and `offset`, or else the `trigger` that failed on it."""
    facts = {"reason": masked(reason), **origin}
    # What a trigger failed on has been read, so it has lost its secrets, and is nowhere else to replay from.
    if "topic" in origin:
        written = (value, list(headers))
        value = value and masked_bytes(value)
        headers = [(name, text if name == SCHEMA_ID else text and masked_bytes(text)) for name, text in headers]
        if (value, headers) != written:
            facts["masked"] = "true"
    if value is not None and len(value) > limits.RUN_BYTES:
        facts["truncated_from"] = len(value)
        value = value[: limits.RUN_BYTES]
    kept = _fitting(own_headers(headers))
    if len(kept) < len(headers):
        facts["dropped_headers"] = len(headers) - len(kept)
    added = [
        (HEADER_PREFIX + name, str(fact)[:_HEADER_LENGTH].encode(errors="backslashreplace"))
        for name, fact in facts.items()
    ]
    return names.dead_letters, value, None, 0, kept + added


def own_headers(headers: Sequence[Header]) -> list[Header]:
    """A message's headers, less those that would pass for Streamer's."""
    return [(name, value) for name, value in headers if not name.startswith(HEADER_PREFIX)]


def _fitting(headers: list[Header]) -> list[Header]:
    """A dead letter that is too large for the broker would stop all routing. The schema's id goes first."""
    kept, room = [], _KEPT_HEADER_BYTES
    for name, value in sorted(headers, key=lambda header: header[0] != SCHEMA_ID):
        if (size := len(name.encode()) + len(value or b"") + _HEADER_OVERHEAD) <= room:
            kept.append((name, value))
            room -= size
    return kept


def facts_of(message: Message) -> dict[str, str]:
    return {
        name.removeprefix(HEADER_PREFIX): value.decode(errors="replace")
        for name, value in headers_of(message)
        if name.startswith(HEADER_PREFIX) and value is not None
    }
