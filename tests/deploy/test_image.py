import json
import re
import shutil
import subprocess

import pytest

from tests.deploy.tools import ROOT, TOOLS, run

pytestmark = pytest.mark.extended

LEAVES_AN_ORPHAN = """
import os, subprocess, time
orphan = subprocess.check_output("setsid sleep 0.1 >/dev/null & echo $!", shell=True, text=True).strip()
while os.path.exists(f"/proc/{orphan}"):
    time.sleep(0.02)
print(os.getppid())
"""


def test_the_image_has_the_file_system_of_every_store(image):
    script = (
        "import fsspec; "
        "print(*(fsspec.get_filesystem_class(name).__module__.split('.')[0] for name in ('s3', 'gs', 'abfss')))"
    )
    assert run(image / "python", "-c", script).split() == ["s3fs", "gcsfs", "adlfs"]


def test_the_entry_point_reaps_an_orphan_that_has_left_its_group(image):
    init, *options, _ = json.loads(re.search("^ENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)[1])
    alone = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]
    init = shutil.which(init) or shutil.which(init, path=TOOLS / "debian/usr/bin")
    if not (init and shutil.which("unshare")) or subprocess.run([*alone, "true"], capture_output=True).returncode:
        pytest.skip("It needs tini, and a PID namespace.")
    command = [*alone, init, *options, image / "python", "-c", LEAVES_AN_ORPHAN]
    assert subprocess.check_output(command, text=True, timeout=30) == "1\n"
