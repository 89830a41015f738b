"""Triggers, partitions and assets: a view that threads can share."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self, cast

from streamer.engine.explain import explain_partition
from streamer.engine.explanation import Explanation, PartitionedExplanation
from streamer.engine.state import UNPARTITIONED
from streamer.kafka.applied import text_key
from streamer.kafka.connection import Connection
from streamer.kafka.shards import refuse_during_reshard
from streamer.messages import keys
from streamer.query import triggers
from streamer.query.runners import Runners
from streamer.query.stored_triggers import StoredTrigger
from streamer.query.upstream import Upstream, explain_upstream
from streamer.query.view import View
from streamer.query.watch_reports import WatchReports
from streamer.web.data.assets import AssetIndex
from streamer.web.data.graph import DependencyGraph
from streamer.web.data.triggers import TriggerIndex


class Indexes(NamedTuple):
    view: View
    triggers: TriggerIndex
    assets: AssetIndex
    graph: DependencyGraph


class State:
    def __init__(self, view: View, runners: Runners, watches: WatchReports) -> None:
        self._view = view
        self.runners = runners
        self._watches = watches
        self._lock = threading.RLock()
        self._triggers = TriggerIndex(view, runners.workload)
        self._redefine()
        self.as_of, self.holdup = view.as_of(), view.holdup()

    @classmethod
    def read(cls, connection: Connection) -> Self:
        refuse_during_reshard(connection)  # The view would too, but only after reading everything, at each attempt.
        view = View(connection, partitions_of=None)
        try:
            return cls(view, Runners(connection), WatchReports(connection))
        except BaseException:
            view.close()
            raise

    def close(self) -> None:
        self._view.close()
        self._watches.close()
        self.runners.close()

    def refresh(self) -> None:
        self._watches.refresh()
        self.runners.refresh()
        messages = list(self._view.fetch())
        changed: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for message in messages:
            kind, _, rest = (text_key(message) or "").partition("/")
            id, _, place = rest.partition("/")
            if kind in (keys.READINESS, keys.ARRIVAL, keys.SHARED):
                stored = self._view.stored.by_id.get(id) or StoredTrigger()
                changed[id].update(dict.fromkeys(stored.partitions_of(kind, place, message.value())))
            elif kind == keys.STATUS:
                changed.setdefault(id, {})
        with self._lock:
            self._view.take(messages)
            self._triggers.update(changed, self.runners.workload)
            if self._view.catalogue.triggers is self._triggers.applied:
                self._indexes.assets.regroup()
            else:
                self._redefine()
            self.as_of, self.holdup = self._view.as_of(), self._view.holdup()

    @contextmanager
    def held(self) -> Iterator[Indexes]:
        """Nothing changes inside the block. Only rows that were made there may be used after it."""
        with self._lock:
            yield self._indexes

    def explain(self, name: str, partition_key: str | None) -> Explanation | PartitionedExplanation:
        with self.held() as now:
            explanation = triggers.explain(now.view, now.assets, self.runners.workload, name, partition_key)
            explanation["notes"] += self._watches.notes(now.view.catalogue, [name])
        explanation["notes"] += self.runners.notes(name)
        return explanation

    def upstream(self, name: str, partition_key: str | None) -> Upstream:
        with self._lock:
            upstream = explain_upstream(self._view, self.runners, name, partition_key)
            on_the_way = {name, *(step["trigger"] for step in upstream["steps"])}
            upstream["notes"] += self._watches.notes(self._view.catalogue, on_the_way)
            return upstream

    def explain_one(self, name: str, partition_key: str | None) -> Explanation:
        """Always with a condition at the top level: of the most telling partition if none is given."""
        with self.held() as now:
            if now.triggers.row(name)["partitioned"]:
                partition_key = partition_key or now.triggers.partitions_of(name).most_telling() or None
            explanation = self.explain(name, partition_key)
            if "condition" in explanation:
                return explanation
            blank = explain_partition(now.view.trigger_state(name), UNPARTITIONED)
            return cast(Explanation, {**blank, **explanation})

    def _redefine(self) -> None:
        self._triggers.redefine()
        view = self._view
        self._indexes = Indexes(view, self._triggers, AssetIndex(view), DependencyGraph(view.catalogue))
        self.event_topics = view.catalogue.event_topics
