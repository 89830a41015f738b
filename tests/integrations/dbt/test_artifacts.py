import json
from datetime import UTC, datetime

import pytest

from streamer.errors import InputError
from streamer.integrations.dbt import read_artifacts
from streamer.integrations.dbt.retries import keep_results
from tests.integrations.tools import updates


def model(name, **config):
    return {"database": "db", "schema": "s", "alias": name, "relation_name": f'"db"."s"."{name}"', "config": config}


NODES = {
    "model.p.a": model("a"),
    "model.p.b": model("b"),
    "model.p.days": model("days", batch_size="day"),
    "model.p.inline": model("inline", materialized="ephemeral"),
    "seed.p.seed": model("seed"),
    "snapshot.p.history": model("history"),
    "test.p.a_points_to_b": {"attached_node": "model.p.a", "depends_on": {"nodes": ["model.p.b", "model.p.a"]}},
    "test.p.singular": {"attached_node": None, "depends_on": {"nodes": ["model.p.a", "model.p.b"]}},
    "test.p.source_points_to_b": {
        "attached_node": None,
        "test_metadata": {"name": "relationships"},
        "depends_on": {"nodes": ["model.p.b", "source.p.raw.a"]},
    },
    "test.p.singular_on_source": {"depends_on": {"nodes": ["model.p.b", "source.p.raw.a"]}},
}


def result(node_id, status="success", **fields):
    return {"unique_id": node_id, "status": status, **fields}


def days(successful, failed=()):
    def spans(numbers):
        return [[f"2026-04-0{day}T00:00:00+00:00", f"2026-04-0{day + 1}T00:00:00+00:00"] for day in numbers]

    batches = {"successful": spans(successful), "failed": spans(failed)}
    return result("model.p.days", "partial success" if failed else "success", batch_results=batches)


@pytest.fixture
def read(tmp_path):
    def read(*results, nodes=NODES, invocation="one", manifest_of=None, include_failed_tests=False, **args):
        run = {"metadata": {"invocation_id": invocation}, "args": {"which": "build", **args}, "results": results}
        manifest = {"metadata": {"invocation_id": manifest_of or invocation}, "nodes": nodes}
        (tmp_path / "run_results.json").write_text(json.dumps(run))
        (tmp_path / "manifest.json").write_text(json.dumps(manifest))
        return read_artifacts(tmp_path, include_failed_tests=include_failed_tests)

    return read


@pytest.fixture
def retry(read, tmp_path):
    def retry(*results, **options):
        keep_results(tmp_path, tmp_path)
        return read(*results, invocation_command="dbt --quiet --log-level debug -t test retry", **options)

    return retry


def test_only_built_tables_are_published(read):
    found = read(
        *map(result, ["seed.p.seed", "snapshot.p.history", "model.p.inline", "operation.p.hook"]),
        result("model.p.a", "error", message="password=secret"),
        result("model.p.b", "skipped"),
        result("test.p.singular", "pass"),
    )
    assert updates(found.events) == ["db.s.history", "db.s.seed"]
    assert found.notes == ["Skipped db.s.a: it failed.", "Skipped db.s.b: dbt skipped it."]


def test_an_event_says_when_who_and_how_many_rows(read):
    timing = [{"name": "execute", "completed_at": "2026-04-23T05:00:00Z"}]
    counted, uncounted = read(
        result("model.p.a", timing=timing, adapter_response={"rows_affected": 0}),
        result("model.p.b", adapter_response={"rows_affected": -1}),
    ).events
    assert (counted.time, counted.source) == (datetime(2026, 4, 23, 5, tzinfo=UTC), "dbt:model.p.a")
    assert (counted.extra, uncounted.extra) == ({"invocation_id": "one", "rows": 0}, {"invocation_id": "one"})


def test_ids_follow_from_the_invocation_and_the_batch(read):
    first, again, other = ([event.id for event in read(days([1, 2]), invocation=name).events] for name in "aab")
    assert first == again
    assert len({*first, *other}) == 4


@pytest.mark.parametrize(
    ("test", "status", "expected"),
    [
        ("a_points_to_b", "fail", ["db.s.b"]),
        ("a_points_to_b", "error", ["db.s.b"]),
        ("a_points_to_b", "warn", ["db.s.a", "db.s.b"]),
        ("singular", "fail", []),
        ("source_points_to_b", "fail", ["db.s.a", "db.s.b"]),
        ("singular_on_source", "fail", ["db.s.a"]),
    ],
)
def test_a_failed_test_holds_back_its_models_unless_asked(read, test, status, expected):
    results = [result("model.p.a"), result("model.p.b"), result(f"test.p.{test}", status)]
    found = read(*results)
    assert updates(found.events) == expected
    assert sum(f"test.p.{test} failed" in note for note in found.notes) == 2 - len(expected)
    assert updates(read(*results, include_failed_tests=True).events) == ["db.s.a", "db.s.b"]


@pytest.mark.parametrize(
    "args", [*({"which": name} for name in ("compile", "generate", "show", "clone")), {"empty": True}, {"sample": "1"}]
)
def test_a_success_that_built_no_real_data_publishes_nothing(read, args):
    found = read(result("model.p.a"), **args)
    assert found.events == []
    assert args.get("which", next(iter(args))) in found.notes[0]


@pytest.mark.parametrize(
    ("size", "key"), [("hour", "2026-04-01T00"), ("day", "2026-04-01"), ("month", "2026-04"), ("year", "2026")]
)
def test_successful_batches_become_partition_keys(read, size, key):
    found = read(days([1], failed=[2]), nodes={"model.p.days": model("days", batch_size=size)})
    assert updates(found.events) == [f"db.s.days [{key}]"]
    assert "dbt failed there" in found.notes[0]


def test_each_retry_publishes_only_its_own_batches(read, retry):
    read(days([1], failed=[2, 3]))
    assert updates(retry(days([3, 1], failed=[2])).events) == ["db.s.days [2026-04-03]"]
    assert updates(retry(days([2, 3, 1])).events) == ["db.s.days [2026-04-02]"]
    assert len(read(days([2, 3, 1])).events) == 3


def test_a_retry_without_the_earlier_results_publishes_every_batch_and_says_so(read):
    found = read(days([2, 1]), invocation_command="dbt retry")
    assert len(found.events) == 2
    assert "run_results.previous.json" in found.notes[0]


def test_a_held_back_model_is_published_by_the_retry_that_passes_its_test(read, retry):
    read(result("model.p.a"), result("test.p.a_points_to_b", "fail"))
    assert retry(result("test.p.a_points_to_b", "fail")).events == []
    assert updates(retry(result("test.p.a_points_to_b", "pass")).events) == ["db.s.a"]
    assert retry().events == []


def test_names_come_from_meta_or_from_the_relation(read):
    nodes = {
        "model.p.a": model("a", meta={"streamer": {"asset": "orders"}}),
        "model.p.b": model("b") | {"database": None},
    }
    assert updates(read(result("model.p.a"), result("model.p.b"), nodes=nodes).events) == ["orders", "s.b"]


def version(number, alias=None, **config):
    return model(alias or f"a_v{number}", **config) | {"name": "a", "version": number, "latest_version": "2"}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (version(1), version(2), {"db.s.a_v1": "v1", "db.s.a_v2": "v2", "db.s.a": "v2"}),
        (version(1, alias="a"), version(2), {"db.s.a": "v1", "db.s.a_v2": "v2"}),
        (version(1), version(2, alias="a"), {"db.s.a_v1": "v1", "db.s.a": "v2"}),
        (version(1), version(2, meta={"streamer": {"asset": "mine"}}), {"db.s.a_v1": "v1", "mine": "v2"}),
        (
            version(1),
            version(2, latest_version_pointer={"alias": "newest"}),
            {"db.s.a_v1": "v1", "db.s.a_v2": "v2", "db.s.newest": "v2"},
        ),
    ],
)
def test_the_latest_version_also_counts_for_the_unversioned_name_if_that_is_free(read, first, second, expected):
    nodes = {"model.p.a.v1": first, "model.p.a.v2": second}
    events = read(*map(result, nodes), nodes=nodes).events
    assert {event.asset: event.source.removeprefix("dbt:model.p.a.") for event in events} == expected
    assert len({event.id for event in events}) == len(events) == len(expected)


def test_the_unversioned_name_has_the_same_batches_and_target(read):
    built = days([1], failed=[2]) | {"relation_name": '"prod"."s"."a_v2"'}
    found = read(built, nodes={"model.p.days": version(2, batch_size="day")})
    assert updates(found.events) == ["prod.s.a [2026-04-01]", "prod.s.a_v2 [2026-04-01]"]


def test_with_another_invocations_manifest_the_results_name_the_table(read):
    found = read(result("model.p.a", relation_name="`prod`.`s`.`a`"), result("seed.p.gone"), manifest_of="two")
    assert updates(found.events) == ["prod.s.a"]
    assert "another dbt invocation" in found.notes[0]
    assert "Skipped seed.p.gone" in found.notes[1]


@pytest.mark.parametrize("settings", ["orders", {"assets": "orders"}, {"asset": 3}, {"asset": "x" * 2000}])
def test_bad_meta_names_its_model(read, settings):
    with pytest.raises(InputError, match=r"model\.p\.a: .*asset"):
        read(result("model.p.a"), nodes={"model.p.a": model("a", meta={"streamer": settings})})


@pytest.mark.parametrize("name", ["run_results.json", "manifest.json"])
@pytest.mark.parametrize("content", [None, b'{"results": [', b"[]", b"{}", b"\xff"])
def test_a_missing_or_broken_artifact_is_named(read, tmp_path, name, content):
    read(result("model.p.a"))
    (tmp_path / name).unlink()
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_artifacts(tmp_path)


def test_a_failed_test_of_an_ephemeral_model_holds_back_the_tables_that_read_it(read):
    nodes = NODES | {
        "model.p.a": model("a") | {"depends_on": {"nodes": ["model.p.inline"]}},
        "test.p.inline": {"attached_node": "model.p.inline", "depends_on": {"nodes": ["model.p.b", "model.p.inline"]}},
    }
    found = read(result("model.p.a"), result("model.p.b"), result("test.p.inline", "fail"), nodes=nodes)
    assert updates(found.events) == ["db.s.b"]


def test_a_model_whose_test_fail_fast_skipped_is_held_back_until_a_retry_runs_it(read, retry):
    built = result("model.p.a"), result("seed.p.seed")
    found = read(*built, result("model.p.b", "error"), result("test.p.a_points_to_b", "skipped"), fail_fast=True)
    assert updates(found.events) == ["db.s.seed"]
    assert "Held back db.s.a: dbt stopped before it ran test.p.a_points_to_b." in found.notes[0]
    assert updates(retry(result("test.p.a_points_to_b", "pass")).events) == ["db.s.a"]
