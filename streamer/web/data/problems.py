"""The latest notices and dead letters."""

from __future__ import annotations

import threading
from collections import deque
from functools import lru_cache
from typing import Annotated

from confluent_kafka import Message
from pydantic import Field

from streamer import times
from streamer.definitions.suggestions import closest
from streamer.errors import NotFound
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader
from streamer.query.applied_topics import AppliedTopics
from streamer.query.dead_letters import LetterFacts, letter_facts, note_replay
from streamer.query.message_answers import Notice, notice_answer
from streamer.query.retained import read_notice
from streamer.web.data.paging import Item, Page, PageRange, having, matching

KEPT = 10_000
_OFFSETS_PER_RECORD = 3  # Transaction markers take offsets too.


class DeadLetter(LetterFacts):
    """It lacks its message, which may be a megabyte."""

    size: int
    failed_again_as: Annotated[int | None, Field(description="The dead letter that its replay became.")]
    replay_of: int | None


class DeadLetterDetails(DeadLetter):
    content: Annotated[
        str | None, Field(description="Bytes that are not UTF-8 are escaped. Null once Kafka has let it go.")
    ]


class _HashedLetter(DeadLetter):
    hash: int


class LatestPage(Page[Item]):
    is_cut: bool
    """Whether older ones may have been left out."""


class ProblemLog:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._reader = Reader(connection)
        self._applied = AppliedTopics(connection)
        self._is_placed = False
        self._lock = threading.Lock()
        self._notices: deque[Notice] = deque(maxlen=KEPT)
        self._letters: dict[int, _HashedLetter] = {}
        self._alike: dict[int, dict[int, _HashedLetter]] = {}
        """The letters with each hash of a message that have no successor yet."""
        self._content = lru_cache(4)(self._read_content)

    def close(self) -> None:
        self._reader.close()
        self._applied.close()

    def refresh(self) -> None:
        names, offsets = self._connection.names, self._reader.offsets
        if not self._is_placed:
            partitions = offsets.partitions(names.notices, names.dead_letters)
            self._reader.add(offsets.latest(partitions, KEPT * _OFFSETS_PER_RECORD))
            self._is_placed = True
        self._applied.refresh_if_allowed(wait=False)
        for message in self._reader.catch_up():
            if message.topic() == names.dead_letters:
                self._note_letter(message)
            elif notice := read_notice(self._connection, message):
                with self._lock:
                    self._notices.append(notice_answer(notice))

    def notices(self, search: str, trigger: str | None, kind: str | None, window: PageRange) -> LatestPage[Notice]:
        """Newest first."""
        with self._lock:
            rows = list(map(self._with_current_name, reversed(self._notices)))
        found = matching(having(rows, trigger=trigger, kind=kind), search, "trigger", "partition_key", "message")
        meant = closest(search.strip(), {row["trigger"] for row in rows}) if search.strip() and not found else None
        return {**window.of(found, did_you_mean=meant), "is_cut": len(rows) >= KEPT}

    def dead_letters(self, search: str, replayed: bool | None, window: PageRange) -> LatestPage[DeadLetter]:
        """Newest first."""
        with self._lock:
            rows = list[DeadLetter](reversed(self._letters.values()))
        found = matching(having(rows, replayed=replayed), search, "reason", "topic", "trigger", "preview")
        return {**window.of(found), "is_cut": len(rows) >= KEPT}

    def dead_letter(self, id: int) -> DeadLetterDetails:
        """With its whole message as text, if Kafka still holds that."""
        row: DeadLetter | None = self._letters.get(id)
        if row is None:
            raise NotFound(f"The dead letter {id} is not among the latest {KEPT:,} that Kafka holds.")
        return {**row, "content": self._content(id)}

    def _with_current_name(self, notice: Notice) -> Notice:
        if notice["trigger"] not in (renames := self._applied.renames).tenures:
            return notice
        return notice | {"trigger": renames.current(notice["trigger"], times.parse_instant(notice["at"], "at"))}

    def _read_content(self, id: int) -> str | None:
        partition = (self._connection.names.dead_letters, 0)
        with Reader(self._connection, wait_ms=10, lean=True) as reader:
            start = max(id, reader.offsets.starts([partition])[partition])
            message = next(reader.between({partition: start}, {partition: id + 1}), None)
        return None if message is None else (message.value() or b"").decode(errors="backslashreplace")

    def _note_letter(self, message: Message) -> None:
        with self._lock:
            if not note_replay(self._letters, message):
                value = message.value() or b""
                letter = _HashedLetter(
                    **letter_facts(message), size=len(value), failed_again_as=None, replay_of=None, hash=hash(value)
                )
                self._letters[letter["id"]] = letter
                self._link(letter)
            if len(self._letters) > KEPT:
                self._unlist(self._letters.pop(next(iter(self._letters))))

    def _link(self, letter: _HashedLetter) -> None:
        """A replay sends the very bytes, so a letter that has those of a replayed one is its next failure."""
        alike = self._alike.get(letter["hash"], {}).values()
        if earlier := next((each for each in alike if each["replayed"]), None):
            earlier["failed_again_as"], letter["replay_of"] = letter["id"], earlier["id"]
            self._unlist(earlier)
        self._alike.setdefault(letter["hash"], {})[letter["id"]] = letter

    def _unlist(self, letter: _HashedLetter) -> None:
        alike = self._alike.get(letter["hash"], {})
        alike.pop(letter["id"], None)
        if not alike:
            self._alike.pop(letter["hash"], None)
