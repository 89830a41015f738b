"""The runner processes, which do the jobs of the pooled triggers."""

import sys
import time

from streamer.local.process import TetheredProcess
from tests.chaos.topics import PREFIX
from tests.chaos.workload import TRIGGERS

_AIM_SECONDS = 15


class Runners:
    def __init__(self, snapshot, folder, servers):
        self._snapshot, self._folder, self._servers = snapshot, folder, servers
        self._processes = {}
        self._journals = {}

    def start(self):
        for name in ("runner-1", "runner-2"):
            self._start(name)

    def executed(self):
        """The id of each run whose job came to its end."""
        return {id for journal in self._folder.glob("runner-*.journal") for id in _ids(journal, "ended")}

    def exits(self):
        """What each one that exited by itself said. It is started again."""
        exited = {name: process for name, process in self._processes.items() if process.exit_code is not None}
        for name, process in exited.items():
            process.kill()
            self._start(name)
        return [f"{name} exited with {each.exit_code}: {each.output()[-1500:]}" for name, each in exited.items()]

    def kill_one_at_work(self):
        """Returns whether it left a job unfinished. A supervisor starts it again at once."""
        deadline = time.monotonic() + _AIM_SECONDS
        while not (busy := list(filter(self._is_at_work, self._processes))) and time.monotonic() < deadline:
            time.sleep(0.05)
        name = (busy or list(self._processes))[0]
        self._processes.pop(name).kill()
        hit = self._is_at_work(name)
        self._start(name)
        return hit

    def close(self):
        for process in self._processes.values():
            process.kill()

    def _is_at_work(self, name):
        return len(_ids(self._journals[name], "began")) > len(_ids(self._journals[name], "ended"))

    def _start(self, name):
        journal = self._journals[name] = self._folder / f"{name}.{time.monotonic_ns()}.journal"
        journal.touch()
        pooled = [trigger for trigger, kind in TRIGGERS.items() if kind == "pooled"]
        command = [sys.executable, self._snapshot / "runner.py", self._servers, PREFIX, journal, *pooled]
        self._processes[name] = TetheredProcess(command, cwd=self._snapshot, log_path=self._folder / f"{name}.log")


def _ids(journal, step):
    return [line.split()[1] for line in journal.read_text().splitlines() if line.startswith(f"{step} ")]
