"""Stopping dbt so that it cancels its queries and reports what it finished. It does so only on SIGINT."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Self

from streamer.errors import InputError
from streamer.runner.watchdog import Watchdog

_SECONDS_TO_WIND_UP = 20  # Kubernetes and a runner wait for 30, and publishing needs the rest.
_SECONDS_OF_ONE_REQUEST = 1  # `timeout` signals a process, and then its group.


class Supervisor:
    """Inside `with`, SIGINT or SIGTERM interrupts dbt, and this process goes on.

    dbt is killed on a further signal, or if it takes too long: it misses a query that starts just then.
    It gets a session of its own, since a SIGTERM for this group would end it at once, and a second SIGINT would stop
    its winding up. `in_job` leaves it in this group, which a runner interrupts and ends as a whole.
    """

    def __init__(self, *, in_job: bool = False) -> None:
        self._is_apart = not in_job and sys.platform != "win32"
        self._process: subprocess.Popen[bytes] | None = None
        self._asked_at: float | None = None
        self._handlers = ExitStack()

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM):
            self._handlers.callback(signal.signal, number, signal.signal(number, self._on_signal))
        return self

    def __exit__(self, *error: object) -> None:
        self._handlers.close()

    @property
    def was_asked_to_stop(self) -> bool:
        return self._asked_at is not None

    def run(self, command: Sequence[str], variables: Mapping[str, str]) -> int:
        """The exit code, as a shell would report it."""
        with self._started(command, {**os.environ, **variables}) as process:
            self._process = process
            if self.was_asked_to_stop:  # The signal came too early to be passed on, so dbt has done nothing yet.
                self._kill(process)
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
                if process.returncode is None and self._seconds_since_asked() > _SECONDS_TO_WIND_UP:
                    self._kill(process)
        code = process.returncode
        return code if code >= 0 else 128 - code

    def _seconds_since_asked(self) -> float:
        return 0 if self._asked_at is None else time.monotonic() - self._asked_at

    def _on_signal(self, number: int, frame: object) -> None:
        process = self._process if self._process and self._process.returncode is None else None
        if self._asked_at is None:
            self._asked_at = time.monotonic()
            if process and self._is_apart:
                _signal_group(process, signal.SIGINT)
            elif process and number != signal.SIGINT:  # A SIGINT was for the group, so dbt has it too.
                process.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
        elif self._seconds_since_asked() > _SECONDS_OF_ONE_REQUEST:
            if process:
                self._kill(process)
            elif number == signal.SIGINT:  # Only publishing is left, and somebody will not wait for it.
                raise KeyboardInterrupt

    def _kill(self, process: subprocess.Popen[bytes]) -> None:
        if self._is_apart:
            _signal_group(process, signal.SIGKILL)
        else:
            process.kill()

    @contextmanager
    def _started(self, command: Sequence[str], environment: Mapping[str, str]) -> Iterator[subprocess.Popen[bytes]]:
        """dbt outlives neither the block nor this process."""
        with ExitStack() as stack:
            job = stack.enter_context(stack.enter_context(closing(Watchdog())).watching()) if self._is_apart else None
            try:
                process = subprocess.Popen(
                    command, env=environment, start_new_session=self._is_apart, preexec_fn=job.announce if job else None
                )
            except OSError as error:
                advice = "Install it, and put its folder on PATH."
                raise InputError(f"Cannot start dbt: {error.strerror}. {advice}") from None
            try:
                yield process
            finally:
                if process.returncode is None:
                    self._kill(process)


def _signal_group(leader: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # It has just ended.
        os.killpg(leader.pid, number)
