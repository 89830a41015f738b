import os
import subprocess
import sys
from pathlib import Path

import pytest

from streamer.local.locks import lock_file
from tests.integrations.tools import ROOT, run


@pytest.fixture(scope="session")
def dbt_env():
    """Variables under which `dbt`, `streamer` and `python` are found. dbt is installed on first use."""
    requirements = Path(__file__).with_name("dbt-requirements.txt")
    folder = ROOT / ".venv-dbt"
    installed = folder / requirements.name
    with lock_file(Path(sys.prefix) / "dbt.lock", wait=True):  # Tests run in several processes.
        if not installed.exists() or installed.read_text() != requirements.read_text():
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            run(folder / "bin/python", "-m", "pip", "install", "--quiet", "-r", requirements)
            installed.write_text(requirements.read_text())
    path = os.pathsep.join([str(Path(sys.executable).parent), str(folder / "bin"), os.environ["PATH"]])
    return {"PATH": path, "DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
