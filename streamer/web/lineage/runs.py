"""Judging OpenLineage events that come one request at a time, and to any of several servers."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence

from pydantic import TypeAdapter, ValidationError

from streamer import limits, times
from streamer.integrations.findings import Findings, stable_id
from streamer.integrations.openlineage.events import History, judge
from streamer.integrations.openlineage.outputs import OutputDataset
from streamer.integrations.openlineage.reports import Report
from streamer.kafka.connection import Connection
from streamer.web.data.following import Unavailable
from streamer.web.lineage.shared_cache import SharedCache

RUN_BYTES = 512 * limits.KIB
_REWRITE_AFTER = times.HOUR  # A stream's run outlasts the topic's retention.
_WAIT_SECONDS = 10
_OUTPUTS = TypeAdapter(list[OutputDataset])

log = logging.getLogger("streamer.web")


def _key(kind: str, run_id: str) -> str:
    """A veto has a key of its own, so that no server's write of outputs can undo it."""
    return f"{kind}/{stable_id(run_id)}"


class RunMemory:
    def __init__(self, connection: Connection) -> None:
        self._cache = SharedCache(connection)
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            self._cache.close()

    def judge(self, reports: Sequence[Report], include_running: bool, most: int) -> Findings:
        """When it returns, every server knows what these reports said, unless a note says otherwise."""
        if not self._lock.acquire(timeout=_WAIT_SECONDS):  # An outage must not take up every thread of the server.
            raise Unavailable("Earlier OpenLineage events are still waiting for Kafka. Send this one again.")
        try:
            return self._judge(reports, include_running, most)
        finally:
            self._lock.release()

    def _judge(self, reports: Sequence[Report], include_running: bool, most: int) -> Findings:
        cache = self._cache
        # This comes before Kafka is asked, so that a FAIL counts even if it gets an error and is not sent again.
        for report in reports:
            for run_id, veto in report.vetoes.items():
                cache.put(_key("veto", run_id), veto.encode())
        cache.sync()
        jobs = {report.run_id: report.job for report in reports}
        history = History()
        for run_id in jobs:
            self._recall(run_id, history)
        found = judge(reports, history, include_running, most)
        for run_id, outputs in history.outputs.items():
            if not self._remember(run_id, list(outputs.values())):
                warning = f"The outputs of the job {jobs[run_id]} are too many to remember: list them on COMPLETE."
                log.warning("%s", warning)
                found.notes.append(f"Warning: {warning}")
        if not cache.is_shared:
            cache.sync()
        if cache.warning:
            found.notes.append(f"Warning: {cache.warning}")
        return found

    def _recall(self, run_id: str, history: History) -> None:
        if veto := self._cache.get(_key("veto", run_id)):
            history.vetoes[run_id] = veto.value.decode(errors="replace")
        elif outputs := self._cache.get(_key("outputs", run_id)):
            try:
                history.outputs[run_id] = {each.name: each for each in _OUTPUTS.validate_json(outputs.value)}
            except ValidationError:
                log.warning("Passed over the stored outputs of an OpenLineage run: this release did not write them.")

    def _remember(self, run_id: str, outputs: list[OutputDataset]) -> bool:
        key, value = _key("outputs", run_id), _OUTPUTS.dump_json(outputs, exclude_defaults=True)
        if len(value) > RUN_BYTES:
            return False
        former = self._cache.get(key)
        if outputs and (former is None or former.value != value or times.now() - former.written_at > _REWRITE_AFTER):
            self._cache.put(key, value)
        return True
