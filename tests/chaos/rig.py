"""Brokers, workers, producers and a reader of runs, set up together and always taken down."""

import json
import signal
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from streamer.errors import StreamerError
from streamer.local.process import TetheredProcess
from tests.chaos import sources, topics, workload
from tests.chaos.avro import NOTICE
from tests.chaos.fleet import Fleet
from tests.chaos.history import Apply, History, Skew
from tests.chaos.load import Load
from tests.chaos.network import Network
from tests.chaos.runners import Runners
from tests.chaos.topics import PREFIX, DoubtWatcher, RunWatcher, now, persistently
from tests.support.cluster import Cluster
from tests.support.deployment import wait_for

PATIENCE_SECONDS = 100  # Well beyond the minute after which a stuck worker must say that it is not ready.
_APPLY_ATTEMPTS = 10
_JOB_SECONDS = 45
_RUN_PARTITIONS = 2  # Each costs the brokers requests in every transaction, and in every reader of runs.
_BROKER_SETTINGS = {
    "auto.create.topics.enable": "false",
    "transactional.id.expiration.ms": "15000",
    "transaction.remove.expired.transaction.cleanup.interval.ms": "1000",
    "log.cleaner.backoff.ms": "1000",
    "num.network.threads": "1",  # For each of the many listeners.
    "num.io.threads": "3",
}


class Stalled(Exception):
    """The deployment did not get over a fault."""

    def __init__(self, message, is_healthy):
        super().__init__(message)
        self.is_healthy = is_healthy


class Rig:
    def __init__(self, folder, seed, rate, sabotage, has_network=False, old_release=None):
        self._folder, self._seed, self._rate, self._sabotage = folder, seed, rate, sabotage
        self.source = sources.copy_checkout(folder / "source")
        self.old_source = old_release and sources.copy_release(old_release, folder / "old-source")
        self._old_release = old_release
        """Until the upgrade is over."""
        self._network = Network(folder) if has_network else None
        self._skews = []
        self.reruns = {}
        self.late_commits = []
        """The broker's error code for each `EndTxn` that was held back."""
        self._applying = threading.Lock()
        self.applies = []
        self.recoveries = []
        """Seconds from a kill until every shard had fired again, where no broker was down."""
        self.crashes = []
        self.brokers_are_down = False

    def __enter__(self):
        with ExitStack() as stack:
            listeners = [stack.enter_context(self._network).listeners] if self._network else []
            self.cluster = stack.enter_context(Cluster(self._folder, _BROKER_SETTINGS, *listeners))
            self.servers = self.cluster.bootstrap_servers
            self.admin = AdminClient(topics.client_settings(self.servers))
            topics.create(
                self.servers, topics.EVENTS, workload.EVENT_PARTITIONS, {"message.timestamp.type": "LogAppendTime"}
            )
            topics.create(self.servers, topics.TRIGGERS, _RUN_PARTITIONS)
            self._start = now() // workload.SECOND * workload.SECOND
            self.fleet = Fleet(self.old_source or self.source, self._folder, self._servers_of, self._sabotage)
            self.runners = Runners(self.source, self._folder, self._servers_of("runners"), self._sabotage)
            stack.callback(self.fleet.close)
            stack.callback(self.runners.close)
            self.apply()
            self._run_partitions = len(wait_for(lambda: self.cluster.partitions(topics.TRIGGERS), "the runs' topic"))
            self.watcher = RunWatcher(self.servers, self._run_partitions)
            self.load = Load(self._servers_of("producers"), self._seed, self._rate, self.watcher, self.applies)
            stack.callback(lambda: self.load.doubts and self.load.doubts.close())
            self._start_work()
            for thread in (self.watcher, self.load):
                thread.start()
                stack.callback(thread.close)
            self.heal()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def link(self, name):
        return self._network.links[name]

    def _servers_of(self, name):
        return self.link(name).servers if self._network else self.servers

    def use_current_release(self):
        self._old_release = None
        self.apply()
        self._start_work()

    def _kinds(self):
        return workload.OLD_KINDS.get(self._old_release, workload.KINDS)

    def _start_work(self):
        if not self._old_release:
            self.load.doubts = DoubtWatcher(self.servers)
        self.load.kinds = self._kinds()
        if "pooled" in self._kinds():
            self.crashes += self.runners.start(self._old_release and self.old_source)

    def command(self, *arguments, log, order=None):
        """Start one of Streamer's commands; with an order, through the launcher."""
        program = ["-m", "streamer"]
        if order:
            program = ["launcher.py", self._folder / f"{log}.order", "none"]
            program[1].write_text(order)
        command = [sys.executable, *program, "--bootstrap-servers", self.servers, "--prefix", PREFIX]
        source = self.old_source if self._old_release else self.source
        return TetheredProcess([*command, *map(str, arguments)], cwd=source, log_path=self._folder / f"{log}.log")

    def finish(self, process):
        """Returns whether the command succeeded."""
        process.wait(PATIENCE_SECONDS)
        process.kill()
        return process.exit_code == 0

    @contextmanager
    def allowing_for_skew(self, ahead):
        since = now()
        yield
        self._skews.append(
            Skew(since, now() + workload.SECOND, ahead)
        )  # A worker looks at its clock's file now and then.

    def apply(self):
        with self._applying:
            apply = Apply(len(self.applies), now())
            self.applies.append(apply)
            path = self._folder / "definitions.yaml"
            path.write_text(json.dumps(workload.definitions(self._start, apply.version, self._kinds())))
            for _ in range(_APPLY_ATTEMPTS):  # It may fail while a broker is down.
                if self.finish(process := self.command("apply", path, "--shards", self.fleet.shards, log="apply")):
                    apply.returned_at = now()
                    return
            raise Stalled(f"apply keeps failing: {process.output()[-500:]}", is_healthy=False)

    def wait(self, condition, what):
        """Meanwhile, a worker that exits by itself is noted and started again."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            for worker in self.fleet.running():
                if worker.exit_code is not None:
                    self._note_exit(worker)
                    worker.kill()
                    worker.start()
            if time.monotonic() > deadline:
                for worker in self.fleet.running():
                    worker.signal(signal.SIGUSR1)  # It logs where its threads are.
                is_healthy = all(worker.is_ready() for worker in self.fleet.running())
                raise Stalled(f"gave up waiting for {what} after {PATIENCE_SECONDS} s", is_healthy)
            time.sleep(0.15)
        return result

    def shards_silent_since(self, instant):
        return self.watcher.shards_silent_since(instant, self.fleet.shards)

    def wait_for_runs(self, since):
        """Returns the seconds from `since` until every shard has fired a later run, and readers have seen it."""
        self.wait(lambda: not self.shards_silent_since(since), "every shard to fire")
        return (now() - since) / workload.SECOND

    def time_recovery(self, killed_at):
        seconds = self.wait_for_runs(killed_at)
        if not self.brokers_are_down:
            self.recoveries.append(seconds)

    def heal(self):
        """Bring all three workers back, and return once they have shared the shards and fired."""
        for worker in self.fleet.workers:
            if worker.is_frozen:
                worker.signal(signal.SIGCONT)
            elif not worker.is_started:
                worker.start()
        self.wait(self.fleet.is_balanced, "the workers to share the shards")
        # Runs that fired by a clock that was ahead prove nothing.
        self.wait_for_runs(max([now(), *(each.until + each.ahead for each in self._skews)]))

    def stop(self, *workers):
        # Until Python has started, SIGTERM kills a worker instead of stopping it.
        wait_for(lambda: all(each.output() or each.exit_code is not None for each in workers), "the workers to start")
        for worker in workers:
            worker.signal(signal.SIGTERM)
            worker.release()
        wait_for(lambda: all(worker.exit_code is not None for worker in workers), "the workers to stop")
        for worker in workers:
            if worker.exit_code != 0:
                self._note_exit(worker)
            worker.kill()

    def start_brokers(self):
        def have_started():
            try:
                self.cluster.start()
            except StreamerError as error:  # An outgoing connection may have borrowed a dead broker's port.
                if "already in use" not in str(error):
                    raise
                return False
            return True

        wait_for(have_started, "the brokers' ports")
        self.cluster.wait_until_in_sync()

    def ends(self, topic, partitions):
        """The high watermarks, by partition."""

        def look_up():
            wanted = {TopicPartition(topic, partition): OffsetSpec.latest() for partition in partitions}
            found = self.admin.list_offsets(wanted, isolation_level=IsolationLevel.READ_UNCOMMITTED, request_timeout=5)
            return {each.partition: outcome.result().offset for each, outcome in found.items()}

        return persistently(look_up, f"the end of {topic}")

    def history(self):
        """Pause the load, let every run that is still due come, and gather all that the checker needs."""
        self.load.end_scripts()
        self.load.pause()
        self._await_jobs()
        until = now() + workload.DEBOUNCE
        self.wait_for_runs(until)
        reports = topics.read_reports(self.servers)
        jobs = self.runners.jobs()
        ends = self.ends(topics.TRIGGERS, range(self._run_partitions))
        self.wait(lambda: self.watcher.has_read_all(ends), "the last runs")
        notices = [NOTICE.decode(each.value()) for each in topics.read(self.servers, f"{PREFIX}.notices", [0])]
        dead = [each.headers() for each in topics.read(self.servers, f"{PREFIX}.dead-letters", [0])]
        complaints = [f"notice: {each}" for each in notices if each["kind"] != "runner_lost"]
        complaints += [f"dead letter: {each}" for each in dead]
        events, runs = topics.read_events(self.servers), list(self.watcher.runs)
        history = History(self._start, until, dict(self.load.acknowledged), events, runs, self.applies, complaints)
        history.reruns, history.skews = self.reruns, self._skews
        history.jobs, history.succeeded_at, history.failed_at = jobs, reports["succeeded"], reports["failed"]
        history.ledger = topics.read_ledger(self.servers)
        history.executed = {job.run_id for job in jobs if job.is_done}
        return history

    def _await_jobs(self):
        """Until the pool's queue is empty, or has stopped moving. The checker then says what is missing."""
        wanted = self.load.published["pooled"] + sum(id.startswith("pooled") for id in self.reruns)
        done, moved_at = 0, time.monotonic()
        while done < wanted and time.monotonic() - moved_at < _JOB_SECONDS:
            time.sleep(0.5)
            successes = topics.read_reports(self.servers)["succeeded"]
            if (count := sum(id.startswith("pooled") for id in successes)) > done:
                done, moved_at = count, time.monotonic()

    def _note_exit(self, worker):
        output = worker.output()
        # An earlier release is meant to stop, and say why, when it meets what a later release wrote.
        if not (worker.source == self.old_source and "newer release" in output and "Traceback" not in output):
            self.crashes.append(f"{worker.name} exited with {worker.exit_code}: {output[-1500:]}")
