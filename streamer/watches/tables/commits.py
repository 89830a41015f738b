"""A table's log, in the terms that its formats share."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Context, Decimal
from typing import Any, Protocol

from streamer.definitions.values import did_you_mean, shown
from streamer.errors import StreamerError

Position = dict[str, Any]
"""A place in a table's log, as JSON. Only its format knows the fields."""

NO_KEY = ""
NULL = "__HIVE_DEFAULT_PARTITION__"  # A watch of the same table's files gives this key too.
CHECKSUMS = 2**64


@dataclass(slots=True)
class Files:
    """The files of one key that a commit added and removed, or that a table holds. A count of None is not known."""

    checksum: int = 0
    """The sum of the files' hashes, so that a commit's can be added to the table's without reading the table."""
    changes_data: bool = False
    rows: int | None = 0
    removed_rows: int | None = 0
    written: int = 0
    """When the newest was written. It is known only for what a table holds."""

    def add(self, name: str) -> None:
        self.checksum = (self.checksum + _hash(name)) % CHECKSUMS

    def remove(self, name: str) -> None:
        self.checksum = (self.checksum - _hash(name)) % CHECKSUMS

    def count(self, rows: int | None = 0, removed_rows: int | None = 0) -> None:
        """Spark writes an empty file for a batch with no rows, and that changes nothing."""
        self.changes_data |= (rows, removed_rows) != (0, 0)
        self.rows, self.removed_rows = _sum(self.rows, rows), _sum(self.removed_rows, removed_rows)


@dataclass(kw_only=True)
class Commit:
    position: Position
    """Where the watch stands after it."""
    time: int | None
    extra: Mapping[str, Any]
    files: defaultdict[str, Files] = field(default_factory=lambda: defaultdict(Files))
    complete_through: int | None = None
    note: str | None = None
    """Something that `explain` should say about it."""


@dataclass(kw_only=True)
class Contents(Commit):
    """All that a table holds. It stands in for commits that were never read, or that can no longer be."""

    reason: str = ""
    """What became of those commits, as the start of a sentence."""


class Table(Protocol):
    """Nothing is contacted before `read`."""

    @property
    def complaint(self) -> str | None:
        """What the last `read` found amiss, although it could go on."""

    def read(self, seen: Position | None) -> Iterator[Commit]:
        """What came after `seen`, in order. It starts with Contents if the log does not lead on from there.

        It raises StreamerError for what it can explain, and lets its library's other errors through.
        """

    def contents_at(self, seen: Position) -> Iterator[Contents]:
        """What the table held at a position that `read` has just given. It gives nothing if that is gone already."""

    def close(self) -> None:
        """The next `read` connects afresh."""


def partition_key(values: Sequence[object]) -> str:
    texts = [_text(value) for value in values]
    return "|".join(text.replace("|", "%7C") for text in texts) if texts[1:] else "".join(texts)


def not_a_partition_column(name: str, known: Sequence[str]) -> StreamerError:
    have = f"It is partitioned by {', '.join(known)}{did_you_mean(name, known) or '.'}" if known else "It has none."
    return StreamerError(f"Its `key` names {shown(name)}, which is not a partition column of the table. {have}")


def as_properties(options: Mapping[str, Any] | None) -> dict[str, Any]:
    """Both libraries take text where YAML gives numbers and flags."""
    return {name: _property(value) for name, value in (options or {}).items() if value is not None}


def _property(value: object) -> object:
    if isinstance(value, Mapping):
        return as_properties(value)
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _text(value: object) -> str:
    match value:
        case None | "" | b"":
            return NULL
        case bool():
            return str(value).lower()
        case date():
            return value.isoformat()
        case Decimal():
            return f"{value.normalize(Context(prec=38)):f}"  # Writers differ in their trailing zeros.
        case bytes():
            return value.hex()
    return str(value)


def _hash(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(errors="backslashreplace"), digest_size=8).digest())


def _sum(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first + second
