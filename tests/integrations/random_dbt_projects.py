"""Random dbt projects, as a manifest or as files, and what the import of any project must hold to."""

import json
import random
from itertools import takewhile

from streamer.definitions.loading import load_definitions
from tests.integrations.dbt_project import PROJECT

V12 = "https://schemas.getdbt.com/dbt/manifest/v12.json"
SECTIONS = ("nodes", "sources", "functions", "unit_tests")
TESTS = ("test.", "unit_test.")


def random_nodes(seed):
    """It has ephemeral models, functions, sources over its own tables, and tests of every kind between them."""
    chance, nodes = random.Random(seed), {}

    def add(kind, name, reads=(), **fields):
        node_id = f"{kind}.shop.{name}"
        nodes[node_id] = {
            **{"unique_id": node_id, "resource_type": kind, "package_name": "shop", "name": name},
            **{"fqn": ["shop", name], "database": "shop", "schema": "analytics", "alias": name},
            **{"original_file_path": f"{name}.sql", "depends_on": {"nodes": list(reads)}, "config": {}},
            "tags": chance.sample("tuv", chance.choice([0, 0, 1, 2])),
            **fields,
        }

    def some(count, *kinds):
        return chance.sample([each for each in nodes if each.startswith(kinds)], count)

    for name, table in {"x": "x", "y": "y", **{f"s{n}": f"m{chance.randrange(30)}" for n in range(seed % 4)}}.items():
        add("source", name, source_name="raw", identifier=table)
    add("model", "m0")
    for number in range(1, 16):
        reads = some(chance.randint(0, 2), "source", "model", "function")
        if chance.random() < 0.15:
            add("function", f"f{number}", reads)
        else:
            materialized = chance.choice(["table", "table", "ephemeral"])
            add(
                "model",
                f"m{number}",
                reads,
                config={"materialized": materialized, "group": chance.choice([None, *"gh"])},
            )
    for number in range(12):
        reads = some(chance.choice([1, 1, 2]), "source", "model")
        if chance.random() < 0.3:
            add("test", f"singular{number}_", some(chance.randint(0, 3), "source", "model", "function"))
        elif reads[0].startswith("source."):
            add("test", f"generic{number}_", reads, test_metadata={"name": "check"}, tags=[])
        else:
            config = {"group": nodes[reads[0]]["config"].get("group")}
            add(
                "test",
                f"generic{number}_",
                reads,
                test_metadata={"name": "check"},
                attached_node=reads[0],
                config=config,
            )
    for number, model in enumerate(some(2, "model")):
        add("unit_test", f"unit{number}_", [model], fqn=["shop", nodes[model]["name"], f"unit{number}_"], tags=[])
    return nodes


def as_manifest(nodes):
    manifest = {"metadata": {"dbt_schema_version": V12, "project_name": "shop"}, **{each: {} for each in SECTIONS}}
    for node_id, node in nodes.items():
        manifest.get(f"{node['resource_type']}s", manifest["nodes"])[node_id] = node
    return manifest


def as_files(nodes):
    """A project that dbt can parse and list, though not build."""

    def call(node_id):
        name = nodes[node_id]["name"]
        calls = {"source": f"source('raw', '{name}')", "model": f"ref('{name}')", "function": f"function('{name}')"}
        return calls[nodes[node_id]["resource_type"]]

    def generic_tests(node_id):
        return [
            {"check": {"name": test["name"], "config": {"tags": test["tags"]}, "arguments": {"to": call(reads[-1])}}}
            for test in nodes.values()
            if "test_metadata" in test and (reads := parents(test))[0] == node_id
        ]

    files = {name: PROJECT[name] for name in ("dbt_project.yml", "profiles.yml")}
    files["macros/check.sql"] = "{% test check(model, to) %} from {{ model }}, {{ to }} {% endtest %}"
    groups = [{"name": name, "owner": {"name": name}} for name in "gh"]
    schema, tables = {"groups": groups, "models": [], "functions": [], "unit_tests": []}, []
    for node_id, node in nodes.items():
        kind, name = node["resource_type"], node["name"]
        entry = {"name": name, "config": {"tags": node["tags"], **{k: v for k, v in node["config"].items() if v}}}
        sql = "select 1 " + " ".join(f"{{{{ {call(each)} }}}}" for each in parents(node))
        if kind == "source":
            tables.append(entry | {"identifier": node["identifier"], "data_tests": generic_tests(node_id)})
        elif kind == "unit_test":
            schema["unit_tests"].append({"name": name, "model": node["fqn"][1], "given": [], "expect": {"rows": []}})
        elif kind != "test":
            files[f"{kind}s/{name}.sql"] = sql
            more = {"data_tests": generic_tests(node_id)} if kind == "model" else {"returns": {"data_type": "int"}}
            schema[f"{kind}s"].append(entry | more)
        elif "test_metadata" not in node:
            files[f"tests/{name}.sql"] = f"{{{{ config(tags={node['tags']}) }}}} {sql}"
    schema["sources"] = [{"name": "raw", "schema": "analytics", "tables": tables}]
    return files | {"models/schema.yml": json.dumps(schema)}


def parents(node):
    return node.get("depends_on", {}).get("nodes", [])


def reached(nodes, node_ids, through):
    found = {each for node_id in node_ids for each in parents(nodes[node_id])}
    return found | reached(nodes, set(filter(through, found)), through) if found else found


def selected_by(nodes, arguments):
    """What dbt's rules select. dbt/test_real_import.py compares this with dbt."""

    def matches(node, method, value):
        return {
            "package": node["package_name"] == value,
            "tag": value in node.get("tags", []),
            "group": node["config"].get("group") == value,
            "source": node["resource_type"] == "source" and value == f"shop.raw.{node['name']}",
            "fqn": node["resource_type"] != "source" and f"{'.'.join(node['fqn'])}.".startswith(f"{value}."),
        }[method]

    def with_tests(direct, taken_to_exist):
        nearby = {each for each in nodes if each.startswith(TESTS) and direct & set(parents(nodes[each]))}
        there = direct | reached(nodes, direct, bool) | taken_to_exist if "buildable" in arguments else set(nodes)
        return direct | {each for each in nearby if there.issuperset(parents(nodes[each]))}, nearby

    def union(option):
        words = arguments[arguments.index(option) + 1 :] if option in arguments else []
        direct, nearby = set(), set()
        for selector in takewhile(lambda word: not word.startswith("--"), words):
            named = {node_id for node_id, node in nodes.items() if matches(node, *selector.split(":"))}
            found, near = with_tests(named, {each for each in nodes if each.startswith("source.")})
            direct, nearby = direct | found, nearby | near
        there = direct | reached(nodes, direct, bool)
        return direct | {each for each in nearby if there.issuperset(parents(nodes[each]))}

    return union("--select") - union("--exclude")


def check_import(nodes, document, notes, selected):
    """`selected` has the ids that dbt takes for each trigger."""
    plans = load_definitions(document).plans

    def is_tableless(node_id):
        return node_id.startswith("function.") or nodes[node_id]["config"].get("materialized") == "ephemeral"

    def asset(node_id):
        return f"shop.analytics.{nodes[node_id].get('identifier') or nodes[node_id]['name']}"

    def read_by(node_id):
        return reached(nodes, {node_id}, is_tableless)

    def earlier_than(trigger):
        direct = {builder[each] for each in plans[trigger].operands if each in builder}
        return direct.union(*map(earlier_than, direct))

    tables = [each for each in nodes if each.startswith("model.") and not is_tableless(each)]
    builder = {name: trigger for trigger, plan in plans.items() for name in plan.produces}
    for table in tables:
        assert [trigger for trigger in plans if table in selected[trigger]] == [builder[asset(table)]]

    for trigger, earlier in {trigger: earlier_than(trigger) for trigger in plans}.items():
        for node_id in filter(lambda each: each in tables or each.startswith(TESTS), selected[trigger]):
            for read in read_by(node_id):
                if read.startswith("function."):
                    assert read in selected[trigger] or any(read in selected[each] for each in earlier)
                elif not is_tableless(read) and asset(read) in builder:
                    is_ordered_by_dbt = read in tables and builder[asset(read)] == trigger
                    is_ring = node_id in tables and (
                        asset(read) == asset(node_id) or f"{asset(node_id)} does not wait for {asset(read)}," in notes
                    )
                    assert is_ordered_by_dbt or builder[asset(read)] in earlier or is_ring, (trigger, node_id, read)

    for node_id, node in nodes.items():
        running = {trigger for trigger in plans if node_id in selected[trigger]}
        assert running or not node_id.startswith((*TESTS, "function.")), node_id
        if node_id.startswith("unit_test."):
            assert all(parents(node)[0] in selected[trigger] for trigger in running)
        if node_id.startswith(TESTS) and f"The test {node['name']} " not in notes:
            sources = [each for each in parents(node) if each.startswith("source.") and node.get("test_metadata")]
            subjects = {node["attached_node"]} if node.get("attached_node") else set(sources or parents(node))
            guarded = subjects.intersection(tables) or {each for each in tables if subjects & read_by(each)}
            in_time = [builder[asset(each)] in running for each in guarded]
            assert all(in_time) or (len(subjects) > 1 and any(in_time)), node_id
