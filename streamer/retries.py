"""Trying again after trouble that may pass, such as an outage of Kafka."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from streamer.errors import InputError, Interrupted, StreamerError

Result = TypeVar("Result")


class Backoff:
    """Says when the next attempt is due. Each failure doubles the delay, from `first` seconds up to `longest`.

    A loop that has other work asks `is_due`, and one that has none calls `wait`.
    """

    def __init__(self, first: float = 0.2, longest: float = 2) -> None:
        self._first, self._longest = first, max(first, longest)
        self._delay, self._due_at = first, -math.inf

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def fail(self, at_least: float = 0) -> float:
        """Notes a failure, and returns the seconds until the next attempt."""
        now = time.monotonic()
        # A loop that runs for days has no moment of success, so a failure long after the last starts afresh.
        is_new_trouble = now - self._due_at > self._longest
        self._delay = self._first if is_new_trouble else min(2 * self._delay, self._longest)
        delay = max(self._delay, at_least)
        self._due_at = now + delay
        return delay

    def wait(self, stop: threading.Event) -> bool:
        """Notes a failure, and waits until the next attempt is due. Returns False if `stop` is set first."""
        return not stop.wait(self.fail())

    def reset(self) -> None:
        self._delay, self._due_at = self._first, -math.inf


def retry(
    call: Callable[[], Result],
    stop: threading.Event,
    log: logging.Logger,
    on: type[StreamerError] = StreamerError,
    deadline: float = math.inf,
) -> Result:
    """Calls until it works, and logs each failure. Raises Interrupted once `stop` is set.

    Bad input and unexpected errors are raised at once, since waiting would not mend them. So is any failure after
    `deadline`, which is on the monotonic clock.
    """
    backoff = Backoff()
    while True:
        try:
            return call()
        except InputError:
            raise
        except on as error:
            if time.monotonic() >= deadline:
                raise
            log.warning("%s Trying again.", error)
        if not backoff.wait(stop):
            raise Interrupted
