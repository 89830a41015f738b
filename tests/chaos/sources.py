"""Copies of Streamer for the harness's processes. They restart all through a run, and must not pick up edits."""

import shutil
import subprocess
from pathlib import Path

from tests.chaos.avro import REPOSITORY

RELEASES = {"0.1.0": "aeb23db", "0.2.0": "1e53184"}
_FOLDERS = ("streamer", "schemas")


def copy_checkout(folder):
    for name in _FOLDERS:
        shutil.copytree(REPOSITORY / name, folder / name)
    return _with_scripts(folder)


def copy_release(release, folder):
    commit = RELEASES[release]
    folder.mkdir()
    archive = subprocess.run(["git", "archive", commit, *_FOLDERS], cwd=REPOSITORY, capture_output=True)
    assert archive.returncode == 0, f"The upgrade needs a clone with the commit {commit}: {archive.stderr}"
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return _with_scripts(folder)


def describe_checkout():
    command = ["git", "describe", "--always", "--dirty"]
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True).stdout.strip()


def _with_scripts(folder):
    for name in ("launcher.py", "runner.py"):
        shutil.copy(Path(__file__).with_name(name), folder)
    return folder
