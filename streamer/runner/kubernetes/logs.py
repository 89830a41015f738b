"""Following a container's log across broken connections, with no line lost or repeated."""

from __future__ import annotations

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import IO, cast

import urllib3

from streamer.retries import Backoff
from streamer.runner.jobs import CHECK_SECONDS
from streamer.runner.kubernetes.api import Api, ApiError
from streamer.supervisor import Supervisor

_CHUNK_BYTES = 64 * 1024


class ContainerLog(io.RawIOBase):
    """Starts a thread on which `reader` reads it, as it would a process's pipe."""

    def __init__(
        self, api: Api, pod: str, container: str, reader: Callable[[IO[bytes]], None], warn: Callable[[str], None]
    ) -> None:
        self.has_lines = False
        self._api, self._pod, self._container, self._warn = api, pod, container, warn
        self._ended, self._abandoned = threading.Event(), threading.Event()
        self._following: urllib3.HTTPResponse | None = None
        # A log can be asked for only from a whole second, so the lines that were read in it are counted.
        self._second: datetime | None = None
        self._lines_in_second = 0
        self._chunks = self._read_all()
        self._thread = threading.Thread(target=reader, args=[cast(IO[bytes], self)], name="streamer-log", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def read(self, size: int = -1) -> bytes:
        return next(self._chunks, b"")

    def end(self) -> None:
        """The container has ended: what is left is read once."""
        self._ended.set()
        if response := self._following:
            with suppress(OSError, ValueError, RuntimeError):  # It may have closed by itself.
                response.shutdown()

    def abandon(self) -> None:
        self._abandoned.set()
        self.end()

    def join(self, seconds: float) -> bool:
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _read_all(self) -> Iterator[bytes]:
        backoff, has_warned = Backoff(0.5, 10), False
        while not self._ended.is_set():
            try:
                yield from self._read_once(follow=True)
            except ApiError as error:
                if error.status and not has_warned and not self._ended.is_set():
                    has_warned = True
                    self._warn(f"The log of {self._container} cannot be read for now. {error}.")
            backoff.wait(self._ended)
        try:
            if not self._abandoned.is_set():
                yield from self._read_once(follow=False)
        except ApiError as error:
            if error.status != 404:  # A pod that is gone has taken its log with it.
                self._warn(f"The end of the log of {self._container} could not be read. {error}.")

    def _read_once(self, *, follow: bool) -> Iterator[bytes]:
        since = self._second.strftime("%Y-%m-%dT%H:%M:%SZ") if self._second else None
        request = partial(self._api.log, self._pod, self._container, since, follow=follow)
        if (response := self._unless_ended(request) if follow else request()) is None:
            return
        try:
            if follow:
                self._following = response
                if self._ended.is_set():
                    return
            yield from filter(None, self._new_lines(response, may_go_on=follow))
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ApiError(f"The connection broke: {error}") from None
        finally:
            self._following = None
            response.close()

    def _unless_ended(self, request: Callable[[], urllib3.HTTPResponse]) -> urllib3.HTTPResponse | None:
        """A server may hold its answer back until the log has a line, and a request cannot be called off."""
        answers: list[urllib3.HTTPResponse] = []
        supervisor = Supervisor()
        supervisor.start("streamer-log-request", lambda: answers.append(request()))
        while not supervisor.join(CHECK_SECONDS):
            if self._ended.is_set():
                return None
        supervisor.check()
        return answers[0]

    def _new_lines(self, response: urllib3.HTTPResponse, *, may_go_on: bool) -> Iterator[bytes]:
        to_skip, unfinished = self._lines_in_second, b""
        for chunk in response.stream(_CHUNK_BYTES):
            if self._abandoned.is_set():
                return
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            # The end of a very long line is dropped, so that one without an end takes no more memory.
            unfinished = unfinished[: 16 * _CHUNK_BYTES]
            yield b"".join(map(self._counted, lines[to_skip:]))
            to_skip = max(0, to_skip - len(lines))
        if unfinished and not (may_go_on or to_skip):
            yield self._counted(unfinished)

    def _counted(self, line: bytes) -> bytes:
        """The line without its time."""
        stamp, _, text = line.partition(b" ")
        try:
            second = datetime.fromisoformat(stamp.decode()).astimezone(UTC).replace(microsecond=0)
        except ValueError:
            return line + b"\n"  # The kubelet's own complaint has no time.
        if self._second is None or second > self._second:
            self._second, self._lines_in_second = second, 0
        self._lines_in_second += second == self._second
        self.has_lines = True
        return text + b"\n"
