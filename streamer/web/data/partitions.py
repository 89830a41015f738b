"""One trigger's partitions by state, so that a page of a million decodes only what it shows."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import chain, filterfalse

from streamer.engine.explain_status import whole_status
from streamer.engine.partition_records import partition_from
from streamer.engine.state import UNPARTITIONED
from streamer.messages import keys
from streamer.messages.statuses import FAILURES
from streamer.query.health import STATUSES
from streamer.query.view import View
from streamer.web.data.paging import Item, Page, PageRange
from streamer.web.data.settled import SettledIndex

_READINESS = keys.FORMATS[keys.READINESS]
_HEAP_LIMIT = 20_000  # Beyond this, sorting them all is quicker.
_TELLING = (*FAILURES, "late")


class CountedPage(Page[Item]):
    counts: dict[str, int]
    """How many that fit the search have each status."""


class PartitionIndex:
    """A partition's `state` is about its condition alone, and its `status` also about its latest run."""

    def __init__(self, view: View, name: str) -> None:
        self._view, self._name, self._stored = view, name, view.stored[name]
        self._by_state: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._by_status: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._ahead: set[str] = set()
        self._settled = SettledIndex(self._stored.readiness)
        self.update(self._stored.readiness.live)

    def update(self, partition_keys: Iterable[str]) -> None:
        arrivals, waiting = self._stored.arrivals, self._view.waiting(self._name)
        status = self._view.status(self._name)
        is_late = bool(status and status["is_late"])
        # These change with the trigger's status, and no record of their own.
        before, self._ahead = self._ahead, set() if waiting is arrivals else arrivals.keys() - waiting.keys()
        for key in (*partition_keys, *(before ^ self._ahead), UNPARTITIONED):
            for members in self._by_state.values():
                members.pop(key, None)
            for group in self._by_status.values():
                group.pop(key, None)
            if value := self._stored.readiness.live.get(key):
                partition = partition_from(key, _READINESS.decode(value))
                if key in waiting:
                    state = "held" if partition.ready_order else "overdue" if partition.overdue else "waiting"
                    self._by_state[state][key] = None
                fired_at = partition.history.fired_at if partition.history else 0
                self._by_status[whole_status(partition, key in waiting, is_late)][key] = fired_at

    def having(self, status: str) -> Mapping[str, int]:
        """Each one's key, and when its latest run fired. Those that are packed are left out."""
        return self._by_status.get(status, {})

    def statuses(self) -> dict[str, str]:
        return {key: status for status in STATUSES for key in self._keys_with(status)}

    def most_telling(self, *statuses: str) -> str | None:
        """The partition that someone who asks about the trigger most likely means."""
        for status in statuses or _TELLING:
            if group := self.having(status):
                return min(group)
        if overdue := self._by_state["overdue"]:
            return min(overdue)
        waiting = (key for key in reversed(self._stored.arrivals) if key not in self._ahead)
        known = filterfalse(self._ahead.__contains__, self._stored.readiness)
        return next(waiting, None) or max(known, default=None)

    def page(
        self, state: str | None, status: str | None, search: str, also: Iterable[str], window: PageRange
    ) -> CountedPage[str]:
        """Keys, the greatest first: for dates that is the latest. Those in `also` match any search."""
        found: Collection[str] = self._in_state(state)
        if wanted := search.strip().casefold():
            mapped = set(also)
            found = [key for key in found if wanted in key.casefold() or key in mapped]
        if wanted or state:
            matches = set(found).__contains__
            groups = {each: list(filter(matches, self._keys_with(each))) for each in STATUSES if self._count(each)}
            counts = {each: len(group) for each, group in groups.items()}
            found = groups.get(status, []) if status else found
        else:
            counts = {each: count for each in STATUSES if (count := self._count(each))}
            found = list(self._keys_with(status)) if status else found
        # Keys mostly arrive in order, and `nlargest` does least work if it meets the greatest first.
        latest = reversed(list(found))
        greatest = heapq.nlargest(window.end, latest) if window.end < _HEAP_LIMIT else sorted(latest, reverse=True)
        return {**window.of(greatest, len(found)), "counts": counts}

    def _keys_with(self, status: str) -> Iterable[str]:
        return chain(self._settled.keys_with(status), self.having(status))

    def _count(self, status: str) -> int:
        return self._settled.count(status) + len(self.having(status))

    def _in_state(self, state: str | None) -> Collection[str]:
        readiness, arrivals = self._stored.readiness, self._stored.arrivals
        if state == "settled":
            return [key for key in readiness if key not in arrivals or key in self._ahead]
        return self._by_state[state] if state else readiness
