"""Finding runs, however long ago they fired."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from operator import itemgetter
from typing import Any, Self

from streamer import times
from streamer.engine.catalogue import Catalogue
from streamer.engine.lineage import Lineage
from streamer.kafka.connection import Connection
from streamer.messages.formats import RUN
from streamer.messages.records import RunRecord, RunStatusRecord
from streamer.messages.statuses import FINAL_STATUSES, RunOutcome, RunStatus
from streamer.query.index.database import Database
from streamer.query.index.tables import LISTED, REPORTS, TRIGGER_NAMES, report_from, unpack
from streamer.query.run_answers import RunSummary, UsedRun

ORDER = "runs.fired_at, runs.logical_date, runs.partition_key, runs.id"
"""As `firing_order`, and then as they were written."""
NEWEST_FIRST = ORDER.replace(",", " DESC,") + " DESC"

_SUMMARY = """run_id, runs.trigger, reason, partition_key, several_keys, revision, event_count, rerun_of, request_id,
    requested_by, request_reason, runs.fired_at, logical_date, started_at, finished_at, status, runner_group, message"""
_ALL = 2**62

# It steps from one asset to the next, since a key such as "" may have any number of runs.
_ASSETS_WITH_KEY = """
WITH RECURSIVE assets(name) AS (
    SELECT min(asset) FROM inputs WHERE key = ?1
    UNION ALL SELECT (SELECT min(asset) FROM inputs WHERE key = ?1 AND asset > name) FROM assets WHERE name IS NOT NULL
) SELECT name FROM assets WHERE name IS NOT NULL"""


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """A run must fit all that is given."""

    triggers: Collection[str] = ()
    """By their present names."""
    partition_key: str | None = None
    status: RunStatus | None = None
    request_id: str | None = None
    rerun_of: str | None = None
    text: str = ""
    """Part of the trigger's name or of the key, in either case; or the run's whole id."""


@dataclass
class FoundRun:
    run: RunRecord
    """With its trigger's present name."""
    reports: list[RunStatusRecord] = field(default_factory=list)

    @property
    def status(self) -> RunStatus:
        return RunOutcome.of(self.reports).status

    @property
    def message(self) -> str | None:
        return RunOutcome.of(self.reports).message

    @property
    def is_final(self) -> bool:
        return self.status in FINAL_STATUSES


def no_such_run(run_id: str) -> str:
    return f"Kafka holds no run {run_id!r:.260}; `streamer runs list` shows the ids."


def find_runs(connection: Connection, run_ids: Collection[str]) -> dict[str, FoundRun]:
    with RunIndex(connection) as runs:
        return runs.find(run_ids)


class RunIndex:
    """Thread-safe. The first question catches the index up, and answers stay as of then until `refresh`."""

    def __init__(self, connection: Connection) -> None:
        self.database = Database(connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def refresh(self) -> None:
        self.database.refresh()

    def close(self) -> None:
        self.database.close()

    def find(self, run_ids: Collection[str]) -> dict[str, FoundRun]:
        """Those that Kafka no longer holds, or never did, are left out."""
        wanted = [json.dumps(list(run_ids))]
        sql = f"SELECT value, trigger FROM runs JOIN bodies USING (id) WHERE run_id IN {LISTED} ORDER BY {ORDER}"
        found = {run["run_id"]: FoundRun(run) for run in self.database.select(sql, wanted, run_from)}
        for report in self.database.select(REPORTS, wanted, report_from):
            if report["run_id"] in found:
                found[report["run_id"]].reports.append(report)
        return found

    def summary(self, run_id: str) -> RunSummary | None:
        sql = f"SELECT {_SUMMARY} FROM runs WHERE run_id = ?"
        return next(iter(self.database.select(sql, [run_id], _summary)), None)

    def latest(self, wanted: RunFilter, limit: int = _ALL, offset: int = 0) -> list[RunSummary]:
        """Newest first."""
        limit = min(limit, _ALL)
        if len(wanted.triggers) > 1 and not wanted.status:
            # SQLite would sort all of their runs, where the latest few of each are enough.
            some = (self._ids(replace(wanted, triggers=[name]), offset + limit, 0) for name in {*wanted.triggers})
            return self._summaries([id for ids in some for id in ids], limit, offset)
        return self._summaries(self._ids(wanted, limit, offset), limit, 0)

    def page(self, wanted: RunFilter, limit: int, offset: int = 0) -> tuple[list[RunSummary], int]:
        """Also how many fit the filter."""
        rows = self.latest(wanted, limit, offset)
        if len(rows) < limit and (rows or not offset):  # A search that finds little has read every run once already.
            return rows, offset + len(rows)
        source, parameters = self._matching(wanted)
        return rows, self.database.select(f"SELECT count(*) FROM {source}", parameters, itemgetter(0))[0]

    def trigger_names(self) -> list[str]:
        """Of those that have runs."""
        return self.database.select(TRIGGER_NAMES, [], itemgetter(0))

    def failed_since(self, instant: int, limit: int) -> tuple[list[RunSummary], int]:
        """The latest to fail or time out, and how many have since then."""
        source = "runs INDEXED BY failures WHERE status IN ('failed', 'timed_out') AND finished_at >= ?"
        sql = f"SELECT {_SUMMARY} FROM {source} ORDER BY finished_at DESC LIMIT ?"
        (count,) = self.database.select(f"SELECT count(*) FROM {source}", [instant], itemgetter(0))
        return self.database.select(sql, [instant, limit], _summary), count

    def statuses_by_key(self, trigger: str) -> dict[str, str]:
        """That of each key's latest run."""
        sql = f"SELECT partition_key, several_keys, status FROM runs WHERE trigger = ? ORDER BY {ORDER}"
        statuses: dict[str, str] = {}
        self.database.select(sql, [trigger], lambda row: statuses.update(dict.fromkeys(_keys(*row[:2]), row[2])))
        return statuses

    def that_used(self, catalogue: Catalogue, used: Mapping[str, Collection[str]]) -> list[UsedRun]:
        """The runs of these assets' readers that list an event for one of these keys, oldest first."""
        lineage, keys = Lineage(catalogue), {asset: set(each) for asset, each in used.items()}
        readers = {reader for asset in used for reader, _ in lineage.readers_of(asset)}

        @cache
        def stands_for(written: str) -> list[str]:
            listed = catalogue.listed_as(written)
            return [asset for asset in (listed, *catalogue.patterns_of(listed, written)) if asset in keys]

        ids: set[int] = set()
        for key in set[str]().union(*keys.values()) if readers else ():
            for written in self.database.select(_ASSETS_WITH_KEY, [key], itemgetter(0)):
                if any(key in keys[asset] for asset in stands_for(written)):
                    sql = "SELECT id FROM inputs WHERE key = ? AND asset = ?"
                    ids.update(self.database.select(sql, [key, written], itemgetter(0)))
        sql = f"""SELECT run_id, trigger, partition_key, several_keys, fired_at, outlets FROM runs NOT INDEXED
            WHERE id IN {LISTED} AND trigger IN {LISTED} ORDER BY {ORDER}"""
        return self.database.select(sql, [json.dumps(list(ids)), json.dumps(list(readers))], _used_run) if ids else []

    def _ids(self, wanted: RunFilter, limit: int, offset: int) -> list[int]:
        source, parameters = self._matching(wanted)
        # SQLite does not know that the two tables agree on the time, and only `run_keys` is in its order.
        order = NEWEST_FIRST.replace("runs.", "run_keys.", 1) if source.startswith("run_keys") else NEWEST_FIRST
        sql = f"SELECT runs.id FROM {source} ORDER BY {order} LIMIT ? OFFSET ?"
        return self.database.select(sql, [*parameters, limit, offset], itemgetter(0))

    def _summaries(self, ids: list[int], limit: int, offset: int) -> list[RunSummary]:
        sql = f"SELECT {_SUMMARY} FROM runs NOT INDEXED WHERE id IN {LISTED} ORDER BY {NEWEST_FIRST} LIMIT ? OFFSET ?"
        return self.database.select(sql, [json.dumps(ids), limit, offset], _summary)

    def _matching(self, wanted: RunFilter) -> tuple[str, list[object]]:
        """What follows FROM, and its parameters. It names the index to use, since SQLite has no statistics here."""
        triggers, table = sorted(wanted.triggers), "runs"
        if wanted.rerun_of is not None:
            source = "runs INDEXED BY reruns"
        elif wanted.partition_key is not None:
            source, table = "run_keys CROSS JOIN runs USING (id)", "run_keys"
        elif wanted.request_id is not None:
            source = "runs INDEXED BY runs_by_request"
        else:
            source = f"runs INDEXED BY runs_by_{'status' if wanted.status else 'trigger' if triggers else 'time'}"
        has_key = "key = ?" if table == "run_keys" else "id IN (SELECT id FROM run_keys WHERE key = ?)"
        conditions = {
            f"{table}.trigger = ?": triggers[0] if len(triggers) == 1 else None,
            f"{table}.trigger IN {LISTED}": json.dumps(triggers) if len(triggers) > 1 else None,
            has_key: wanted.partition_key,
            "status = ?": wanted.status and str(wanted.status),
            "request_id = ?": wanted.request_id,
            "rerun_of = ?": wanted.rerun_of,
        }
        tests = [test for test, value in conditions.items() if value is not None]
        parameters: list[object] = [conditions[test] for test in tests]
        if text := wanted.text.strip():
            alternatives = self._having_text(text)
            tests.append(f"({' OR '.join(alternatives)})")
            parameters += alternatives.values()
        return f"{source} WHERE {' AND '.join(tests) or 'true'}", parameters

    def _having_text(self, text: str) -> dict[str, object]:
        """A search reads every run, so it leaves out the tests that none can pass."""
        names = [name for name in self.trigger_names() if text.casefold() in name.casefold()]
        sql = """SELECT id FROM runs WHERE run_id = ?1
            UNION SELECT id FROM run_keys CROSS JOIN runs USING (id) WHERE key = ?1 AND partition_key IS NULL"""
        ids = self.database.select(sql, [text], itemgetter(0))
        escaped = text.replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_")
        return {
            **({f"runs.trigger IN {LISTED}": json.dumps(names)} if names else {}),
            **({f"+runs.id IN {LISTED}": json.dumps(ids)} if ids else {}),
            "partition_key LIKE ? ESCAPE '\\'": f"%{escaped}%",
        }


def run_from(row: Sequence[Any]) -> RunRecord:
    """From a body and its trigger's present name."""
    run = RUN.decode(unpack(row[0]))
    run["trigger"] = row[1]
    return run


def _keys(key: str | None, several: str | None) -> list[str]:
    return json.loads(several) if several else [key] if key else []


def _summary(row: Sequence[Any]) -> RunSummary:
    run_id, trigger, reason, key, several, revision, event_count, rerun_of, request_id, by, why, *rest = row
    fired_at, logical_date, started_at, finished_at, status, group, message = rest
    date = times.iso_or_none(logical_date)
    return {
        "type": "run",
        "run_id": run_id,
        "trigger": trigger,
        "reason": reason,
        "partition_key": key,
        "revision": revision,
        "event_count": event_count,
        "rerun_of": rerun_of,
        "request_id": request_id,
        "requested_by": by,
        "request_reason": why,
        "partition_keys": _keys(key, several),
        "fired_at": times.iso(fired_at),
        "logical_date": date,
        "started_at": times.iso_or_none(started_at),
        "finished_at": times.iso_or_none(finished_at),
        "ds": date and date[:10],
        "status": RunStatus(status),
        "group": group,
        "message": message,
    }


def _used_run(row: Sequence[Any]) -> UsedRun:
    run_id, trigger, key, several, fired_at, outlets = row
    return {
        "run_id": run_id,
        "trigger": trigger,
        "partition_key": key,
        "partition_keys": _keys(key, several),
        "fired_at": times.iso(fired_at),
        "outlets": json.loads(outlets),
    }
