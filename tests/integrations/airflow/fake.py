"""As much of Airflow's API as the job uses, with its refusals. The same tests run on the real one."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.integrations.airflow.real import LOGIN

FIELDS = {"dag_run_id", "conf", "logical_date", "data_interval_start", "data_interval_end", "partition_key"}
DAGS = ("plain", "keyed", "follower", "tidy", "retired", "versioned")
PAGE = 1


def now():
    return datetime.now(UTC).isoformat()


class FakeAirflow:
    """Call it with a request. It has the DAGs of `jobs/` and `released/`, whose runs advance as they are read."""

    def __init__(self):
        self.dags = {name: {"is_paused": False, "bundle_version": "first"} for name in DAGS}
        self.runs = {name: {} for name in self.dags}
        self.events = []
        self.token = "first"
        self.expired = set()
        self.clear_fields = {"dry_run", "only_failed", "run_on_latest_version", "note"}

    def expire_token(self):
        self.expired.add(f"Bearer {self.token}")
        self.token = f"token-{len(self.expired)}"

    def release(self, version):
        self.dags["versioned"]["bundle_version"] = version

    def __call__(self, request):
        status, answer = self._answer(request)
        return status, "" if status == 204 else json.dumps({"detail": answer} if status >= 400 else answer)

    def _answer(self, request):
        url, body = urlsplit(request.path), json.loads(request.body or "null")
        if url.path == "/auth/token":
            is_known = request.method == "POST" and list(body.values()) == list(LOGIN.values())
            return (201, {"access_token": self.token}) if is_known else (401, "Invalid credentials")
        if request.headers["Authorization"] in self.expired:
            return 401, "Token Expired"
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return 403, "Invalid JWT token"
        query = dict(parse_qsl(url.query))
        match request.method, [unquote(each) for each in url.path.removeprefix("/api/v2/").split("/")]:
            case "GET", ["assets", "events"]:
                source = query["source_dag_id"], query["source_run_id"]
                events = [
                    each for by, each in self.events if by == source and each["timestamp"] >= query["timestamp_gte"]
                ]
                return 200, {"asset_events": events[int(query["offset"]) :][:PAGE]}
            case _, ["dags", dag, *_] if dag not in self.dags:
                return 404, f"Dag with id {dag} was not found"
            case _, ["dags", dag]:
                self.dags[dag] |= body or {}
                return 200, self.dags[dag]
            case "POST", ["dags", dag, "dagRuns"]:
                return self._create(dag, body)
            case "GET", ["dags", dag, "dagRuns"] if "run_type" in query:
                reports = [each for _, each in self.events if each["name"] == "report" and dag == "follower"]
                started = [each["timestamp"] for each in reports if each["timestamp"] >= query["run_after_gte"]]
                return 200, {"dag_runs": [{"dag_run_id": f"asset_triggered__{at}"} for at in started]}
            case "GET", ["dags", dag, "dagRuns"]:
                date = query["logical_date_gte"]
                return 200, {"dag_runs": [self._advanced(dag, id) for id in self._dated(dag, date)]}
            case _, ["dags", dag, "dagRuns", id, *_] if id not in self.runs[dag]:
                return 404, "The DagRun was not found"
            case "PATCH", ["dags", dag, "dagRuns", id]:
                run = self.runs[dag][id]
                if dag == "tidy" and body.get("state") == "failed" and run["state"] in ("queued", "running"):
                    body |= {"state": run["state"], "is_skipped": True}  # The teardown is still to run.
                run |= body
                return 200, run
            case "DELETE", ["dags", dag, "dagRuns", id]:
                if self.runs[dag][id]["state"] == "running":
                    return 409, "The DagRun cannot be deleted in running state"
                del self.runs[dag][id]
                return 204, None
            case "GET", ["dags", dag, "dagRuns", id]:
                return 200, self._advanced(dag, id)
            case "POST", ["dags", dag, "dagRuns", id, "clear"]:
                return self._clear(dag, self.runs[dag][id], body)
            case "GET", ["dags", dag, "dagRuns", id, "taskInstances"]:
                is_listed = dag != "retired" and query.get("state") in (None, self.runs[dag][id]["state"])
                return 200, {"task_instances": [{"task_id": "work"}] * is_listed}
        return 404, "Not Found"

    def _clear(self, dag, run, body):
        if wrong := body.keys() - self.clear_fields:
            return 422, [{"msg": "Extra inputs are not permitted", "loc": ["body", name]} for name in wrong]
        if not body.get("dry_run", True):
            run |= {"state": "queued", "is_skipped": False, "note": body.get("note", run["note"])}
            if body.get("run_on_latest_version"):
                run["bundle_version"] = self.dags[dag]["bundle_version"]
        return 200, run

    def _dated(self, dag, date):
        return [id for id, run in self.runs[dag].items() if date and run["logical_date"] == date]

    def _create(self, dag, body):
        if wrong := (body.keys() - FIELDS) | ({"logical_date"} - body.keys()):
            return 422, [{"msg": "Not permitted, or missing", "loc": ["body", name]} for name in wrong]
        if body.get("partition_key") and dag != "keyed":
            return 400, f"Dag '{dag}' is not a partitioned Dag and does not accept a partition_key."
        if not re.fullmatch(r"[\w.~:+-]+", id := body["dag_run_id"]) or ".." in id:
            return 400, f"The run_id '{id}' must not contain '..'"
        if id in self.runs[dag] or self._dated(dag, body["logical_date"]):
            return 409, {"reason": "Unique constraint violation"}
        self.runs[dag][id] = dict.fromkeys([*FIELDS, "note", "start_date"]) | body | {"state": "queued"}
        self.runs[dag][id]["bundle_version"] = self.dags[dag]["bundle_version"]
        return 200, self.runs[dag][id]

    def _advanced(self, dag, id):
        run = self.runs[dag][id]
        folder = Path(run["conf"]["folder"])
        if self.dags[dag]["is_paused"] or (run["logical_date"] or "") > now():
            return run
        if dag == "retired":
            run["state"] = "success"
        elif run.get("is_skipped"):
            run["state"] = "running" if (folder / "hold-teardown").exists() else "success"
        elif run["state"] == "queued":
            run |= {"state": "running", "start_date": now()}
            with (folder / "worked").open("a") as worked:
                print(run["bundle_version"] if dag == "versioned" else id, file=worked)
        elif run["state"] == "running" and not (folder / "hold").exists():
            run["state"] = "failed" if (folder / "fail").exists() else "success"
            if dag == "tidy" and run["state"] == "success":
                (folder / "loaded").touch()
            made = [("regions", key, {"rows": 3}) for key in ("eu", "us")] if dag == "keyed" else [("report", None, {})]
            for name, key, extra in made if run["state"] == "success" else ():
                event = {"name": name, "uri": name, "partition_key": key, "extra": extra, "timestamp": now()}
                self.events.append(((dag, id), event | {"id": len(self.events)}))
        return run
