"""A stand-in for dbt 2 (Fusion) writes artifacts as its source shapes them. test_real_version_2.py runs dbt."""

import json
import os
from pathlib import Path

import pytest

from streamer.errors import InputError
from streamer.integrations.dbt import read_artifacts
from streamer.integrations.dbt.invocation import Invocation
from streamer.integrations.dbt.supervision import Supervisor
from tests.integrations.tools import published, updates


def model(name, **config):
    return {
        "database": "db",
        "schema": "s",
        "alias": name,
        "raw_code": "select * from {{ ref('x') }}",
        "config": config,
    }


NODES = {
    "model.p.a": model("a", materialized="table", incremental_strategy="microbatch", batch_size="day"),
    "model.p.blank": model("blank") | {"raw_code": "(select * from {{ ref('a') }} limit 0)"},
    **{
        f"model.p.{size}": model(size, materialized="incremental", incremental_strategy="microbatch", batch_size=size)
        for size in ("hour", "day", "month", "year")
    },
    "test.p.check": {"attached_node": "model.p.day"},
}


def result(node_id, status="success", **fields):
    return {"unique_id": node_id, "status": status, "batch_results": None, **fields}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Gives a function that writes artifacts to a folder. The stand-in copies `next` to `target`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    Path("dbt").write_text("#!/bin/sh\nmkdir -p target && cp next/* target\n")
    Path("dbt").chmod(0o755)
    numbers = iter(range(100))

    def write(folder, *results):
        metadata = {"dbt_version": "2.0.9", "invocation_id": f"id-{next(numbers)}"}
        run = {"metadata": metadata, "args": {"command": "build", "which": "build"}, "results": results}
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "run_results.json").write_text(json.dumps(run))
        Path(folder, "manifest.json").write_text(json.dumps({"metadata": metadata, "nodes": NODES}))

    return write


@pytest.fixture
def dbt(write):
    def dbt(arguments, *results):
        write("next", *results)
        invocation = Invocation(arguments.split())
        assert invocation.run(Supervisor()) == 0
        invocation.keep_unrecorded_options()
        return read_artifacts(invocation.target_dir)

    return dbt


def test_a_model_that_warned_is_published_and_a_reused_one_is_not(dbt):
    overloads = {"successful": [["by_name", "by_name"]], "failed": []}
    function = result("function.p.f", batch_results=overloads)
    found = dbt("build", result("model.p.a", "warn"), result("model.p.blank", "reused"), function)
    assert updates(found.events) == ["db.s.a"]
    assert found.notes == ["Skipped db.s.blank: dbt reused it without building."]


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        ("build --empty", {}, "--empty"),
        ("build", {"DBT_EMPTY": "True"}, "--empty"),
        ("build --sample=3days", {}, "--sample"),
        ("build --no-empty", {"DBT_EMPTY": "1"}, None),
        ("build", {"DBT_EMPTY": "false"}, None),
    ],
)
def test_the_command_line_shows_an_incomplete_build(dbt, monkeypatch, arguments, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found = dbt(arguments, result("model.p.a"))
    assert updates(found.events) == ([] if cause else ["db.s.a"])
    assert [f"with {cause}" in note for note in found.notes] == ([True] if cause else [])


@pytest.mark.parametrize("sql", ["(select * from db.s.x limit 0)", '(select * from "db"."s"."x" where false limit 0)'])
def test_without_the_command_line_the_sql_shows_an_empty_build(write, sql):
    write("target", result("model.p.day"), result("model.p.a", compiled_code=f"select * from {sql}"))
    found = read_artifacts(Path("target"))
    assert found.events == []
    assert "model.p.a reads no rows, as with --empty" in found.notes[0]

    write("target", result("model.p.blank", compiled_code=sql))
    assert updates(read_artifacts(Path("target")).events) == ["db.s.blank"]


def test_another_invocations_manifest_does_not_show_an_empty_build(write):
    write("target", result("model.p.a"))
    emptied = {"model.p.a": model("a") | {"compiled_code": "(select * from db.s.x limit 0)"}}
    for invocation_id, expected in {"id-0": [], "a later compile": ["db.s.a"]}.items():
        manifest = {"metadata": {"invocation_id": invocation_id}, "nodes": emptied}
        Path("target/manifest.json").write_text(json.dumps(manifest))
        assert updates(read_artifacts(Path("target")).events) == expected


def test_another_invocations_options_are_not_used_and_the_warning_names_the_version(dbt, write):
    dbt("build --empty", result("model.p.a"))
    write("target", result("model.p.a"))
    found = read_artifacts(Path("target"))
    assert updates(found.events) == ["db.s.a"]
    assert "dbt 2.0.9 does not record" in found.notes[0]


def test_a_broken_file_of_options_is_named(dbt):
    dbt("build", result("model.p.a"))
    Path("target/run_results.options.json").write_text("{")
    with pytest.raises(InputError, match=r"run_results\.options\.json is not valid JSON"):
        read_artifacts(Path("target"))


@pytest.mark.parametrize(
    ("size", "start", "end", "keys"),
    [
        ("hour", "2026-04-01T22:30:00", "2026-04-02", ["2026-04-01T22", "2026-04-01T23"]),
        ("day", "2026-04-01", "2026-04-03", ["2026-04-01", "2026-04-02"]),
        ("day", "2026-04-01", "2026-04-01T23:59:59", ["2026-04-01"]),
        ("month", "2026-01-31", "2026-03-01T00:00:01", ["2026-01", "2026-02", "2026-03"]),
        ("year", "2025-12-31", "2027-01-01", ["2025", "2026"]),
    ],
)
def test_batches_follow_from_the_event_times(dbt, size, start, end, keys):
    arguments = f"run --event-time-start {start} --event-time-end={end}"
    found = dbt(arguments, result(f"model.p.{size}"), result("model.p.a"))
    assert updates(found.events) == ["db.s.a", *(f"db.s.{size} [{key}]" for key in keys)]
    assert found.notes == []


def test_unknown_batches_give_one_event_and_a_warning(dbt):
    found = dbt("run", result("model.p.day"))
    assert updates(found.events) == ["db.s.day"]
    assert "dbt 2.0.9 does not list the batches of db.s.day" in found.notes[0]


@pytest.mark.parametrize(("option", "released"), [("", ["db.s.day [2026-04-01]"]), ("--empty", [])])
def test_a_retry_releases_a_held_back_model_with_its_batches_unless_it_is_empty(dbt, option, released):
    first = f"build {option} --event-time-start 2026-04-01 --event-time-end 2026-04-02"
    assert dbt(first, result("model.p.day"), result("test.p.check", "fail")).events == []
    assert dbt("retry", result("test.p.check", "fail")).events == []
    assert updates(dbt("retry", result("test.p.check", "pass")).events) == released


def test_the_results_decide_what_is_published_and_vars_are_not_kept(write, deployment):
    deployment.create_topics()
    write("next", result("model.p.a"))
    arguments = ["--an-option-of-the-future", "test", "build", "--vars", "{password: secret}"]
    done = deployment.cli("dbt", "--", *arguments, env={"PATH": os.environ["PATH"]})
    assert updates(published(deployment)) == ["db.s.a"]
    assert "Warning" not in done.stderr
    assert "secret" not in Path("target/run_results.options.json").read_text()
