import json

import pytest

from streamer.integrations.dbt.command_line import CommandLine
from streamer.integrations.openlineage import read_file
from tests.integrations.dbt_project import MICROBATCH, PROJECT, TWO_DAYS, VERSIONS_AND_A_SOURCE, write_files
from tests.integrations.tools import ROOT, code_blocks, published, run, updates

pytestmark = pytest.mark.extended

LIST_OPTIONS = """
import json
from dbt.cli.main import cli
print(json.dumps({name: option.is_flag for option in cli.params for name in option.opts + option.secondary_opts}))
"""


@pytest.fixture
def project(deployment, tmp_path, monkeypatch):
    write_files(tmp_path, PROJECT)
    monkeypatch.chdir(tmp_path)
    deployment.create_topics()
    return tmp_path


def test_a_partial_failure_its_retry_and_an_abort(project, deployment, dbt_env):
    (project / "models/daily.sql").write_text(MICROBATCH)
    failed = deployment.cli("dbt", "--", "build", *TWO_DAYS, code=1, env=dbt_env | {"BROKEN": "true"})
    first = ["orders", "shop.analytics.daily [2025-04-01]"]
    assert updates(published(deployment)) == first
    assert "Held back shop.analytics.customers" in failed.stderr

    run("sh", "-ec", code_blocks("docs/dbt.md", "sh")[4], env=dbt_env | deployment.env)
    everything = sorted([*first, "shop.analytics.customers", "shop.analytics.daily [2025-04-02]"])
    assert updates(published(deployment)) == everything

    aborted = deployment.cli("dbt", "--", "build", "--target", "nowhere", code=2, env=dbt_env)
    assert "no new run_results.json" in aborted.stderr
    assert updates(published(deployment)) == everything


def test_option_values_that_look_like_commands_versions_and_a_sources_test(project, deployment, dbt_env):
    (project / "profiles.yml").write_text(PROJECT["profiles.yml"].replace("dev", "test"))
    (project / "models/people.yml").write_text(VERSIONS_AND_A_SOURCE)
    for number in (1, 2, 3):
        (project / f"models/people_v{number}.sql").write_text("select 'Ada' as name")
    options = ["--log-level", "debug", "--target", "test"]
    done = deployment.cli("dbt", "--", *options, "build", "--select", "people", code=1, env=dbt_env)
    results = json.loads((project / "target/run_results.json").read_text())["results"]
    assert [result["status"] for result in results if "relationships" in result["unique_id"]] == ["fail"], done.stdout
    tables = [f"shop.analytics.people{suffix}" for suffix in ("", "_v1", "_v2", "_v3")]
    assert updates(published(deployment)) == tables

    emptied = deployment.cli("dbt", "--", *options, "run", "--empty", env=dbt_env)
    assert "with --empty" in emptied.stderr
    assert updates(published(deployment)) == tables


def test_the_command_is_found_after_each_of_dbts_global_options(dbt_env):
    is_flag = json.loads(run(ROOT / ".venv-dbt/bin/python", "-c", LIST_OPTIONS, env=dbt_env))
    assert (is_flag["--target"], is_flag["--debug"]) == (False, True)
    for name in is_flag:
        assert CommandLine([name, "test", "build"]).command == ("test" if is_flag[name] else "build"), name


def test_the_manual_publishes_twice_with_the_same_ids(project, deployment, dbt_env):
    run("sh", "-ec", "".join(code_blocks("docs/dbt.md", "sh")[1:3]), env=dbt_env | deployment.env)
    events = published(deployment)
    assert updates(events) == ["orders"] * 2 + ["shop.analytics.customers"] * 2
    assert len({event.id for event in events}) == 2


def test_a_build_that_cannot_be_published_fails_and_says_how_to_recover(project, deployment, dbt_env):
    done = deployment.cli("--prefix", f"{deployment.prefix}-unset", "dbt", "--", "run", code=1, env=dbt_env)
    assert "has no topic" in done.stderr
    assert "streamer publish --dbt target" in done.stderr


@pytest.mark.parametrize("options", ["", "--consume-structured-logs"])
def test_dbts_openlineage_events_name_its_tables(project, deployment, dbt_env, options):
    script = code_blocks("docs/openlineage.md", "sh")[0].replace("dbt-ol", f"dbt-ol {options}")
    run("sh", "-ec", script, env=dbt_env | deployment.env)
    assert updates(published(deployment)) == ["shop.analytics.customers", "shop.analytics.orders"]


@pytest.mark.parametrize("options", [[], ["--consume-structured-logs"]])
def test_dbts_openlineage_events_leave_out_a_model_built_from_emptied_inputs(tmp_path, dbt_env, options):
    write_files(tmp_path, PROJECT | {"models/copy.sql": "select * from {{ ref('orders') }}"})
    transport = {"type": "file", "append": True, "log_file_path": "lineage.jsonl"}
    env = dbt_env | {"OPENLINEAGE__TRANSPORT": json.dumps(transport)}
    run("dbt-ol", *options, "build", "--empty", "--select", "+copy", env=env, cwd=tmp_path)
    found = read_file(tmp_path / "lineage.jsonl")
    assert updates(found.events) == ["shop.analytics.orders"]  # It has no inputs, so dbt built it whole.
    assert any("with --empty" in note for note in found.notes)
