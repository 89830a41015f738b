"""The runner processes, and the records that their jobs keep of themselves."""

import json
import os
import signal
import sys
import threading
import time
from contextlib import contextmanager, suppress

import psutil

from streamer.local.process import TetheredProcess
from tests.chaos import workload
from tests.chaos.topics import PREFIX
from tests.support.job_records import job_command, read_job, read_jobs

LEASE_SECONDS = 15
_LEASE = ("--lease", str(LEASE_SECONDS))
_JOB_SECONDS = 0.3
_AIM_SECONDS = 20
_STOP_SECONDS = 60
_KINDS = ("pooled", "tick")


class Runners:
    def __init__(self, snapshot, folder, servers, sabotage):
        self._snapshot, self._folder, self._records = snapshot, folder, folder / "jobs"
        self._records.mkdir()
        target = ["--bootstrap-servers", servers, "--prefix", PREFIX]
        self._sabotage, self._arguments = sabotage, [*target, "run", folder / "jobs.yaml"]
        self._processes = {}
        self._held, self._old = set(), set()
        self.harming = threading.Lock()
        """Only one runner is harmed at a time, so that another is there to take over."""

    def start(self, old_release=None):
        """Those that run already are replaced, one at a time. Returns what went wrong in stopping them."""
        definitions, problems = workload.definitions(0, 0, _KINDS), []
        for trigger in workload.WITH_JOBS:
            job = {"command": job_command(self._records, _JOB_SECONDS), "concurrency": 4}
            definitions["triggers"][trigger]["job"] = job
        (self._folder / "jobs.yaml").write_text(json.dumps(definitions))
        for name in ("runner-1", "runner-2"):
            if process := self._processes.pop(name, None):
                if name in self._old and process.exit_code is None:
                    _nudge(process)
                process.stop(_STOP_SECONDS)
                problems += [_exit_of(name, process)] * (process.exit_code != 0)
            self._start(name, old_release)
        return problems

    def jobs(self):
        return read_jobs(self._records)

    def jobs_since(self, instant):
        """Those that began after it, by the time with which a record's name begins."""
        since = str(int(instant * 1e9))  # It is asked many times a second, so it makes no path of an older one.
        names = (each.name for each in os.scandir(self._records) if each.name > since and each.name.endswith(".job"))
        return list(filter(None, (read_job(self._records / name) for name in names)))

    def exits(self):
        """What each one that exited by itself said. It is started again."""
        exited = {name: process for name, process in self._processes.items() if process.exit_code is not None}
        for name, process in exited.items():
            process.kill()
            self._start(name)
        return [_exit_of(name, each) for name, each in exited.items()]

    @contextmanager
    def long_job(self):
        """Gives a job that goes on until the block ends, unless it is ended. Gives None if no job came."""
        job = self._hold_one()
        try:
            yield job
        finally:
            if job:
                self._hold_file(job).unlink()

    def kill(self, pid, with_children=False):
        """A supervisor starts it again at once."""
        for name in [name for name, process in self._processes.items() if process.pid == pid]:
            _kill(self._processes.pop(name), with_children)
            self._start(name)

    def close(self):
        for process in self._processes.values():
            _kill(process, with_children=True)

    def _hold_one(self):
        began_at = time.monotonic()
        while self._processes and (waited := time.monotonic() - began_at) < _AIM_SECONDS:
            # No run is chosen twice, since one that has lost three attempts rightly fails.
            jobs = [each for each in self.jobs_since(time.time() - _JOB_SECONDS) if each.run_id not in self._held]
            # The pool's jobs and the schedule's take turns. Only the schedule's have others of their partition behind.
            kinds = _KINDS if waited > _AIM_SECONDS / 3 else [_KINDS[len(self._held) % 2]]
            if job := next((each for each in jobs if workload.TRIGGERS[each.trigger] in kinds), None):
                self._held.add(job.run_id)
                self._hold_file(job).touch()
                if time.time() < job.began_at + _JOB_SECONDS:
                    return job
                self._hold_file(job).unlink()
            time.sleep(0.05)
        return None

    def _hold_file(self, job):
        return self._records / f"hold.{job.pid}"

    def _start(self, name, old_release=None):
        source = old_release or self._snapshot
        (self._old.add if old_release else self._old.discard)(name)
        arguments = ["none", *self._arguments] if old_release else [self._sabotage, *self._arguments, *_LEASE]
        command = [sys.executable, source / "runner.py", *arguments]
        self._processes[name] = TetheredProcess(command, cwd=source, log_path=self._folder / f"{name}.log")


def _nudge(process):
    """0.2.0 misses a SIGTERM that the system gives to another of its threads. It must obey the next one."""
    os.kill(process.pid, signal.SIGTERM)
    process.wait(_STOP_SECONDS / 2)


def _exit_of(name, process):
    return f"{name} exited with {process.exit_code}: {process.output()[-1500:]}"


def _kill(process, with_children):
    if with_children and process.exit_code is None:
        runner = psutil.Process(process.pid)
        runner.suspend()  # Or it would start another watchdog.
        for child in runner.children():
            with suppress(psutil.NoSuchProcess):
                child.kill()
    process.kill()
