"""The index's tables, and how a batch of the history changes them."""

from __future__ import annotations

import json
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

from confluent_kafka import Message

from streamer import times
from streamer.kafka.reading import appended_at
from streamer.messages.control import new_status
from streamer.messages.formats import COMMAND, RUN
from streamer.messages.outputs import keys_of
from streamer.messages.records import RunRecord, RunStatusRecord
from streamer.messages.statuses import RunOutcome
from streamer.query.index import activity
from streamer.query.renames import Renames
from streamer.query.run_records import Batch
from streamer.query.selection import naming_of

VERSION = 2
"""Raise it with any change to the tables, or to what is put in them. The index is then built again."""

# Each index that lists runs has their whole order in it, so that no page needs a sort.
SCHEMA = f"""
BEGIN;
CREATE TABLE progress (position TEXT NOT NULL, kept_since INTEGER NOT NULL, renames TEXT NOT NULL);
INSERT INTO progress VALUES ('', 0, '{Renames().to_json()}');

-- `trigger` is the present name. The run itself bears `named`, which its trigger had at `named_at`.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, run_id TEXT NOT NULL UNIQUE, trigger TEXT NOT NULL, named TEXT, named_at INTEGER,
    fired_at INTEGER NOT NULL, logical_date INTEGER, partition_key TEXT, several_keys TEXT, key_count INTEGER,
    reason TEXT, revision INTEGER, event_count INTEGER, outlets TEXT,
    rerun_of TEXT, request_id TEXT, requested_by TEXT, request_reason TEXT,
    status TEXT NOT NULL, runner_group TEXT, message TEXT, started_at INTEGER, finished_at INTEGER
);
CREATE INDEX runs_by_time ON runs (fired_at, logical_date, partition_key, id, trigger);
CREATE INDEX runs_by_trigger ON runs (trigger, fired_at, logical_date, partition_key, id);
CREATE INDEX runs_by_status ON runs (status, fired_at, logical_date, partition_key, id, trigger);
CREATE INDEX runs_by_request ON runs (request_id, status, key_count) WHERE request_id IS NOT NULL;
CREATE INDEX reruns ON runs (rerun_of) WHERE rerun_of IS NOT NULL;
CREATE INDEX failures ON runs (finished_at) WHERE status IN ('failed', 'timed_out');

CREATE TABLE bodies (id INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE run_keys (key TEXT, trigger TEXT, fired_at INTEGER, id INTEGER, PRIMARY KEY (key, trigger, fired_at, id))
    WITHOUT ROWID;
CREATE TABLE inputs (key TEXT, asset TEXT, id INTEGER, PRIMARY KEY (key, asset, id)) WITHOUT ROWID;

-- These go by the run's own id, since a report may be read before its run.
CREATE TABLE reports (
    run_id TEXT, number INTEGER, status TEXT, at INTEGER, runner_group TEXT, message TEXT,
    attempt INTEGER, attempt_started_at INTEGER, output BLOB, PRIMARY KEY (run_id, number)
) WITHOUT ROWID;
CREATE TABLE backfill_commands (sent_at INTEGER NOT NULL, value BLOB NOT NULL);
{activity.SCHEMA}
PRAGMA user_version = {VERSION};
COMMIT;
"""

TRIGGER_NAMES = """
WITH RECURSIVE names(name) AS (
    SELECT min(trigger) FROM runs
    UNION ALL SELECT (SELECT min(trigger) FROM runs WHERE trigger > name) FROM names WHERE name IS NOT NULL
) SELECT name FROM names WHERE name IS NOT NULL"""
"""It steps from one name to the next, where DISTINCT would read every run."""

LISTED = "(SELECT value FROM json_each(?))"
"""For `IN`, with a JSON array of any length as its parameter."""

REPORTS = f"""
SELECT run_id, status, at, runner_group, message, attempt, attempt_started_at, output FROM reports
WHERE run_id IN {LISTED} ORDER BY run_id, number"""

_WORTH_COMPRESSING = 512  # bytes
_COMPRESSED = b"\xff"  # Neither UTF-8 nor an Avro record starts with it.


def pack(value: bytes) -> bytes:
    return value if len(value) < _WORTH_COMPRESSING else _COMPRESSED + zlib.compress(value, 1)


def unpack(value: bytes) -> bytes:
    return zlib.decompress(value[1:]) if value.startswith(_COMPRESSED) else value


def report_from(row: Sequence[Any]) -> RunStatusRecord:
    """From a row of `REPORTS`. Only the run knows its trigger's present name, so this has none."""
    run_id, status, at, group, message, attempt, started_at, output = row
    text = None if output is None else unpack(output).decode()
    report = new_status(run_id, "", status, at, group, message)
    report.update({"attempt": attempt, "attempt_started_at": started_at, "output": text})
    return report


def add_batch(db: sqlite3.Connection, batch: Batch) -> None:
    renames = _follow_renames(db, batch.definitions)
    runs = {run["run_id"]: (record, run) for record, run in reversed(batch.runs)}  # The first of an id counts.
    for (run_id,) in db.execute(f"SELECT run_id FROM runs WHERE run_id IN {LISTED}", [json.dumps(list(runs))]):
        del runs[run_id]
    outcomes = _add_reports(db, [report for _, report in batch.reports], runs)
    new = [(record, run, outcomes.pop(run["run_id"])) for record, run in batch.runs if _is_first(runs, run)]
    _add_runs(db, new, renames)
    db.executemany(
        "UPDATE runs SET status = ?, runner_group = ?, message = ?, started_at = ?, finished_at = ? WHERE run_id = ?",
        [(*_columns(outcome), run_id) for run_id, outcome in outcomes.items()],
    )
    db.executemany(
        "INSERT INTO backfill_commands VALUES (?, ?)",
        [
            (appended_at(record), pack(COMMAND.encode(command)))
            for record, command in batch.commands
            if command["action"] in ("backfill", "cancel_backfill")
        ],
    )
    activity.add_commands(db, [*batch.applies, *batch.commands])
    db.execute("UPDATE progress SET position = ?", [batch.position])


def _is_first(runs: dict[str, tuple[Message, RunRecord]], run: RunRecord) -> bool:
    return run["run_id"] in runs and runs[run["run_id"]][1] is run


def _add_reports(
    db: sqlite3.Connection, reports: Sequence[RunStatusRecord], new_runs: Collection[str]
) -> dict[str, RunOutcome]:
    """Returns what has become of each run that is new or is reported on."""
    outcomes = {run_id: RunOutcome() for run_id in {*new_runs, *(report["run_id"] for report in reports)}}
    counts = defaultdict[str, int](int)
    for row in db.execute(REPORTS, [json.dumps(list(outcomes))]):
        outcomes[row[0]].take(report_from(row))
        counts[row[0]] += 1
    rows = []
    for report in reports:
        run_id, output = report["run_id"], report["output"]
        outcomes[run_id].take(report)
        counts[run_id] = number = counts[run_id] + 1
        rows.append((
            run_id, number, str(report["status"]), report["at"], report["group"], report["message"],
            report["attempt"], report["attempt_started_at"], None if output is None else pack(output.encode()),
        ))  # fmt: skip
    db.executemany("INSERT INTO reports VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    return outcomes


def _add_runs(db: sqlite3.Connection, new: Iterable[tuple[Message, RunRecord, RunOutcome]], renames: Renames) -> None:
    (last,) = db.execute("SELECT coalesce(max(id), 0) FROM runs").fetchone()
    runs, bodies, run_keys, inputs = [], [], [], []
    for id, (record, run, outcome) in enumerate(new, last + 1):
        (named, named_at), keys, fired_at = naming_of(record, run), keys_of(run), run["fired_at"]
        trigger = renames.current(named, named_at) if named in renames.tenures else run["trigger"]
        several = None if keys == (run["partition_key"],) or not keys else json.dumps(keys)
        runs.append((
            id, run["run_id"], trigger, named, named_at, fired_at, run["logical_date"], run["partition_key"], several,
            len(keys) or 1, run["reason"], run["revision"], run["event_count"], _as_json(*run["outlets"]),
            run["rerun_of"], run["request_id"], run["requested_by"], run["request_reason"], *_columns(outcome),
        ))  # fmt: skip
        value = record.value() or b""
        # Another framing could not be read later without a Schema Registry.
        bodies.append((id, pack(value if value.startswith(RUN.header) else RUN.encode(run))))
        for key in keys:
            run_keys.append((key, trigger, fired_at, id))
        for event in run["events"]:
            inputs.append((event["partition_key"] or "", event["asset"], id))
    db.executemany(f"INSERT INTO runs VALUES ({', '.join('?' * 23)})", runs)
    db.executemany("INSERT INTO bodies VALUES (?, ?)", bodies)
    db.executemany("INSERT OR IGNORE INTO run_keys VALUES (?, ?, ?, ?)", run_keys)
    db.executemany("INSERT OR IGNORE INTO inputs VALUES (?, ?, ?)", inputs)


def _columns(outcome: RunOutcome) -> tuple[object, ...]:
    return str(outcome.status), outcome.group, outcome.message, outcome.started_at, outcome.finished_at


@lru_cache(1_024)
def _as_json(*texts: str) -> str:
    return json.dumps(texts)


def _follow_renames(db: sqlite3.Connection, definitions: list[Message]) -> Renames:
    renames = before = Renames.from_json(db.execute("SELECT renames FROM progress").fetchone()[0])
    for record in definitions:
        renames = renames.after(record)
    if changed := [name for name, tenures in renames.tenures.items() if tenures != before.tenures.get(name)]:
        names = json.dumps([*changed, *(each.successor for name in changed for each in before.tenures.get(name, ()))])
        db.create_function("present_name", 2, renames.current)
        db.execute(f"UPDATE runs SET trigger = present_name(named, named_at) WHERE trigger IN {LISTED}", [names])
        of_its_run = "(SELECT trigger FROM runs WHERE id = run_keys.id)"
        db.execute(f"UPDATE run_keys SET trigger = {of_its_run} WHERE trigger IN {LISTED}", [names])
    if definitions:
        db.execute("UPDATE progress SET renames = ?", [renames.to_json()])
    return renames


def drop_expired(db: sqlite3.Connection, kept_since: int) -> None:
    """Retention has removed these from Kafka, so an index that was built now would not have them."""
    # The history goes by when a run was written, which is a little after it fired.
    expired = "FROM runs WHERE fired_at < :since - :margin"
    for statement in (
        *(f"DELETE FROM {table} WHERE id IN (SELECT id {expired})" for table in ("bodies", "run_keys", "inputs")),
        f"DELETE FROM reports WHERE run_id IN (SELECT run_id {expired})",
        f"DELETE {expired}",
        "DELETE FROM reports WHERE at < :since AND run_id NOT IN (SELECT run_id FROM runs)",
        "DELETE FROM backfill_commands WHERE sent_at < :since",
        "DELETE FROM activity WHERE at < :since",
        "UPDATE progress SET kept_since = max(kept_since, :since)",
    ):
        db.execute(statement, {"since": kept_since, "margin": times.CLOCK_MARGIN})
