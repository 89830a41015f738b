"""A private Airflow: scheduler, DAG processor and API server."""

import http.client
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.airflow import BenchmarkError
from benchmarks.airflow.database import Database
from benchmarks.airflow.processes import LOOPBACK, PATIENCE_SECONDS, Processes, free_port
from benchmarks.airflow.settings import airflow_variables
from benchmarks.airflow.workload import DAG_FILE, JOINED_ASSETS, LATENCY_PROBE, Event

SERVICES = {
    # The log server would listen on every interface.
    "scheduler": ["airflow", "scheduler", "--skip-serve-logs"],
    "dag-processor": ["airflow", "dag-processor"],
    "api-server": ["airflow", "api-server"],
}


class Airflow:
    def __init__(self, database: Database, home: Path) -> None:
        self.database = database
        self._home = home
        self._api_port = free_port()
        self._headers = {"Content-Type": "application/json"}
        self._asset_ids: dict[str, int] = {}
        self.processes = Processes(home, airflow_variables(home, database.address, self._api_port))

    def start(self) -> None:
        (self._home / "dags").mkdir(parents=True)
        (self._home / "dags" / "consumers.py").write_text(DAG_FILE)
        self.processes.run("migration", ["airflow", "db", "migrate"])
        for name, command in SERVICES.items():
            self.processes.start(name, command)
        self.processes.wait_for("the API server", self._log_in)
        self.processes.wait_for("the DAGs", self._has_every_asset)
        self._asset_ids = dict(self.database.rows("select name, id from asset"))

    @contextmanager
    def scheduler_stopped(self) -> Iterator[None]:
        self.processes.stop("scheduler")
        yield
        self.processes.start("scheduler", SERVICES["scheduler"])

    def post(self, event: Event) -> None:
        body = {"asset_id": self._asset_ids[event.asset], "partition_key": event.partition_key}
        self._request("POST", "/api/v2/assets/events", body)

    def register(self, events: Sequence[Event]) -> None:
        """Store events without the API, which is several times slower."""
        events_file = self._home / "events.json"
        events_file.write_text(json.dumps(events))
        # -P keeps the script's neighbours from shadowing Airflow's imports.
        command = [sys.executable, "-P", Path(__file__).with_name("register_events.py"), events_file]
        self.processes.run("registration", command, seconds=PATIENCE_SECONDS + len(events) / 10)

    def finish_runs(self) -> None:
        unfinished = "select count(*) from dag_run where state in ('queued', 'running')"
        self.processes.wait_for("the runs to finish", lambda: not self.database.value(unfinished))

    def _has_every_asset(self) -> bool:
        active = {name for (name,) in self.database.rows("select name from asset_active")}
        return active >= {*JOINED_ASSETS, LATENCY_PROBE}

    def _log_in(self) -> bool:
        try:
            token = self._request("GET", "/auth/token")["access_token"]
        except OSError:
            return False
        self._headers["Authorization"] = f"Bearer {token}"
        return True

    def _request(self, method: str, path: str, body: object = None) -> Any:
        with closing(http.client.HTTPConnection(LOOPBACK, self._api_port, timeout=120)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body).encode(), self._headers)
            response = connection.getresponse()
            answer = response.read().decode()
        if response.status >= 300:
            raise BenchmarkError(f"Airflow answered {method} {path} with {response.status}: {answer}")
        return json.loads(answer)


@contextmanager
def running_airflow(database: Database, folder: Path) -> Iterator[Airflow]:
    airflow = Airflow(database, folder / "airflow")
    with closing(airflow.processes):
        airflow.start()
        yield airflow
