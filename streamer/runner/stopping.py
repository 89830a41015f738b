"""Stopping in two steps: take no new runs, then interrupt the jobs that remain."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Stopping:
    def __init__(self, requested: threading.Event | None = None) -> None:
        self.requested = requested or threading.Event()
        self.interrupt = threading.Event()

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Ctrl-C, SIGTERM or SIGHUP takes the next step. Only the main thread can listen for them."""

        def take_next_step(number: int, frame: object) -> None:
            (self.interrupt if self.requested.is_set() else self.requested).set()

        previous = {}
        if threading.current_thread() is threading.main_thread():
            for name in ("SIGINT", "SIGTERM", "SIGHUP"):
                number = getattr(signal, name, None)
                if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):  # nohup ignores it.
                    previous[number] = signal.signal(number, take_next_step)
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler or signal.SIG_DFL)
