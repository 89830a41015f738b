"""The records of the leases topic, and the table that every reader makes of them.

A runner does a run only under a lease. It asks for one by adding a claim to its list and writing the whole list. When
it reads that record back, it has the lease unless an earlier claim of another runner is in the way. It writes the list
again to renew, and without a claim to give that up.

A claim is in the way whether or not its own runner got the lease. So nobody needs to know who won before, and a reader
that starts one lease's length back judges exactly as one that has read everything. A loser withdraws at once.

Times are those at which the broker appended the records, so the runners' clocks need not agree.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Literal, NamedTuple, TypedDict

from streamer import times
from streamer.messages.formats import Fields, Format

DEFAULT_LEASE = 2 * times.MINUTE
SHORTEST_LEASE = 3 * times.SECOND
LONGEST_LEASE = 15 * times.MINUTE
"""A runner that starts must read this far back."""
BEAT = 3 * times.SECOND
SILENCE = 15 * times.SECOND
"""A runner that has written nothing for so long counts as lost, though its leases last longer."""

RunnerState = Literal["working", "stopping", "stopped", "dead"]
"""Only a runner's watchdog says `dead`, once it has killed that runner's jobs."""


class Offer(TypedDict):
    group: str
    triggers: list[str]
    slots: int
    reports: bool


class Heartbeat(TypedDict):
    runner: str
    name: str
    started_at: int
    state: RunnerState
    offers: list[Offer]


class HeldRun(TypedDict):
    run_id: str
    trigger: str
    partition_key: str | None
    since: int


class Claim(HeldRun):
    reports: bool
    pool: str | None
    locks: list[int]


class Done(TypedDict):
    group: str
    run_id: str


class Claims(TypedDict):
    lease: int
    claims: list[Claim]
    done: list[Done]


class LostRunner(TypedDict):
    runner: str
    name: str
    last_heard_at: int
    leased_until: int | None
    runs: list[HeldRun]


HEARTBEAT = Format[Heartbeat]("internal/heartbeat")
CLAIMS = Format[Claims]("internal/claims")
LOST_RUNNER = Format[LostRunner]("internal/lost_runner")

LAST_NUMBER = 2**62
"""The number of a watchdog's record, which nothing that its runner sent may replace."""


def entry(format: Format[Fields], record: Fields, runner: str, number: int) -> tuple[bytes, str]:
    """A value and its key. A record that a retry delivers late is known by its lower number."""
    return format.encode(record), f"{runner}/{number}"


def lock(*names: str) -> int:
    """A run may have a thousand long keys, so a claim lists their digests. A collision only makes a run wait."""
    return int.from_bytes(hashlib.blake2b("\0".join(names).encode(), digest_size=8).digest(), signed=True)


def loss_sentence(loss: LostRunner, trigger: str) -> str | None:
    """None if the runner has no run of this trigger left."""
    if not (runs := [each["run_id"] for each in loss["runs"] if each["trigger"] == trigger]):
        return None
    held = f"the run {runs[0]}" + (f" and {len(runs) - 1:,} more" if runs[1:] else "")
    if loss["leased_until"] is None:
        return f"The runner on {loss['name']} is lost: it died while it had {held}. Any other runner may take over."
    return (
        f"The runner on {loss['name']} is lost: it had {held}, and has been silent since "
        f"{times.iso(loss['last_heard_at'])}. Another runner may take over from {times.iso(loss['leased_until'])}."
    )


class Bounds(NamedTuple):
    """How many jobs a run's trigger and its pool may have at once. None is no limit."""

    trigger: int | None = None
    pool: int | None = None


class Held:
    """Claims, arranged to say whether they leave room for another."""

    def __init__(self, claims: Iterable[Claim] = ()) -> None:
        self._locks: set[int] = set()
        self._names: dict[str, str] = {}
        self._of_trigger: dict[str, set[str]] = {}
        self._of_pool: dict[str | None, set[str]] = {}
        for claim in claims:
            self.add(claim)

    def add(self, claim: Claim) -> None:
        self._locks.update(claim["locks"])
        if claim["reports"]:  # A runner that only watches does not do the trigger's work.
            self._names[claim["run_id"]] = claim["trigger"]
            self._of_trigger.setdefault(claim["trigger"], set()).add(claim["run_id"])
            self._of_pool.setdefault(claim["pool"], set()).add(claim["run_id"])

    def allows(self, claim: Claim, bounds: Bounds) -> bool:
        if not self._locks.isdisjoint(claim["locks"]):
            return False
        if not claim["reports"]:
            return True
        # A runner under the trigger's former name may have the run, in whatever group.
        if self._names.get(claim["run_id"], claim["trigger"]) != claim["trigger"]:
            return False
        return not self.is_full(claim["trigger"], claim["pool"], bounds)

    def is_full(self, trigger: str, pool: str | None, bounds: Bounds) -> bool:
        counts = len(self._of_trigger.get(trigger, ())), len(self._of_pool.get(pool, ()))
        return any(most is not None and count >= most for count, most in zip(counts, bounds, strict=True))


@dataclass
class Latest(Generic[Fields]):
    """Most records are replaced before anybody asks for them, so each is decoded only when it is needed."""

    format: Format[Fields]
    value: bytes
    number: int
    at: int

    @cached_property
    def record(self) -> Fields | None:
        try:
            return self.format.decode(self.value)
        except Exception:  # fastavro raises whatever the bytes lead it into.
            return None


class LeaseTable:
    """Each runner's latest records, by its id. `now` is when the last record was appended."""

    def __init__(self) -> None:
        self.now = 0
        self.heartbeats: dict[str, Latest[Heartbeat]] = {}
        self.claims: dict[str, Latest[Claims]] = {}
        self.losses: dict[str, Latest[LostRunner]] = {}
        self._next_sweep = 0

    def take(self, key: bytes | None, value: bytes | None, at: int) -> tuple[str, Latest[Claims]] | None:
        """Returns a list of claims with its runner, if the record is one. What is no record of these is left out."""
        runner, _, number = (key or b"").decode(errors="replace").partition("/")
        self.now = at
        self._sweep()
        if value is None or not (number.isascii() and number.isdecimal() and len(number) < 20):
            return None
        if CLAIMS.wrote(value):
            latest = Latest(CLAIMS, value, int(number), at)
            return (runner, latest) if _replace(self.claims, runner, latest) else None
        if HEARTBEAT.wrote(value):
            _replace(self.heartbeats, runner, Latest(HEARTBEAT, value, int(number), at))
        elif LOST_RUNNER.wrote(value):
            self.losses[runner] = Latest(LOST_RUNNER, value, int(number), at)
        return None

    def is_dead(self, runner: str) -> bool:
        return runner in self.heartbeats and self.heartbeats[runner].number == LAST_NUMBER

    def last_heard_at(self, runner: str) -> int:
        return max((each[runner].at for each in (self.heartbeats, self.claims) if runner in each), default=0)

    def claims_of(self, runner: str) -> list[Claim]:
        """As it last listed them, even if they have run out since."""
        listed = self.claims[runner].record if runner in self.claims else None
        return listed["claims"] if listed else []

    def leased_until(self, runner: str) -> int | None:
        """None if it is known to hold nothing."""
        latest = self.claims.get(runner)
        return latest.at + latest.record["lease"] if latest and latest.record and not self.is_dead(runner) else None

    def in_force(self, at: int, *, besides: str) -> Iterator[Claim]:
        for runner in self.claims:
            if runner != besides and at < (self.leased_until(runner) or 0):
                yield from self.claims_of(runner)

    def live(self, at: int) -> Iterator[Heartbeat]:
        for runner, latest in self.heartbeats.items():
            is_recent = at - self.last_heard_at(runner) < SILENCE
            if is_recent and latest.record and latest.record["state"] in ("working", "stopping"):
                yield latest.record

    def lost(self, at: int) -> Iterator[LostRunner]:
        """A worker repeats what it says of a lost runner for as long as that holds."""
        for latest in self.losses.values():
            if latest.record and latest.record["runs"] and at - latest.at < 3 * SILENCE:
                yield latest.record

    def _sweep(self) -> None:
        if self.now >= self._next_sweep:
            self._next_sweep = self.now + times.MINUTE
            for records in (self.heartbeats, self.claims, self.losses):
                for runner in [name for name, latest in records.items() if self.now - latest.at > 2 * LONGEST_LEASE]:
                    del records[runner]


def _replace(records: dict[str, Latest[Fields]], runner: str, latest: Latest[Fields]) -> bool:
    if runner in records and records[runner].number > latest.number:
        return False
    records[runner] = latest
    return True
