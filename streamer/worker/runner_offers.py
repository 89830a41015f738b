"""Following what the live runners offer, for the router's pools."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence

from streamer import times
from streamer.errors import StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingTopic
from streamer.kafka.leases import LeaseReader
from streamer.messages.leases import Offer

_FIRST_LOOK_SECONDS = 3
_POLL_SECONDS = 0.25
_RETRY_SECONDS = 5
_log = logging.getLogger("streamer.route")


class RunnerOffers:
    """It reads on a thread of its own, so trouble with the leases topic means only that no runner is known."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._offers: Sequence[Offer] = ()
        self._has_looked, self._closing = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None

    def current(self) -> Sequence[Offer]:
        """The first call starts reading, and waits for it, or a router that starts would give idle slots away."""
        if self._thread is None:
            self._thread = threading.Thread(target=self._follow, name="runner-offers", daemon=True)
            self._thread.start()
            self._has_looked.wait(_FIRST_LOOK_SECONDS)
        return self._offers

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join(_FIRST_LOOK_SECONDS)

    def _follow(self) -> None:
        said = None
        while not self._closing.is_set():
            try:
                self._read()
            except StreamerError as trouble:
                if not isinstance(trouble, MissingTopic) and said != (said := str(trouble)):
                    _log.warning("Pools grant slots without regard to runners until those are known. %s", trouble)
            finally:
                self._offers = ()
                self._has_looked.set()
            self._closing.wait(_RETRY_SECONDS)

    def _read(self) -> None:
        with LeaseReader(self._connection, wait_ms=100) as reader:
            while not self._closing.is_set():
                live = sorted(reader.table.live(times.now()), key=lambda each: each["runner"])
                self._offers = tuple(offer for each in live for offer in each["offers"] if offer["reports"])
                self._has_looked.set()
                reader.poll(_POLL_SECONDS)
