"""The commits of a Delta table.

deltalake can load only a whole table, and does not tell a compaction's files from new data. So it is loaded for the
first look and where the log breaks off, and otherwise the log's files are read one by one, through deltalake's store.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow
from deltalake import DeltaTable
from deltalake.exceptions import TableNotFoundError
from deltalake.fs import DeltaStorageHandler

from streamer import times
from streamer.definitions.watches import AssetWatch
from streamer.errors import StreamerError
from streamer.watches.tables.commits import (
    NO_KEY,
    NULL,
    Commit,
    Contents,
    Position,
    as_properties,
    not_a_partition_column,
    partition_key,
)

Action = dict[str, Any]
Columns = dict[str, list[str]]
"""For each partition column, its name in the log and its type. With column mapping, the two names differ."""

_HEAD_BYTES = 4_096  # The start of a commit has its time and random names, so no other commit starts alike.
_ANY_SIZE = 2**40
_ADD_FIELDS = ("path", "partition", "num_records", "deletion_vector", "modification_time")
_PARSERS: dict[str, Callable[[str], object]] = {
    "timestamp": lambda text: _in_utc(datetime.fromisoformat(text)),
    "timestamp_ntz": datetime.fromisoformat,
    "decimal": Decimal,
    "double": float,
    "float": lambda text: pyarrow.scalar(float(text), pyarrow.float32()).as_py(),
    "binary": str.encode,
}


class DeltaLog:
    """A position has the table's id, a version, a hash of the start of that version's file, and the Columns."""

    complaint = None

    def __init__(self, watch: AssetWatch) -> None:
        assert watch.delta
        is_url = "://" in watch.delta or watch.delta.startswith("file:")
        self._location = watch.delta if is_url else str(watch.home / Path(watch.delta).expanduser())
        self._options, self._key = as_properties(watch.options), watch.columns or ()
        self._store: Any = None
        self._versions = range(0)

    def close(self) -> None:
        self._store, self._versions = None, range(0)

    def read(self, seen: Position | None) -> Iterator[Commit]:
        try:
            if seen is None:
                yield self._contents(self._load(), "existing")
            else:
                yield from self._after(seen)
        except TableNotFoundError as error:
            if str(error).startswith("Unknown scheme"):
                raise StreamerError(f"deltalake knows no store called {self._location.partition(':')[0]}://.") from None
            raise StreamerError(f"There is no Delta table at {self._location}.") from None

    def contents_at(self, seen: Position) -> Iterator[Contents]:
        yield self._contents(self._load(seen["version"]), "existing")

    def _after(self, seen: Position) -> Iterator[Commit]:
        while True:
            # The next version is read first. If the last is then still the same, both are of one table.
            text = self._file(seen["version"] + 1)
            head = self._head(seen["version"])
            if not (head and head == seen["head"]) and (contents := self._after_break(seen, head)):
                yield contents
                return
            if text is None:
                self._require_key(seen["columns"])
                return
            yield (commit := self._commit(seen, text))
            seen = commit.position

    def _after_break(self, seen: Position, head: str | None) -> Contents | None:
        """The last version's file is gone or is another. It gives None if the log still leads on from there."""
        table, version = self._load(), seen["version"]
        if table.metadata().id != seen["table"]:
            return self._contents(table, "recreated", "The table is not the one that it watched before")
        if head or table.version() < version:
            return self._contents(table, "rollback", f"The log no longer has version {version} as it was read")
        if table.version() > version and not self._head(version + 1):
            return self._contents(table, "gap", f"The log was cleaned past version {version}, the last that it read")
        return None

    def _commit(self, seen: Position, text: bytes) -> Commit:
        position = seen | {"version": seen["version"] + 1, "head": _hash(text[:_HEAD_BYTES])}
        try:
            actions: list[Action] = [json.loads(line) for line in text.splitlines() if line.strip()]
        except ValueError as error:
            raise StreamerError(f"Version {position['version']} of the table's log is damaged: {error}.") from None
        info: Action = next((each["commitInfo"] for each in actions if each.get("commitInfo")), {})
        for metadata in filter(None, (each.get("metaData") for each in actions)):
            columns = _columns(metadata["schemaString"], metadata["partitionColumns"], metadata.get("configuration"))
            position |= {"table": metadata["id"], "columns": columns}
        at = info.get("inCommitTimestamp") or info.get("timestamp")
        commit = Commit(
            position=position,
            time=at * times.MILLISECOND if isinstance(at, int) else None,
            extra={"version": position["version"], "operation": info.get("operation")},
        )
        # An overwrite may partition the table anew, and the files that it removes have the former columns.
        new, old = self._columns_at(position), self._columns_at(seen)
        if None in (new, old):  # If it still lacks the column, the watch waits here for its `key` to be mended.
            self._require_key(self._load().metadata().partition_columns)
        for action in actions:
            if file := action.get("add"):
                (files := commit.files[_key_of(file, new)]).add(_name(file["path"], file.get("deletionVector")))
                files.count(rows=_rows(file) if file.get("dataChange", True) else 0)
            elif file := action.get("remove"):
                (files := commit.files[_key_of(file, old)]).remove(_name(file["path"], file.get("deletionVector")))
                files.count(removed_rows=_rows(file) if file.get("dataChange", True) else 0)
        return commit

    def _contents(self, table: Any, operation: str, reason: str = "") -> Contents:
        metadata, version = table.metadata(), table.version()
        columns = _columns(table.schema().to_json(), metadata.partition_columns, metadata.configuration)
        self._require_key(columns)
        contents = Contents(
            position={"table": metadata.id, "version": version, "head": self._head(version), "columns": columns},
            time=None if operation == "existing" else times.now(),
            extra={"version": version, "operation": operation},
            reason=reason,
        )
        added = pyarrow.table(table.get_add_actions(flatten=False))
        for batch in added.select([name for name in added.column_names if name in _ADD_FIELDS]).to_batches(10_000):
            for file in batch.to_pylist():
                files = contents.files[partition_key([file["partition"][name] for name in self._key])]
                vector = file.get("deletion_vector")
                files.add(_name(file["path"], vector))
                files.count(rows=file["num_records"] and file["num_records"] - _deleted(vector))
                files.written = max(files.written, file["modification_time"] * times.MILLISECOND)
        return contents

    def _columns_at(self, position: Position) -> list[list[str]] | None:
        columns: Columns = position["columns"]
        return [columns[name] for name in self._key] if columns.keys() >= set(self._key) else None

    def _require_key(self, columns: Collection[str]) -> None:
        for name in self._key:
            if name not in columns:
                raise not_a_partition_column(name, list(columns))

    def _load(self, version: int | None = None) -> Any:
        return DeltaTable(self._location, version, storage_options=self._options)

    def _head(self, version: int) -> str | None:
        text = self._file(version, _HEAD_BYTES)
        return None if text is None else _hash(text)

    def _file(self, version: int, most: int = _ANY_SIZE) -> bytes | None:
        """deltalake holds the GIL while it asks for a file's size, so a silent store would stop the whole runner.

        It is therefore told a size beforehand. A read past the end of a file gives what there is.
        """
        if version not in self._versions:
            versions = range(version - 1, version + 1_000)
            self._store = DeltaStorageHandler(
                self._location, self._options, dict.fromkeys(map(_path, versions), _ANY_SIZE)
            )
            self._versions = versions
        try:
            with self._store.open_input_file(_path(version)) as file:
                return bytes(file.read_buffer(most))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise OSError(f"{_path(version)}: {error}") from None


def _path(version: int) -> str:
    return f"_delta_log/{version:020}.json"


def _columns(schema: str, partitioned_by: Sequence[str], configuration: Mapping[str, str] | None) -> Columns:
    is_mapped = (configuration or {}).get("delta.columnMapping.mode", "none") != "none"
    fields = {field["name"].lower(): field for field in json.loads(schema)["fields"]}
    columns = {}
    for name in partitioned_by:
        field = fields[name.lower()]
        physical = field["metadata"]["delta.columnMapping.physicalName"] if is_mapped else name
        columns[name] = [physical, field["type"].partition("(")[0]]
    return columns


def _key_of(file: Action, columns: list[list[str]] | None) -> str:
    if not columns:
        return NO_KEY
    values: Mapping[str, Any] = file.get("partitionValues") or _values_in_path(file["path"])
    if any(name not in values for name, _ in columns):
        return NO_KEY
    return partition_key([values[name] and _PARSERS.get(kind, str)(values[name]) for name, kind in columns])


def _values_in_path(path: str) -> dict[str, str | None]:
    """A `remove` need not have the partition's values. The path is escaped twice: as Hive does it, and as a URL."""
    pairs = (folder.partition("=") for folder in unquote(path).split("/")[:-1])
    return {unquote(name): None if value == NULL else unquote(value) for name, equals, value in pairs if equals}


def _rows(file: Action) -> int | None:
    """Statistics are optional, and they count the rows that a deletion vector has taken out."""
    try:
        return int(json.loads(file["stats"])["numRecords"]) - _deleted(file.get("deletionVector"))
    except (KeyError, TypeError, ValueError):
        return None


def _name(path: str, vector: Action | None) -> str:
    """Writers differ in how they escape a path's folders, and the file's own name is unique enough."""
    return f"{unquote(path).rpartition('/')[2]} {_deleted(vector)}"


def _deleted(vector: Action | None) -> int:
    return int(vector["cardinality"]) if vector else 0


def _in_utc(moment: datetime) -> datetime:
    """deltalake too takes a time with no offset for UTC."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _hash(head: bytes) -> str:
    return hashlib.sha256(head).hexdigest()[:16]
