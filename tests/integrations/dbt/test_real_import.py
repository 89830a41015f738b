"""Importing a real dbt project, and its jobs."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest

from streamer.integrations.dbt.importing import import_project
from streamer.local.ports import LOOPBACK, free_ports
from tests.integrations.dbt_project import MICROBATCH, PROJECT, WITH_SOURCES, write_files
from tests.integrations.random_dbt_projects import SECTIONS, as_files, check_import, random_nodes, selected_by
from tests.integrations.tools import ROOT, code_blocks, published, run, updates
from tests.support.deployment import Deployment, wait_for
from tests.support.terminal import Terminal, streamer

SOURCES = ["shop.raw.orders", "shop.raw.persons"]
TABLES = [f"shop.analytics.{name}" for name in ("priced", "rates", "sales", "total", "total_v1")]
LIST_SELECTIONS = """
import json, sys
from dbt.cli.main import dbtRunner
runner = dbtRunner(dbtRunner().invoke(["-q", "parse"]).result)
def selected(arguments):
    done = runner.invoke(["--log-level", "none", "ls", "--output", "json", *arguments[1:]])
    assert done.success, done.exception
    return [json.loads(line)["unique_id"] for line in done.result]
print(json.dumps({name: selected(each["job"]["dbt"]) for name, each in json.loads(sys.argv[1]).items()}))
"""
# `audit` comes before `load` in the alphabet, which is dbt's order where it knows of no other.
HARD_TO_TEST = {
    "dbt_project.yml": PROJECT["dbt_project.yml"],
    "profiles.yml": PROJECT["profiles.yml"],
    "macros/functions.sql": """{% macro duckdb__scalar_function_sql(relation) %}
        create or replace macro {{ relation }}(x) as ({{ model.compiled_code }}) {% endmacro %}""",
    "functions/twice.sql": "x * 2",
    "models/load.sql": "{{ config(materialized='table') }} select 1 as id",
    "models/audit.sql": "select {{ function('twice') }}(id) as id from {{ source('own', 'load') }}",
    "models/inline.sql": "{{ config(materialized='ephemeral') }} select nullif(id, 2) as id from {{ ref('audit') }}",
    "models/report.sql": "from {{ ref('inline') }}",
    "models/schema.yml": """
functions: [{name: twice, arguments: [{name: x, data_type: int}], returns: {data_type: int}}]
sources: [{name: own, schema: analytics, tables: [{name: load, columns: [{name: id, data_tests: [unique]}]}]}]
models: [{name: inline, columns: [{name: id, data_tests: [not_null]}]}]
exposures: [{name: board, type: dashboard, owner: {name: Finance}, depends_on: ["ref('audit')"]}]
""",
}


def sql(statement):
    script = (
        "import duckdb, json, sys; print(json.dumps(duckdb.connect('shop.duckdb').execute(sys.argv[1]).fetchall()))"
    )
    return json.loads(run(ROOT / ".venv-dbt/bin/python", "-c", script, statement))


@pytest.fixture
def project(tmp_path, monkeypatch, dbt_env):
    write_files(tmp_path, WITH_SOURCES)
    monkeypatch.chdir(tmp_path)
    rows = "as select 1 as id, now() at time zone 'UTC' as loaded_at"
    sql(f"create schema raw; create table raw.orders {rows}; create table raw.persons {rows}")


def finished(terminal, count):
    def runs():
        found = [each for each in terminal.json("runs", "list") if each["status"] in ("succeeded", "failed")]
        return found if len(found) >= count else None

    return wait_for(runs, f"{count} finished runs", pause=1)


def triggers_fired(deployment):
    return [each.trigger for each in deployment.runs()]


@pytest.mark.extended
def test_an_imported_project_builds_under_dev_when_its_sources_are_published(project, kafka_installed, dbt_env):
    run("sh", "-ec", code_blocks("docs/dbt.md", "sh")[0], env=dbt_env)
    (port,) = free_ports(1)
    with closing(Deployment(f"{LOOPBACK}:{port}", Path.cwd())) as deployment:
        options = ("--port", port, "--data-dir", "kafka", "--web-port", 0, "--shards", deployment.shards)
        dev = deployment.spawn("dev", "defs.yaml", *options, env=dbt_env)
        try:
            wait_for(lambda: "Ready." in dev.log.read_text(), "dev")
            for name in SOURCES:
                deployment.publish(name)
            build, board = deployment.runs(2)
            assert (build.trigger, board.trigger) == ("shop", "shop.board")
            assert updates(published(deployment)) == TABLES + SOURCES
            assert [each["status"] for each in finished(Terminal(deployment), 2)] == ["succeeded"] * 2
        finally:
            dev.terminate()
            dev.wait(90)
    assert sql("select price from analytics.total_v1") == [[2]]


@pytest.mark.thorough
@pytest.mark.parametrize(("by", "builds"), [("group", 4), ("tag", 3), ("model", 4)])
def test_each_table_is_built_once_however_the_project_is_divided(project, deployment, dbt_env, by, builds):
    run("dbt", "parse", env=dbt_env)
    terminal = Terminal(deployment)
    printed = streamer("import", "dbt", "target", "--by", by)
    terminal.apply(printed.out)
    deployment.worker()
    deployment.spawn("run", "definitions.yaml", env=dbt_env)
    for command in re.findall("`streamer (triggers fire .*?)`", printed.err):  # where the seed stands alone
        terminal(*command.split())
    for name in SOURCES:
        deployment.publish(name)

    assert [each["status"] for each in finished(terminal, builds + 1)] == ["succeeded"] * (builds + 1)
    deployment.settle()
    assert updates(published(deployment)) == TABLES + SOURCES
    assert triggers_fired(deployment)[builds:] == ["shop.board"]


@pytest.mark.thorough
@pytest.mark.parametrize(("by", "first", "runs"), [("project", "shop", 3), ("model", "shop.load", 4)])
def test_a_function_an_own_source_and_an_ephemeral_models_test(deployment, dbt_env, monkeypatch, by, first, runs):
    write_files(deployment.folder, HARD_TO_TEST)
    monkeypatch.chdir(deployment.folder)
    run("dbt", "parse", env=dbt_env)
    terminal = Terminal(deployment)
    terminal.apply(streamer("import", "dbt", "target", "--by", by).out)
    deployment.worker()
    runner = deployment.spawn("run", "definitions.yaml", env=dbt_env)
    terminal("triggers", "fire", first)

    (failed,) = [each for each in finished(terminal, runs) if each["status"] == "failed"]
    assert "test.shop.not_null_inline_id" in failed["message"]
    assert "PASS source_unique_own_load_id" in runner.log.read_text()
    assert updates(published(deployment)) == ["shop.analytics.audit", "shop.analytics.load"]


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(4))
def test_dbt_selects_what_the_import_means_in_a_random_project(tmp_path, monkeypatch, dbt_env, seed):
    write_files(tmp_path, as_files(random_nodes(seed)))
    monkeypatch.chdir(tmp_path)
    run("dbt", "parse", env=dbt_env)
    manifest = json.loads(Path("target/manifest.json").read_text())
    nodes = {node_id: node for section in SECTIONS for node_id, node in manifest[section].items()}
    for by in ("project", "group", "tag", "model"):
        document, notes = import_project(Path("target"), by)
        triggers = document["triggers"]
        listed = run(ROOT / ".venv-dbt/bin/python", "-c", LIST_SELECTIONS, json.dumps(triggers), env=dbt_env)
        chosen = {name: set(ids) for name, ids in json.loads(listed.splitlines()[-1]).items()}
        check_import(nodes, document, "\n".join(notes), chosen)
        assert chosen == {name: selected_by(nodes, each["job"]["dbt"]) for name, each in triggers.items()}


@pytest.mark.thorough
def test_dbt_2s_manifest_gives_the_same_definitions(project, dbt_env, dbt_2_env):
    printed = []
    for number, env in enumerate([dbt_env, dbt_2_env]):
        run("dbt", "parse", "--target-path", f"target{number}", env=env)
        printed.append(streamer("import", "dbt", f"target{number}", "--by", "model").out)
    assert printed[0] == printed[1]


@pytest.mark.thorough
def test_a_job_builds_its_partition_and_a_table_counts_once_over_its_attempts(deployment, dbt_env, monkeypatch):
    models = {
        "models/daily.sql": MICROBATCH.replace("env_var('BROKEN', 'false')", "env_var('STREAMER_ATTEMPT') == '1'"),
        "models/orders.sql": PROJECT["models/orders.sql"]
        + ", '{{ var('partition_key') }} {{ var('partition_end') }} {{ var('region') }}' as given",
    }
    write_files(deployment.folder, PROJECT | models)
    monkeypatch.chdir(deployment.folder)
    page = code_blocks("docs/dbt.md", "yaml")[0].replace("raw_orders,", "raw_orders, orders,")
    page = page.replace("start_of_day", "{kind: start_of_day, output_format: '%d.%m.%Y'}")
    page = page.replace("+daily]", "+daily, --vars, 'region: eu'], retries: 1, retry_delay: 0")
    terminal = Terminal(deployment)
    terminal.apply(page + "    outlets: [orders]\n  after: {when: orders}\n")
    deployment.worker()
    runner = deployment.spawn("run", "definitions.yaml", env=dbt_env)
    deployment.publish("raw_orders", partition_key="2025-04-02T05")

    assert finished(terminal, 1)[0]["status"] == "succeeded"
    deployment.settle()
    assert "| model.shop.daily: " in runner.log.read_text()
    assert set(updates(published(deployment)[1:])) == {"orders [02.04.2025]", "shop.analytics.daily [2025-04-02]"}
    assert triggers_fired(deployment) == ["build_daily", "after"]
    assert sql("select given from analytics.daily") == [["02.04.2025 2025-04-03T00:00:00 eu"]]


@pytest.mark.thorough
def test_source_freshness_publishes_the_sources_that_have_new_rows(project, deployment, dbt_env):
    deployment.create_topics()
    sql("delete from raw.persons")
    assert (
        "shop.raw.persons: it has no rows"
        in deployment.cli("dbt", "--", "source", "freshness", code=1, env=dbt_env).stderr
    )
    assert updates(published(deployment)) == SOURCES[:1]

    sql("insert into raw.persons from raw.orders")
    run("sh", "-ec", code_blocks("docs/dbt.md", "sh")[3], env=dbt_env | deployment.env)
    assert updates(published(deployment)) == SOURCES

    # A job has another folder, so it publishes the unchanged source again, under the same id.
    sql("update raw.orders set loaded_at = loaded_at + interval 1 second")
    terminal = Terminal(deployment)
    terminal.apply({"triggers": {"poll": {"manual": True, "job": {"dbt": ["source", "freshness"]}}}})
    deployment.worker()
    deployment.spawn("run", "definitions.yaml", env=dbt_env)
    terminal("triggers", "fire", "poll")
    assert finished(terminal, 1)[0]["status"] == "succeeded"
    distinct = {event.id: event for event in published(deployment)}
    assert updates(distinct.values()) == [SOURCES[0], *SOURCES]


@pytest.mark.thorough
@pytest.mark.parametrize("which", ["dbt_env", "dbt_2_env"])
def test_a_failed_job_names_its_cause_and_publishes_the_good_models(deployment, request, which):
    write_files(deployment.folder, PROJECT)
    job = {"dbt": ["build"], "env": {"BROKEN": "true"}}
    terminal = Terminal(deployment)
    terminal.apply({"assets": ["a"], "triggers": {"t": {"when": "a", "partition_by": "identity", "job": job}}})
    deployment.worker()
    deployment.spawn("run", deployment.folder / "definitions.yaml", env=request.getfixturevalue(which))
    deployment.publish("a", partition_key="2025-04-01")

    (failed,) = finished(terminal, 1)
    assert failed["status"] == "failed"
    assert "test.shop.customers_are_sound" in failed["message"]
    assert updates(published(deployment)) == ["a [2025-04-01]", "orders [2025-04-01]"]


@pytest.mark.thorough
def test_the_command_gives_dbt_a_partition(deployment, dbt_env, monkeypatch):
    write_files(deployment.folder, PROJECT | {"models/region.sql": "select '{{ var('partition_key') }}'"})
    monkeypatch.chdir(deployment.folder)
    deployment.create_topics()
    deployment.cli("dbt", "--partition", "no", "--", "run", "--select", "region", env=dbt_env)
    assert (updates(published(deployment)), sql("from analytics.region")) == (["shop.analytics.region [no]"], [["no"]])
