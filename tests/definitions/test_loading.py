import json
from pathlib import Path

import pytest

from streamer.definitions.loading import load_definitions
from streamer.errors import DefinitionError

CASES = [
    json.loads(line)
    for path in sorted((Path(__file__).parents[1] / "cases").glob("*.jsonl"))
    for line in path.read_text("utf-8").splitlines()
]


def test_valid_cases_load_alike_from_a_mapping_and_a_file(tmp_path):
    path = tmp_path / "case.yaml"
    for text in {json.dumps(case["definitions"]) for case in CASES if "error" not in case}:
        path.write_text(text)
        from_file, from_mapping = load_definitions(path), load_definitions(json.loads(text))
        assert from_file.assets == from_mapping.assets
        assert [p.document for p in from_file.plans.values()] == [p.document for p in from_mapping.plans.values()]


@pytest.mark.parametrize("case", [case for case in CASES if "error" in case], ids=lambda case: case["name"])
def test_invalid_cases_are_refused(case):
    with pytest.raises(DefinitionError) as refusal:
        load_definitions(case["definitions"])
    assert case["error"] in str(refusal.value)


def test_a_folder_shares_assets_and_passes_over_what_is_hidden(tmp_path):
    for name, text in {
        "a.yaml": "triggers: {first: {when: sales}}",
        "deep/b.yml": "assets: {sales: 'S3://lake/sales/'}",
        "deep/c.py": "from streamer import Asset, Trigger\nTrigger('second', when=Asset('s3://lake/sales'))",
        ".github/d.yaml": "jobs: {}",
        "_drafts/e.yaml": "jobs: {}",
        "env/pyvenv.cfg": "",
        "env/f.py": "1 / 0",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    definitions = load_definitions(tmp_path)
    assert definitions.projects == ("default",)
    assert {name: asset.uri for name, asset in definitions.assets["default"].items()} == {"sales": "s3://lake/sales"}
    assert {name: str(p.condition) for name, p in definitions.plans.items()} == {"first": "sales", "second": "sales"}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("shop.yml", "did you mean 'shop.yaml'"), ("notes.txt", ".yaml, .yml or .py"), ("empty", "holds no")],
)
def test_paths_that_are_no_definitions(tmp_path, name, cause):
    (tmp_path / "shop.yaml").touch()
    (tmp_path / "notes.txt").touch()
    (tmp_path / "empty").mkdir()
    with pytest.raises(DefinitionError, match=cause):
        load_definitions(tmp_path / name)


def test_projects_may_have_different_names_for_a_uri():
    definitions = load_definitions(
        {"project": "x", "assets": {"a": "s3://lake/a"}}, {"project": "y", "assets": ["s3://lake/a/"]}
    )
    assert definitions.assets["x"]["a"].uri == definitions.assets["y"]["s3://lake/a/"].uri == "s3://lake/a"


@pytest.mark.parametrize(
    ("sources", "cause"),
    [
        ([{"assets": ["schedule"]}], "cannot be called schedule"),
        ([{"assets": ["~/a"]}], "never expanded"),
        ([{"assets": {"a": "file:///home/~ann/a"}}], "never expanded"),
        ([{"assets": {"a": "sftp://ann@~/a"}}], "never expanded"),
        ([{"assets": ["a" * 1_501]}], "1,500"),
        ([{"assets": {"a": "s3://" + "a" * 1_496}}], "1,500"),
        ([{"assets": [{"a": "s3://a"}]}], "without dashes"),
        ([{"assets": {"a": {"url": "s3://a"}}}], "unknown key 'url'"),
        ([{"assets": {"a": "s3://a", "b": "s3://a/"}}], "the same URI"),
        ([{"assets": {"a": "s3://a"}}, {"project": "y", "assets": {"a": "s3://b"}}], "two URIs"),
        ([{"assets": ["a"]}, {"project": "y", "triggers": {"t": {"when": "a"}}}], "not declared in project y"),
        ([{"triggers": {"t": {"schedule": "@daily"}}}] * 2, "duplicate trigger t"),
        ([{"triggers": {"my report": {"schedule": "@daily"}}}], "cannot be a trigger's name"),
        ([{"triggers": {"t" * 201: {"schedule": "@daily"}}}], "cannot be a trigger's name"),
        ([{"project": "a/b"}], "cannot be a project's name"),
        ([{"trigers": {}}], "did you mean 'triggers'"),
        ([[1]], "list of Triggers"),
    ],
)
def test_refusals(sources, cause):
    with pytest.raises(DefinitionError, match=cause):
        load_definitions(*sources)


def test_a_cycle_is_found_through_another_projects_name_for_a_uri():
    with pytest.raises(DefinitionError, match="cycle"):
        load_definitions(
            {"assets": {"a": "s3://a", "b": None}, "triggers": {"t": {"when": "a", "outlets": ["b"]}}},
            {"project": "y", "assets": {"z": "s3://a", "b": None}, "triggers": {"u": {"when": "b", "outlets": ["z"]}}},
        )


def test_passwords_appear_nowhere():
    uri = "db://ann:secret@host/t"
    assert "secret" not in repr(load_definitions({"assets": [uri], "triggers": {"t": {"when": uri}}}))
    for document in (
        {"triggers": {"t": {"when": uri}}},
        {"triggers": {"t": {"when": f"{'a' * 60} {uri}"}}},
        {"assets": {"a": uri, "b": uri}},
        {"assets": {"a": uri + "/~"}},
        {"assets": {"a": {uri: None}}},
        {"assets": {"a": "s3://key:sec/ret@lake/a"}},
        {"triggers": {"t": {"when": "s3://key:sec/ret@lake/a"}}},
    ):
        with pytest.raises(DefinitionError) as refusal:
            load_definitions(document)
        assert "sec" not in str(refusal.value)
