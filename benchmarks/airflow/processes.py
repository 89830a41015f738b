"""Start, watch and stop the benchmark's child processes."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.airflow import BenchmarkError

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 300
STOP_SECONDS = 15
LOG_LINES_SHOWN = 20


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


class Processes:
    """Named children that work and log in one folder."""

    def __init__(self, folder: Path, environment: Mapping[str, str], stop_signal: int = signal.SIGTERM) -> None:
        self._folder = folder
        self._environment = environment
        self._stop_signal = stop_signal
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, command: Sequence[object], **options: Any) -> None:
        with self._log(name).open("ab") as log:
            self._running[name] = subprocess.Popen(
                [str(part) for part in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=self._environment,
                start_new_session=True,
                **options,
            )

    def run(self, name: str, command: Sequence[object], seconds: float = PATIENCE_SECONDS, **options: Any) -> None:
        self.start(name, command, **options)
        try:
            failed = self._running[name].wait(seconds)
        except subprocess.TimeoutExpired:
            raise self._failure(name, f"did not finish in {seconds:.0f} s") from None
        if failed:
            raise self._failure(name, "failed")
        del self._running[name]

    def wait_for(self, what: str, is_done: Callable[[], object], interval: float = 0.1) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_done():
            self.require_alive()
            if time.monotonic() > deadline:
                raise BenchmarkError(f"Gave up waiting for {what} after {PATIENCE_SECONDS} s.")
            time.sleep(interval)

    def require_alive(self) -> None:
        for name, process in self._running.items():
            if process.poll() is not None:
                raise self._failure(name, "exited")

    def memory_mib(self) -> float:
        """Sum proportional set sizes, so that pages shared between forks count once."""
        total = 0
        for name in self._running:
            for member in self._family(name):
                with suppress(psutil.NoSuchProcess):
                    total += member.memory_full_info().pss
        return total / 2**20

    def stop(self, name: str) -> None:
        process, family = self._running[name], self._family(name)
        process.send_signal(self._stop_signal)
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
        # The group holds orphans; the family holds children that left the group.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
        del self._running[name]

    def close(self) -> None:
        # Held back so that a second Ctrl-C cannot leave servers running.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
        try:
            for name in list(self._running):
                self.stop(name)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def _family(self, name: str) -> list[psutil.Process]:
        if self._running[name].poll() is not None:
            return []
        root = psutil.Process(self._running[name].pid)
        return [root, *root.children(recursive=True)]

    def _log(self, name: str) -> Path:
        return self._folder / f"{name}.log"

    def _failure(self, name: str, what_happened: str) -> BenchmarkError:
        """Quote the log, because its folder is about to be deleted."""
        lines = self._log(name).read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]
        return BenchmarkError("\n".join([f"{name} {what_happened}. Its log ends:", *lines]))
