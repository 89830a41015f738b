"""Long-lived threads whose failure must not go unnoticed."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable


class Supervisor:
    """Runs each task on a thread of its own. One that raises calls `on_failure`, and `check` then raises its error.

    A process that went on without a task would seem healthy, so `on_failure` usually stops the process. Whoever starts
    a task also tells it when to stop. The threads are daemons: one that is stuck cannot keep the process alive.
    """

    def __init__(self, on_failure: Callable[[], object] = lambda: None) -> None:
        self._on_failure = on_failure
        self._threads: list[threading.Thread] = []
        self._failures: list[BaseException] = []

    @property
    def is_idle(self) -> bool:
        return not any(thread.is_alive() for thread in self._threads)

    def start(self, name: str, task: Callable[[], object]) -> None:
        thread = threading.Thread(target=self._run, args=(task,), name=name, daemon=True)
        thread.start()
        self._threads = [*(each for each in self._threads if each.is_alive()), thread]

    def join(self, seconds: float) -> bool:
        """Waits for all tasks together, and says whether they have ended."""
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        return self.is_idle

    def check(self) -> None:
        if self._failures:
            raise self._failures[0]

    def _run(self, task: Callable[[], object]) -> None:
        try:
            task()
        except BaseException as error:
            self._failures.append(error)
            self._on_failure()
