"""Triggers and their partitions, with what a request would be slow to work out. Only `State` makes it thread-safe."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from streamer.definitions.suggestions import closest
from streamer.engine.explain import explain_partition
from streamer.engine.explanation import Readiness
from streamer.engine.state import UNPARTITIONED
from streamer.errors import InputError
from streamer.messages.statuses import FAILURES
from streamer.messages.stored import AppliedTrigger, TriggerStatus
from streamer.query import triggers
from streamer.query.health import HEALTHS, STATES, Health, TriggerHealth
from streamer.query.partition_queries import with_partitions
from streamer.query.runners import Workload
from streamer.query.view import View
from streamer.web.data.paging import Page, PageRange, having, matching
from streamer.web.data.partitions import CountedPage, PartitionIndex


class Trigger(triggers.TriggerSummary):
    """`health` has all that holds. `status` is the worst news: failed, late, lost, pending or running; else `state`.

    `failing` counts the partitions whose latest run failed or timed out, `sla_missed` those that missed the sla and
    have had no success since, and `pending` the runs that no runner has taken.
    """

    health: list[Health]


class Partition(triggers.PartitionSummary):
    """`state` is overdue, waiting, held, fired or idle. `status` also tells what became of its latest run."""


class TriggerPage(Page[Trigger]):
    counts: dict[Health, int]
    all: int
    """How many there are, whatever their health."""


class TriggerIndex:
    def __init__(self, view: View, workload: Workload) -> None:
        self._view, self._workload = view, workload
        self.applied: dict[str, AppliedTrigger] = {}
        self._names: dict[str, str] = {}
        self._rows: dict[str, Trigger] = {}
        self._statuses: dict[str, TriggerStatus | None] = {}
        self._partitions: dict[str, PartitionIndex] = {}

    def redefine(self) -> None:
        view, applied = self._view, self._view.catalogue.triggers
        names = {view.catalogue.id_of(name): name for name in applied}
        # A name may have passed to another trigger.
        kept = {name: self._partitions[name] for id, name in names.items() if self._names.get(id) == name}
        self._names, self._partitions = names, {name: kept.get(name) or PartitionIndex(view, name) for name in applied}
        for name, record in applied.items():
            if name not in kept or self.applied.get(name) is not record:
                self._read(name)
        self._rows = {name: self._rows[name] for name in sorted(applied)}
        self._statuses = {name: self._statuses[name] for name in self._rows}
        self.applied = applied

    def update(self, changed: Mapping[str, Iterable[str]], workload: Workload) -> None:
        """`changed` has, by each trigger's id, the keys of its partitions that did."""
        begun_or_ended = (workload.running ^ self._workload.running) | (workload.lost ^ self._workload.lost)
        self._workload = workload
        for id in changed.keys() & self._names.keys():
            if (name := self._names[id]) in self._view.catalogue.triggers and self._view.catalogue.id_of(name) == id:
                self._partitions[name].update(changed[id])
                self._read(name)
        for name, status in self._statuses.items():
            if name in begun_or_ended or (status and status["pending"]):  # Time alone makes a run untaken.
                health = self._health(name)
                self._rows[name] = self._rows[name] | {"health": health.health, "status": health.status}

    def row(self, name: str) -> Trigger:
        return self._rows[self._view.catalogue.trigger(name)["name"]]

    def rows(self, order: str = "state") -> list[Trigger]:
        """The most urgent first, then by name."""
        if order == "state":
            return sorted(self._rows.values(), key=lambda row: STATES.index(row["state"]))
        return sorted(self._rows.values(), key=lambda row: HEALTHS.index(row["health"][0]))

    def page(
        self, rows: Sequence[Trigger], search: str, state: str | None, health: str | None, window: PageRange
    ) -> TriggerPage:
        found = matching(rows, search, "name", "when", "project", "description", "tags")
        if asset := self._view.catalogue.resolve(search.strip()):  # It may be a URI, or a name in another project.
            names = {row["name"] for row in found} | {
                name for name, each in self.applied.items() if asset in self._view.catalogue.sources(each).values()
            }
            found = [row for row in rows if row["name"] in names]
        meant = closest(search.strip(), self._rows) if search.strip() and not found else None
        found = having(found, state=state)
        counts = Counter(each for row in found for each in row["health"])
        page = window.of([row for row in found if health in row["health"]] if health else found, did_you_mean=meant)
        return {**page, "counts": {each: counts[each] for each in HEALTHS}, "all": len(found)}

    def partitions_of(self, name: str) -> PartitionIndex:
        return self._partitions[self.row(name)["name"]]

    def partitions(
        self, name: str, state: str | None, status: str | None, search: str, window: PageRange
    ) -> CountedPage[Partition]:
        if not self.row(name)["partitioned"]:
            raise InputError(f"{name} is not partitioned.")
        mapped = triggers.keys_mapped_from(self._view.catalogue.plan(name), search.strip()) if search.strip() else ()
        page = self._partitions[name].page(state, status, search, mapped, window)
        rows = triggers.partition_summaries(self._view, name, page["items"])
        return {**window.holding(rows, page["total"]), "counts": page["counts"]}

    def best_match(self, name: str, search: str) -> str | None:
        """The partition with just this key; else one that an event with it counts for; else the first that is found."""
        wanted, known = search.strip(), self._view.stored[name].readiness
        meant = (wanted, *triggers.keys_mapped_from(self._view.catalogue.plan(name), wanted))
        if key := next((each for each in meant if each in known), None):
            return key
        return next(iter(self._partitions[name].page(None, None, wanted, (), PageRange(limit=1))["items"]), None)

    def reason(self, name: str, *statuses: str) -> Readiness:
        """Says what the most telling of its partitions with one of these statuses waits for."""
        key = self.partitions_of(name).most_telling(*statuses) or UNPARTITIONED
        return explain_partition(with_partitions(self._view, name, [key]), key)

    def failing(self, search: str, window: PageRange) -> Page[triggers.FailingPartition]:
        """The partitions whose latest run failed or timed out, the latest first."""
        wanted = search.strip().casefold()
        found = [
            (fired_at, name, key)
            for name, index in self._partitions.items()
            for status in FAILURES
            for key, fired_at in index.having(status).items()
            if wanted in name.casefold() or wanted in key.casefold()
        ]
        latest = window.cut(heapq.nlargest(window.end, found))
        rows = (triggers.failing_partition(self._view, name, key) for _, name, key in latest)
        return window.holding(list(filter(None, rows)), len(found))

    def backfilling(self) -> list[str]:
        return [name for name, status in self._statuses.items() if status and status["backfills"]]

    def forgotten_until(self, name: str) -> int | None:
        """The start of the latest period that `retention` has dropped. Without one, what is absent is a gap."""
        status = self._statuses[name]
        return status["forgotten"] if status and self._view.catalogue.plan(name).retention is not None else None

    def _read(self, name: str) -> None:
        self._statuses[name] = self._view.status(name)
        health = self._health(name)
        self._rows[name] = {**triggers.trigger_summary(self._view, name, health), "health": health.health}

    def _health(self, name: str) -> TriggerHealth:
        return triggers.trigger_health(name, self._statuses[name], self._workload)
