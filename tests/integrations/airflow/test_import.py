"""`streamer import airflow`.

`described.json` is what `read_dags` gave for `dags/` under Airflow 3.4, with batching on. `make test-airflow` runs the
same tests on what the real one gives.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from streamer.definitions.loading import load_definitions
from streamer.definitions.writing import as_yaml
from streamer.integrations.airflow.importing import import_dags
from streamer.integrations.airflow.reading import read_dags
from streamer.testing import simulate
from tests.support.terminal import streamer

HERE = Path(__file__).parent
URL = "https://airflow.example.com"
START, ODD = "2025-03-03T06:20:00+00:00", "'R&D ''spend'''"
CARRIED = {
    "by_hand": {
        **{"manual": True, "tags": ["a", "b"], "description": "Tills: #1"},
        **{"max_active_runs": 1, "outlets": ["sales", "R&D 'spend'"]},
    },
    "cron": {"schedule": {"kind": "cron", "cron": "0 6 * * *", "timezone": "Europe/Paris"}},
    "catching_up": {
        "schedule": {"kind": "cron", "cron": "0 0 * * *", "timezone": "Europe/Paris", "catchup": True}
        | {"start_date": START, "end_date": START.replace("2025", "2026")}
    },
    "future": {"schedule": {"kind": "cron", "cron": "0 6 * * *", "start_date": "2200-01-01T00:00:00+00:00"}},
    "crons": {"schedule": {"kind": "cron", "cron": ["0 1 * * *", "0 2 * * *"], "interval": "1h"}},
    "intervals": {
        "schedule": {"kind": "cron_interval", "cron": "0 0 * * *", "timezone": "-03:30", "start_date": START}
    },
    "lengths": {"schedule": {"kind": "interval", "every": "1h30m", "start_date": START}},
    "six_hourly": {"schedule": "20 1-23/6 * * *"},
    "weekly": {"schedule": "20 6 * * 1"},
    "every_third_day": {"schedule": {"kind": "interval", "every": "3d", "start_date": START}},
    "dates": {"schedule": {"kind": "cron", "cron": ["30 12 1 5 * 0 2090"]}},
    "keyed": {
        "schedule": {"kind": "cron_partition", "cron": "0 0 * * *", "run_offset": -1, "key_format": "%Y-%m-%d"},
        "outlets": ["s3://lake/clicks/"],
    },
    "own_keys": {"manual": True, "produces": ["regions"]},
    "to_alias": {"manual": True},
    "latest_only": {"schedule": "0 0 * * *"},
    "latest_by_hand": {"manual": True},
    "all_of": {"when": f"sales & {ODD}"},
    "references": {"when": "sales & (elsewhere | s3://lake/clicks/)"},
    "or_time": {"when": f"schedule | sales & {ODD}", "schedule": "0 * * * *"},
    "from_alias": {"when": "files"},
    "rollup": {
        "when": "sales & s3://lake/clicks/",
        "partition_by": {"kind": "chain", "mappers": ["start_of_day", "identity"]},
        "inputs": {
            "s3://lake/clicks/": {
                "mapper": {"kind": "rollup", "window": "day", "min_count": -1}
                | {"upstream_mapper": {"kind": "start_of_day", "timezone": "Asia/Tokyo", "input_format": "%Y%m%d%H"}}
            }
        },
        "on_repeat": "rearm",
    },
}
SINCE_3_4 = {
    "and_time": {"when": f"schedule & (sales | {ODD})", "schedule": "0 6 * * *"},
    "unbatched": {"when": f"sales | {ODD}", "max_events": 1},
}
LEFT_OUT = {
    "once": "@once has no counterpart",
    "monthly": "a relativedelta has no fixed length",
    "plugin": "Workdays",
    "loop": "outlets form a cycle",
    "other_uri": "'sales' has two URIs",
    "no_manual_runs": "allowed_run_types lacks `manual`",
    "never_complete": "week",
}


def recorded():
    return json.loads((HERE / "described.json").read_bytes())


@pytest.fixture(scope="module", params=["recorded", pytest.param("real", marks=pytest.mark.airflow)])
def found(request):
    if request.param == "recorded":
        return recorded()
    return read_dags(HERE / "dags", request.getfixturevalue("airflow_python"))


def test_each_dag_is_carried_over_or_listed_with_its_reason(found):
    document, notes = import_dags(found, URL)
    triggers = {name: {key: each[key] for key in each.keys() - {"job"}} for name, each in document["triggers"].items()}
    reasons = dict(re.findall(r"DAG (\w+) \(schedules.py\) is left out: (.*)", "\n".join(notes)))

    assert found["errors"] == []
    assert triggers == CARRIED | ({} if found["version"].startswith("3.3") else SINCE_3_4)
    assert reasons.keys() == LEFT_OUT.keys()
    assert [name for name, words in LEFT_OUT.items() if words not in reasons[name]] == []
    assert {note.partition(":")[0] for note in notes[len(reasons) + 1 :]} - {"DAG and_time"} == {
        *("DAG catching_up", "DAG every_third_day", "DAG latest_only", "Alias files", "Asset elsewhere")
    }
    assert any(note.startswith("DAG latest_only: LatestOnlyOperator (latest, newest) no longer") for note in notes)


def test_the_printed_file_has_assets_and_jobs_and_fires(found, tmp_path):
    document, notes = import_dags(found, URL)
    (file := tmp_path / "dags.yaml").write_text(as_yaml(document, notes))
    jobs = load_definitions(file).jobs
    script = [{"at": "2020-01-01T00:10", "asset": name} for name in ("s3://lake/sales", "R&D 'spend'")]

    assert document["assets"]["sales"] == {"uri": "s3://lake/sales", "group": "erp", "extra": {"owner": "finance"}}
    assert {(name, job.airflow.dag_id, job.airflow.url) for name, job in jobs.items()} == {
        (name, name, URL) for name in document["triggers"]
    }
    assert {name for name, job in jobs.items() if job.airflow.publish_events} == {"own_keys", "to_alias"}
    assert (jobs["by_hand"].concurrency, jobs["cron"].concurrency) == (1, 16)
    assert {run.trigger for run in simulate(file, script)} - {"unbatched"} == {"all_of", "or_time"}


def python_that(folder, script):
    (folder / "python").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "python").chmod(0o755)
    return folder / "python"


def test_a_file_that_does_not_import_is_named_and_the_rest_is_printed(tmp_path):
    traceback = (
        'Traceback:\n  File "/dags/a.py", line 3, in <module>\n    connect()\nOSError: no db://ann:pw@host\nat all\n'
    )
    (tmp_path / "found.json").write_text(json.dumps(recorded() | {"errors": {"/dags/a.py": traceback}}))
    python = python_that(tmp_path, f'echo noise; cp "{tmp_path}/found.json" "$3"')
    out, err = streamer("import", "airflow", tmp_path, "--python", python, code=2)

    assert yaml.safe_load(out)["triggers"]["cron"]["job"]["airflow"]["url"] == "http://localhost:8080"
    assert "/dags/a.py:3 does not import: OSError: no db://host at all" in err


def test_what_keeps_any_dag_from_being_read(tmp_path):
    def error(*arguments):
        printed = streamer("import", "airflow", *arguments, code=2)
        assert printed.out == ""
        return printed.err

    assert "There is no folder" in error(tmp_path / "none")
    assert "Cannot run" in error(tmp_path, "--python", tmp_path / "none")
    assert "has no Airflow. Give --python" in error(tmp_path, "--python", sys.executable)
    assert "url must be a URL" in error(tmp_path, "--url", "airflow:8080")
    assert f"ended with 3 before it had read {tmp_path}: oh" in error(
        tmp_path, "--python", python_that(tmp_path, "echo oh; exit 3")
    )


@pytest.mark.airflow
def test_real_files_that_do_not_import(airflow_python, tmp_path):
    (tmp_path / "shared.py").write_text("NAME = 'good'\n")
    start = "from airflow.sdk import DAG\n"
    (tmp_path / "good.py").write_bytes(
        f"\ufeff{start}import shared\nprint('triggering_asset_events, dag_run.run_type')\n"
        "from airflow.sdk import Asset\ndag = DAG(shared.NAME, schedule=[Asset('a')])\n".replace("\n", "\r\n").encode()
    )
    for name, text in {
        "missing": "import nothing_of_the_kind",
        "syntax": "def (",
        "exits": "raise SystemExit(1)",
    }.items():
        (tmp_path / f"{name}.py").write_text(f"{start}{text}\n")
    out, err = streamer("import", "airflow", tmp_path, "--python", airflow_python, code=2)

    assert list(yaml.safe_load(out)["triggers"]) == ["good"]
    assert "DAG good: triggering_asset_events will be empty" in err
    assert "DAG good: its file reads run_type, and every DAG run that Streamer starts is `manual`" in err
    assert f"{tmp_path}/missing.py:2 does not import: ModuleNotFoundError" in err
    assert f"{tmp_path}/syntax.py:2 does not import: SyntaxError" in err
    assert re.search(f"{tmp_path}/exits.py.* does not import", err)


@pytest.mark.airflow
def test_every_dag_of_airflows_own_asset_and_partition_examples_imports(airflow_python, tmp_path):
    where = "import importlib.util as util; print(util.find_spec('airflow').submodule_search_locations[0])"
    examples = Path(subprocess.check_output([airflow_python, "-c", where], text=True).strip(), "example_dags")
    found = read_dags(examples, airflow_python)
    document, notes = import_dags(found)
    (tmp_path / "examples.yaml").write_text(as_yaml(document, notes))
    wanted = {dag["dag_id"] for dag in found["dags"] if re.search("asset|partition|let_event", Path(dag["file"]).name)}

    assert found["errors"] == []
    assert len(wanted) > 50
    assert wanted <= load_definitions(tmp_path / "examples.yaml").plans.keys()
    for name in {dag["dag_id"] for dag in found["dags"]} - document["triggers"].keys():
        assert any(note.startswith(f"DAG {name} (") for note in notes)
