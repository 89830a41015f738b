"""The latest runs. Their events and logs would not fit in memory, so each run's are fetched when it is asked for."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from functools import lru_cache

from confluent_kafka import Message

from streamer import times
from streamer.definitions.suggestions import closest
from streamer.errors import NotFound
from streamer.kafka.connection import Connection
from streamer.kafka.reading import appended_at, origin
from streamer.messages.formats import RUN
from streamer.messages.records import CommandRecord, Row, RunRecord, RunStatusRecord
from streamer.query.history import RunHistory
from streamer.query.run_reports import ReportedRun, find_runs
from streamer.query.selection import Selection, usable_run
from streamer.web.data.fetching import Place, fetch
from streamer.web.data.following import Unavailable
from streamer.web.data.paging import PageRange, having, matching

KEPT_RUNS = 10_000
_FETCHED_RUNS = 16
_KEPT_ATTEMPTS = 50
_KEPT_COMMANDS = 1_000
_OLD_RUN_AGE = times.MINUTE  # Finding an old run reads whole topics, so an open page does not do it at each refresh.


class _Locating(Selection):
    """Notes where each run is."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.places: dict[str, Place] = {}
        self.count = 0

    def read(self, message: Message) -> RunRecord | None:
        if run := super().read(message):
            self.places[run["run_id"]] = origin(message)
            self.count += 1
        return run


class Runs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._history = RunHistory(connection, capacity=KEPT_RUNS)
        self._history.selection = self._selection = _Locating(connection)
        self._history.on_control = self._note_control
        self._commands: deque[tuple[CommandRecord, int]] = deque(maxlen=_KEPT_COMMANDS)
        self._attempts: dict[str, tuple[Place, ...]] = {}
        self._changes = self._version = 0
        self._rows_at = lru_cache(1)(self._list)
        self._fetch = lru_cache(_FETCHED_RUNS)(self._read_at)
        self._search = lru_cache(_FETCHED_RUNS)(self._find_old)

    def close(self) -> None:
        self._history.close()

    def refresh(self) -> None:
        renames = self._selection.renames
        self._history.refresh()
        self._changes += self._selection.renames is not renames
        self._version = self._selection.count + self._changes
        if max(len(located := self._selection.places), len(self._attempts)) > 2 * KEPT_RUNS:
            kept = self._rows_at(self._version)
            self._selection.places = {run_id: located[run_id] for run_id in kept}
            self._attempts = {run_id: places for run_id, places in self._attempts.items() if run_id in kept}

    def rows(self, partition_key: str | None = None, **values: str | None) -> Sequence[Row]:
        """Newest first."""
        rows = having(list(self._rows_at(self._version).values()), **values)
        return rows if partition_key is None else [row for row in rows if partition_key in row["partition_keys"]]

    def page(self, rows: Sequence[Row], search: str, window: PageRange) -> Row:
        found = matching(rows, search, "run_id", "trigger", "partition_key")
        if wanted := search.strip():
            ids = {row["run_id"] for row in found}
            found = [row for row in rows if row["run_id"] in ids or wanted in row["partition_keys"]]
        meant = closest(wanted, {row["trigger"] for row in rows}) if wanted and not found else None
        return window.of(found) | {"did_you_mean": meant, "is_cut": self._history.is_full}

    def run(self, run_id: str) -> Row:
        row, place = self._rows_at(self._version).get(run_id), self._selection.places.get(run_id)
        found = self._fetch(place, self._attempts.get(run_id, ())) if row and place else None
        if row is None and (found := self._search(run_id, times.now() // _OLD_RUN_AGE)):
            row = _outcome(found)
        if not (row and found and found.run["run_id"] == run_id and (run := usable_run(found.run))):
            raise NotFound(
                f"The run {run_id:.250} is not among the latest {KEPT_RUNS:,}, nor among those that Kafka still holds."
            )
        name = {"trigger": row["trigger"]}  # What was fetched bears the name of its time.
        attempts = [each | name for each in found.attempts()]
        return row | run.to_dict() | name | {"attempts": attempts, "reruns": list(self.rows(rerun_of=run_id))}

    def remembered(self, run_id: str) -> Row:
        """What is known of a run without Kafka."""
        if (row := self._rows_at(self._version).get(run_id)) is None:
            raise Unavailable("This run is not among those in memory.")
        unknown = dict.fromkeys(("data_interval_start", "data_interval_end", "missing", "params", "outlets"))
        return row | unknown | {"events": [], "attempts": [], "reruns": list(self.rows(rerun_of=run_id))}

    def backfill_commands(self) -> list[tuple[CommandRecord, int]]:
        """Without those that may have runs older than are kept, which would look cut short."""
        rows = self._rows_at(self._version)
        oldest = next(reversed(rows.values()))["fired_at"] if rows and self._history.is_full else ""
        return [(command, at) for command, at in list(self._commands) if times.iso(at) > oldest]

    def _note_control(self, report: RunStatusRecord | CommandRecord, message: Message) -> None:
        if "action" in report:
            if report["action"] in ("backfill", "cancel_backfill"):
                self._commands.append((report, appended_at(message)))
            return
        self._changes += 1
        if report["attempt"] is not None:
            places = (*self._attempts.get(report["run_id"], ()), origin(message))
            self._attempts[report["run_id"]] = places[-_KEPT_ATTEMPTS:]

    def _list(self, version: int) -> dict[str, Row]:
        return {row["run_id"]: row for row in self._history.runs()}

    def _read_at(self, place: Place, attempts: tuple[Place, ...]) -> ReportedRun | None:
        wire, messages = self._connection.wire, fetch(self._connection, {place, *attempts})
        if place not in messages:
            return None
        controls = (wire.read_control(messages[each].value(), messages[each]) for each in attempts if each in messages)
        reports = [each for each in controls if "status" in each]
        return ReportedRun(wire.read_output(RUN, messages[place].value()), reports)

    def _find_old(self, run_id: str, period: int) -> ReportedRun | None:
        return find_runs(self._connection, [run_id]).get(run_id)


def _outcome(found: ReportedRun) -> Row:
    latest = found.final or next(reversed(found.reports), None)
    return {
        "trigger": found.run["trigger"],
        "status": found.status,
        "group": latest and latest["group"],
        "message": latest and latest["message"],
        "started_at": next((times.iso(each["at"]) for each in found.reports if each["status"] == "started"), None),
        "finished_at": found.final and times.iso(found.final["at"]),
    }
