"""Which runners there are, what they are doing, and which have been lost."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypedDict

from streamer import times
from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.kafka.errors import MissingAcl, MissingTopic
from streamer.kafka.leases import LeaseReader
from streamer.messages.leases import HeldRun, LeaseTable, LostRunner, Offer, loss_sentence
from streamer.query.selection import share_of
from streamer.retries import Backoff


class RunInHand(TypedDict):
    run_id: str
    trigger: str
    partition_key: str | None
    since: str


class RunnerSummary(TypedDict):
    """`state` is working, stopping or lost. A lost runner's `runs` are those that nobody has taken over."""

    id: str
    name: str
    state: str
    started_at: str | None
    last_heard_at: str
    offers: list[Offer]
    runs: list[RunInHand]


class Runners(Closing):
    """One thread refreshes it, and any may ask. No runner is known while the leases topic is missing or forbidden."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._reader: LeaseReader | None = None
        self._backoff = Backoff(10, 10)
        self._losses: list[LostRunner] = []
        self.all: list[RunnerSummary] = []
        self.refresh()

    def refresh(self) -> None:
        try:
            if self._reader is None and self._backoff.is_due:
                self._reader = LeaseReader(self._connection)
            table = self._reader.catch_up() if self._reader else LeaseTable()
        except (MissingTopic, MissingAcl):
            self.close()
            self._backoff.fail()
            table = LeaseTable()
        now = max(table.now, times.now())
        self._losses, self.all = list(table.lost(now)), _summaries(table, now)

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
            offers=[],
            runs=_held(each["runs"]),
        )
        for each in table.lost(now)
    ]
    return [*lost, *sorted(live, key=lambda each: each["name"])]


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
