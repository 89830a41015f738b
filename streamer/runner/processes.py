"""Child processes that end when they must, together with their own children."""

from __future__ import annotations

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from streamer.runner.jobs import CHECK_SECONDS, Attempt, subject_of
from streamer.runner.pipes import Pipe, PipeReader
from streamer.runner.watchdog import Job, Watchdog
from streamer.runner.watchdog_script import has_members

__all__ = ["PipeReader", "Processes"]

log = logging.getLogger("streamer.runner.jobs")

_SECONDS_TO_WIND_UP = 30  # The chart and the Compose file wait for this and the next, on top of the grace.
_SECONDS_TO_TERMINATE = 5
_SECONDS_TO_DRAIN = 1  # A `tee` outlives its script for a moment, and a reader may be stuck on the runner's output.


class Processes:
    """Each child leads a process group. The watchdog ends those groups if this process cannot."""

    def __init__(self) -> None:
        self.watchdog = Watchdog()

    def run(
        self,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        folder: Path | None,
        input: IO[bytes],
        readers: Sequence[PipeReader],
        attempt: Attempt,
        interrupt_first: bool = False,
    ) -> int:
        """The exit code. However the attempt ends, the group is gone when this returns or raises.

        Two `readers` get standard output and standard error, and one gets both. With none, they are this process's.
        With `interrupt_first`, a child that must end gets SIGINT, and time to wind up, before SIGTERM.
        """
        with self.watchdog.watching() as job:
            child = subprocess.Popen(
                arguments,
                env=environment,
                cwd=folder,
                stdin=input,
                stdout=subprocess.PIPE if readers else None,
                stderr=(None, subprocess.STDOUT, subprocess.PIPE)[len(readers)],
                bufsize=0,
                start_new_session=True,
                preexec_fn=None if sys.platform == "win32" else partial(_prepare, job, interrupt_first),
            )
            job.group = child.pid
            pipes = [Pipe(*each) for each in zip(filter(None, (child.stdout, child.stderr)), readers, strict=True)]
            try:
                for pipe in pipes:
                    pipe.start()
                attempt.wait_for(partial(_has_exited, child))
                if not _has_emptied(child, _SECONDS_TO_DRAIN):
                    log.warning("Ending the processes that the job of %s left running.", subject_of(attempt.run))
            finally:
                _end(child, interrupt_first)
                for pipe in pipes:
                    pipe.finish(_SECONDS_TO_DRAIN)
        return child.returncode

    def close(self) -> None:
        self.watchdog.close()


def _prepare(job: Job, interrupt_first: bool) -> None:
    """This runs in the child of a process with threads, so it must take no lock."""
    job.announce()
    if interrupt_first:  # A shell starts a background command with SIGINT ignored, and children inherit that.
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _has_exited(child: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(seconds)
    return child.returncode is not None


def _has_emptied(child: subprocess.Popen[bytes], seconds: float) -> bool:
    """Whether the child's group is gone within that time."""
    deadline = time.monotonic() + seconds
    if not _has_exited(child, seconds):
        return False
    while _has_members(child.pid):
        if time.monotonic() >= deadline:
            return False
        time.sleep(CHECK_SECONDS)
    return True


def _has_members(group: int) -> bool:
    """Call once its leader has been waited for."""
    answer = has_members(group)
    if sys.platform != "win32":
        with suppress(ChildProcessError):  # As PID 1, this process has inherited the orphans.
            while os.waitpid(-group, os.WNOHANG)[0]:
                pass
    return answer


def _end(child: subprocess.Popen[bytes], interrupt_first: bool) -> None:
    if sys.platform == "win32":
        child.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):  # The group is empty.
            if interrupt_first and child.poll() is None:
                os.killpg(child.pid, signal.SIGINT)
                _has_exited(child, _SECONDS_TO_WIND_UP)
            os.killpg(child.pid, signal.SIGTERM)
            _has_emptied(child, _SECONDS_TO_TERMINATE)
            os.killpg(child.pid, signal.SIGKILL)
            _has_emptied(child, _SECONDS_TO_DRAIN)
    child.wait()
