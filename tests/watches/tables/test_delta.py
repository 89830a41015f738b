"""A watch of Delta tables that deltalake wrote, with no Kafka."""

import json
import shutil
import threading
import time
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from streamer.errors import StreamerError
from streamer.local.ports import LOOPBACK
from tests.support.watched_tables import Delta, Watched, rows

pytestmark = pytest.mark.extended
VECTOR = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": 34, "cardinality": 1}


@pytest.fixture
def lake(tmp_path):
    (lake := Delta(tmp_path / "sales")).append("1", "2", "3")
    return lake


@pytest.fixture
def watched(lake):
    (watched := Watched(**lake.watch)).look()
    return watched


def log_file(lake, version):
    return Path(lake.location, f"_delta_log/{version:020}.json")


def actions(lake, version, kind):
    lines = map(json.loads, log_file(lake, version).read_text().splitlines())
    return [line[kind] for line in lines if kind in line]


def commit(lake, version, *lines):
    """For what other writers put in the log, and deltalake does not."""
    log_file(lake, version).write_text("\n".join(map(json.dumps, lines)))


def clean_log(lake):
    lake.table.alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
    lake.table.create_checkpoint()
    lake.table.cleanup_metadata()
    assert not log_file(lake, 0).exists()


def test_every_kind_of_write_names_its_partitions(lake, watched):
    lake.append("1", "1")
    assert watched.look() == [{"key": "1", "version": 1, "operation": "WRITE", "rows": 2, "removed_rows": 0}]
    lake.write(rows("2", "2", "2"), mode="overwrite", predicate="day = '2'")
    lake.table.update({"value": "7"}, predicate="day = '3'")
    merge = lake.table.merge(rows("3", "4", value=9), "new.day = old.day", "new", "old")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    lake.table.delete("value = 1000")
    lake.table.restore(3)
    assert watched.changes() == [
        ("2", "WRITE", 3),
        ("3", "UPDATE", 1),
        ("3", "MERGE", 1),
        ("4", "MERGE", 1),
        ("3", "RESTORE", 1),
        ("4", "RESTORE", 0),
    ]
    lake.write(rows("5"), mode="overwrite")
    assert watched.keys() == ["1", "2", "3", "5"]
    assert watched.agrees_with_a_first_look()


def test_upkeep_gives_no_event(lake, watched):
    lake.append("1", "2")
    watched.look()
    assert lake.table.optimize.compact()["numFilesRemoved"] == 4
    lake.table.optimize.z_order(["value"])
    assert lake.table.vacuum(0, dry_run=False, enforce_retention_duration=False)
    lake.table.alter.add_constraint({"positive": "value > 0"})
    assert watched.look() == []
    clean_log(lake)
    assert (watched.look(), watched.source.complaint) == ([], None)
    assert watched.agrees_with_a_first_look()


def test_a_log_that_was_cleaned_gives_only_the_keys_that_changed(lake, watched):
    lake.append("1", "4")
    lake.delete("2")
    clean_log(lake)
    assert watched.changes() == [("1", "gap", 2), ("2", "gap", 0), ("4", "gap", 1)]
    assert "The log was cleaned past version 0" in watched.source.complaint
    lake.append("5")
    assert watched.changes() == [("5", "WRITE", 1)]


def test_a_table_that_is_put_back_from_a_copy_is_a_rollback(lake, watched, tmp_path):
    shutil.copytree(lake.location, tmp_path / "copy")
    lake.append("1")
    watched.look()
    shutil.rmtree(lake.location)
    shutil.copytree(tmp_path / "copy", lake.location)
    lake.append("2")
    assert watched.changes() == [("1", "rollback", 1), ("2", "rollback", 2)]
    assert "no longer has version 1" in watched.source.complaint


def test_a_table_that_is_moved_goes_on(lake, watched, tmp_path):
    shutil.move(lake.location, tmp_path / "moved")
    Delta(tmp_path / "moved").append("4")
    watched.restart(delta=f"file://{tmp_path}/moved")
    assert (watched.keys(), watched.source.complaint) == (["4"], None)


@pytest.mark.parametrize("mapping", ["none", "name"])
def test_typed_columns_give_one_key_from_the_table_and_from_its_log(tmp_path, mapping):
    import pyarrow

    at = datetime(2026, 4, 23, 5)
    values = {"s": "a|b", "d": date(2026, 4, 23), "t": at.replace(tzinfo=UTC), "l": at, "b": True, "n": -7}
    values |= {"m": Decimal("100.50"), "f": 1.0}
    data, lake = pyarrow.table({name: [value] for name, value in values.items()} | {"v": [1]}), Delta(tmp_path)
    lake.write(data, partition_by=sorted(values), configuration={"delta.columnMapping.mode": mapping})
    watched = Watched(delta=lake.location, key=list(values))
    key = "a%7Cb|2026-04-23|2026-04-23T05:00:00+00:00|2026-04-23T05:00:00|true|-7|100.5|1.0"
    assert watched.keys() == [key]
    lake.write(data, mode="overwrite")
    assert watched.keys() == [key]
    assert watched.agrees_with_a_first_look()


def test_a_deletion_vector_changes_its_partition_and_a_bare_remove_is_read_from_its_path(lake, watched):
    lake.append("a b:c", "a b:c", "a b:c")
    watched.look()
    (add,) = actions(lake, 1, "add")
    commit(lake, 2, {"add": add | {"deletionVector": VECTOR}}, {"remove": add})
    commit(lake, 3, {"remove": {"path": add["path"], "dataChange": True}})
    commit(lake, 4, {"add": add | {"stats": None}}, {"cdc": add | {"partitionValues": {"day": "other"}}})
    commit(lake, 5, {"add": add | {"path": "empty", "stats": '{"numRecords": 0}'}})
    found = [(each["key"], each["rows"], each["removed_rows"]) for each in watched.look()]
    assert found == [("a b:c", 2, 3), ("a b:c", 0, None), ("a b:c", None, 0)]


def test_a_deletion_vector_is_found_after_the_log_was_cleaned(tmp_path):
    lake = Delta(tmp_path)
    lake.write(rows("1", "1", "2"), partition_by=["day"], configuration={"delta.enableDeletionVectors": "true"})
    (watched := Watched(**lake.watch)).look()
    add = next(each for each in actions(lake, 0, "add") if each["partitionValues"] == {"day": "1"})
    commit(lake, 1, {"add": add | {"deletionVector": VECTOR}}, {"remove": add})
    follower = Watched(**lake.watch)
    follower.memory = watched.memory
    assert (follower.keys(), follower.agrees_with_a_first_look()) == (["1"], True)
    clean_log(lake)
    assert watched.changes() == [("1", "gap", 1)]


def test_a_key_that_is_too_long_is_named_and_holds_nothing_up(lake, watched):
    add = actions(lake, 0, "add")[0]
    commit(lake, 1, *({"add": add | {"partitionValues": {"day": day}}} for day in ("x" * 251, "z")))
    assert watched.keys() == ["z"]
    assert "It cannot publish the partition 'xxx" in watched.source.complaint


@pytest.mark.parametrize("text", ['{"add": {"pa', ""])
def test_it_waits_at_a_damaged_commit_and_publishes_those_before(lake, watched, text):
    lake.append("4")
    log_file(lake, 2).write_text(text)
    assert watched.keys() == ["4"]
    with pytest.raises(StreamerError, match=r"Version 2 of the table's log is damaged|Cannot read .*002.json"):
        watched.look()
    log_file(lake, 2).unlink()
    lake.append("5")
    assert watched.keys() == ["5"]


def test_a_table_that_is_partitioned_anew_waits_for_its_key(lake, watched):
    lake.write(rows("9"), mode="overwrite", schema_mode="overwrite", partition_by=["value"])
    with pytest.raises(StreamerError, match=r"names 'day', which is not a partition column.*partitioned by value"):
        watched.look()
    watched.restart(key="value")
    assert watched.keys() == [None, "1"]
    assert "not partitioned by its `key`" in watched.source.complaint
    assert watched.agrees_with_a_first_look()


def test_a_poll_does_not_load_the_table(lake, watched, monkeypatch):
    lake.append("4")
    monkeypatch.setattr("streamer.watches.tables.delta.DeltaTable", None)
    watched.restart()
    assert (watched.keys(), watched.keys()) == (["4"], [])


def test_other_threads_run_while_the_store_keeps_it_waiting(watched, monkeypatch):
    """The server is a thread of this process, so it could not answer if the watch held the GIL."""
    asked = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(0.01)
            asked.append(self.path)
            self.send_error(403)

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_PROXY", LOOPBACK)
    with HTTPServer((LOOPBACK, 0), Refusing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        options = {"endpoint": f"http://{LOOPBACK}:{server.server_port}", "allow_http": True, "region": "us-east-1"}
        options |= {"access_key_id": "dummy", "secret_access_key": "dummy", "timeout": "5s", "max_retries": 0}
        watched.restart(delta="s3://lake/sales", options=options)
        with pytest.raises(StreamerError, match="403"):
            watched.look()
    assert asked == [f"/lake/sales/_delta_log/{1:020}.json"]
