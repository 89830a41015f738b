"""AIRFLOW_BIN names the programs of another Airflow than the one that these tests install."""

import os
from pathlib import Path

import pytest

from tests.integrations.airflow.real import real_airflow, variables_of
from tests.integrations.downloads import installed


@pytest.fixture(scope="session")
def airflow_programs():
    return Path(os.environ.get("AIRFLOW_BIN") or installed("airflow-tests"))


@pytest.fixture(scope="session")
def real_home(tmp_path_factory):
    return tmp_path_factory.mktemp("airflow")


@pytest.fixture(scope="session")
def real_url(airflow_programs, real_home):
    with real_airflow(airflow_programs, real_home) as url:
        yield url


@pytest.fixture(scope="module")
def airflow_python(airflow_programs, tmp_path_factory):
    """With a home of its own, and batching as before 3.4."""
    variables = variables_of({"scheduler.batch_asset_events": True, "scheduler.create_cron_data_intervals": False})
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {**variables, "AIRFLOW_HOME": str(tmp_path_factory.mktemp("home"))}.items():
            patch.setenv(name, value)
        yield str(airflow_programs / "python")
