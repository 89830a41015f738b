"""`streamer import dbt`, on manifests made here. test_real_import.py has those that dbt makes."""

import json
import random
from collections import Counter

import pytest
import yaml

from streamer.definitions.loading import load_definitions
from streamer.engine.stalls import stall_warnings
from streamer.integrations.dbt.importing import import_project
from tests.integrations.random_dbt_projects import V12, as_manifest, check_import, random_nodes, selected_by
from tests.support.terminal import streamer

EPHEMERAL = {"materialized": "ephemeral"}


def model(name, *reads, kind="model", **fields):
    node_ids = [each if "." in each else f"model.shop.{each}" for each in reads]
    return {
        "unique_id": f"{kind}.shop.{name}",
        **{"resource_type": kind, "package_name": "shop", "name": name, "fqn": ["shop", name]},
        **{"database": "db", "schema": "s", "alias": name, "original_file_path": f"models/{name}.sql"},
        "depends_on": {"nodes": node_ids},
        **fields,
    }


def source(name, **fields):
    return model(name, kind="source", **{"source_name": "raw", "schema": "raw", "identifier": name} | fields)


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Gives the printed document, having checked that it loads without a warning."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "target").mkdir()
    (tmp_path / "dbt_project.yml").touch()

    def imported(*nodes, by="project", target="target", **metadata):
        manifest = {"metadata": {"dbt_schema_version": V12, "project_name": "shop", **metadata}, "nodes": {}}
        for node in nodes:
            kind = node["resource_type"]
            section = f"{kind}s" if kind in ("source", "exposure", "metric", "function") else "nodes"
            manifest.setdefault(section, {})[node["unique_id"]] = node
        (tmp_path / target / "manifest.json").write_text(json.dumps(manifest))
        printed = streamer("import", "dbt", target, "--by", by)
        (tmp_path / "defs.yaml").write_text(printed.out, "utf-8")
        definitions = load_definitions(tmp_path / "defs.yaml")
        assert stall_warnings(definitions) == []
        return yaml.safe_load(printed.out) | {"notes": printed.err, "plans": definitions.plans}

    return imported


def selected(trigger):
    return trigger["job"]["dbt"][2:-2]


def test_a_project_waits_for_the_sources_that_it_reads(imported):
    hours = {"warn_after": {"count": 1, "period": "hour"}, "error_after": {"count": 6, "period": "hour"}}
    found = imported(
        source("orders", description="From the till", freshness=hours),
        source("R&D spend", freshness={"warn_after": {"count": 1, "period": "day"}, "error_after": {"count": None}}),
        source("unused", freshness={"error_after": {"count": 1, "period": "minute"}}),
        model("inline", "source.shop.orders", config={"materialized": "ephemeral"}),
        model("sales", "inline", "source.shop.R&D spend", "seed.shop.rates", description="Per day\n"),
        model("rates", kind="seed", package_name="money"),
        model("off", config={"enabled": False}),
    )
    assert found["assets"] == {
        "db.raw.R&D spend": {"group": "raw"},
        "db.raw.orders": {"description": "From the till", "group": "raw"},
        "db.raw.unused": {"group": "raw"},
        "db.s.rates": {},
        "db.s.sales": {"description": "Per day"},
    }
    assert found["triggers"] == {
        "shop": {
            "when": ["'db.raw.R&D spend'", "db.raw.orders"],
            "on_repeat": "refire",
            "max_active_runs": 1,
            "sla": "6h",
            "produces": ["db.s.rates", "db.s.sales"],
            "job": {"dbt": ["build", "--select", "package:money", "package:shop"]},
        }
    }


def test_an_exposure_consumes_its_tables_also_through_a_metric(imported):
    found = imported(
        *(model("a"), model("b"), model("revenue", "b", kind="metric"), model("idle", kind="exposure")),
        model("board", "a", "metric.shop.revenue", kind="exposure", owner={"email": "bi@example.com"}),
    )
    assert found["triggers"]["shop.board"] == {
        "description": "Owner: bi@example.com",
        "when": ["db.s.a", "db.s.b"],
        "on_repeat": "refire",
        "wait_for_upstream": True,
        "job": {"python": "builtins:print"},
    }
    assert found["triggers"]["shop"]["manual"]
    assert "The exposure idle is left out" in found["notes"]
    assert "streamer triggers fire shop" in found["notes"]


def test_groups_that_read_each_other_are_cut_into_stages(imported):
    nodes = model("a", group="money"), model("b", "a"), model("c", "b", group="money"), model("d", "c", group="ads")
    triggers = imported(*nodes, by="group", adapter_type="duckdb")["triggers"]
    assert {name: selected(each) for name, each in triggers.items()} == {
        "shop.money": ["fqn:shop.a"],
        "shop.ungrouped": ["fqn:shop.b"],
        "shop.money.2": ["fqn:shop.c"],
        "shop.ads": ["group:ads"],
    }
    assert {each["pool"] for each in triggers.values()} == {"shop.duckdb"}


def test_a_model_with_two_tags_is_built_once(imported):
    found = imported(model("a", tags=["nightly", "hourly"]), model("b", "a", tags=["nightly"]), by="tag")
    assert [selected(each) for each in found["triggers"].values()] == [["tag:hourly"], ["fqn:shop.b"]]
    assert "db.s.a has the tags hourly, nightly" in found["notes"]


def test_a_test_that_no_build_can_run_has_a_trigger_of_its_own_and_is_named(imported):
    tests = model("sideways", "a", "b", kind="test"), model("upwards", "a", "c", kind="test")
    found = imported(model("a"), model("b"), model("c", "a"), *tests, by="model")
    assert ("sideways cannot hold back db.s.a, db.s.b" in found["notes"], "upwards" in found["notes"]) == (True, False)
    testing = found["triggers"]["shop.tests.a"]
    assert (testing["when"], selected(testing)) == (["db.s.a", "db.s.b"], ["fqn:shop.sideways"])
    assert "produces" not in testing


def test_ephemeral_models_and_functions_are_selected_with_each_reader(imported):
    found = imported(
        *(model("double", kind="function"), model("inline", "function.shop.double", config=EPHEMERAL)),
        *(model("a", "inline"), model("b", "inline"), model("sound", "inline", kind="test")),
        by="model",
    )
    assert [selected(each) for each in found["triggers"].values()] == [
        [f"fqn:shop.{name}", "fqn:shop.double", "fqn:shop.inline"] for name in "ab"
    ]


def test_a_test_that_is_called_as_a_model_is_not_selected_for_it(imported):
    nodes = model("a"), model("b", "a"), model("a", "b", kind="test", original_file_path="tests/a.sql")
    triggers = imported(*nodes, by="model")["triggers"]
    assert selected(triggers["shop.a"]) == ["fqn:shop.a,file:a.sql,resource_type:model"]


def test_a_package_that_has_only_tests_is_selected(imported):
    found = imported(model("a"), source("x"), model("sound", "source.shop.x", kind="test", package_name="checks"))
    assert found["triggers"]["shop"]["job"]["dbt"] == ["build", "--select", "package:checks", "package:shop"]


def test_a_table_is_built_before_the_trigger_that_reads_it_as_a_source(imported):
    nodes = source("z", schema="s"), model("z"), model("a", "source.shop.z"), model("t", "source.shop.z", kind="test")
    found = imported(*nodes)
    assert {name: (each.get("when"), selected(each)) for name, each in found["triggers"].items()} == {
        "shop": (None, ["fqn:shop.z"]),
        "shop.2": ("db.s.z", ["fqn:shop.a", "source:shop.raw.z"]),
    }
    assert "because db.s.a reads db.s.z as a source" in found["notes"]


def test_two_projects_that_read_each_other_are_told_to_import_by_model(imported, tmp_path):
    def write(by):
        ours = model("a"), source("b", schema="s"), model("c", "source.shop.b")
        theirs = source("a", schema="s"), model("b", "source.shop.a")
        for name, nodes in {"ours": ours, "theirs": theirs}.items():
            imported(*nodes, by=by, project_name=name)
            yield (tmp_path / "defs.yaml").rename(tmp_path / f"{name}.yaml")

    refusal = " ".join(streamer("validate", *write("project"), code=2).err.split())
    assert "such as ours (import dbt with `--by model`)" in refusal
    streamer("validate", *write("model"))


@pytest.mark.parametrize("by", ["project", "group", "tag", "model"])
def test_in_any_project_each_test_runs_before_what_it_guards_is_published_or_is_named(tmp_path, by):
    for seed in range(64):
        nodes = random_nodes(seed)
        (tmp_path / "manifest.json").write_text(json.dumps(as_manifest(nodes)))
        document, notes = import_project(tmp_path, by)
        chosen = {name: selected_by(nodes, each["job"]["dbt"]) for name, each in document["triggers"].items()}
        check_import(nodes, document, "\n".join(notes), chosen)


def test_a_source_over_the_projects_own_table_is_that_table(imported):
    found = imported(
        *(source("a", schema="s"), source("b", schema="s")),
        *(model("a", "source.shop.b"), model("b", "a"), model("c", "source.shop.a")),
        by="model",
    )
    assert [each.get("when") for each in found["triggers"].values()] == [None, "db.s.a", "db.s.a"]
    assert "db.s.a does not wait for db.s.b" in found["notes"]


def test_another_projects_model_is_waited_for(imported):
    trigger = imported(model("theirs", original_file_path=""), model("ours", "theirs"))["triggers"]["shop"]
    assert (trigger["when"], trigger["produces"]) == ("db.s.theirs", ["db.s.ours"])


def test_a_job_runs_in_the_projects_folder(imported, tmp_path):
    (tmp_path / "shop/target").mkdir(parents=True)
    (tmp_path / "shop/dbt_project.yml").touch()
    assert imported(model("a"), target="shop/target")["triggers"]["shop"]["job"]["cwd"] == "shop"


@pytest.mark.parametrize("by", ["project", "group", "tag", "model"])
@pytest.mark.parametrize("seed", range(5))
def test_any_project_gives_each_table_one_trigger_that_waits_for_all_it_reads(imported, by, seed):
    chance, nodes = random.Random(seed), [source("x"), source("y")]
    for number in range(25):
        reads = [each["unique_id"] for each in chance.sample(nodes, chance.randint(0, 2))]
        labels = {"group": chance.choice([None, "g", "h", "i"]), "tags": chance.sample("tuv", chance.randint(0, 2))}
        nodes.append(model(f"m{number}", *reads, **labels))
    plans = imported(*nodes, by=by)["plans"].values()

    name_of = {node["unique_id"]: f"db.{node['schema']}.{node['name']}" for node in nodes}
    assert Counter(asset for plan in plans for asset in plan.produces) == Counter(list(name_of.values())[2:])
    for plan in plans:
        own = [node for node in nodes if name_of[node["unique_id"]] in plan.produces]
        read = {name_of[each] for node in own for each in node["depends_on"]["nodes"]}
        assert set(plan.operands) == read - set(plan.produces)


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        (None, "Cannot read"),
        ("{", "not valid JSON"),
        ({"metadata": {}}, "not a dbt manifest"),
        ({"nodes": {}}, "no known version"),
        ({"nodes": {}, "metadata": {"dbt_schema_version": V12.replace("12", "99")}}, "version v99"),
        ({"nodes": {}, "metadata": {"dbt_schema_version": V12}}, "nothing to build"),
        ({"nodes": {"model.a": {}}, "metadata": {"dbt_schema_version": V12}}, "model.a lacks its name"),
        ({"nodes": {"model.a": model("a", meta={"streamer": 1})}, "metadata": {"dbt_schema_version": V12}}, "its meta"),
    ],
)
def test_a_bad_manifest_is_named(tmp_path, manifest, complaint):
    if manifest:
        (tmp_path / "manifest.json").write_text(manifest if isinstance(manifest, str) else json.dumps(manifest))
    printed = streamer("import", "dbt", tmp_path, code=2)
    assert complaint in printed.err
    assert str(tmp_path / "manifest.json") in printed.err
    assert not printed.out
