import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.tools import TOOLS, missing
from tests.integrations.downloads import installed
from tests.integrations.tools import SHORT_LIVED_JVM

NO_TELEMETRY = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}


@pytest.fixture(scope="session")
def dbt_env():
    """Variables under which `dbt`, `streamer` and `python` are found."""
    path = os.pathsep.join([str(Path(sys.executable).parent), str(installed("dbt")), os.environ["PATH"]])
    return {"PATH": path, **NO_TELEMETRY}


@pytest.fixture(scope="session")
def dbt_2_env():
    """Variables under which `dbt` is dbt 2. It is given DuckDB's library, or it would download one."""
    libraries = TOOLS / "duckdb/lib"
    if not any(libraries.glob("libduckdb.*")):
        missing("libduckdb")
    path = os.pathsep.join([str(installed("dbt-2")), os.environ["PATH"]])
    return {"PATH": path, "LD_LIBRARY_PATH": str(libraries), "DBT_DISABLE_VERSION_CHECK": "1", **NO_TELEMETRY}


@pytest.fixture
def start(deployment, dbt_env):
    """Starts a line of shell. What it prints shows if the test fails."""
    processes = []

    def start(line, folder):
        env = os.environ | dbt_env | deployment.env | SHORT_LIVED_JVM
        processes.append(subprocess.Popen(["sh", "-c", f"exec {line}"], cwd=folder, env=env, stdin=subprocess.DEVNULL))
        return processes[-1]

    yield start
    for process in processes:
        process.terminate()
    for process in processes:
        process.wait()
