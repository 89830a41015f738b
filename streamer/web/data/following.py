"""Keeping something that reads topics up to date, through any outage."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from contextlib import closing
from typing import Generic, Protocol, TypeVar

from streamer import times
from streamer.errors import StreamerError
from streamer.retries import Backoff

LOADING = "Reading the topics. A large deployment takes a minute."
_PAUSE_SECONDS = 0.5

log = logging.getLogger("streamer.web")


class Unavailable(StreamerError):
    """The topics have not been read."""


class Source(Protocol):
    def refresh(self) -> None: ...

    def close(self) -> None: ...


Followed = TypeVar("Followed", bound=Source)


class Follower(Generic[Followed]):
    """After a failure it reads afresh, as deletions may have been compacted away. The old copy serves meanwhile."""

    def __init__(self, what: str, open_source: Callable[[], Followed], stop: threading.Event) -> None:
        self.latest: Followed | None = None
        self.trouble: StreamerError | None = None
        self.read_at: int | None = None
        self.what, self._open, self._stop = what, open_source, stop
        self.thread = threading.Thread(target=self._run, name=f"following {what}", daemon=True)
        self.thread.start()

    def get(self) -> Followed:
        if self.latest is None:
            raise Unavailable(str(self.trouble or LOADING))
        return self.latest

    def _run(self) -> None:
        backoff = Backoff()
        while not self._stop.is_set():
            try:
                self._follow()
            except Exception as error:
                self._note(error)
                backoff.wait(self._stop)

    def _follow(self) -> None:
        with closing(self._open()) as source:
            while not self._stop.is_set():
                source.refresh()
                if self.trouble:
                    log.info("Following the %s.", self.what)
                self.latest, self.trouble, self.read_at = source, None, times.now()
                self._stop.wait(_PAUSE_SECONDS)

    def _note(self, error: Exception) -> None:
        trouble = error if isinstance(error, StreamerError) else StreamerError(f"Cannot read the {self.what}: {error}")
        if str(trouble) != str(self.trouble):
            log.warning("%s", trouble, exc_info=trouble is not error)
        self.trouble = trouble
