"""Locks between processes, which the operating system releases when their holder dies."""

from pathlib import Path
from typing import BinaryIO


def lock_file(path: Path, *, wait: bool) -> BinaryIO:
    """Hold `path` until the returned file is closed. Without `wait`, a taken lock raises BlockingIOError."""
    import fcntl  # Windows has none, and the rest of Streamer must still import there.

    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BaseException:
        file.close()
        raise
    return file
