"""A deployment with real runners, whose jobs record their own starts and ends."""

import re
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support import forks
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.freezing import freeze
from tests.support.job_records import job_command, overlaps, read_jobs
from tests.support.runs import wait_until_it_says
from tests.support.terminal import Terminal

SHORT_LEASE = 6
"""For a runner that is meant to lose it. Until then, a busy machine has four seconds for each renewal."""


class RecordedJobs:
    """Each trigger reads the asset `NAME.in` by key, and has the outlet `NAME.out`."""

    def __init__(self, deployment):
        deployment.shards = 1
        self.deployment, self.terminal = deployment, Terminal(deployment)
        self.folder = deployment.folder / "jobs"
        self.folder.mkdir()
        self.file = deployment.folder / "definitions.yaml"
        self._bounds, self._runners = [], []

    def define(self, pools=None, *, concurrency=1, seconds=(), **triggers):
        """Applies these triggers, or else a plain `t`, and starts a worker."""
        triggers, pools = triggers or {"t": {}}, pools or {}
        job = {"command": job_command(self.folder, *seconds), "concurrency": concurrency}
        usual = {"partition_by": "identity", "job": job}
        self.terminal.apply(
            {
                "assets": [f"{name}.{end}" for name in triggers for end in ("in", "out")],
                "pools": pools,
                "triggers": {
                    name: {"when": f"{name}.in", "outlets": [f"{name}.out"]} | usual | own
                    for name, own in triggers.items()
                },
            }
        )
        self._bounds = [(own["max_active_runs"], [name]) for name, own in triggers.items() if "max_active_runs" in own]
        for pool, slots in pools.items():
            self._bounds.append((slots, [name for name, own in triggers.items() if own.get("pool") == pool]))
        self.worker = self.deployment.worker()

    def publish(self, *keys, trigger="t"):
        for key in keys:
            self.deployment.publish(f"{trigger}.in", partition_key=key)

    def fire(self, *keys, trigger="t"):
        """Returns once each has its run, so a key that is repeated has several."""
        for key in keys:
            count = len(self.deployment.runs())
            self.publish(key, trigger=trigger)
            self.deployment.runs(count + 1)

    def runner(self, *arguments, fresh=False):
        """A fork spares the imports, but only a `fresh` process has a hash seed of its own."""
        process = self.start("streamer", "run", self.file, *arguments, fresh=fresh)
        wait_until_it_says(process, "Listening")
        return process

    def start(self, module, *arguments, fresh=False):
        log = self.deployment.folder / f"runner-{len(self._runners)}.log"
        self._runners.append(process := forks.start(module, arguments, self.deployment.environment(), log, fresh=fresh))
        process.log = log
        return process

    def close(self):
        for process in self._runners:
            lose_machine(process)
            print(f"--- the runner {process.pid}\n{process.log.read_text()[-5000:]}")
        self.let_go()

    def all(self):
        return read_jobs(self.folder)

    def started(self, count):
        wait_for(lambda: len(self.all()) >= count, f"{count} jobs to start")
        return self.all()

    def let_go(self, key=None):
        """Jobs of this key, or of all keys, may end. That holds for later ones too."""
        (self.folder / ("go" if key is None else f"go.{key}")).touch()

    def statuses(self, *wanted):
        read = self.deployment.connection.wire.read_control
        records = [read(message.value()) for message in self.deployment.messages(self.deployment.names.control)]
        return [each for each in records if "status" in each and (not wanted or each["status"] in wanted)]

    def succeeded(self, count):
        wait_for(lambda: len(self.statuses("succeeded")) >= count, f"{count} runs to succeed")

    def outlets(self):
        """The keys of all that runners have published, duplicates too."""
        read = self.deployment.connection.wire.read_event
        events = [read(message.value()) for message in self.deployment.messages(self.deployment.names.events)]
        return [each["partition_key"] for each in events if each["asset"].endswith(".out")]

    def attempts(self, run_id):
        """How each ended, as `runs show` says."""
        (details,) = self.terminal.json("runs", "show", run_id)
        assert [each["attempt"] for each in details["attempts"]] == list(range(1, len(details["attempts"]) + 1))
        return [each["status"] for each in details["attempts"]]

    def overlaps(self):
        return overlaps(self.all(), self._bounds)


@contextmanager
def recorded_jobs(deployment):
    """Whatever else a test asks, no run or partition may have two jobs at once, and no bound may be exceeded."""
    with closing(RecordedJobs(deployment)) as jobs:
        yield jobs
        assert jobs.overlaps() == []


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def watchdog_of(runner):
    for child in psutil.Process(runner.pid).children():
        with suppress(psutil.NoSuchProcess):
            if any("watchdog" in word for word in child.cmdline()[-1:]):
                return child
    return None


def lose_machine(runner):
    """Kills the runner with its watchdog and its jobs, so that nobody is left to say that they are dead."""
    if runner.poll() is None:
        freeze(runner.pid)  # Or it would start another watchdog.
        for child in psutil.Process(runner.pid).children():
            with suppress(psutil.NoSuchProcess):
                child.kill()
    runner.kill()
    runner.wait()


def fetch(process, path):
    """From the port that a worker or a runner says it has."""
    wait_until_it_says(process, "/metrics")
    port = int(re.search(r"127\.0\.0\.1:(\d+)/metrics", process.log.read_text())[1])
    connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == 200
        return response.read().decode()
    finally:
        connection.close()


def metric(process, name, **labels):
    samples = (each for family in text_string_to_metric_families(fetch(process, "/metrics")) for each in family.samples)
    return next((each.value for each in samples if (each.name, each.labels) == (f"streamer_{name}", labels)), None)
