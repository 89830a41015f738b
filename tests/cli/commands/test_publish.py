import json

import pytest
from typer.testing import CliRunner

from streamer.cli.app import build
from streamer.errors import InputError
from tests.support.runs import Stage

LINES = '{"asset": "é", "id": "1"}\n\n  \n{"asset": "b\u2028", "id": 2, "extra": {"rows": 3}}'


def dry_run(*arguments):
    done = CliRunner().invoke(build(), ["publish", "--dry-run", "--json", *map(str, arguments)], catch_exceptions=False)
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_events_reach_the_broker_unless_one_is_bad_or_it_is_a_dry_run(deployment):
    stage = Stage(deployment)
    one = deployment.cli("publish", "sales", "--partition", "k", "--id", "7", "--source", "me", "--extra", "rows=3")
    deployment.cli("publish", "--file", "-", input=LINES)
    bad = deployment.cli("publish", "--file", "-", input='{"asset": "x"}\n\n{"id": "y"}\n', code=2)
    dry = deployment.cli("publish", "x", "--id", "8", "--dry-run")

    assert (one.stdout, dry.stdout) == ("Published sales [k] (id 7)\n", "Would publish x (id 8)\n")
    assert bad.stderr == "Error: standard input, line 3: an event needs an 'asset'\n"
    assert [(each["asset"], each["id"], each["source"], each["extra"]) for each in stage.events()] == [
        ("sales", "7", "me", '{"rows":3}'),
        ("é", "1", None, None),
        ("b\u2028", "2", None, '{"rows":3}'),
    ]


def test_extra_values_are_json_where_they_can_be():
    pairs = ["rows=12", "ok=true", "zip=007", 'code="12"', "day=2026-04-23", "url=a=b", "empty=", "two=1,2", "n=NaN"]
    [event] = dry_run("a", *(f"--extra={pair}" for pair in pairs))
    assert list(event["extra"].values()) == [12, True, "007", "12", "2026-04-23", "a=b", "", "1,2", "NaN"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_as_editors_save_them(tmp_path, encoding, newline):
    path = tmp_path / "events.jsonl"
    path.write_bytes(LINES.replace("\n", newline).encode(encoding))
    assert [(event["asset"], event["id"]) for event in dry_run("--file", path)] == [("é", "1"), ("b\u2028", "2")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"asset": "a"}\n{"asset": ', "line 2: the line is not valid JSON"),
        (b'[{"asset": "a"}]', "line 1: .*one whole JSON object on each line"),
        (b'{"asset": "a"}\n{"asset": "\xe9"}', "line 2: .*save it as UTF-8"),
        (b'{"asset": "a", "partition": "k"}', "line 1: .*did you mean 'partition_key'"),
    ],
)
def test_a_bad_line_is_named(tmp_path, content, cause):
    (tmp_path / "events.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        dry_run("--file", tmp_path / "events.jsonl")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "exactly one of"),
        (["a", "--file", "f"], "exactly one of"),
        (["--file", "f", "--partition", "k"], "need an ASSET"),
        (["--file", "absent.jsonl"], "Cannot read absent.jsonl"),
        (["a", "--include-failed-tests"], "needs --dbt"),
        (["a", "--extra", "rows"], "NAME=VALUE"),
        (["a", "--extra", "n=1", "--extra", "n=2"], "twice"),
        (["a", "--partition", ""], "partition_key is empty"),
    ],
)
def test_bad_usage_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        dry_run(*arguments)


def test_dbt_artifacts_are_published_and_skips_go_to_standard_error(deployment, tmp_path):
    stage, metadata = Stage(deployment), {"invocation_id": "one"}
    nodes = {
        "model.p.a": {"database": "db", "schema": "s", "alias": "a", "relation_name": "db.s.a", "config": {}},
        "test.p.check": {"attached_node": "model.p.a", "depends_on": {"nodes": ["model.p.a"]}},
    }
    results = [{"unique_id": "model.p.a", "status": "success"}, {"unique_id": "test.p.check", "status": "fail"}]
    (tmp_path / "manifest.json").write_text(json.dumps({"metadata": metadata, "nodes": nodes}))
    (tmp_path / "run_results.json").write_text(
        json.dumps({"metadata": metadata, "args": {"which": "build"}, "results": results})
    )

    held = deployment.cli("publish", "--dbt", tmp_path)
    assert (held.stdout, stage.events()) == ("", [])
    assert "db.s.a" in held.stderr

    deployment.cli("publish", "--dbt", tmp_path, "--include-failed-tests")
    assert [event["asset"] for event in stage.events()] == ["db.s.a"]


def test_openlineage_outputs_become_events(tmp_path):
    completed = {
        "eventType": "COMPLETE",
        "eventTime": "2026-04-23T05:00:00Z",
        "run": {"runId": "one"},
        "job": {"namespace": "shop", "name": "load"},
        "outputs": [{"namespace": "postgres://db", "name": "orders"}],
    }
    (tmp_path / "lineage.jsonl").write_text(json.dumps(completed))
    assert [event["asset"] for event in dry_run("--openlineage", tmp_path / "lineage.jsonl")] == ["orders"]

    (tmp_path / "lineage.jsonl").write_text(json.dumps(completed | {"eventType": "RUNNING"}))
    assert dry_run("--openlineage", tmp_path / "lineage.jsonl") == []
    assert len(dry_run("--openlineage", tmp_path / "lineage.jsonl", "--include-running")) == 1
