"""Which runners there are, what they are doing, and which have been lost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer import times
from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingAcl, MissingTopic
from streamer.kafka.leases import LeaseReader
from streamer.messages.groups import share_of
from streamer.messages.leases import SILENCE, HeldRun, LeaseTable, LostRunner, lock, loss_sentence
from streamer.retries import Backoff
from streamer.times import Time


class RunInHand(TypedDict):
    run_id: str
    trigger: str
    partition_key: str | None
    since: Time


class RunnerOffer(TypedDict):
    """So many runs of these triggers at once, or with none listed of any. One that does not report only watches."""

    group: str
    triggers: list[str]
    slots: int
    reports: bool


class RunnerSummary(TypedDict):
    """`state` is working, stopping or lost. A lost runner's `runs` are those that nobody has taken over, which others
    may do from `leased_until`, or at once if that is null."""

    id: str
    name: str
    state: str
    started_at: Time | None
    last_heard_at: Time
    leased_until: Time | None
    offers: list[RunnerOffer]
    runs: list[RunInHand]


class Job(NamedTuple):
    run: RunInHand
    runner: RunnerSummary


class Slots(NamedTuple):
    """One offer, with the jobs that fill it."""

    runner: RunnerSummary
    offer: RunnerOffer
    jobs: list[Job]

    @property
    def has_room(self) -> bool:
        return self.runner["state"] == "working" and len(self.jobs) < self.offer["slots"]


class Workload:
    """The jobs and slots of the runners that report, at one moment. A lost runner has jobs, but no slots."""

    def __init__(self, runners: Iterable[RunnerSummary] = (), locks: dict[str, list[int]] | None = None) -> None:
        self._locks = locks or {}
        self.jobs: dict[str, Job] = {}
        """By the run's id."""
        self._slots: defaultdict[str | None, list[Slots]] = defaultdict(list)
        for runner in runners:
            if not all(offer["reports"] for offer in runner["offers"]):
                continue
            jobs = [Job(run, runner) for run in runner["runs"]]
            self.jobs |= {job.run["run_id"]: job for job in jobs}
            for offer in runner["offers"]:
                names = set(offer["triggers"])
                slots = Slots(runner, offer, [job for job in jobs if not names or job.run["trigger"] in names])
                for name in names or [None]:
                    self._slots[name].append(slots)
        self.running = {job.run["trigger"] for job in self.jobs.values() if job.runner["state"] != "lost"}
        """The triggers that have a live job."""
        self.lost = {job.run["trigger"] for job in self.jobs.values() if job.runner["state"] == "lost"}
        """The triggers that have a run on a lost runner."""

    def slots_for(self, trigger: str) -> list[Slots]:
        return [*self._slots.get(trigger, ()), *self._slots.get(None, ())]

    def is_full(self, trigger: str) -> bool:
        """Whether it has runners, and all of them are busy."""
        working = [each for each in self.slots_for(trigger) if each.runner["state"] == "working"]
        return bool(working) and not any(each.has_room for each in working)

    def on_partition(self, trigger: str, key: str | None) -> list[Job]:
        """A run may have several keys, and a lease names only the first."""
        shares = {share_of(each.offer["group"], trigger) for each in self.slots_for(trigger)}
        locks = {lock(share, trigger, key) for share in shares} if key else set()
        return [
            job
            for id, job in self.jobs.items()
            if job.run["trigger"] == trigger
            and (job.run["partition_key"] == key or not locks.isdisjoint(self._locks.get(id, ())))
        ]


class Runners(Closing):
    """One thread refreshes it, and any may ask. No runner is known while the leases topic is missing or forbidden."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._reader: LeaseReader | None = None
        self._backoff = Backoff(10, 10)
        self._losses: list[LostRunner] = []
        self.all: list[RunnerSummary] = []
        """The lost ones come first."""
        self.workload = Workload()
        self.trouble: str | None = None
        """Why no runner can be known."""
        self.refresh()

    def refresh(self) -> None:
        try:
            if self._reader is None and self._backoff.is_due:
                self._reader, self.trouble = LeaseReader(self._connection), None
            table = self._reader.catch_up() if self._reader else LeaseTable()
        except (MissingTopic, MissingAcl) as trouble:
            self.close()
            self.trouble = str(trouble)
            self._backoff.fail()
            table = LeaseTable()
        now = max(table.now, times.now())
        self._losses, self.all = list(table.lost(now)), _summaries(table, now)
        claims = (claim for runner in self.all for claim in table.claims_of(runner["id"]) if claim["reports"])
        self.workload = Workload(self.all, {claim["run_id"]: claim["locks"] for claim in claims})

    def close(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def notes(self, trigger: str) -> list[str]:
        """What `explain` must add to what the workers know."""
        notes = [sentence for loss in self._losses if (sentence := loss_sentence(loss, trigger))]
        groups = {
            share_of(offer["group"], trigger): offer["group"]
            for runner in self.all
            for offer in runner["offers"]
            if offer["reports"] and trigger in (offer["triggers"] or [trigger])
        }
        return [*notes, rivalry(trigger, groups.values())] if len(groups) > 1 else notes


def _summaries(table: LeaseTable, now: int) -> list[RunnerSummary]:
    live = [
        RunnerSummary(
            id=each["runner"],
            name=each["name"],
            state=each["state"],
            started_at=times.iso(each["started_at"]),
            last_heard_at=times.iso(table.last_heard_at(each["runner"])),
            leased_until=None,
            offers=each["offers"],
            runs=_held(table.claims_of(each["runner"])),
        )
        for each in table.live(now)
    ]
    lost = [
        RunnerSummary(
            id=each["runner"],
            name=each["name"],
            state="lost",
            started_at=None,
            last_heard_at=times.iso(each["last_heard_at"]),
            leased_until=times.iso_or_none(each["leased_until"]),
            offers=[],
            runs=_held(each["runs"]),
        )
        for each in _losses(table, now, {each["id"] for each in live})
    ]
    return [*lost, *sorted(live, key=lambda each: each["name"])]


def _losses(table: LeaseTable, now: int, live: set[str]) -> Iterator[LostRunner]:
    """Those that a worker tells of, and any other that is silent while its leases hold runs back."""
    told = {each["runner"]: each for each in table.lost(now) if each["runner"] not in live}
    yield from told.values()
    for runner in sorted(table.claims.keys() - live - told.keys()):
        until, beat = table.leased_until(runner), table.heartbeats.get(runner)
        runs: list[HeldRun] = [each for each in table.claims_of(runner) if each["reports"]]
        if runs and until and now < until and now - table.last_heard_at(runner) >= SILENCE:
            name = beat.record["name"] if beat and beat.record else runner
            yield LostRunner(
                runner=runner, name=name, last_heard_at=table.last_heard_at(runner), leased_until=until, runs=runs
            )


def _held(runs: Iterable[HeldRun]) -> list[RunInHand]:
    return [
        RunInHand(
            run_id=each["run_id"],
            trigger=each["trigger"],
            partition_key=each["partition_key"],
            since=times.iso(each["since"]),
        )
        for each in runs
    ]


def rivalry(trigger: str, groups: Iterable[str]) -> str:
    return (
        f"More than one live group reports for {trigger}: {', '.join(sorted(groups))}. Each runs every run, and the "
        "first final status counts, so one can turn the other's failure into a success. Stop one, or give it "
        "--no-report; to be told of failures, use `streamer alerts`."
    )
