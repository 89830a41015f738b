"""Asking for leases, renewing them, and ending the jobs whose lease could not be renewed.

`messages/leases.py` has the rules. One record renews all of a runner's leases, so they share one deadline. That counts
from when the record was sent, which is no later than the time from which every other runner counts.
"""

from __future__ import annotations

import logging
import math
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from confluent_kafka import Message

from streamer import times
from streamer.errors import Interrupted, StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.leases import LeaseReader
from streamer.kafka.reading import appended_at
from streamer.messages import leases
from streamer.messages.leases import Bounds, Claim, Claims, Done, Heartbeat, Held, Offer, RunnerState
from streamer.publish.sending import DEFAULT_TIMEOUT, Sender
from streamer.retries import Backoff
from streamer.runner.jobs import CHECK_SECONDS
from streamer.runner.watchdog import Watchdog
from streamer.runner.watchdog_script import now
from streamer.supervisor import Supervisor

log = logging.getLogger("streamer.runner")

_BEAT_SECONDS = leases.BEAT / times.SECOND
_CLOSING_SECONDS = 3
# Between two lists, a runner with many jobs lets changes gather. Quick jobs then share their requests to Kafka.
_PAUSE_SECONDS_A_LEASE = 0.001
_LONGEST_PAUSE_SECONDS = 0.012
_RECORD_BYTES = 800_000
_CLAIM_BYTES = 64
_LOCK_BYTES = 10


@dataclass(eq=False)
class Lease:
    """`interrupt` is its job's. It is set when the lease is lost, or the runner will wait no longer."""

    claim: Claim
    bounds: Bounds
    interrupt: threading.Event = field(default_factory=threading.Event)
    is_granted: bool = False
    granted_at: float = 0
    """When it was last granted, by `time.monotonic`."""
    is_lost: bool = False
    lapses: int = 0
    """How often it has run out and been granted again. Another runner may have had the run in between."""
    ends_job: bool = False

    @property
    def size(self) -> int:
        """At most so many bytes of a record."""
        claim = self.claim
        text = f"{claim['run_id']}{claim['trigger']}{claim['partition_key']}{claim['pool']}"
        return _CLAIM_BYTES + len(text.encode()) + _LOCK_BYTES * len(claim["locks"])

    def lose(self) -> None:
        self.is_lost = True
        self.interrupt.set()


class Leaseholder:
    """Thread-safe. It has two threads of its own, so that nothing else that the runner does can delay a renewal.

    `on_change` is called when leases may have changed hands. `on_done` is given what other runners have finished in
    groups that report nothing.
    """

    def __init__(
        self,
        connection: Connection,
        seconds: float,
        watchdog: Watchdog,
        supervisor: Supervisor,
        on_change: Callable[[], None],
        on_done: Callable[[list[Done]], None] | None,
    ) -> None:
        self.send_seconds = min(DEFAULT_TIMEOUT, seconds / 4)
        """How long a write under a lease may take."""
        self.confirmed_at = now()
        """When it last read one of its own records back."""
        self._id, self._started_at = uuid.uuid4().hex, times.now()
        self._connection, self._watchdog = connection, watchdog
        self._on_change, self._on_done = on_change, on_done
        self._seconds = seconds
        # A job is asked to end in good time, and is killed just before another runner may start it.
        self._kill_after = seconds - min(1, seconds / 10)
        self._end_after = self._kill_after - min(6, seconds / 5)
        self._changed = threading.Condition()
        self._leases: dict[Lease, None] = {}
        self._done: list[Done] = []
        self._state: RunnerState = "working"
        self._offers: list[Offer] = []
        self._number = self._bytes = 0
        self._unconfirmed: dict[int, tuple[float, list[Lease]]] = {}
        self._renewed_at = self._listed_at = self._claims_due = self._beat_due = -math.inf
        self._appended_at = 0
        self._is_dirty = False
        self._outage: tuple[int, float] = (0, -math.inf)
        self._sender = Sender(connection, self.send_seconds, linger_ms=0)
        self._reader = LeaseReader(connection, leases.LONGEST_LEASE)
        self._is_closed, self._has_left = threading.Event(), threading.Event()
        self._is_reading = threading.Lock()
        try:
            # The first is written here, so that a missing right stops the runner at its start.
            with closing(Sender(connection)) as sender:
                sender.write(connection.names.leases, [self._heartbeat("working", 0)])
        except BaseException:
            self._reader.close()
            raise
        watchdog.report_death(connection, *self._heartbeat("dead", leases.LAST_NUMBER))
        supervisor.start("streamer-lease-writer", self._write)
        supervisor.start("streamer-lease-reader", self._read)

    def offer(self, state: RunnerState, offers: list[Offer]) -> None:
        with self._changed:
            if (state, offers) != (self._state, self._offers):
                self._state, self._offers, self._beat_due = state, offers, -math.inf
                self._changed.notify_all()

    def others(self) -> list[Heartbeat]:
        with self._changed:
            return [each for each in self._reader.table.live(self._reader.table.now) if each["runner"] != self._id]

    def held(self) -> Held:
        """Every claim that is in force, as far as this runner has read."""
        with self._changed:
            table, (began, ends) = self._reader.table, self._outage
            others = table.in_force(began if now() < ends else table.now, besides=self._id)
            return Held([*others, *(lease.claim for lease in self._leases)])

    def ask(self, lease: Lease) -> bool:
        """Says False if the list has no room. Like `release`, it takes effect at the next `flush`."""
        with self._changed:
            if self._bytes + lease.size > _RECORD_BYTES:
                return False
            self._leases[lease], self._is_dirty = None, True
            self._bytes += lease.size
            return True

    def release(self, lease: Lease, done: Done | None = None) -> None:
        with self._changed:
            del self._leases[lease]
            self._done += [done] if done else []
            self._bytes, self._is_dirty = self._bytes - lease.size, True

    def flush(self) -> None:
        with self._changed:
            if self._is_dirty:
                due = self._listed_at + min(_LONGEST_PAUSE_SECONDS, _PAUSE_SECONDS_A_LEASE * (len(self._leases) - 1))
                self._is_dirty = False
                if due < self._claims_due:
                    self._claims_due = due
                    self._changed.notify_all()

    def is_sure_of(self, lease: Lease) -> bool:
        with self._changed:
            return not lease.is_lost and self._outlasts_a_write()

    def confirm(self, lease: Lease) -> None:
        """Waits until the lease is sure to outlast a write. Raises Interrupted if it is lost, or not to be awaited."""
        with self._changed:
            while not self.is_sure_of(lease):
                if lease.interrupt.is_set():
                    raise Interrupted
                self._changed.wait(CHECK_SECONDS)

    @contextmanager
    def ending_job(self, lease: Lease) -> Iterator[None]:
        """If the deadline passes in this block, the lease is lost for good: the watchdog may have killed the job."""
        lease.ends_job = True
        try:
            with self._changed:  # This process may have been frozen since the lease was confirmed.
                self._check_deadline()
            if lease.is_lost:
                raise Interrupted
            yield
        finally:
            with self._changed:
                self._check_deadline()
                lease.ends_job = False

    def close(self) -> None:
        """Gives up every lease. If Kafka does not take that at once, they are left to run out."""
        with self._changed:
            self._leases, self._state, self._offers = {}, "stopped", []
            self._claims_due = self._beat_due = -math.inf
            self._changed.notify_all()
        self._has_left.wait(_CLOSING_SECONDS)
        self._is_closed.set()
        with self._is_reading:
            self._reader.close()

    def _heartbeat(self, state: RunnerState, number: int) -> tuple[bytes, str]:
        name = f"{socket.gethostname()} (process {os.getpid()})"
        beat = Heartbeat(runner=self._id, name=name, started_at=self._started_at, state=state, offers=self._offers)
        return leases.entry(leases.HEARTBEAT, beat, self._id, number)

    def _write(self) -> None:
        backoff, complaints = Backoff(0.05, 0.5), Backoff(10, 10)
        while not self._has_left.is_set() and not self._is_closed.is_set():
            with self._changed:
                while (wait := min(self._beat_due, self._claims_due) - now()) > 0:
                    self._changed.wait(wait)
                at, is_last = now(), self._state == "stopped"
                done = len(self._done) if at >= self._claims_due else 0
                records = self._due_records(at)
            try:
                self._sender.write(self._connection.names.leases, records)
            except StreamerError as error:
                if complaints.is_due:
                    complaints.fail()
                    log.warning("This runner cannot ask for or renew leases. %s Trying again.", error)
                with self._changed:
                    self._claims_due = self._beat_due = -math.inf
                backoff.wait(self._is_closed)
                continue
            with self._changed:
                del self._done[:done]
            if is_last:
                self._has_left.set()
        self._sender.close()

    def _due_records(self, at: float) -> list[tuple[bytes, str]]:
        self._number, records = self._number + 1, []
        if at >= self._claims_due:
            listed, self._listed_at = list(self._leases), at
            self._claims_due = at + min(_BEAT_SECONDS, self._seconds / 10) if listed else math.inf
            self._unconfirmed[self._number] = at, listed
            length = round(self._seconds * times.SECOND)
            claims = Claims(lease=length, claims=[lease.claim for lease in listed], done=self._done)
            records.append(leases.entry(leases.CLAIMS, claims, self._id, self._number))
        if at >= self._beat_due:
            self._beat_due = at + _BEAT_SECONDS
            records.append(self._heartbeat(self._state, self._number))
        return records

    def _read(self) -> None:
        backoff = Backoff()
        while not self._is_closed.is_set():
            try:
                with self._is_reading:
                    messages = [] if self._is_closed.is_set() else self._reader.reader.poll(0.1)
            except StreamerError as error:
                messages = []
                if backoff.is_due:
                    backoff.fail(at_least=10)
                    log.warning("This runner cannot ask for or renew leases. %s Trying again.", error)
            self._take(messages)
            if messages:
                self._on_change()

    def _take(self, messages: list[Message]) -> None:
        table, done = self._reader.table, list[Done]()
        with self._changed:
            self._check_deadline()
            for message in messages:
                if (at := appended_at(message)) - table.now > leases.SILENCE:
                    # Nobody could write, so those who hold leases get a moment to say so before others take over.
                    self._outage = table.now, now() + 2 * _BEAT_SECONDS
                runner, latest = table.take(message.key(), message.value(), at) or ("", None)
                if latest and runner == self._id:
                    self._take_own(latest.number, at)
                elif latest and self._on_done and latest.record:
                    done += latest.record["done"]
                elif (message.key() or b"").startswith(self._id.encode()):
                    self.confirmed_at = now()
            # What others have finished must be known before a lease on it is acted upon.
            if self._on_done and done:
                self._on_done(done)
            self._changed.notify_all()

    def _take_own(self, number: int, at: int) -> None:
        if number not in self._unconfirmed:  # A retry has written it twice.
            return
        sent_at, listed = self._unconfirmed[number]
        self._unconfirmed = {later: each for later, each in self._unconfirmed.items() if later > number}
        has_run_out = at - self._appended_at >= self._kill_after * times.SECOND
        if unjudged := [each for each in listed if not each.is_lost and (has_run_out or not each.is_granted)]:
            kept = (each.claim for each in listed if each.is_granted and not has_run_out)
            held = Held([*self._reader.table.in_force(at, besides=self._id), *kept])
            for lease in unjudged:
                if held.allows(lease.claim, lease.bounds):
                    held.add(lease.claim)
                    lease.granted_at = time.monotonic()
                    lease.lapses += lease.is_granted
                    lease.is_granted = True
                else:
                    lease.lose()
        self._watchdog.kill_at(sent_at + self._kill_after)
        self._check_deadline()  # This process may have been frozen just before it told the watchdog.
        self._renewed_at, self._appended_at, self.confirmed_at = sent_at, at, now()

    def _outlasts_a_write(self) -> bool:
        return now() + self.send_seconds < self._renewed_at + self._end_after

    def _check_deadline(self) -> None:
        if now() >= self._renewed_at + self._end_after:
            for lease in self._leases:
                if lease.ends_job:
                    lease.lose()
