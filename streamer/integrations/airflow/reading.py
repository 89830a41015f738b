"""Having Airflow's own Python load a folder of DAGs."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from streamer.errors import InputError
from streamer.redact import without_secrets
from streamer.wording import shortened

_SCRIPT = Path(__file__).with_name("describe_dags.py")
_HINT = "Give --python the interpreter that Airflow 3 is installed in, such as /opt/airflow/.venv/bin/python."
_LONGEST_CAUSE = 500


def read_dags(folder: Path, python: str | None) -> dict[str, Any]:
    """What `describe_dags.py` writes, with a line for each file that does not import as `errors`."""
    if not folder.exists():
        raise InputError(f"There is no folder {folder}.")
    python = python or _airflows_python()
    with tempfile.TemporaryDirectory() as scratch:
        output, printed = Path(scratch, "dags.json"), Path(scratch, "printed")
        try:
            # A file, since a process that a DAG leaves behind would hold a pipe open.
            with printed.open("wb") as log:
                code = subprocess.call(
                    [python, _SCRIPT, folder.absolute(), output],
                    env=os.environ | {"AIRFLOW__CORE__LOAD_EXAMPLES": "False"},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
        except OSError as error:
            raise InputError(f"Cannot run {python}: {error.strerror}. {_HINT}") from None
        if not output.exists():
            said = _last_line(printed.read_text("utf-8", errors="replace"))
            raise InputError(f"{python} ended with {code} before it had read {folder}{': ' if said else '.'}{said}")
        found: dict[str, Any] = json.loads(output.read_bytes())
    if "dags" not in found:
        has = f"Airflow {found['version']}" if found["version"] else "no Airflow"
        raise InputError(f"{python} has {has}. {_HINT}")
    if not found["dags"] and not found["errors"]:
        raise InputError(f"Airflow found no DAG in {folder}.")
    return found | {"errors": [_import_error(file, text) for file, text in sorted(found["errors"].items())]}


def _airflows_python() -> str:
    command = shutil.which("airflow")
    return (command and shutil.which("python", path=Path(command).resolve().parent)) or sys.executable


def _import_error(file: str, traceback: str) -> str:
    """The message names the last line of the file that the traceback passes through."""
    _, is_named, rest = traceback.rpartition(f'File "{file}", line ')
    line = f":{rest.split()[0].rstrip(',')}" if is_named else ""
    # An exception's own text follows the last indented line, and may have several lines.
    lines = traceback.strip().splitlines()
    start = max((place + 1 for place, each in enumerate(lines[:-1]) if each.startswith("  ")), default=0)
    return f"{file}{line} does not import: {_last_line(' '.join(lines[start:]))}"


def _last_line(text: str) -> str:
    return shortened(without_secrets(text.strip().rpartition("\n")[2]), _LONGEST_CAUSE)
