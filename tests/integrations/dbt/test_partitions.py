import json

import pytest

from streamer.definitions.loading import load_definitions
from streamer.definitions.yaml_files import parse_yaml
from streamer.errors import DefinitionError, InputError
from streamer.integrations.dbt.keying import keyed
from streamer.integrations.dbt.partitions import for_partitions
from streamer.messages.event import Event
from tests.support.terminal import streamer, with_worker

EVENTS = [Event("table", id="1"), Event("batched", id="2", partition_key="2026-04-23T05")]


@pytest.mark.parametrize(
    ("keys", "start", "end"),
    [
        (["2026-04-23T23"], "2026-04-23T23", "2026-04-24T00"),
        (["2026-04-23", "2026-04-21"], "2026-04-21T00", "2026-04-24T00"),
        (["2026-12"], "2026-12-01T00", "2027-01-01T00"),
    ],
)
def test_a_key_like_a_batchs_is_a_period(keys, start, end):
    arguments, event_times = for_partitions(["build"], keys)
    assert (arguments[:-2], event_times) == (["build"], (f"{start}:00:00", f"{end}:00:00"))


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("seed", "2026-04-23"),
        ("run --event-time-end 2026-01-01", "2026-04-23"),
        *(("run", key) for key in ("eu", "2026", "2026-13", "germany", "9999-12-31")),
    ],
)
def test_no_event_times_are_given_where_they_do_not_fit(line, key):
    arguments, event_times = for_partitions(line.split(), [key])
    assert (arguments[:-2], event_times) == (line.split(), ())


@pytest.mark.parametrize("written", ["{a: y, b: 'no', c: no}", "a: y\nb: 'no'\nc: no"])
def test_the_users_vars_stay_as_written(written):
    *others, merged = for_partitions(["run", f"--vars={written}", "--select=a", "-t", "prod"], ["no"])[0]
    assert others == ["run", "--select", "a", "-t", "prod", "--vars"]
    assert parse_yaml(merged, "vars") == {
        "a": "y",
        "b": "no",
        "c": "no",
        "partition_key": "no",
        "partition_keys": ["no"],
    }
    assert all(part in merged for part in ("a: y", "b: 'no'", "c: no", 'partition_key: "no"'))


@pytest.mark.parametrize("key", ["o'brien", "{{ 1 }}", "a\\", "a\nb", "a;b"])
def test_a_key_that_could_be_code_is_refused(key):
    with pytest.raises(InputError, match="read as SQL or Jinja"):
        for_partitions(["run"], [key])


def test_a_runs_events_have_the_ids_of_its_outlets_and_a_batch_keeps_its_key():
    assert [(each.id, each.partition_key) for each in keyed(EVENTS[:1], [], "r")] == [("r", None)]
    *tables, batch = keyed(EVENTS, ["a", "b"], "r")
    assert [(each.id, each.partition_key) for each in tables] == [("r/1", "a"), ("r/2", "b")]
    assert batch.partition_key == "2026-04-23T05"


def test_publish_takes_a_partition(tmp_path):
    results = [{"unique_id": "model.p.a", "status": "success"}]
    metadata = {"metadata": {"invocation_id": "one"}}
    (tmp_path / "run_results.json").write_text(json.dumps({**metadata, "args": {"which": "run"}, "results": results}))
    (tmp_path / "manifest.json").write_text(json.dumps({**metadata, "nodes": {"model.p.a": {"alias": "a"}}}))
    events = [
        json.loads(streamer("publish", "--dbt", tmp_path, "--partition", key, "--dry-run", "--json").out)
        for key in ("eu", "us", "eu")
    ]
    assert [event["partition_key"] for event in events] == ["eu", "us", "eu"]
    assert events[1]["id"] != events[0]["id"] == events[2]["id"]


@pytest.mark.parametrize(("written", "complaint"), [("build -s a", "as a list"), (["dbt", "run"], "leave the word")])
def test_a_job_that_is_written_as_a_command_line_is_explained(written, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        load_definitions({"triggers": {"t": {"manual": True, "job": {"dbt": written}}}})


def test_dbts_tables_are_no_typos_of_each_other(kafka, tmp_path):
    declared = ["db.s.orders", "db.s.sales_eu", "db.s.custmers"]
    with with_worker(kafka, tmp_path, {"assets": declared, "triggers": {"t": {"when": declared}}}) as terminal:
        for table in ("stg_orders", "sales_eu", "sales_us", "customers"):
            terminal.deployment.publish(f"db.s.{table}", source=f"dbt:model.shop.{table}")
        terminal.deployment.publish("db.s.ordrs")
        terminal.deployment.settle()
        misses = {each["asset"]: each["meant"] for each in terminal.json("explain", "t")[0]["near_misses"]}
    assert misses == {"db.s.customers": "db.s.custmers", "db.s.ordrs": "db.s.orders"}
