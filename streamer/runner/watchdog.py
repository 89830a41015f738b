"""A runner's side of its watchdog, which is a process that runs `watchdog_script.py`."""

from __future__ import annotations

import json
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from streamer.kafka.connection import Connection
from streamer.runner import watchdog_script


class Watchdog:
    """Thread-safe. The process starts on first use. Windows has none."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._deadline = self._report = ""
        self._groups: set[int] = set()

    def start(self) -> None:
        self._tell("")

    def add(self, group: int) -> None:
        self._groups.add(group)
        self._tell(f"+{group}\n")

    def remove(self, group: int) -> None:
        self._groups.discard(group)
        self._tell(f"-{group}\n")

    def kill_at(self, deadline: float) -> None:
        """The time is by `watchdog_script.now`."""
        self._deadline = f"={deadline}\n"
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
                lines = self._deadline + self._report + "".join(f"+{group}\n" for group in self._groups.copy())
            assert self._process.stdin is not None
            with suppress(BrokenPipeError):  # The next call starts another.
                self._process.stdin.write(lines.encode())
                self._process.stdin.flush()
