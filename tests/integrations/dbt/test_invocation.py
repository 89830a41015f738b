from pathlib import Path

import pytest

from streamer.errors import InputError
from streamer.integrations.dbt.invocation import Invocation
from streamer.integrations.dbt.supervision import Supervisor


@pytest.mark.parametrize(
    ("arguments", "variables", "expected"),
    [
        ("build", {}, "configured"),
        ("build --target-path out", {"DBT_TARGET_PATH": "other"}, "out"),
        ("build", {"DBT_TARGET_PATH": "other"}, "other"),
        ("build --project-dir=../elsewhere --target prod", {}, "elsewhere/target"),
        ("build --target-path=out", {"DBT_ENGINE_PROJECT_DIR": "../elsewhere"}, "elsewhere/out"),
    ],
)
def test_the_target_folder_is_found_as_dbt_finds_it(tmp_path, monkeypatch, arguments, variables, expected):
    (tmp_path / "dbt_project.yml").write_text("target-path: configured")
    (tmp_path / "models").mkdir()
    monkeypatch.chdir(tmp_path / "models")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert Invocation(arguments.split()).target_dir.resolve() == Path(tmp_path, expected).resolve()


@pytest.mark.parametrize(
    ("arguments", "builds"),
    [
        ("--log-level warn build", True),
        ("--log-level debug --target test build", True),
        ("--profile docs -qt test run", True),
        ("--target=test -ttest seed", True),
        ("--debug build", True),
        ("--target build test", False),
        ("retry", True),
        ("ls --select run", False),
        ("build --help", False),
    ],
)
def test_only_some_commands_build(arguments, builds):
    assert Invocation(arguments.split()).builds is builds


def test_a_missing_dbt_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"Cannot start dbt.*PATH"):
        Invocation(["build"]).run(Supervisor())
