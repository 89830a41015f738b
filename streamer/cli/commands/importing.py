"""`streamer import`."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from streamer.cli.output import warn
from streamer.errors import InputError

app = typer.Typer()
importers = typer.Typer(no_args_is_help=True, help="Print definitions for what another tool already describes.")
app.add_typer(importers, name="import")


class DbtUnit(StrEnum):
    project = "project"
    group = "group"
    tag = "tag"
    model = "model"


@importers.command("dbt")
def import_dbt(
    target_dir: Annotated[Path, typer.Argument(metavar="TARGET_DIR", help="Where `dbt parse` wrote manifest.json.")],
    by: Annotated[DbtUnit, typer.Option(help="What each trigger builds.")] = DbtUnit.project,
) -> None:
    """Print definitions for a dbt project.

    Save them in the current folder: a job's `cwd` is counted from there.

    \b
    Examples:
      streamer import dbt target > defs.yaml
      streamer import dbt shop/target --by group > defs.yaml
    """
    from streamer.integrations.dbt.importing import import_project

    print_definitions(*import_project(target_dir, by.value))


@importers.command("airflow")
def import_airflow(
    dags_folder: Annotated[Path, typer.Argument(metavar="DAGS_FOLDER", help="A folder of DAG files, or one file.")],
    python: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="The Python that has Airflow 3 [default: that of the `airflow` command]."),
    ] = None,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="Where jobs reach Airflow [default: its own api.base_url]."),
    ] = None,
) -> None:
    """Print a trigger for each DAG, with a job that starts it in Airflow.

    Airflow's Python runs the files, with Airflow's settings. What cannot be carried over is listed with its reason. If
    a file does not import, the other DAGs are printed all the same, and it exits with 2.

    \b
    Examples:
      streamer import airflow dags/ > airflow.yaml
      streamer import airflow dags/ --python /opt/airflow/.venv/bin/python --url https://airflow.example.com
    """
    from streamer.integrations.airflow.importing import check_url, import_dags
    from streamer.integrations.airflow.reading import read_dags

    url = url and check_url(url)
    found = read_dags(dags_folder, python)
    if found["dags"]:
        document, notes = import_dags(found, url)
        lacking = ["The DAGs of the files that do not import are missing."] if found["errors"] else []
        print_definitions(document, [*notes, *lacking])
    if found["errors"]:
        raise InputError("\n".join(found["errors"]))


def print_definitions(document: Mapping[str, Any], notes: Iterable[str] = ()) -> None:
    """The notes say what was left out. They go to standard error, and stay in the file as comments."""
    from streamer.definitions.writing import as_yaml

    notes = list(notes)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Definitions are read as UTF-8, whatever the locale.
    print(as_yaml(document, notes), end="", flush=True)
    for note in notes:
        warn(note)
