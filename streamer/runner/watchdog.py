"""A runner's side of its watchdog, which is a process that runs `watchdog_script.py`."""

from __future__ import annotations

import itertools
import json
import math
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from streamer.kafka.connection import Connection
from streamer.runner import watchdog_script

_LEEWAY_SECONDS = 0.1  # A runner gives its jobs up well before that.


@dataclass(eq=False)
class Job:
    """Set `group` once it has started, so that a watchdog which replaces a killed one is told of it."""

    number: int
    pipe: int | None
    group: int | None = None

    def announce(self) -> None:
        """The child calls this before it becomes the job. Its runner could be killed or frozen before it had told."""
        if self.pipe is not None:
            os.write(self.pipe, b"+%d %d\n" % (self.number, os.getpid()))


class Watchdog:
    """Thread-safe. The process starts on first use. Windows has none."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._deadline = self._report = ""
        self._kills_at = -math.inf
        self._jobs: set[Job] = set()
        self._numbers = itertools.count()

    def start(self) -> None:
        self._tell("")

    @contextmanager
    def watching(self) -> Iterator[Job]:
        """For one job, whose process group must be gone when the block is left."""
        self.start()
        job = Job(next(self._numbers), self._process.stdin.fileno() if self._process and self._process.stdin else None)
        self._jobs.add(job)
        try:
            yield job
        finally:
            self._jobs.discard(job)
            self._tell(f"-{job.number}\n")

    def kill_at(self, deadline: float) -> None:
        """The time is by `watchdog_script.now`. It may kill a moment sooner, so that quick jobs need not wake it."""
        if deadline - self._kills_at >= _LEEWAY_SECONDS:
            self._kills_at, self._deadline = deadline, f"={deadline}\n"
            self._tell(self._deadline)

    def report_death(self, connection: Connection, value: bytes, key: str) -> None:
        """It writes this to the leases topic if this process dies, once the jobs are dead too."""
        plain = {name: each for name, each in connection.properties.items() if isinstance(each, str | int | float)}
        report = {
            "path": [*map(str, sys.path), str(Path(__file__).parents[2])],
            "connection": [connection.bootstrap_servers, connection.names.prefix, plain],
            "value": value.hex(),
            "key": key,
        }
        self._report = f"!{json.dumps(report)}\n"
        self._tell(self._report)

    def close(self) -> None:
        with self._lock:
            process, self._process, self._deadline, self._report = self._process, None, "", ""
        if process is not None:
            # A fork of this process may hold the pipe open, so the end of the input cannot be waited for.
            process.kill()
            process.communicate()

    def _tell(self, lines: str) -> None:
        if sys.platform == "win32":
            return
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", watchdog_script.__file__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
                # Somebody may have killed the last one, and this one must know all that it knew.
                jobs = (f"+{job.number} {job.group}\n" for job in self._jobs.copy() if job.group)
                lines = self._deadline + self._report + "".join(jobs)
            assert self._process.stdin is not None
            with suppress(BrokenPipeError):  # The next call starts another.
                self._process.stdin.write(lines.encode())
                self._process.stdin.flush()
