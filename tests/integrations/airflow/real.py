"""A private Airflow on loopback, with SQLite."""

import json
import os
import secrets
import shutil
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.airflow.processes import LOOPBACK, Processes, free_port
from benchmarks.airflow.settings import BASE
from streamer.runner.airflow.api import AirflowApi
from streamer.runner.jobs import JobFailed

HERE = Path(__file__).parent
BUNDLES = [
    {"name": "jobs", "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle", "kwargs": {}},
    {"name": "releases", "classpath": "releases.Releases", "kwargs": {"refresh_interval": 1}},
]
LOGIN = {"STREAMER_AIRFLOW_USERNAME": "admin", "STREAMER_AIRFLOW_PASSWORD": "open-sesame"}


def variables_of(settings):
    return {f"AIRFLOW__{name.replace('.', '__').upper()}": str(value) for name, value in settings.items()}


def release(home, version):
    """Makes a new version of the bundle that `bundle/releases.py` reads."""
    # With a new modification time, Airflow parses the file again at once.
    shutil.copytree(HERE / "released", home / "releases" / version, copy_function=shutil.copy)
    (home / "releases/next").write_text(version)
    (home / "releases/next").replace(home / "releases/current")


@contextmanager
def real_airflow(programs, home):
    """Yields its URL."""
    port = free_port()
    url = f"http://{LOOPBACK}:{port}"
    shutil.copytree(HERE / "jobs", home / "dags")
    shutil.copytree(HERE / "bundle", home / "config")  # Airflow imports from there.
    release(home, "first")
    (home / "passwords.json").write_text(json.dumps(dict([LOGIN.values()])))
    settings = BASE | {
        "core.simple_auth_manager_all_admins": False,
        "core.simple_auth_manager_passwords_file": home / "passwords.json",
        "core.execution_api_server_url": f"{url}/execution/",
        "api.host": LOOPBACK,
        "api.port": port,
        "api.base_url": url,
        "api_auth.jwt_secret": secrets.token_hex(32),
        "api_auth.jwt_expiration_time": 10,
        "api_auth.jwt_leeway": 1,
        "dag_processor.dag_bundle_config_list": json.dumps(BUNDLES),
        "dag_processor.bundle_refresh_check_interval": 1,
        "scheduler.scheduler_idle_sleep_time": 0.3,
    }
    variables = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "HOME": str(home), "AIRFLOW_HOME": str(home)}
    api = AirflowApi(url, LOGIN)

    def has_the_dags():
        try:
            return api.request("GET", "dags")["total_entries"] == 6
        except JobFailed:
            return False

    with closing(Processes(home, variables | variables_of(settings) | {"DO_NOT_TRACK": "1"})) as processes:
        processes.run("migration", ["airflow", "db", "migrate"])
        processes.start("scheduler", ["airflow", "scheduler", "--skip-serve-logs"])  # That server is not on loopback.
        for name in ("dag-processor", "api-server"):
            processes.start(name, ["airflow", name])
        processes.wait_for("the DAGs", has_the_dags, interval=1)
        yield url
