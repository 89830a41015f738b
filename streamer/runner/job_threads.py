"""A thread for each job. Starting one costs as much as the rest of a quick job, so each waits a moment for another."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable

_IDLE_SECONDS = 0.2


class JobThreads:
    """Unlike those of `concurrent.futures`, its threads end when they are idle, and never keep the process alive."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)

    def start(self, task: Callable[[], None]) -> None:
        """The task must not raise."""
        if self._idle.acquire(blocking=False):
            self._tasks.put(task)
        else:
            threading.Thread(target=self._work, args=(task,), name="streamer-job", daemon=True).start()

    def _work(self, first: Callable[[], None]) -> None:
        first()
        while True:
            self._idle.release()
            try:
                task = self._tasks.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return
                task = self._tasks.get()  # `start` has just counted on this thread.
            task()
