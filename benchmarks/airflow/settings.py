"""Airflow's configuration for the benchmark."""

import os
import secrets
from pathlib import Path

from benchmarks.airflow.installation import ENVIRONMENT
from benchmarks.airflow.processes import LOOPBACK

# A small installation that reports to nobody. Nothing here changes how quickly the scheduler reacts.
BASE = {
    "core.load_examples": "False",
    "core.dags_are_paused_at_creation": "False",
    "core.executor": "LocalExecutor",
    "core.parallelism": "2",
    "core.simple_auth_manager_all_admins": "True",
    "api.workers": "1",
    "dag_processor.parsing_processes": "1",
    "dag_processor.min_file_process_interval": "3600",
    "logging.logging_level": "WARNING",
    "metrics.statsd_on": "False",
    "metrics.otel_on": "False",
    "traces.otel_on": "False",
    "scheduler.enable_health_check": "False",
}

# In Airflow's favour: as shipped, its scheduler sleeps a second between idle loops and takes small batches.
TUNING = {
    "scheduler.scheduler_idle_sleep_time": "0.05",
    "scheduler.max_dagruns_to_create_per_loop": "100",
    "scheduler.max_dagruns_per_loop_to_schedule": "100",
    "database.sql_alchemy_pool_size": "10",
    "database.sql_alchemy_pool_pre_ping": "False",
}


def airflow_variables(home: Path, database_address: str, api_port: int) -> dict[str, str]:
    """Build the whole environment, so that the user's own Airflow settings cannot leak in."""
    api = f"http://{LOOPBACK}:{api_port}"
    settings = {
        **BASE,
        **TUNING,
        "database.sql_alchemy_conn": f"postgresql+psycopg2://{database_address}",
        "api.host": LOOPBACK,
        "api.port": str(api_port),
        "api.base_url": api,
        "core.execution_api_server_url": f"{api}/execution/",
        "api_auth.jwt_secret": secrets.token_hex(32),
    }
    return {
        "PATH": f"{ENVIRONMENT / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(home),
        "TMPDIR": str(home),
        "AIRFLOW_HOME": str(home),
        "LANG": "C.UTF-8",
        "DO_NOT_TRACK": "1",
        **{f"AIRFLOW__{name.replace('.', '__').upper()}": value for name, value in settings.items()},
    }
