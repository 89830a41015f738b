"""What a runner does with a run, and how that can end."""

from __future__ import annotations

import inspect
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from streamer import times
from streamer.client.selection import log
from streamer.errors import InputError
from streamer.messages.outputs import Run

CHECK_SECONDS = 0.05


class JobFailed(Exception):
    """The message goes into the run's status. With `final`, trying again could not help."""

    def __init__(self, message: str, *, final: bool = False) -> None:
        super().__init__(message)
        self.final = final


class Interrupted(Exception):
    """The runner is stopping. The run stays unfinished, and is delivered again."""


class TimedOut(JobFailed):
    pass


@dataclass(frozen=True)
class Attempt:
    run: Run
    number: int
    timeout: float | None
    interrupt: threading.Event

    def wait_for(self, has_ended: Callable[[float], bool]) -> None:
        """`has_ended` may block for the seconds it is given. Raises TimedOut or Interrupted."""
        began = time.monotonic()
        while not has_ended(CHECK_SECONDS):
            if self.interrupt.is_set():
                raise Interrupted
            if self.timeout is not None and time.monotonic() - began > self.timeout:
                raise TimedOut(f"timed out after {times.format_duration(round(self.timeout * times.SECOND))}")

    def call(self, function: Callable[[], object]) -> None:
        """Call on another thread, which is left behind on a time-out or an interrupt: Python cannot end one."""
        errors: list[BaseException] = []
        ended = threading.Event()

        def call_and_note() -> None:
            try:
                function()
            except BaseException as error:
                errors.append(error)
            ended.set()

        threading.Thread(target=call_and_note, name=f"streamer-{self.run.run_id}", daemon=True).start()
        self.wait_for(ended.wait)
        if errors:
            raise errors[0]


Job = Callable[[Attempt], None]
"""Returns on success, and otherwise raises JobFailed or Interrupted."""


def call_handler(handler: Callable[[Run], object], attempt: Attempt) -> None:
    def handle() -> None:
        try:
            result = handler(attempt.run)
            if inspect.isawaitable(result):
                _await(result)
        except BaseException as error:
            if isinstance(error, SystemExit) and not error.code:
                return
            if not isinstance(error, InputError):
                log.exception("The handler of %s raised:", attempt.run.run_id)
            raise JobFailed(f"{type(error).__name__}: {error}") from None

    try:
        attempt.call(handle)
    except TimedOut as error:
        raise JobFailed(str(error), final=True) from None  # A second try would run beside the first.


def _await(result: Awaitable[object]) -> None:
    import asyncio

    async def wait() -> None:
        await result

    asyncio.run(wait())
