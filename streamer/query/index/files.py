"""Where the index is kept. It holds events and jobs' output, so only its user may read it."""

from __future__ import annotations

import errno
import hashlib
import os
import socket
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamer.cache import cache_dir
from streamer.kafka.connection import Connection
from streamer.query.index.tables import VERSION

_UNUSED_SECONDS = 30 * 24 * 3_600
_USER = None if sys.platform == "win32" else os.geteuid()
# Others may use the folder above this one, so its permissions are left alone.
_OWN_FOLDER = f"streamer-index-{_USER or 0}"


def possible_paths(connection: Connection) -> Iterator[Path]:
    """The best first. The temporary folder serves those whose home folder is read-only."""
    # SQLite cannot share a file between machines, which may have one home folder.
    owner = f"{socket.gethostname()} {connection.bootstrap_servers}".encode(errors="replace")
    name = f"{connection.names.prefix}-{hashlib.sha256(owner).hexdigest()[:12]}-v{VERSION}.sqlite"
    with suppress(RuntimeError):  # The user has no home folder.
        chosen = os.environ.get("STREAMER_INDEX_DIR")
        yield (Path(chosen).expanduser().absolute() / _OWN_FOLDER if chosen else cache_dir() / "index") / name
    with suppress(FileNotFoundError):  # No temporary folder can be written to.
        yield Path(tempfile.gettempdir(), _OWN_FOLDER, name)


@contextmanager
def private_folder(folder: Path) -> Iterator[None]:
    """Makes the folder, and locks it so that nobody deletes a file that another process is just opening."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if sys.platform == "win32":  # The folder is in the user's profile, and an open file cannot be deleted.
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        found = os.fstat(descriptor)
        if found.st_uid != _USER:
            raise PermissionError(errno.EPERM, "the folder belongs to another user")
        if found.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            os.fchmod(descriptor, 0o700)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def create(path: Path) -> None:
    """SQLite would let everybody read a file that it made. It gives its side files the permissions of this one."""
    path.touch(0o600)
    for other in path.parent.glob("*.sqlite"):
        if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:  # Its deployment or its release is gone.
            delete(other)


def delete(path: Path) -> None:
    for ending in ("-wal", "-shm", "-journal", ""):
        path.with_name(path.name + ending).unlink(missing_ok=True)


def identity(path: Path) -> int | None:
    """It changes when the file is deleted, or replaced by another."""
    try:
        return path.stat().st_ino
    except OSError:
        return None
