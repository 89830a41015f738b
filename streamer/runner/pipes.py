"""Reading a child's output on a thread that ends with the attempt."""

from __future__ import annotations

import io
import os
import select
import sys
import threading
from collections.abc import Callable
from typing import IO, Any, cast

from streamer.runner.jobs import CHECK_SECONDS

PipeReader = Callable[[IO[bytes]], None]

_MOST_IN_A_PIPE = 1024 * 1024


class Pipe(io.RawIOBase):
    """After `finish` it gives what is at hand and ends: a process that left the group may hold it open for ever."""

    def __init__(self, source: IO[bytes], reader: PipeReader) -> None:
        self._source = source
        self._thread = threading.Thread(target=self._pump, args=(reader,), name="streamer-output", daemon=True)
        self._is_finished = False
        self._read_since_finished = 0

    def start(self) -> None:
        self._thread.start()

    def finish(self, seconds: float) -> None:
        self._is_finished = True
        if self._thread.is_alive():
            self._thread.join(seconds)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        is_finished = self._is_finished
        while not self._has_news(0 if is_finished else CHECK_SECONDS):
            if is_finished:
                return 0
            is_finished = self._is_finished
        if self._read_since_finished >= _MOST_IN_A_PIPE:
            return 0
        chunk = os.read(self._source.fileno(), len(buffer))
        buffer[: len(chunk)] = chunk
        self._read_since_finished += len(chunk) if is_finished else 0
        return len(chunk)

    def _has_news(self, seconds: float) -> bool:
        if sys.platform == "win32":  # It cannot wait on a pipe, so the read does.
            return True
        poll = select.poll()
        poll.register(self._source, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def _pump(self, reader: PipeReader) -> None:
        with self._source:
            reader(cast(IO[bytes], self))
