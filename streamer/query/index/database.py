"""Keeping the index's file whole and up to date, while other threads and processes use it too.

A file only moves forward: a batch is stored with its position, and only if nobody else has stored it. A file that is
damaged or stale is deleted and never emptied, so whoever still has it open goes on seeing all of it.
"""

from __future__ import annotations

import logging
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from streamer.errors import StreamerError
from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.query.index import files, tables
from streamer.query.run_records import Batch, RunRecords, StalePosition

Answer = TypeVar("Answer")

_LOCK_SECONDS = 20
_QUIET_SECONDS = 2
"""Between two lines of progress, and before the first."""
_CACHE_KIB = 16_384
# Another file in the same place would fare no better after one of these. Any other error is taken for damage.
_OF_THE_PLACE = (
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR),
    *(sqlite3.SQLITE_PERM, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_READONLY),
)

log = logging.getLogger("streamer.index")


class Database(Closing):
    """Thread-safe. Nothing is opened before it is first used."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._paths = files.possible_paths(connection)
        self.path = next(self._paths, None)
        """None once no folder has served, and the index is in memory."""
        self._db: sqlite3.Connection | None = None
        self._file: int | None = None
        self._records: RunRecords | None = None
        self._is_built = False
        self._warned: set[str] = set()
        self._refreshing, self._using = threading.RLock(), threading.RLock()

    def close(self) -> None:
        with self._refreshing:
            self._stop_reading()
            self._close_file()

    def refresh(self) -> None:
        """Take in all that Kafka holds now."""
        with self._refreshing:
            has_rebuilt = False
            while True:
                try:
                    return self._catch_up()
                except (OSError, sqlite3.Error, StalePosition) as error:
                    self._stop_reading()
                    if _is_of_the_place(error) or has_rebuilt:
                        self._move(error)
                    else:
                        self._discard(error)
                        has_rebuilt = True
                except BaseException:
                    self._stop_reading()
                    raise

    def select(self, sql: str, parameters: Sequence[object], convert: Callable[[Any], Answer]) -> list[Answer]:
        """What `convert` makes of each row, as of the last refresh."""
        # A command line can hold text that is not Unicode, which no run has.
        parameters = [each.encode(errors="replace").decode() if isinstance(each, str) else each for each in parameters]
        for _ in range(2):
            self._build_if_needed()
            with self._using:
                if (db := self._db) is None or not self._is_built:
                    continue
                try:
                    return [convert(row) for row in db.execute(sql, parameters)]
                except MemoryError:
                    raise
                except Exception as error:  # Damage that SQLite does not notice makes `convert` raise anything.
                    cause = error
            with self._refreshing:
                if self._db is db:
                    # A file that is only locked or out of reach is whole, and others may be using it.
                    (self._move if _is_of_the_place(cause) else self._discard)(cause)
        raise StreamerError(f"Cannot read the index of runs at {self.path}, even after building it again.")

    def _build_if_needed(self) -> None:
        if self._is_built:
            return
        if not self._refreshing.acquire(timeout=_QUIET_SECONDS):
            raise StreamerError("The index of runs is being built. Try again in a moment.")
        try:
            self.refresh()
        finally:
            self._refreshing.release()

    def _catch_up(self) -> None:
        if self.path and self._db and files.identity(self.path) != self._file:
            self._close_file()
        db = self._db or self._open()
        records = self._records = self._records or RunRecords(self._connection)
        progress = _Progress()
        while not self._take_news(db, records, progress):
            pass
        if records.kept_since > self._stored(db, "kept_since"):
            with self._writing(db):
                tables.drop_expired(db, records.kept_since)
        for warning in sorted(set(records.warnings) - self._warned):
            log.warning("%s", warning)
        self._warned, self._is_built = set(records.warnings), True

    def _take_news(self, db: sqlite3.Connection, records: RunRecords, progress: _Progress) -> bool:
        """Returns False if another process stored some of it first, so that reading must go on from there."""
        position = self._stored(db, "position")
        for batch in records.read(position):
            progress.show(batch)
            with self._writing(db):
                if self._stored(db, "position") != position:
                    return False
                try:
                    tables.add_batch(db, batch)
                except (ValueError, TypeError, zlib.error) as error:  # SQLite has no checksums.
                    raise sqlite3.DatabaseError(f"it is damaged ({error})") from None
            position = batch.position
        return True

    def _stored(self, db: sqlite3.Connection, column: str) -> Any:
        with self._using:
            if (row := db.execute(f"SELECT {column} FROM progress").fetchone()) is None:
                raise sqlite3.DatabaseError("it has no position")
            return row[0]

    @contextmanager
    def _writing(self, db: sqlite3.Connection) -> Iterator[None]:
        with self._using, db:
            db.execute("BEGIN IMMEDIATE")
            yield

    def _open(self) -> sqlite3.Connection:
        if self.path is None:
            self._db = _connect(":memory:")
        else:
            with files.private_folder(self.path.parent):
                if not self.path.exists():
                    files.delete(self.path)  # Its side files would be taken for the new one's.
                    files.create(self.path)
                os.utime(self.path)  # A file that nobody uses is deleted in the end.
                self._file = files.identity(self.path)
                self._db = _connect(self.path)
        return self._db

    def _discard(self, cause: Exception) -> None:
        log.warning("Building the index of runs again: %s.", str(cause).rstrip("."))
        try:
            if self.path:
                with files.private_folder(self.path.parent):
                    if files.identity(self.path) == self._file:  # Otherwise another process has replaced it.
                        files.delete(self.path)
        except OSError as error:
            self._move(error)
        self._close_file()

    def _move(self, cause: Exception) -> None:
        self._close_file()
        if (failed := self.path) is None:
            raise StreamerError(f"Cannot build the index of runs: {cause}.") from None
        self.path = next(self._paths, None)
        log.warning(
            "Cannot keep the index of runs in %s: %s. Using %s; STREAMER_INDEX_DIR names another folder.",
            failed.parent,
            getattr(cause, "strerror", cause),
            self.path.parent if self.path else "memory",
        )

    def _close_file(self) -> None:
        with self._using:
            if self._db:
                self._db.close()
            self._db, self._is_built = None, False

    def _stop_reading(self) -> None:
        if self._records:
            self._records.close()
        self._records = None


def _connect(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        # With a write-ahead log nobody waits to read, and a power cut loses only what Kafka can give again.
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -{_CACHE_KIB}")
        db.executescript("PRAGMA temp_store = MEMORY")  # There may be no folder to write to.
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if not version:
            db.executescript(tables.SCHEMA)
        elif version != tables.VERSION:
            raise sqlite3.DatabaseError("another release made it")
    except BaseException:
        db.close()
        raise
    return db


def _is_of_the_place(error: Exception) -> bool:
    return isinstance(error, OSError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in _OF_THE_PLACE


class _Progress:
    """It logs warnings, since those reach standard error even in a program that has set up no logging."""

    def __init__(self) -> None:
        self._shown_at, self._count = time.monotonic(), 0

    def show(self, batch: Batch) -> None:
        self._count += len(batch.runs) + len(batch.reports)
        if time.monotonic() - self._shown_at >= _QUIET_SECONDS:
            done, left = f"{self._count:,}", f"{batch.remaining:,}"
            log.warning("Indexing the history of runs: %s records read, and about %s to go.", done, left)
            self._shown_at = time.monotonic()
