"""Find PostgreSQL, and install Airflow apart from Streamer's own dependencies."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.airflow import BenchmarkError

REQUIREMENT = "apache-airflow[postgres]==3.3.2"
PROJECT = Path(__file__).resolve().parents[2]
ENVIRONMENT = PROJECT / ".venv-airflow"
PYTHON = ENVIRONMENT / "bin" / "python"


def find_postgres() -> Path:
    """Return the folder of PostgreSQL's server programs."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    # Debian and Ubuntu keep them off PATH.
    if packaged := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return packaged[-1].parent
    raise BenchmarkError("PostgreSQL was not found: run `sudo apt-get install postgresql`, or put its initdb on PATH.")


def enter_airflow_environment() -> None:
    """Start this command again under Airflow's Python, unless it already runs there."""
    if Path(sys.prefix).resolve() == ENVIRONMENT.resolve():
        return
    _install_once()
    command = [str(PYTHON), "-m", "benchmarks.airflow", *sys.argv[1:]]
    os.execve(PYTHON, command, {**os.environ, "PYTHONPATH": str(PROJECT)})


def _install_once() -> None:
    # Written last, so that an interrupted installation is done again.
    receipt = ENVIRONMENT / ".installed"
    if PYTHON.exists() and receipt.exists() and receipt.read_text() == REQUIREMENT:
        return
    print(f"Installing {REQUIREMENT} into {ENVIRONMENT.name} (first use only)", file=sys.stderr, flush=True)
    create = [sys.executable, "-m", "venv", "--clear", str(ENVIRONMENT)]
    install = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", REQUIREMENT]
    for command in (create, install):
        if subprocess.run(command).returncode:
            raise BenchmarkError(f"Could not install {REQUIREMENT}; the reason is above.")
    receipt.write_text(REQUIREMENT)
