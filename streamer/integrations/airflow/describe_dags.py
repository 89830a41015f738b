"""A script for Airflow's own Python, which has no Streamer: describe_dags.py DAGS_FOLDER OUTPUT_FILE

It writes the DAGs as JSON. Timetables and assets are in the form in which Airflow stores them, which changes far less
between its releases than its classes do.
"""

from __future__ import annotations

import json
import pkgutil
import sys
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

_ENCODERS, _OLDER_ENCODERS = "airflow.serialization.encoders", "airflow.serialization.serialized_objects"


def _either(name: str, older_name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return pkgutil.resolve_name(older_name)


def _describe(dag: Any) -> dict[str, Any]:
    encode_timetable = _either(f"{_ENCODERS}:encode_timetable", f"{_OLDER_ENCODERS}:encode_timetable")
    encode_asset = _either(f"{_ENCODERS}:encode_asset_like", f"{_OLDER_ENCODERS}:encode_asset_condition")
    base_asset = pkgutil.resolve_name("airflow.sdk.definitions.asset:BaseAsset")
    described = {"dag_id": dag.dag_id, "file": dag.fileloc}
    try:
        run_types = getattr(dag, "allowed_run_types", None)
        outlets = (each for task in dag.tasks for each in task.outlets or () if isinstance(each, base_asset))
        described |= {
            "outlets": [encode_asset(each) for each in outlets],
            "timetable": encode_timetable(dag.timetable),
            "description": dag.description,
            "tags": sorted(dag.tags),
            "start_date": dag.start_date and dag.start_date.isoformat(),
            "end_date": dag.end_date and dag.end_date.isoformat(),
            "catchup": bool(dag.catchup),
            "max_active_runs": dag.max_active_runs,
            "allows_manual_runs": not run_types or "manual" in [getattr(each, "value", each) for each in run_types],
            "reads_triggering_events": _mentions(dag.fileloc, b"triggering_asset_events"),
            "reads_run_type": _mentions(dag.fileloc, b".run_type"),
            "latest_only_tasks": sorted(task.task_id for task in dag.tasks if _is_latest_only(task)),
        }
    except Exception as error:  # A timetable's plugin may not be installed here.
        described["error"] = f"{type(error).__name__}: {error}"
    return described


def _is_latest_only(task: Any) -> bool:
    """The operator is known by its name, since its provider may not be installed."""
    return any(each.__name__ == "LatestOnlyOperator" for each in type(task).__mro__)


def _mentions(file: str, word: bytes) -> bool:
    return Path(file).is_file() and word in Path(file).read_bytes()


def _read(folder: Path) -> dict[str, Any]:
    version = None
    with suppress(metadata.PackageNotFoundError):
        version = metadata.version("apache-airflow")
    with suppress(metadata.PackageNotFoundError):
        version = metadata.version("apache-airflow-core")
    if version is None or int(version.partition(".")[0]) < 3:
        return {"version": version}
    sys.path.append(str(folder if folder.is_dir() else folder.parent))  # Airflow lets DAGs import from here.
    settings = import_module("airflow.configuration").conf
    bag = _either("airflow.dag_processing.dagbag:DagBag", "airflow.models.dagbag:DagBag")(str(folder))
    return {
        "version": version,
        "url": settings.get("api", "base_url", fallback=None),
        "usual_max_active_runs": settings.getint("core", "max_active_runs_per_dag"),
        "dags": [_describe(dag) for dag in bag.dags.values()],
        "errors": {file: str(error) for file, error in bag.import_errors.items()},
    }


if __name__ == "__main__":
    sys.path = [each for each in sys.path if Path(each).resolve() != Path(__file__).resolve().parent]
    Path(sys.argv[2]).write_text(json.dumps(_read(Path(sys.argv[1])), default=str), "utf-8")
