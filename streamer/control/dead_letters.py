"""Planning the replay of dead letters."""

from __future__ import annotations

import random
import time
from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import dataclass

from confluent_kafka import Message

from streamer.control.answers import Outcome, OutcomeStatus, Repair, ReplayedLetter, outcome
from streamer.control.plans import ChangePlan, Step
from streamer.control.requests import ChangeRequest
from streamer.errors import InputError
from streamer.kafka.applied import read_catalogue
from streamer.kafka.connection import Connection
from streamer.kafka.dead_letters import HEADER_PREFIX, facts_of, own_headers
from streamer.kafka.reading import Reader
from streamer.kafka.restoring import wait_until_stable
from streamer.kafka.transactions import BY_KEY, Outgoing, TransactionFailed, Transactor
from streamer.messages.control import NO_TRIGGER
from streamer.messages.formats import COMMAND
from streamer.messages.headers import headers_of
from streamer.query.dead_letters import REPLAYED, DeadLetter, letters_among
from streamer.query.retained import retained_messages
from streamer.redact import masked_bytes

_REPLAYED_ALREADY = "it was replayed already"
_REQUEST = "request_id"
_CONTEST_SECONDS = 10


def plan_replay(request: ChangeRequest, ids: Collection[int], everything: bool = False) -> ChangePlan:
    connection, names = request.connection, request.connection.names
    inputs = {names.events, names.control, *read_catalogue(connection).event_topics}
    messages = {each.offset(): each for each in retained_messages(connection, [names.dead_letters])}
    letters = letters_among(messages.values())
    if unknown := [id for id in ids if id not in letters]:
        raise InputError(f"There is no dead letter {unknown[0]!r:.80}. `streamer dead-letters list` shows their ids.")
    rows: list[ReplayedLetter] = []
    repeats = {id for id, request_id in _marks(messages.values()).items() if request_id and request_id == request.id}
    records: dict[int, Outgoing] = {}
    for id in sorted({*ids, *(each for each in letters if everything and not letters[each]["replayed"])}):
        letter, message = letters[id], messages[id]
        value = message.value() or b""
        topic = letter["topic"] or (names.control if COMMAND.wrote(value) else names.events)
        if id in repeats:
            rows.append({"id": id, "sent": True, "message": f"to {topic}"})
            continue
        obstacle = _obstacle(letter, value) if topic in inputs else f"it came from {topic}, not from an input"
        if obstacle is None and "masked" in facts_of(message):
            if (original := _original(connection, letter, value)) is None:
                obstacle = f"its secrets were masked, and {topic} no longer holds the message"
            else:
                message = original
        rows.append({"id": id, "sent": obstacle is None, "message": obstacle or f"to {topic}"})
        if obstacle is None:
            records[id] = (topic, message.value(), None, BY_KEY, own_headers(headers_of(message)))
    expected = (
        _outcome(row, "done", "Sent") if row["id"] in repeats else _outcome(row, "planned", "Would send")
        for row in rows
    )
    return _Replay(request, list(map(Step, expected)), rows=rows, records=records)


def _marks(messages: Iterable[Message]) -> dict[int, str | None]:
    """The dead letters that have been replayed, each with the id of the request, if that had one."""
    facts = map(facts_of, messages)
    return {int(each[REPLAYED]): each.get(_REQUEST) for each in facts if each.get(REPLAYED, "").isdecimal()}


@dataclass(kw_only=True)
class _Replay(ChangePlan):
    rows: list[ReplayedLetter]
    records: dict[int, Outgoing]

    def preview(self) -> Repair:
        return self._answer([step.expected for step in self.steps], self.rows)

    def carry_out(self) -> Repair:
        overtaken = self._commit_in_turn() if self.records else ()
        rows = [
            row | {"sent": False, "message": _REPLAYED_ALREADY} if row["id"] in overtaken else row for row in self.rows
        ]
        return self._answer([_outcome(row, "done", "Sent") for row in rows], rows)

    def _commit_in_turn(self) -> set[int]:
        """Two replays at one moment, as after a double click, fence each other. The one that lost tries again."""
        deadline = time.monotonic() + _CONTEST_SECONDS
        while True:
            try:
                return self._commit()
            except TransactionFailed:
                if self.request.id is None or time.monotonic() > deadline:  # Only an id shows whose commit went in.
                    raise
                time.sleep(random.uniform(0.1, 0.6))

    def _commit(self) -> set[int]:
        """Sends each message with a mark that says so. Returns the ids that somebody has replayed since the plan."""
        connection, topic = self.request.connection, self.request.connection.names.dead_letters
        with closing(Transactor(connection, f"{connection.names.prefix}.replay")) as transactor:
            transactor.open()  # This fences any other replay, so that two cannot both find a letter unsent.
            wait_until_stable(connection, (topic, 0))
            marks = _marks(retained_messages(connection, [topic]))
            own = [(HEADER_PREFIX + _REQUEST, self.request.id.encode())] if self.request.id else []
            outgoing: list[Outgoing] = []
            for id, record in self.records.items():
                if id not in marks:
                    outgoing += [record, (topic, None, None, 0, [(HEADER_PREFIX + REPLAYED, str(id).encode()), *own])]
            if outgoing:
                deed = self.request.deed("replay", NO_TRIGGER, [str(id) for id in self.records if id not in marks])
                control = connection.names.control
                transactor.commit(
                    [*outgoing, (control, connection.wire.encode(control, COMMAND, deed), NO_TRIGGER, BY_KEY)]
                )
        return {id for id in self.records if id in marks and not (own and marks[id] == self.request.id)}


def _outcome(row: ReplayedLetter, status: OutcomeStatus, verb: str) -> Outcome:
    if row["sent"]:
        return outcome("replay", None, status, f"{verb} the dead letter {row['id']} {row['message']}.")
    return outcome("replay", None, "refused", f"Cannot replay the dead letter {row['id']}: {row['message']}.")


def _original(connection: Connection, letter: DeadLetter, value: bytes) -> Message | None:
    """Masking may have spoilt the message, as it does the lengths in Avro."""
    topic, number, offset = letter["topic"], letter["partition"], letter["offset"]
    if topic is None or number is None or offset is None:
        return None
    partition = (topic, number)
    with Reader(connection, wait_ms=10) as reader:
        offsets = reader.offsets
        if partition not in offsets.partitions(topic):
            return None
        if not offsets.starts([partition])[partition] <= offset < offsets.ends([partition])[partition]:
            return None
        found = list(reader.between({partition: offset}, {partition: offset + 1}))
    return next((each for each in found if masked_bytes(each.value() or b"") == value), None)


def _obstacle(letter: DeadLetter, value: bytes) -> str | None:
    if letter["replayed"]:
        return _REPLAYED_ALREADY
    if letter["truncated"]:
        return "the message was not kept whole"
    return None if value else "the message is empty"
