"""Real leaseholders claim through one log in simulated time, while they freeze, die and lose or repeat records."""

import math
import random
from collections import Counter
from types import SimpleNamespace

import pytest

from streamer.messages.leases import Bounds, Claim, LeaseTable
from streamer.runner import leaseholder
from streamer.runner.leaseholder import Lease, Leaseholder

TICK, LEASE_SECONDS, POOL_SLOTS = 0.25, 10, 2


def nothing(*arguments, **options):
    pass


class World:
    def __init__(self, seed):
        self.chance, self.now = random.Random(seed), 1_000.0
        self.log, self.in_flight, self.seen = [], [], Counter()

    def happens(self, chance):
        return self.chance.random() < chance

    def send(self, value, key):
        for _ in range(self.chance.choice([0, 1, 1, 1, 1, 1, 1, 2])):
            delay = self.chance.uniform(0, 2 * LEASE_SECONDS) if self.happens(0.05) else 0
            self.in_flight.append((self.now + delay, key.encode(), value))

    def append(self):
        for due, key, value in self.in_flight:
            if due <= self.now:
                stamp = 0, int(self.now * 1_000)
                self.log.append(
                    SimpleNamespace(key=lambda k=key: k, value=lambda v=value: v, timestamp=lambda s=stamp: s)
                )
        self.in_flight = [each for each in self.in_flight if each[0] > self.now]


class SimulatedRunner:
    """It is its own watchdog. A job ignores requests to end, so only its own end or the watchdog stops it."""

    def __init__(self, world):
        self.world, self.deadline, self.frozen_until, self.cut_off_until = world, math.inf, 0, 0
        self.asked, self.jobs, self.killed, self.position, self.lag = [], {}, [], 0, 0
        connection = SimpleNamespace(names=SimpleNamespace(leases="leases"))
        self.holder = Leaseholder(connection, LEASE_SECONDS, self, SimpleNamespace(start=nothing), nothing, None)

    report_death = nothing

    def kill_at(self, deadline):
        self.deadline = deadline

    def watch(self):
        if self.world.now >= self.deadline:
            self.world.seen["killed"] += len(self.jobs)
            self.killed, self.jobs = [*self.killed, *self.jobs], {}

    def step(self):
        world, holder = self.world, self.holder
        if world.now < self.frozen_until:
            return
        if world.happens(0.005):
            self.frozen_until = world.now + world.chance.uniform(0, 2 * LEASE_SECONDS)
        if world.happens(0.005):
            self.cut_off_until = world.now + world.chance.uniform(0, 2 * LEASE_SECONDS)
        if world.happens(0.02):
            self.lag = world.chance.choice([0, 0, 0, LEASE_SECONDS / 3])
        is_connected = world.now >= self.cut_off_until
        unread = world.log[self.position :] if is_connected and world.happens(0.7) else []
        unread = [each for each in unread if each.timestamp()[1] <= (world.now - self.lag) * 1_000]
        self.position += len(unread)
        holder._take(unread)
        self._end_jobs()
        self._start_jobs()
        self._ask()
        holder.flush()
        if world.now >= min(holder._claims_due, holder._beat_due):
            for record in holder._due_records(world.now):
                if is_connected:
                    world.send(*record)

    def _end_jobs(self):
        assert all(lease.is_lost for lease in self.killed), "a killed job could still report"
        for lease in [*self.killed, *(each for each, end in self.jobs.items() if end <= self.world.now)]:
            self.world.seen["finished"] += self.jobs.pop(lease, None) is not None
            self.holder.release(lease)
        self.killed = []

    def _start_jobs(self):
        holder, now = self.holder, self.world.now
        for lease in list(self.asked):
            if lease.is_lost:
                self.world.seen["refused"] += 1
                self.asked.remove(lease)
                holder.release(lease)
            elif lease.is_granted and holder._outlasts_a_write():
                self.asked.remove(lease)
                lease.ends_job, self.jobs[lease] = True, now + self.world.chance.choice([0, 1, 2, 3 * LEASE_SECONDS])

    def _ask(self):
        key, pool = self.world.chance.randrange(5), self.world.chance.choice(["pool", None])
        run_id = f"{key}/{pool}"
        claim = Claim(run_id=run_id, trigger="t", partition_key=None, since=0, reports=True, pool=pool, locks=[key])
        lease = Lease(claim, Bounds(pool=POOL_SLOTS if pool else None))
        if len(self.asked) + len(self.jobs) < 2 and self.holder.held().allows(claim, lease.bounds):
            self.holder.ask(lease)
            self.asked.append(lease)


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(each, marks=pytest.mark.thorough) for each in range(3, 30))]
)
def test_no_key_has_two_jobs_and_no_pool_too_many(seed, monkeypatch):
    world = World(seed)
    monkeypatch.setattr(leaseholder, "now", lambda: world.now)
    monkeypatch.setattr(leaseholder, "Sender", lambda *_, **__: SimpleNamespace(write=nothing, close=nothing))
    monkeypatch.setattr(leaseholder, "LeaseReader", lambda *_: SimpleNamespace(table=LeaseTable()))
    runners = [SimulatedRunner(world) for _ in range(4)]

    for _ in range(1_500):
        world.now += TICK
        if world.happens(0.004):  # A machine is lost with its jobs, and its successor reads one lease's length back.
            runners[world.chance.randrange(4)] = successor = SimulatedRunner(world)
            successor.position = sum(each.timestamp()[1] < (world.now - LEASE_SECONDS) * 1_000 for each in world.log)
        for runner in runners:
            runner.watch()
        for runner in world.chance.sample(runners, len(runners)):
            runner.step()
        world.append()

        jobs = [lease.claim for runner in runners for lease in runner.jobs]
        assert len({each["locks"][0] for each in jobs}) == len(jobs)
        assert sum(each["pool"] == "pool" for each in jobs) <= POOL_SLOTS

    assert all(world.seen[each] for each in ("finished", "refused", "killed")), world.seen
