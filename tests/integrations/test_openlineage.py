import copy
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.errors import InputError
from streamer.integrations.openlineage import events_from, read_file
from streamer.publish.publisher import checked_record
from tests.integrations.tools import ROOT, code_blocks, updates

MANUAL_NAMES = re.findall(r"^\| `(\S+)` \| `(\S+)` \| `(\S+)` \|$", (ROOT / "docs/openlineage.md").read_text(), re.M)


def output(name="orders", namespace="postgres://db", condition=None, rows=None, **facets):
    output_facets = {"subset": {"outputCondition": condition}, "outputStatistics": {"rowCount": rows}}
    return {"namespace": namespace, "name": name, "facets": facets, "outputFacets": output_facets}


def changed(change, **more):
    return output(lifecycleStateChange={"lifecycleStateChange": change}, **more)


def partitions(*keys):
    return {"partitions": [{"identifier": key} for key in keys]}


def run_event(*outputs, kind="COMPLETE", run_id="one", job_type="MODEL", **run_facets):
    return {
        "eventType": kind,
        "eventTime": "2026-04-23T07:00:00+02:00",
        "run": {"runId": run_id, "facets": run_facets},
        "job": {"namespace": "shop", "name": "load", "facets": {"jobType": {"jobType": job_type}}},
        "inputs": [output("read_only")],
        "outputs": list(outputs),
    }


@pytest.fixture
def read(tmp_path):
    def read(*run_events, **options):
        (tmp_path / "lineage.jsonl").write_text("\n".join(map(json.dumps, run_events)))
        return read_file(tmp_path / "lineage.jsonl", **options)

    return read


def test_a_completed_output_becomes_an_event_without_its_password():
    (event,) = events_from(run_event(output(namespace="postgres://me:secret@db", rows=3))).events
    assert (event.asset, event.partition_key, event.source) == ("orders", None, "openlineage:load")
    assert event.extra == {"namespace": "postgres://db", "rows": 3}
    assert event.time.isoformat() == "2026-04-23T05:00:00+00:00"


def test_assets_are_named_as_the_manual_says():
    assert len(MANUAL_NAMES) == 4
    for namespace, name, asset in MANUAL_NAMES:
        assert updates(events_from(run_event(output(name, namespace))).events) == [asset]


@pytest.mark.parametrize(
    "event",
    [
        *(run_event(output(), kind=kind) for kind in ("START", "RUNNING", "FAIL", "ABORT", "OTHER", None)),
        run_event(output(), job_type="TEST"),
        run_event(output(dbt_model={"config": {"materialized": "ephemeral"}})),
        *(run_event(changed(change)) for change in ("DROP", "TRUNCATE", "ALTER")),
        run_event(output(namespace="inmemory://")),
        run_event(output(datasetType={"datasetType": "JOB_OUTPUT", "subType": "TEMPORARY"})),
        run_event(output(), streamer_skipped={}),
        {"job": {"name": "load"}, "outputs": [output()]},
        {"dataset": output()},
    ],
)
def test_what_updated_nothing_gives_no_event(event):
    assert events_from(event).events == []


@pytest.mark.parametrize(
    ("condition", "keys"),
    [
        ({"partitions": [{"identifier": "x", "dimensions": {"day": "2026-04-23", "shop": 7}}]}, ["2026-04-23|7"]),
        ({"partitions": [{"identifier": "x"}, {"identifier": "y"}, {"identifier": "x"}]}, ["x", "y"]),
        ({"locations": ["s3://lake/t/at=05%3A00/c=PL/", "s3://lake/t/at=05%3A00/c=PL/a.parquet"]}, ["05:00|PL"]),
        ({"type": "compare"}, [None]),
    ],
)
def test_the_subset_facet_gives_the_partitions(condition, keys):
    found = events_from(run_event(output(condition=condition, rows=5)))
    assert [event.partition_key for event in found.events] == keys
    assert len({event.id for event in found.events}) == len(keys)
    assert all(("rows" in event.extra) == (len(keys) == 1) for event in found.events)
    assert bool(found.notes) == (keys == [None])


def test_a_repeated_complete_counts_once_and_keeps_its_rows(read):
    found = read(run_event(output()), run_event(output(rows=3)), run_event(output()), run_event(output(), run_id="two"))
    assert [event.extra.get("rows") for event in found.events] == [3, None]


@pytest.mark.parametrize("kinds", [("FAIL", "COMPLETE"), ("COMPLETE", "ABORT")])
def test_a_run_that_failed_anywhere_publishes_nothing(read, kinds):
    found = read(*(run_event(output(), kind=kind) for kind in kinds), run_event(output("other"), run_id="two"))
    assert updates(found.events) == ["other"]
    assert "Skipped the job load" in found.notes[0]


@pytest.mark.parametrize("change", ["CREATE", "OVERWRITE", "RENAME"])
def test_a_change_that_brings_data_is_an_update_even_after_a_truncate(read, change):
    assert updates(read(run_event(changed("TRUNCATE"), kind="START"), run_event(changed(change))).events) == ["orders"]


def test_a_runs_outputs_and_their_facets_add_up(read):
    found = read(
        run_event(
            output("early"),
            changed("TRUNCATE", name="emptied"),
            output("daily", condition=partitions("a")),
            kind="START",
        ),
        run_event(output("other"), kind="START", run_id="unfinished"),
        run_event(output("twice", condition=partitions("b")), output("twice", condition=partitions("c")), kind="OTHER"),
        run_event(output("midway", rows=1), output("moved", condition=partitions("d")), kind="RUNNING"),
        run_event(output("emptied"), output("daily"), output("moved", condition=partitions("e"))),
    )
    assert updates(found.events) == ["daily [a]", "early", "midway", "moved [e]", "twice [b]", "twice [c]"]
    assert not any("rows" in event.extra for event in found.events)


def test_a_malformed_start_is_noted_and_costs_the_run_nothing(read):
    found = read(run_event({"name": "orders"}, kind="START"), run_event(output()))
    assert updates(found.events) == ["orders"]
    assert "needs text in namespace" in found.notes[0]


def test_each_running_event_of_a_stream_is_an_update_if_asked(read):
    beats = [run_event(kind="RUNNING") | {"eventTime": f"2026-04-23T05:0{minute}:00Z"} for minute in (1, 2, 2)]
    batch = run_event(output("unwritten"), kind="RUNNING", run_id="two")
    batch["job"]["facets"]["jobType"]["processingType"] = "BATCH"
    stream = [run_event(output(), kind="START"), *beats, batch]
    assert read(*stream).events == []
    found = read(*stream, include_running=True)
    assert [(event.asset, event.time.minute) for event in found.events] == [("orders", 1), ("orders", 2)]
    with pytest.raises(InputError, match=r"line 2: .*eventTime"):
        read(stream[0], beats[0] | {"eventTime": None}, include_running=True)


def dbt_event(sql, *outputs, **options):
    event = run_event(*outputs, **options)
    event["job"]["facets"]["jobType"]["integration"] = "DBT"
    event["job"]["facets"]["sql"] = {"query": sql}
    return event


@pytest.mark.parametrize(
    ("sql", "assets"),
    [
        ('select * from (select * from "shop"."main"."raw orders" where false limit 0)', []),
        ("select * from (\nselect 1 as id\n) as __dbt_sbq where false limit 0", ["orders"]),  # A contract's check
        ("select * from raw_orders", ["orders"]),
    ],
)
def test_a_model_that_dbt_built_from_emptied_inputs_is_left_out(read, sql, assets):
    invocation = {"run": {"runId": "invocation"}}
    assert updates(read(dbt_event(sql, output(), parent=invocation)).events) == assets
    statement = dbt_event(sql, run_id="statement", job_type="SQL", parent={"run": {"runId": "one"}})
    assert updates(read(statement, dbt_event(None, output(), parent=invocation)).events) == assets


def test_every_name_of_a_dataset_is_published_under_one_id():
    links = [
        {"namespace": "file:/warehouse", "name": "default.orders", "type": "TABLE"},
        {"namespace": "s3://mirror", "name": "orders", "type": "LOCATION"},
        {"name": "without a namespace"},
    ]
    events = events_from(run_event(output("/warehouse/orders", "file", symlinks={"identifiers": links}))).events
    assert [event.asset for event in events] == ["file:///warehouse/orders", "default.orders", "s3://mirror/orders"]
    (plain,) = events_from(run_event(output("/warehouse/orders", "file"))).events
    assert {event.id for event in events} == {plain.id}


TRIMMED = {
    "2026-04-23": "2026-04-23",
    "20260423T0901Z": "20260423T0901Z",
    "23.04.2026": "23.04.2026",
    "2026/04/23": "2026-04-23",
    "2026/04": "2026-04",
    "202604": "202604",
    "2026-04-23/country=PL": "2026-04-23|PL",
}


@pytest.mark.parametrize(("folders", "key"), [*TRIMMED.items(), ("day=1/000001", "1"), ("2026-04-23.csv", None)])
@pytest.mark.parametrize("start", ["", "s3://lake/"])
def test_a_date_below_the_dataset_is_its_key(start, folders, key):
    condition = {"locations": [f"{start}2020-01-01/sales/{folders}"]}
    (event,) = events_from(run_event(output("2020-01-01/sales", "s3://lake", condition))).events
    assert event.partition_key == key


@pytest.mark.extended
@pytest.mark.parametrize("folders", TRIMMED)
def test_what_the_openlineage_client_trims_off_a_path_is_the_key(folders):
    from openlineage.client.dataset import DatasetConfig, DatasetReducer
    from openlineage.client.event_v2 import OutputDataset
    from openlineage.client.serde import Serde

    (trimmed,) = DatasetReducer(DatasetConfig()).reduce_outputs([OutputDataset("s3://lake", f"sales/{folders}")])
    assert updates(events_from(run_event(Serde.to_dict(trimmed))).events) == [f"s3://lake/sales [{TRIMMED[folders]}]"]


@pytest.mark.extended
def test_the_manuals_facet_marks_a_skipped_airflow_task():
    from openlineage.client.serde import Serde

    exec(code_blocks("docs/openlineage.md", "python")[0], module := {})
    for state, assets in {"skipped": [], "success": ["orders"]}.items():
        facets = {name: Serde.to_dict(facet) for name, facet in module["mark_skipped"](None, state).items()}
        assert updates(events_from(run_event(output(), **facets)).events) == assets


def test_a_dbt_invocation_sent_again_under_new_run_ids_counts_once(read):
    found = read(*(run_event(output(), run_id=run_id, dbt_run={"invocation_id": "same"}) for run_id in "ab"))
    assert len(found.events) == 1


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({"asset": "orders"}, "run.runId"),
        (run_event(kind="complete"), "eventType"),
        (run_event({"name": "orders"}), "namespace"),
        (run_event() | {"outputs": "orders"}, "outputs"),
        (run_event(output()) | {"eventTime": "noon"}, "eventTime"),
        (run_event(output(condition={"partitions": [{}]})), "dimensions"),
        (run_event(output(condition={"partitions": [{"identifier": "x" * 251}]})), "partition_key"),
    ],
)
def test_a_malformed_event_names_its_line_and_cause(read, event, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read(run_event(output()), event)


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.sampled_from(["s3://\ud800?\ud800", "file"]),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(st.text(), values, max_size=2),
    max_leaves=3,
)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@given(st.data(), JSON)
def test_any_damage_gives_valid_events_or_an_input_error(data, value):
    condition = {"partitions": [{"dimensions": {"day": "1"}}], "locations": ["s3://lake/day=2"]}
    links = {"identifiers": [{"namespace": "s3://lake", "name": "orders", "type": "LOCATION"}]}
    root = [
        copy.deepcopy(run_event(output(condition=condition, rows=1, symlinks=links), dbt_run={"invocation_id": "i"}))
    ]
    node, key = data.draw(st.sampled_from(list(places(root))))
    node[key] = value
    try:
        found = events_from(root[0])
    except InputError as error:
        assert str(error)
    else:
        assert all(checked_record(event)["id"] == event.id for event in found.events)


@pytest.mark.extended
def test_the_openlineage_clients_own_partitions_are_read(tmp_path):
    from openlineage.client import event_v2 as lineage
    from openlineage.client.facet_v2 import base_subset_dataset as subset
    from openlineage.client.transport.file import FileConfig, FileTransport

    partition = subset.Partition(dimensions={"day": "2026-04-23"})
    facet = subset.OutputSubsetOutputDatasetFacet(
        outputCondition=subset.PartitionSubsetCondition(partitions=[partition])
    )
    event = lineage.RunEvent(
        eventType=lineage.RunState.COMPLETE,
        eventTime="2026-04-23T05:00:00Z",
        run=lineage.Run("0195d8c2-0000-7000-8000-000000000000"),
        job=lineage.Job("shop", "load"),
        outputs=[lineage.OutputDataset("s3://lake", "sales", outputFacets={"subset": facet})],
    )
    FileTransport(FileConfig(log_file_path=str(tmp_path / "lineage.jsonl"), append=True)).emit(event)
    assert updates(read_file(tmp_path / "lineage.jsonl").events) == ["s3://lake/sales [2026-04-23]"]
