"""A watch of a table, whatever its format.

Its memory has its position in the table's log and, for each key, a checksum of that key's files with a tag of the last
commit that touched them. The tag lets a commit that spans several transactions be taken up again with no repeat. The
checksums say which keys have changed when the log cannot: after a rollback, a cleaning, or in a table made anew.
"""

from __future__ import annotations

import hashlib
import json
import time
from collections import ChainMap
from collections.abc import Iterator, Mapping
from importlib import import_module

from streamer import times
from streamer.definitions.watches import AssetWatch
from streamer.errors import InputError, StreamerError
from streamer.publish.publisher import checked_record
from streamer.watches.failures import cause_of, secrets_in
from streamer.watches.sources import BEGUN, FIRST_TRIED, Observation, event_time, new_since
from streamer.watches.tables.commits import CHECKSUMS, NO_KEY, Commit, Contents, Files, Table
from streamer.wording import counted

_COLUMNS, _COMPLETE, _NOTE = "table/columns", "table/complete", "table/note"
_LOOK_SECONDS = 10  # A long backlog is read in turns, so that the watch goes on reporting.
_NOTE_LASTS = times.DAY


class TableSource:
    def __init__(self, watch: AssetWatch) -> None:
        kind = "delta" if watch.delta else "iceberg"
        self._watch, self._table = watch, _table(watch, kind)
        # A watch that moves to the other format begins anew, as neither can read the other's position.
        self._position, self._keys = f"{kind}/position", f"{kind}/key/"
        self._secrets = secrets_in(watch.options or watch.catalog or {})
        self._columns = json.dumps(watch.columns)
        self._memory = ChainMap[str, str]()
        self.pause = watch.every / times.SECOND

    @property
    def complaint(self) -> str | None:
        at, _, note = self._memory.get(_NOTE, "0").partition(" ")
        sentences = (self._table.complaint, note if times.now() - int(at) < _NOTE_LASTS else None)
        return " ".join(filter(None, sentences)) or None

    def reset(self) -> None:
        self._table.close()

    def look(self, memory: Mapping[str, str]) -> Iterator[Observation]:
        # A later commit builds on the checksums of an earlier one, which may not have reached the memory yet.
        self._memory = ChainMap({}, memory)  # type: ignore[arg-type]  # Only the first is written to.
        self.pause = self._watch.every / times.SECOND
        has_marked = False
        try:
            for observation in self._observations():
                has_marked |= observation.mark is not None
                if has_marked and observation.complete_through:
                    self.pause = 0  # Marks go by another topic, so it could overtake them in their own transaction.
                    return
                self._memory[observation.name] = observation.value or ""
                yield observation
        except StreamerError:
            if not self._memory.maps[0]:
                raise
            self.pause = 0  # What was read before the failure is committed first, and the next look reports it.

    def _observations(self) -> Iterator[Observation]:
        began, deadline = times.now(), time.monotonic() + _LOOK_SECONDS
        for commit in self._guarded(self._table.read(json.loads(self._memory.get(self._position, "null")))):
            yield from self._of_commit(commit, began)
            if time.monotonic() > deadline:
                self.pause = 0
                break
        else:
            if self._memory[_COLUMNS] != self._columns:
                yield from self._with_new_keys()
        if FIRST_TRIED in self._memory:
            yield Observation(FIRST_TRIED, None)
        # It is sent once for all these commits, so a period that they complete and then add to runs only once.
        if through := self._memory.get(_COMPLETE):
            now = times.now()  # If the writer's clock is ahead, the rest is sent as its time comes.
            yield Observation(
                _COMPLETE, through if int(through) > now else None, complete_through=min(int(through), now)
            )

    def _guarded(self, commits: Iterator[Commit]) -> Iterator[Commit]:
        try:
            yield from commits
        except (StreamerError, GeneratorExit, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # Each library raises its own, and a panic in Rust is not an Exception.
            raise StreamerError(f"Cannot read {self._watch.target}: {cause_of(error, self._secrets)}.") from None

    def _of_commit(self, commit: Commit, began: int) -> Iterator[Observation]:
        position = json.dumps(commit.position)
        if not isinstance(commit, Contents):
            yield from self._changes(commit, hashlib.sha256(position.encode()).hexdigest()[:12])
        elif self._position in self._memory:
            yield from self._differences(commit)
        else:
            yield from self._first_look(commit, began)
        if commit.note:
            yield _noted(commit.note)
        if commit.complete_through and commit.complete_through > int(self._memory.get(_COMPLETE) or 0):
            yield Observation(_COMPLETE, str(commit.complete_through))
        yield Observation(self._position, position)

    def _changes(self, commit: Commit, tag: str) -> Iterator[Observation]:
        for key, files in sorted(commit.files.items()):
            checksum, last_tag = self._remembered(key)
            if last_tag != tag:
                observation = Observation(self._keys + key, f"{(checksum + files.checksum) % CHECKSUMS:x} {tag}")
                yield from self._published(observation, commit, key, files) if files.changes_data else [observation]

    def _first_look(self, contents: Contents, began: int) -> Iterator[Observation]:
        since = new_since(self._memory)
        if not self._watch.catchup and since is None:  # If this look is cut short, what comes meanwhile is new.
            yield Observation(FIRST_TRIED, str(began))
        for key, files, observation in self._differing(contents):
            is_old = self._keys + key not in self._memory and (
                since is None or files.written < since - since % times.SECOND
            )
            if not files.changes_data:
                yield observation
            else:
                yield from self._published(observation, contents, key, files, is_old and not self._watch.catchup)
        yield Observation(BEGUN, "yes")
        yield Observation(_COLUMNS, self._columns)

    def _differences(self, contents: Contents) -> Iterator[Observation]:
        if differing := self._differing(contents):
            yield _noted(f"{contents.reason}, so it published the {counted(len(differing), 'key')} whose files differ.")
        for key, files, observation in differing:
            is_former = key not in contents.files and self._memory[_COLUMNS] != self._columns
            yield from [observation] if is_former else self._published(observation, contents, key, files)

    def _with_new_keys(self) -> Iterator[Observation]:
        """`key` has changed. The data is not new, so its new keys are only marked."""
        for contents in self._guarded(self._table.contents_at(json.loads(self._memory[self._position]))):
            for key, files, observation in self._differing(contents):
                marks = self._published(observation, contents, key, files, as_mark=True)
                yield from marks if files.changes_data else [observation]
            yield Observation(_COLUMNS, self._columns)

    def _differing(self, contents: Commit) -> list[tuple[str, Files, Observation]]:
        """The keys whose files are not as remembered, with what to remember. One that has none left is forgotten."""
        known = {name.removeprefix(self._keys) for name in self._memory if name.startswith(self._keys)}
        every = ((key, contents.files.get(key, Files())) for key in sorted(known | contents.files.keys()))
        return [
            (key, files, Observation(self._keys + key, f"{files.checksum:x}" if files.checksum else None))
            for key, files in every
            if files.checksum != self._remembered(key)[0]
        ]

    def _remembered(self, key: str) -> tuple[int, str]:
        checksum, _, tag = (self._memory.get(self._keys + key) or "0").partition(" ")
        return int(checksum, 16), tag

    def _published(
        self, observation: Observation, commit: Commit, key: str, files: Files, as_mark: bool = False
    ) -> Iterator[Observation]:
        removed_rows = None if isinstance(commit, Contents) else files.removed_rows
        fields = {
            "asset": self._watch.asset,
            "time": event_time(commit.time or files.written),
            "partition_key": key or None,
            "source": "watch",
            "extra": {**commit.extra, "rows": files.rows, "removed_rows": removed_rows},
        }
        if key == NO_KEY and self._watch.columns:
            yield _noted("Some files are not partitioned by its `key`, so what it published for them has no key.")
        try:
            event = checked_record(fields)
        except InputError as error:
            yield _noted(f"It cannot publish the partition {key!r:.200}: {error}.")
            yield observation
        else:
            yield observation._replace(mark=key) if as_mark else observation._replace(event=event)


def _noted(text: str) -> Observation:
    """A note is kept in the memory, so that `explain` still says it after a restart."""
    return Observation(_NOTE, f"{times.now()} {text}")


def _table(watch: AssetWatch, kind: str) -> Table:
    try:
        module = import_module(f"{__package__}.{kind}")
    except ImportError as error:
        raise InputError(
            f"The library {error.name} is not installed. Install Streamer with its `{kind}` extra."
        ) from None
    table: Table = module.DeltaLog(watch) if watch.delta else module.IcebergLog(watch)
    return table
