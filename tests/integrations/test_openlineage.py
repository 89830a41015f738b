import copy
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.client.publisher import checked_record
from streamer.errors import InputError
from streamer.integrations.openlineage import events_from, read_file
from tests.integrations.tools import ROOT, updates

MANUAL_NAMES = re.findall(r"^\| `(\S+)` \| `(\S+)` \| `(\S+)` \|$", (ROOT / "docs/openlineage.md").read_text(), re.M)


def output(name="orders", namespace="postgres://db", condition=None, rows=None, **facets):
    output_facets = {"subset": {"outputCondition": condition}, "outputStatistics": {"rowCount": rows}}
    return {"namespace": namespace, "name": name, "facets": facets, "outputFacets": output_facets}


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
    def read(*run_events):
        (tmp_path / "lineage.jsonl").write_text("\n".join(map(json.dumps, run_events)))
        return read_file(tmp_path / "lineage.jsonl")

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
        run_event(output(lifecycleStateChange={"lifecycleStateChange": "DROP"})),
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
    root = [copy.deepcopy(run_event(output(condition=condition, rows=1), dbt_run={"invocation_id": "i"}))]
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
