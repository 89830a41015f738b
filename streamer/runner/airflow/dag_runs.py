"""The DAG run that does one attempt's work: finding or starting it, reading it and ending it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from streamer import times
from streamer.runner.airflow.api import AirflowApi, AirflowRefusal
from streamer.runner.airflow.notes import ADOPTED, CLEARED, ENDED, Mark, mark_in
from streamer.runner.execution import label
from streamer.runner.jobs import Attempt, JobFailed

log = logging.getLogger("streamer.runner.jobs")

FINISHED = ("success", "failed")
_DATES = ("logical_date", "data_interval_start", "data_interval_end")
_CLOCK_SKEW = 60 * times.SECOND  # A tick's date is the worker's time, which may be ahead of the runner's.

Answer = dict[str, Any]


class DagRun:
    """Each method may be called again after an outage, in this process or another, and starts nothing twice."""

    def __init__(self, api: AirflowApi, dag_id: str, attempt: Attempt) -> None:
        self._api = api
        self._attempt = attempt
        self.run = attempt.run
        self._dag = f"dags/{quote(dag_id, safe='')}"
        self._last_said = ""
        self.dag_id = dag_id
        self.id = attempt.run.run_id
        self.was_reached = False

    @property
    def _path(self) -> str:
        return f"{self._dag}/dagRuns/{quote(self.id, safe='')}"

    def start(self) -> bool:
        """False while it must wait for a DAG run to end: another of its logical date, or its own that was stopped."""
        is_paused = self.is_paused()
        self.was_reached = True
        self.id = self.run.run_id  # An outage may have cut a take-over short.
        found = self._find()
        if is_paused and found is None:
            raise JobFailed(f"the DAG {self.dag_id} is paused in Airflow, which would not run it", explained=True)
        if found:
            is_going = self._resume(found)
        elif holder := self._create():
            is_going = self._resume(holder) if _owner(holder) == self.run.run_id else self._take_over(holder)
        else:
            is_going = True
        if is_going:
            self.say(f"Following {self._api.url}/{self._dag}/runs/{quote(self.id, safe='')}")
        return is_going

    def state(self) -> str:
        return _state_of(self._api.request("GET", self._path))

    def is_paused(self) -> bool:
        return bool(self._api.request("GET", self._dag)["is_paused"])

    def stop(self) -> bool:
        """Airflow has no cancelling. Marking a run as failed ends its tasks, other than teardowns.

        Returns whether it was only queued.
        """
        if not (found := self._find() or self._taken_over()) or found["state"] in FINISHED:
            return False
        self.id = found["dag_run_id"]
        after = self._api.request("PATCH", self._path, {"state": "failed", "note": self._note(ENDED, found)})
        is_over = after["state"] == "failed"
        self.say("Marked the DAG run as failed." if is_over else "Ended the DAG run's tasks, other than teardowns.")
        return bool(found["state"] == "queued")

    def tasks(self, **query: object) -> list[str] | None:
        """None if this user may not read them."""
        try:
            answer = self._api.request("GET", f"{self._path}/taskInstances", **query)
        except AirflowRefusal:
            return None
        return sorted({each["task_id"] for each in answer["task_instances"]})

    def warn_of_airflows_own_runs(self, since: int) -> None:
        """A DAG that both schedule does its work twice, and nothing else would show that."""
        query = {"run_type": ["scheduled", "asset_triggered"], "run_after_gte": times.iso(since), "limit": 1}
        for each in self._api.request("GET", f"{self._dag}/dagRuns", **query)["dag_runs"]:
            self.say(f"Airflow still schedules this DAG itself: it has started {each['dag_run_id']}.", logging.WARNING)

    def asset_events(self) -> Iterator[Answer]:
        """Since it was last cleared."""
        began = self._api.request("GET", self._path)["start_date"]
        source, offset = {"source_dag_id": self.dag_id, "source_run_id": self.id, "timestamp_gte": began}, 0
        while began and (page := self._api.request("GET", "assets/events", offset=offset, **source)["asset_events"]):
            yield from page
            offset += len(page)

    def say(self, text: str, level: int = logging.INFO) -> None:
        if text != self._last_said:
            self._last_said = text
            self._attempt.output.add(f"{text}\n".encode())
            log.log(level, "%s: %s", label(self.run), self._attempt.output.secrets.masked(text))

    def _find(self) -> Answer | None:
        try:
            return self._api.request("GET", self._path)
        except AirflowRefusal as refusal:
            if refusal.status != 404:
                raise
            return None

    def _of_its_date(self) -> list[Answer]:
        date = self.run.to_dict()["logical_date"]
        date_range = {"logical_date_gte": date, "logical_date_lte": date}
        return self._api.request("GET", f"{self._dag}/dagRuns", **date_range)["dag_runs"] if date else []

    def _taken_over(self) -> Answer | None:
        """A DAG run of another id, in which an earlier runner did this run."""
        return next((each for each in self._of_its_date() if _owner(each) == self.run.run_id), None)

    def _create(self) -> Answer | None:
        """Gives the DAG run that is in the way, if one is: a DAG has only one for each logical date."""
        run = self.run.to_dict()
        plain = {"dag_run_id": self.id, "conf": {**run["params"], "streamer": run}}
        dates = {name: run[name] for name in _DATES}
        no_dates = {"logical_date": None}
        date = self.run.logical_date
        is_to_come = date is not None and times.to_instant(date) > times.now() + _CLOCK_SKEW
        if self.run.partition_key is not None:
            keyed = plain | {"partition_key": self.run.partition_key}
            # A partitioned DAG's own runs have no date, so it can do without one that is taken or yet to come.
            try:
                if date is None or is_to_come or not self._post(keyed | dates):
                    self._post(keyed | no_dates)
                return None
            except AirflowRefusal as refusal:
                # The DAG is not partitioned, or this Airflow has no partitions. The key is in `conf` too.
                if "partition_key" not in refusal.fields:
                    raise
        if is_to_come:  # Without the date, tasks that read it would fail, or work on another day.
            raise JobFailed(
                f"the logical date {run['logical_date']} is yet to come, and Airflow would run no task until then; "
                "only a run with a partition key can go ahead, in a DAG with schedule=PartitionedAtRuntime()",
                final=True,
                explained=True,
            )
        if self._post(plain | dates):
            return None
        holders = self._of_its_date()
        if not holders:
            raise JobFailed(f"Airflow refused the run of {self.dag_id} as a duplicate, but lists no such DAG run")
        return holders[0]

    def _post(self, body: Answer) -> bool:
        """Whether the DAG run exists now. Another runner may have just made it."""
        try:
            self._api.request("POST", f"{self._dag}/dagRuns", body)
        except AirflowRefusal as refusal:
            if refusal.status != 409:
                raise
            return self._find() is not None
        return True

    def _resume(self, found: Answer) -> bool:
        """Goes on with a DAG run that an earlier attempt worked with."""
        self.id = found["dag_run_id"]
        if _was_ended(found) and found["state"] not in FINISHED:
            self.say(f"Waiting for the teardown tasks of the DAG run {self.id}, which was ended.", logging.WARNING)
            return False
        if _was_ended(found) or (found["state"] == "failed" and self._attempt.number > 1):
            self._clear(found)
        return True

    def _take_over(self, holder: Answer) -> bool:
        """A tick that Airflow has run itself is not run twice. Any other run does its work anew."""
        run, other = self.run, holder["dag_run_id"]
        key = _run_in(holder).get("partition_key")
        if key is not None and key != run.partition_key:
            raise JobFailed(
                f"the DAG run {other} has this logical date, for the partition {key}; only a partitioned DAG can have "
                "several runs for one date, so give it schedule=PartitionedAtRuntime()",
                final=True,
            )
        is_first = run.reason not in ("manual", "backfill", "rerun") and (run.revision or 1) == 1
        if is_first and _owner(holder) is None:
            self.id = other
            self.say(f"Airflow has {other} for this date already. Does it still schedule the DAG?", logging.WARNING)
            self._api.request("PATCH", self._path, {"note": self._note(ADOPTED, holder)})
            return self._resume(holder)
        if holder["state"] not in FINISHED:
            self.say(f"Waiting for the DAG run {other}, which has the same logical date.", logging.WARNING)
            return False
        if not _has_inputs(holder, run.to_dict()):
            self._delete(other)
            return self._create() is None
        self.id = other
        self._clear(holder)
        return True

    def _delete(self, other: str) -> None:
        """Airflow cannot change a DAG run's `conf`, so a cleared one would work on the old inputs."""
        why = "has this logical date, but other params or events"
        try:
            self._api.request("DELETE", f"{self._dag}/dagRuns/{quote(other, safe='')}")
        except AirflowRefusal as refusal:
            if refusal.status != 404:
                message = f"the DAG run {other} {why}, and could not be deleted: {refusal}"
                raise JobFailed(message, final=refusal.status == 403, explained=True) from None
        self.say(f"Deleted the DAG run {other}, which {why}.")

    def _clear(self, found: Answer) -> None:
        # Every task, since marking a run as failed skips those that had not begun.
        body = {"dry_run": False, "only_failed": False}
        note = {"note": self._note(CLEARED, found)}
        newer = {"run_on_latest_version": True, **note}
        try:
            self._api.request("POST", f"{self._path}/clear", body | newer)
        except AirflowRefusal as refusal:
            if refusal.status != 422:
                raise
            # An older Airflow names the fields that it does not know.
            known = {name: value for name, value in newer.items() if name not in refusal.fields}
            self._api.request("POST", f"{self._path}/clear", body | known)
            self._api.request("PATCH", self._path, note)
        self.say(f"Cleared the DAG run {self.id}, so that it runs again.")

    def _note(self, action: str, dag_run: Answer) -> str:
        return Mark(action, self.run.run_id).added_to(dag_run["note"])


def _was_ended(dag_run: Answer) -> bool:
    mark = mark_in(dag_run["note"])
    return mark is not None and mark.action == ENDED


def _state_of(dag_run: Answer) -> str:
    """A DAG run that is ended before its teardown has its other tasks skipped, which Airflow counts as a success."""
    return "failed" if dag_run["state"] == "success" and _was_ended(dag_run) else str(dag_run["state"])


def _run_in(dag_run: Answer) -> Answer:
    """The run that started it, or nothing if Streamer did not."""
    run = (dag_run["conf"] or {}).get("streamer")
    return run if isinstance(run, dict) else {}


def _owner(dag_run: Answer) -> str | None:
    """The id of the run that last worked with it."""
    mark = mark_in(dag_run["note"])
    return mark.run_id if mark else _run_in(dag_run).get("run_id")


def _has_inputs(dag_run: Answer, run: Answer) -> bool:
    """Whether its `conf` tells the tasks all that this run would. Ids and times alone are not worth its history."""

    def said_by(each: Answer) -> list[tuple[object, ...]]:
        return [(event["asset"], event["partition_key"], event["extra"]) for event in each.get("events", ())]

    params = {name: value for name, value in (dag_run["conf"] or {}).items() if name != "streamer"}
    held = said_by(_run_in(dag_run))
    return params == run["params"] and all(event in held for event in said_by(run))
