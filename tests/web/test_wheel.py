import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.extended  # The build fetches its backend.
def test_the_wheel_ships_templates_and_static_files(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
    files = [*(ROOT / "streamer/web/templates").iterdir(), *(ROOT / "streamer/web/static").iterdir()]
    assert files
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {file.relative_to(ROOT).as_posix() for file in files} <= set(wheel.namelist())
