"""The jobs that have got slower. That takes a look at every trigger's runs, so it is done on a thread and kept."""

from __future__ import annotations

import threading
from concurrent.futures import Future, wait
from typing import NamedTuple

from streamer import times
from streamer.query.run_answers import Slowdown
from streamer.query.run_stats import slowdowns
from streamer.query.runs import RunIndex

_KEPT_FOR = 50  # An answer serves for so many times as long as it took, which bounds the share of the CPU.
_OLDEST_SHOWN = 10 * times.MINUTE


class Comparison(NamedTuple):
    as_of: int
    outdated_at: int
    rows: list[Slowdown]


class Slowdowns:
    """Thread-safe. It keeps an answer for each period, so there must be few of those."""

    def __init__(self, runs: RunIndex) -> None:
        self._runs = runs
        self._lock = threading.Lock()
        self._latest: dict[int, Comparison] = {}
        self._under_way: dict[int, Future[Comparison]] = {}

    def get(self, period: int, patience: float | None) -> Comparison | None:
        """If a new one is needed, and takes longer than `patience` seconds: the last one if it is recent, or None."""
        with self._lock:
            latest, now = self._latest.get(period), times.now()
            if latest and now < latest.outdated_at:
                return latest
            if (future := self._under_way.get(period)) is None:
                future = self._under_way[period] = Future()
                threading.Thread(target=self._compare, args=(period, future), name="slowdowns", daemon=True).start()
        if wait([future], patience).done:
            return future.result()
        return latest if latest and now - latest.as_of < _OLDEST_SHOWN else None

    def _compare(self, period: int, future: Future[Comparison]) -> None:
        try:
            rows = slowdowns(self._runs, began := times.now(), period)
            self._latest[period] = Comparison(began, began + _KEPT_FOR * (times.now() - began), rows)
            future.set_result(self._latest[period])
        except Exception as error:
            future.set_exception(error)
        finally:
            with self._lock:
                del self._under_way[period]
