"""A router and one shard, joined in memory and driven by a virtual clock."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from streamer.engine.journal import Journal
from streamer.engine.ledger.entries import Entries
from streamer.engine.revisions import Changes, next_revision
from streamer.engine.router import Router
from streamer.engine.shard import Shard
from streamer.messages import keys
from streamer.messages.formats import SIGNALS
from streamer.messages.records import CommandRecord, NoticeRecord, RunRecord, RunStatusRecord, Signals

_BUDGET = 10_000
_NEVER_LATE = 0


class Driver:
    """Give inputs to `router`, then `advance`."""

    def __init__(self) -> None:
        self.router = Router(shards=1)
        self.shard = Shard()
        self.ledger: dict[bytes, bytes] = {}
        """As the topic would be once compacted."""
        self.cancelled: list[RunStatusRecord] = []
        """The statuses of the runs that triggers have cancelled."""

    def revise(self, changes: Changes, at: int) -> None:
        revision = next_revision(self.router.catalogue, "", 1, ())
        revision["id"] = str(revision["number"])  # Not random, so that a simulation's run ids repeat.
        for key, record in [*changes.items(), (keys.REVISION, revision)]:
            self.router.definition(key, keys.encode(key, record), at)

    def advance(self, until: int, routed_at: int = _NEVER_LATE) -> Iterator[RunRecord | NoticeRecord]:
        """The runs and notices up to and including `until`. A trigger's note is routed at the instant it is left."""
        clock = min(self.router.clock, until)
        while True:
            notes: list[CommandRecord | RunStatusRecord] = []
            self._keep_ledger()
            for _, packed in self.router.flush(clock, routed_at, to_all=True):
                for journal in self._feed(SIGNALS.decode(packed)):
                    notes += [*journal.notes, *journal.statuses]
                    self.cancelled += journal.statuses
                    yield from (output for _, output in journal.outputs)
            for note in notes:
                self.router.control(note, clock)
            if not (notes or self.router.recalls.requests):
                if clock >= until:
                    return
                next_timer = self.shard.context.timers.first_at() if self.router.has_links else None
                clock = until if next_timer is None else min(next_timer, until)

    def entries(self, assets: Collection[str]) -> Mapping[str, Entries]:
        """What the ledger has of these, as of the last `advance`."""
        fold = self.router.ledger.fold(assets)
        fold.take(self.ledger.items())
        return fold.entries

    def _keep_ledger(self) -> None:
        router = self.router
        if fold := router.recalls.begin_reading():
            fold.take(self.ledger.items())
            router.recalls.end_reading(router.clock)
        for key, value in router.take_ledger_records().items():
            self.ledger.pop(key.encode(), None)
            if value is not None:
                self.ledger[key.encode()] = value

    def _feed(self, signals: Signals) -> Iterator[Journal]:
        done = False
        while not done:
            done = self.shard.feed(signals, _BUDGET)
            yield self.shard.take_journal()
