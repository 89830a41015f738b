"""The worker processes."""

import os
import re
import signal
import sys
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple

from streamer.local.process import TetheredProcess
from tests.chaos.topics import PREFIX
from tests.chaos.workload import SHARDS

_RECENT_BYTES = 20_000


class Commit(NamedTuple):
    stage: str
    began_at: int
    took: int
    skew: int


class Worker:
    def __init__(self, name, source, folder, servers, sabotage):
        self.name = name
        self.source = source
        """The copy of Streamer that it next starts from."""
        self.log = folder / f"{name}.log"
        self._order = folder / f"{name}.order"
        self._arguments = [self._order, sabotage, "--bootstrap-servers", servers, "--prefix", PREFIX, "worker"]
        self._commits = self._order.with_suffix(".commits")
        self._commits.touch()
        self._process = None
        self._port = None
        self.is_frozen = False

    @property
    def is_started(self):
        """It may have exited since, but not because the harness ended it."""
        return self._process is not None

    @property
    def exit_code(self):
        return self._process.exit_code if self._process else None

    def output(self):
        return self._process.output()

    def start(self, *options):
        own = ["--name", self.name, "--metrics-port", "0", *options]
        command = [sys.executable, self.source / "launcher.py", *self._arguments, *own]
        self._process, self._port = TetheredProcess(command, cwd=self.source, log_path=self.log), None

    def kill(self):
        process, self._process, self.is_frozen = self._process, None, False
        if process:
            process.kill()

    def signal(self, number):
        if self.exit_code is None:
            os.kill(self._process.pid, number)
        if number in (signal.SIGSTOP, signal.SIGCONT):
            self.is_frozen = number == signal.SIGSTOP

    def order(self, action, stage, point):
        """Have it send itself a signal when it next passes that point, or with "WAIT" stay there until `release`."""
        self.release()
        self._write(self._order, f"{getattr(action, 'name', action)} {stage} {point}")

    def release(self):
        self._order.with_suffix(".struck").unlink(missing_ok=True)

    def set_skew(self, microseconds):
        self._write(self._order.with_suffix(".skew"), str(microseconds))

    def commits(self, since):
        """Its latest transactions that began after this, and were committed."""
        with self._commits.open("rb") as journal:
            journal.seek(max(0, self._commits.stat().st_size - _RECENT_BYTES))
            lines = journal.read().decode().split("\n")[1:-1]  # The first and the last may be torn.
        commits = (Commit(stage, *map(int, numbers)) for stage, *numbers in map(str.split, lines))
        return [each for each in commits if each.began_at > since]

    def _write(self, path, text):
        draft = path.with_suffix(".draft")
        draft.write_text(text)
        draft.rename(path)

    def withdraw_order(self):
        self._order.unlink(missing_ok=True)

    def has_struck(self):
        return self._order.with_suffix(".struck").exists()

    def is_ready(self):
        return self._get("/readyz") is not None

    def gauge(self, name):
        found = re.search(rf"^streamer_{name} (\S+)$", self._get("/metrics") or "", re.MULTILINE)
        return float(found[1]) if found else 0

    def _get(self, path):
        if not self._process or self.is_frozen:
            return None
        if not self._port:
            found = re.search(r"127\.0\.0\.1:(\d+)/metrics", self.output())
            self._port = found and int(found[1])
        if not self._port or self.exit_code is not None:
            return None
        connection = HTTPConnection("127.0.0.1", self._port, timeout=5)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else None
        except (OSError, HTTPException):
            return None
        finally:
            connection.close()


class Fleet:
    def __init__(self, source, folder, servers_of, sabotage):
        names = ("worker-1", "worker-2", "worker-3")
        self.workers = [Worker(name, source, folder, servers_of(name), sabotage) for name in names]
        self.shards = SHARDS

    def running(self):
        return [worker for worker in self.workers if worker.is_started and not worker.is_frozen]

    def router(self):
        return next((worker for worker in self.running() if worker.gauge("router_active")), None)

    def is_balanced(self, workers=None):
        """Whether these workers, or the running ones, have shared out and restored all shards."""
        workers = workers or self.running()
        if not all(worker.is_ready() for worker in workers):
            return False
        owned = [worker.gauge("owned_shards") for worker in workers]
        return sum(owned) == self.shards and max(owned) - min(owned) <= 1

    def owners(self):
        return [worker for worker in self.workers if self.shards > 1 or worker.gauge("owned_shards")]

    def replays(self):
        return self.count_logged(" has replayed ")

    def count_logged(self, words):
        return sum(worker.log.read_text().count(words) for worker in self.workers if worker.log.exists())

    def close(self):
        for worker in self.workers:
            worker.kill()
