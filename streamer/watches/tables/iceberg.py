"""The snapshots of an Iceberg table's main branch.

Summaries name partitions only if the table is set up for it, so the manifests that a snapshot wrote are read.
"""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.manifest import DataFileContent, ManifestEntryStatus, read_manifest_list

from streamer import times
from streamer.definitions.watches import AssetWatch
from streamer.errors import InputError, StreamerError
from streamer.watches.tables.commits import Commit, Contents, Files, Position, as_properties
from streamer.watches.tables.iceberg_keys import PartitionKeys

KAFKA_CONNECT = "kafka.connect.valid-through-ts"
CATALOG_SECONDS = 60
_MOST_UNANSWERED = 20
_SQLITE = "sqlite:///"
_UNITS = {10: times.SECOND, 13: times.MILLISECOND, 16: 1}  # A time since 1970 tells its unit by its digits.


class IcebergLog:
    """A position has the table's id, its partition spec, and the id and the `_order` of a snapshot.

    If it has `before`, it stands just before that snapshot, whose parent has expired.
    """

    def __init__(self, watch: AssetWatch) -> None:
        self._watch = watch
        # A SQL catalog would otherwise create its own tables, and a watch only reads.
        self._properties = {"init_catalog_tables": "false"} | as_properties(watch.catalog)
        self._catalog: Any = None
        self._asking: list[threading.Thread] = []
        self.complaint: str | None = None

    def close(self) -> None:
        catalog, self._catalog = self._catalog, None
        if catalog:
            with suppress(Exception):  # It is closed because it has failed, or because nobody needs it.
                catalog.close()

    def read(self, seen: Position | None) -> Iterator[Commit]:
        table = _Table(self._load(), self._watch)
        self.complaint = table.complaint()
        if seen is None:
            yield table.contents(0, "existing")
        elif seen["table"] != table.id:
            yield table.contents(0, "recreated", "The table is not the one that it watched before")
        else:
            yield from table.after(seen)

    def contents_at(self, seen: Position) -> Iterator[Contents]:
        table = _Table(self._load(), self._watch)
        if (unread := table.unread(seen)) is not None:
            yield table.contents(unread, "existing")

    def _load(self) -> Any:
        """PyIceberg sets no time limit on a catalog, so a dead connection would stop the watch for good."""
        silence = StreamerError(f"The catalog has not answered for {CATALOG_SECONDS} s.")
        self._asking = [thread for thread in self._asking if thread.is_alive()]
        if len(self._asking) >= _MOST_UNANSWERED:
            raise silence
        answer = Future[tuple[Any, Any]]()
        self._asking.append(threading.Thread(target=self._ask, args=(self._catalog, answer), daemon=True))
        self._asking[-1].start()
        if not wait([answer], CATALOG_SECONDS).done:
            raise silence
        self._catalog, table = answer.result()
        if table is None:
            raise StreamerError(f"The catalog {self._catalog.name} has no table {self._watch.iceberg}.")
        return table

    def _ask(self, catalog: Any, answer: Future[tuple[Any, Any]]) -> None:
        try:
            catalog = catalog or self._connect()
            answer.set_result((catalog, catalog.load_table(self._watch.iceberg)))
        except (NoSuchTableError, NoSuchNamespaceError):
            answer.set_result((catalog, None))
        except BaseException as error:
            answer.set_exception(error)

    def _connect(self) -> Any:
        properties = dict(self._properties)
        if str(uri := properties.get("uri")).startswith(_SQLITE):
            path, mark, query = str(uri).removeprefix(_SQLITE).partition("?")
            if not (file := self._watch.home / Path(path)).exists():  # SQLite would create it.
                raise StreamerError(f"The catalog's file {file} does not exist.")
            properties["uri"] = f"{_SQLITE}{file}{mark}{query}"
        return load_catalog(properties.pop("name", None), **properties)


class _Table:
    """The table as one look finds it."""

    def __init__(self, table: Any, watch: AssetWatch) -> None:
        self._io, self._spec, self.id = table.io, table.metadata.default_spec_id, str(table.metadata.table_uuid)
        self._keys = PartitionKeys(table.metadata, watch.columns or ())
        self._named_property = watch.complete_through
        self._property = watch.complete_through or KAFKA_CONNECT
        self._snapshots = {each.snapshot_id: each for each in table.metadata.snapshots}
        self._branch: list[Any] = []
        """The newest comes first. Other branches and staged snapshots count once they are part of this."""
        snapshot = self._snapshots.get(table.metadata.current_snapshot_id)
        while snapshot:
            self._branch.append(snapshot)
            snapshot = self._snapshots.get(snapshot.parent_snapshot_id)

    def complaint(self) -> str | None:
        if self._named_property and self._branch and not any(map(self._stated_time, self._branch)):
            return f"No snapshot has the property {self._property}, so it cannot tell how far the table is complete."
        return None

    def after(self, seen: Position) -> Iterator[Commit]:
        unread = self.unread(seen)
        if unread is None:
            # The branch no longer leads back to the last snapshot read. Its newer ones are still read one by one.
            unread = sum(_order(each) > seen["order"] for each in self._branch)
            if unread < len(self._branch):
                yield self.contents(unread, "rollback", f"The table was rolled back from snapshot {seen['snapshot']}")
            elif seen["snapshot"] in self._snapshots and not (unread and self._branch[-1].parent_snapshot_id):
                unread = max(0, unread - 1)  # CREATE OR REPLACE starts the branch anew, with the whole of its data.
                yield self.contents(unread, "recreated", "The table was replaced")
            else:
                yield self.contents(unread, "gap", "Snapshots expired before it could read them")
        elif not unread and seen["spec"] != self._spec:
            yield Commit(position=seen | {"spec": self._spec}, time=None, extra={}, note=self._spec_note(seen))
        for number, snapshot in enumerate(reversed(self._branch[:unread])):
            commit = self._commit(snapshot)
            commit.note = commit.note or (None if number else self._spec_note(seen))
            yield commit

    def contents(self, unread: int, operation: str, reason: str = "") -> Contents:
        """What the table held before its newest `unread` snapshots."""
        older = self._branch[unread:]
        contents = Contents(
            position=self._position(older[0] if older else None),
            time=None if operation == "existing" else times.now(),
            extra={"snapshot": older[0].snapshot_id if older else None, "operation": operation},
            reason=reason,
        )
        if stating := next(filter(self._stated_time, older), None):
            self._complete(contents, stating)
        entries: Iterator[Any]
        if older:
            entries = (each for each in self._entries(older[0]) if each.status != ManifestEntryStatus.DELETED)
        elif self._branch:
            oldest = self._branch[-1]
            contents.position["before"] = oldest.snapshot_id
            contents.extra = {**contents.extra, "snapshot": oldest.snapshot_id}
            entries = self._entries_before(oldest)
        else:
            return contents
        for entry in entries:
            file, writer = entry.data_file, self._snapshots.get(entry.snapshot_id)
            (files := contents.files[self._keys.key_of(file)]).add(file.file_path)
            files.count(rows=file.record_count if file.content == DataFileContent.DATA else 0)
            files.written = max(files.written, writer.timestamp_ms * times.MILLISECOND if writer else 0)
        return contents

    def unread(self, seen: Position) -> int | None:
        """How many snapshots follow the position, if the branch leads back to it."""
        for count, snapshot in enumerate(self._branch):
            if snapshot.snapshot_id == seen["snapshot"]:
                return count
            if snapshot.snapshot_id == seen.get("before") or (seen["snapshot"] or 0) == snapshot.parent_snapshot_id:
                return count + 1
        return None if self._branch or seen["snapshot"] or "before" in seen else 0

    def _commit(self, snapshot: Any) -> Commit:
        operation = snapshot.summary.operation.value if snapshot.summary else None
        commit = Commit(
            position=self._position(snapshot),
            time=snapshot.timestamp_ms * times.MILLISECOND,
            extra={"snapshot": snapshot.snapshot_id, "operation": operation},
        )
        self._complete(commit, snapshot)
        already_deleted = Counter[str]()
        for manifest in self._manifests(snapshot):
            has_changes = (manifest.added_files_count, manifest.deleted_files_count) != (0, 0)
            if not (has_changes and manifest.added_snapshot_id in (None, snapshot.snapshot_id)):
                continue
            for entry in manifest.fetch_manifest_entry(self._io, discard_deleted=False):
                if _is_added(entry, snapshot) or _is_removed(entry, manifest, snapshot):
                    key = self._keys.key_of(file := entry.data_file)
                    is_added = entry.status == ManifestEntryStatus.ADDED
                    _count(commit.files[key], file, is_added, is_rewrite=operation == "replace")
                    if not is_added and file.content == DataFileContent.POSITION_DELETES:
                        already_deleted[key] += file.record_count
        # A delete file that replaces another names that one's rows again.
        for key, rows in already_deleted.items():
            if removed := commit.files[key].removed_rows:
                commit.files[key].removed_rows = max(0, removed - rows)
        return commit

    def _entries(self, snapshot: Any) -> Iterator[Any]:
        for manifest in self._manifests(snapshot):
            yield from manifest.fetch_manifest_entry(self._io)

    def _entries_before(self, snapshot: Any) -> Iterator[Any]:
        """Its parent's files, which its own manifests still tell."""
        for manifest in self._manifests(snapshot):
            for entry in manifest.fetch_manifest_entry(self._io, discard_deleted=False):
                is_kept = entry.status != ManifestEntryStatus.DELETED and not _is_added(entry, snapshot)
                if is_kept or _is_removed(entry, manifest, snapshot):
                    yield entry

    def _manifests(self, snapshot: Any) -> Sequence[Any]:
        return list(read_manifest_list(self._io.new_input(snapshot.manifest_list)))

    def _position(self, snapshot: Any) -> Position:
        return {
            "table": self.id,
            "spec": self._spec,
            "snapshot": snapshot.snapshot_id if snapshot else None,
            "order": _order(snapshot) if snapshot else [0, 0],
        }

    def _spec_note(self, seen: Position) -> str | None:
        with suppress(KeyError):  # A spec that no file has any longer may have been removed.
            if (old := self._keys.transforms(seen["spec"])) != (new := self._keys.transforms(self._spec)):
                return f"The partition spec changed: its keys went by {', '.join(old)}, and now go by {', '.join(new)}."
        return None

    def _stated_time(self, snapshot: Any) -> str | None:
        properties: Mapping[str, str] = snapshot.summary.additional_properties if snapshot.summary else {}
        return properties.get(self._property)

    def _complete(self, commit: Commit, snapshot: Any) -> None:
        """Kafka Connect leaves the property out when some task has not answered, and the time then stays as it was."""
        if not (text := self._stated_time(snapshot)):
            return
        what = f"The property {self._property} of snapshot {snapshot.snapshot_id}"
        try:
            is_number = text.isascii() and text.isdigit() and len(text) in _UNITS
            through = int(text) * _UNITS[len(text)] if is_number else times.parse_instant(text, what)
        except InputError as error:
            commit.note = f"{error}. It was passed over."
            return
        if through > snapshot.timestamp_ms * times.MILLISECOND + times.CLOCK_MARGIN:
            commit.note = f"{what} is {times.iso(through)}, long after the snapshot itself. It was passed over."
        else:
            commit.complete_through = through


def _count(files: Files, file: Any, is_added: bool, is_rewrite: bool) -> None:
    (files.add if is_added else files.remove)(file.file_path)
    if is_rewrite:
        return
    if file.content == DataFileContent.DATA:
        files.count(*((file.record_count, 0) if is_added else (0, file.record_count)))
    elif is_added:  # Any commit may drop the delete files that no longer apply, and that changes no data.
        files.count(removed_rows=file.record_count if file.content == DataFileContent.POSITION_DELETES else None)


def _order(snapshot: Any) -> list[int]:
    """A table of format 1 has no sequence numbers."""
    return [snapshot.sequence_number or 0, snapshot.timestamp_ms]


def _is_added(entry: Any, snapshot: Any) -> bool:
    return bool(entry.status == ManifestEntryStatus.ADDED and entry.snapshot_id == snapshot.snapshot_id)


def _is_removed(entry: Any, manifest: Any, snapshot: Any) -> bool:
    """PyIceberg may leave the id of the snapshot that added a file on the entry that removes it."""
    ids = (entry.snapshot_id, manifest.added_snapshot_id)
    return bool(entry.status == ManifestEntryStatus.DELETED and snapshot.snapshot_id in ids)
