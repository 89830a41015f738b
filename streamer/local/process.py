"""Child processes that cannot outlive this one."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

# The shell leaves a watchdog in the background, then becomes the command. The watchdog reads a pipe that nobody
# writes to, so the read ends when the parent does, however it dies. It then kills its own process group, which
# unlike a remembered pid can never have passed to a stranger.
_WITH_WATCHDOG = """
exec 3<&0 </dev/null
{ read -r nothing <&3; kill -s KILL 0; } >/dev/null 2>&1 &
exec "$@" 3<&-
"""


class TetheredProcess:
    """A command that dies with this process, even on SIGKILL, and appends its output to a file.

    It runs in a session of its own, so a terminal's Ctrl-C reaches only Python, which chooses what to stop first.
    Call `kill` or `stop` even after it has exited, to release the watchdog.
    """

    def __init__(self, command: Sequence[str | Path], *, cwd: Path, log_path: Path) -> None:
        self._log_path = log_path
        with log_path.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _WITH_WATCHDOG, "streamer-watchdog", *command],
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exit_code(self) -> int | None:
        """None while it runs; minus the signal's number if a signal ended it."""
        return self._process.poll()

    def output(self) -> str:
        """What the command has written so far, without what the file held before."""
        with self._log_path.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def wait(self, seconds: float) -> bool:
        """Wait for the command to exit, and say whether it has."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self.exit_code is not None

    def stop(self, grace_seconds: float) -> None:
        """Ask the command to exit, and kill it if it takes too long or the wait is interrupted."""
        try:
            self._process.terminate()
            self.wait(grace_seconds)
        finally:
            self.kill()

    def kill(self) -> None:
        if self.exit_code is None:
            # macOS refuses to signal a group whose members have all just exited.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        self._process.communicate()
