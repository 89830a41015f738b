"""A dead letter is the message as it came, with the reason and its origin in headers."""

from __future__ import annotations

from confluent_kafka import Message

from streamer import limits
from streamer.kafka.names import Names
from streamer.kafka.transactions import Outgoing

HEADER_PREFIX = "streamer."
_HEADER_LENGTH = 2_000


def dead_letter(names: Names, value: bytes | None, reason: str, **origin: object) -> Outgoing:
    """`origin` has `topic`, `partition` and `offset`, or else the `trigger` that failed on it."""
    facts = {"reason": reason, **origin}
    if value is not None and len(value) > limits.RUN_BYTES:
        facts["truncated_from"] = len(value)
        value = value[: limits.RUN_BYTES]
    headers = [
        (HEADER_PREFIX + name, str(fact)[:_HEADER_LENGTH].encode(errors="backslashreplace"))
        for name, fact in facts.items()
    ]
    return names.dead_letters, value, None, 0, headers


def facts_of(message: Message) -> dict[str, str]:
    return {
        name.removeprefix(HEADER_PREFIX): value.decode(errors="replace")
        for name, value in dict(message.headers() or ()).items()
        if name.startswith(HEADER_PREFIX) and isinstance(value, bytes)
    }
