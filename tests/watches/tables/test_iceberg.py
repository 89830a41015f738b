"""A watch of Iceberg tables that PyIceberg wrote, with no Kafka."""

import json
import threading
from datetime import UTC, date, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from streamer import times
from streamer.definitions.mappers.iso_keys import read_iso
from streamer.errors import StreamerError
from streamer.local.ports import LOOPBACK
from tests.support.watched_tables import Iceberg, Watched, described_file, rows

pytestmark = [pytest.mark.extended, pytest.mark.filterwarnings("ignore:Delete operation did not match")]
VALID_THROUGH = "kafka.connect.valid-through-ts"
AT = datetime(2026, 4, 23, 5, 30, tzinfo=UTC)


@pytest.fixture
def empty(tmp_path):
    return Iceberg(tmp_path)


@pytest.fixture
def lake(empty):
    empty.append("1", "2", "3")
    return empty


@pytest.fixture
def watched(lake):
    (watched := Watched(**lake.watch)).look()
    return watched


def timed(*moments):
    import pyarrow

    return pyarrow.table({"at": moments, "local": [each.replace(tzinfo=None) for each in moments]})


def rewrite(lake, monkeypatch, operation, removed, added):
    """PyIceberg writes the manifests of a compaction or of a delete file, but has no call that names one so."""
    from pyiceberg.manifest import ManifestEntry, ManifestEntryStatus
    from pyiceberg.table.snapshots import Operation, Summary

    def removal(file):
        numbers = {"snapshot_id": update.snapshot_id, "sequence_number": 1, "file_sequence_number": 1}
        return ManifestEntry.from_args(status=ManifestEntryStatus.DELETED, data_file=file, **numbers)

    with lake.table.transaction() as transaction, transaction.update_snapshot().overwrite() as update:
        monkeypatch.setattr(update, "_summary", lambda *_: Summary(Operation(operation)))
        monkeypatch.setattr(update, "_deleted_entries", lambda: list(map(removal, removed)))
        for file in removed:
            update.delete_data_file(file)
        for file in added:
            update.append_data_file(file)


def data_files(lake, day):
    return [task.file for task in lake.table.scan(f"day = '{day}'").plan_files()]


def expire_all_but_the_newest(lake):
    old = [each.snapshot_id for each in lake.table.snapshots()[:-1]]
    lake.table.maintenance.expire_snapshots().by_ids(old).commit()


@pytest.mark.parametrize("properties", [{"format-version": "1"}, {"commit.manifest-merge.enabled": "true"}])
def test_every_kind_of_write_names_its_partitions(empty, properties):
    lake = empty
    lake.create(**properties, **{"commit.manifest.min-count-to-merge": "2"})
    watched = Watched(**lake.watch)
    assert watched.look() == []
    lake.append("1", "2", "2", "3")
    snapshot = lake.table.current_snapshot().snapshot_id
    assert watched.look()[1] == {"key": "2", "snapshot": snapshot, "operation": "append", "rows": 2, "removed_rows": 0}
    lake.table.append(rows("1", value=2))
    lake.table.overwrite(rows("2"), "day = '2'")
    lake.table.delete("value = 1000")
    lake.table.delete("value = 2")
    found = [(each["key"], each["operation"], each["rows"], each["removed_rows"]) for each in watched.look()]
    assert [each[::2] for each in found] == [("1", 1), ("2", 0), ("2", 1), ("1", 0)]
    assert [each[3] for each in found] == [0, 2, 0, 1]
    assert (watched.source.complaint, watched.agrees_with_a_first_look()) == (None, True)


def test_upkeep_gives_no_event(lake, watched, monkeypatch):
    rewrite(lake, monkeypatch, "replace", data_files(lake, "1"), [described_file(lake.table, "1")])
    expire_all_but_the_newest(lake)
    with lake.table.transaction() as transaction:
        transaction.set_properties(owner="sales")
    lake.table.update_schema().rename_column("value", "amount").commit()
    lake.table.update_spec().add_identity("amount").commit()
    assert (watched.look(), watched.source.complaint) == ([], None)
    assert watched.agrees_with_a_first_look()


def test_a_delete_file_changes_its_partition_when_it_comes_and_not_when_it_goes(lake, watched, monkeypatch):
    deletes = [described_file(lake.table, day, content=content) for day, content in (("1", 1), ("2", 2))]
    rewrite(lake, monkeypatch, "delete", [], deletes)
    assert [(each["key"], each["rows"], each["removed_rows"]) for each in watched.look()] == [
        ("1", 0, 5),
        ("2", 0, None),
    ]
    larger = described_file(lake.table, "1", content=1, count=7)
    rewrite(lake, monkeypatch, "delete", deletes[:1], [larger])
    assert [(each["key"], each["removed_rows"]) for each in watched.look()] == [("1", 2)]
    rewrite(lake, monkeypatch, "overwrite", [larger, deletes[1]], [described_file(lake.table, "3")])
    assert watched.keys() == ["3"]


def test_a_branch_and_a_staged_snapshot_count_once_they_are_on_main(lake, watched):
    lake.table.manage_snapshots().create_branch(lake.table.current_snapshot().snapshot_id, "audit").commit()
    lake.append("4", branch="audit")
    lake.append("staged", branch=None)
    assert watched.look() == []
    lake.table.manage_snapshots().set_current_snapshot(ref_name="audit").commit()
    assert (watched.changes(), watched.source.complaint) == ([("4", "append", 1)], None)


def test_a_rollback_gives_the_keys_that_it_undid_and_then_what_followed(lake, watched):
    good = lake.table.current_snapshot().snapshot_id
    lake.append("1", "4")
    watched.look()
    lake.table.manage_snapshots().rollback_to_snapshot(good).commit()
    lake.append("2")
    assert watched.changes() == [("1", "rollback", 1), ("4", "rollback", 0), ("2", "append", 1)]
    assert "rolled back from snapshot" in watched.source.complaint
    assert (watched.look(), watched.agrees_with_a_first_look()) == ([], True)


def test_expired_snapshots_give_only_the_keys_that_changed_wherever_a_runner_dies(lake, watched):
    lake.append("1")
    lake.delete("2")
    lake.append("4", "5")
    expire_all_but_the_newest(lake)
    before = watched.memory
    assert watched.changes() == [("1", "gap", 2), ("2", "gap", 0), ("4", "append", 1), ("5", "append", 1)]
    assert "Snapshots expired before it could read them" in watched.source.complaint
    for cut in range(1, 7):
        watched.memory = before
        assert watched.keys(cut_after=cut) + watched.keys() == ["1", "2", "4", "5"]


def test_a_table_that_is_replaced_gives_each_key_once(lake, watched):
    from pyiceberg.table.update import RemoveSnapshotRefUpdate

    lake.catalog.commit_table(lake.table, (), (RemoveSnapshotRefUpdate(ref_name="main"),))
    lake.append("3", "4")
    assert watched.changes() == [
        ("1", "recreated", 0),
        ("2", "recreated", 0),
        ("3", "recreated", 1),
        ("4", "recreated", 1),
    ]


@pytest.mark.parametrize(
    ("column", "transform", "value", "key"),
    [
        ("at", "hour", int(AT.timestamp()) // 3600, "2026-04-23T05Z"),
        ("local", "hour", int(AT.timestamp()) // 3600, "2026-04-23T05"),
        ("at", "day", (AT.date() - date(1970, 1, 1)).days, "2026-04-23"),
        ("at", "month", -1, "1969-12"),
        ("at", "year", 56, "2026"),
        ("at", "identity", times.to_instant(AT), "2026-04-23T05:30:00+00:00"),
    ],
)
def test_times_give_keys_that_the_mappers_read(empty, column, transform, value, key):
    empty.create(timed(AT).schema, (column, transform, "part"))
    empty.describe((value,))
    assert [Watched(**empty.watch | {"key": name}).keys() for name in (column, "part")] == [[key], [key]]
    assert read_iso(key)


def test_a_changed_spec_keeps_a_fields_keys_and_is_named_where_keys_change(empty):
    hour = int(AT.timestamp()) // 3600
    empty.create(timed(AT).schema, ("at", "day", "at_day"))
    empty.describe((hour // 24,))
    by_field, by_column = (Watched(**empty.watch | {"key": key}) for key in ("at_day", "at"))
    assert by_field.keys() == by_column.keys() == ["2026-04-23"]
    empty.table.update_spec().remove_field("at_day").add_field("at", "hour").commit()
    empty.describe((hour + 24,))
    assert (by_field.keys(), by_field.source.complaint) == (["2026-04-24"], None)
    assert by_column.keys() == ["2026-04-24T05Z"]
    assert "its keys went by day, and now go by hour" in by_column.source.complaint
    empty.table.update_spec().remove_field("at_hour").commit()
    with pytest.raises(StreamerError, match=r"names 'at', which is not a partition column of the table\. It has none"):
        by_column.look()


def test_files_from_before_a_partition_field_have_no_key_and_are_named(lake):
    lake.table.update_spec().add_identity("value").commit()
    lake.append("4")
    watched = Watched(**lake.watch | {"key": ["value", "day"]})
    assert watched.keys() == [None, "1|4"]
    assert "not partitioned by its `key`" in watched.source.complaint


def test_kafka_connects_time_follows_the_events_and_stays_when_it_is_left_out(empty):
    empty.append("1", snapshot_properties={VALID_THROUGH: "2026-04-23T05:30Z"})
    empty.append("2")
    watched = Watched(**empty.watch)
    assert (watched.keys(), watched.complete) == (["1", "2"], [times.to_instant(AT)])
    empty.append("3")
    assert (watched.keys(), watched.complete, watched.source.complaint) == (["3"], [], None)
    empty.append("4", snapshot_properties={VALID_THROUGH: "2026-04-23T06:30:00.000000001Z"})
    empty.append("late")
    observations = list(watched.source.look(watched.memory))
    assert [each.complete_through for each in observations if each.event or each.complete_through] == [
        None,
        None,
        times.to_instant(AT) + times.HOUR,
    ]


def test_without_catchup_completeness_follows_the_marks_in_a_look_of_its_own(empty):
    empty.append("1", snapshot_properties={VALID_THROUGH: "2026-04-23T05:30Z"})
    watched = Watched(**empty.watch, catchup=False)
    assert (watched.keys(), watched.marks, watched.complete, watched.source.pause) == ([], ["1"], [], 0)
    assert (watched.keys(), watched.marks, watched.complete) == ([], [], [times.to_instant(AT)])


def test_a_named_property_may_be_a_number_and_is_named_if_it_is_missing_or_wrong(lake):
    watched = Watched(**lake.watch, complete_through="watermark")
    watched.look()
    assert "No snapshot has the property watermark" in watched.source.complaint
    lake.append(snapshot_properties={"watermark": str(times.to_instant(AT) // 1000)})
    assert (watched.keys(), watched.complete, watched.source.complaint) == ([], [times.to_instant(AT)], None)
    for text, complaint in (("soon", "must be an ISO 8601 time"), ("2999-01-01", "long after the snapshot")):
        lake.append("4", snapshot_properties={"watermark": text})
        assert (watched.keys(), watched.complete) == (["4"], [])
        assert complaint in watched.source.complaint


def test_a_time_that_is_a_little_ahead_is_sent_as_it_comes(lake, watched, monkeypatch):
    now = times.now()
    lake.append("4", snapshot_properties={VALID_THROUGH: times.iso(now + times.MINUTE)})
    for at, sent in ((now, [now]), (now + times.HOUR, [now + times.MINUTE]), (now + times.DAY, [])):
        monkeypatch.setattr(times, "now", lambda at=at: at)
        watched.look()
        assert watched.complete == sent


def test_a_catalog_that_cannot_be_used_is_named_without_its_secrets(tmp_path):
    missing = Watched(iceberg="shop.sales", catalog={"uri": f"sqlite:///{tmp_path}/none.db"})
    with pytest.raises(StreamerError, match=r"none\.db does not exist"):
        missing.look()
    with pytest.raises(StreamerError, match=r"Cannot read shop\.sales: ValueError") as refusal:
        Watched(iceberg="shop.sales", catalog={"uri": "nosuch://me:hunter22@catalog/", "token": "hunter23"}).look()
    assert "hunter2" not in str(refusal.value)


def test_a_rest_catalog_that_refuses_or_falls_silent_is_named_and_outlasted(lake, monkeypatch):
    answering = threading.Event()

    class Catalog(BaseHTTPRequestHandler):
        def do_GET(self):
            answering.wait(30)
            status, body = 200, {"defaults": {}, "overrides": {}}
            if (given := self.headers["Authorization"]) != "Bearer right-token":
                status, body = 401, {"error": {"message": given.split()[1], "type": "NotAuthorized", "code": 401}}
            elif "/namespaces/shop/tables/sales" in self.path:
                body = {"metadata-location": "unused", "metadata": json.loads(lake.table.metadata.model_dump_json())}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    monkeypatch.setenv("NO_PROXY", LOOPBACK)
    with ThreadingHTTPServer((LOOPBACK, 0), Catalog) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        uri = f"http://{LOOPBACK}:{server.server_port}"
        watched = Watched(**lake.watch | {"catalog": {"uri": uri, "token": "right-token"}})
        with monkeypatch.context() as hurried, pytest.raises(StreamerError, match="has not answered"):
            hurried.setattr("streamer.watches.tables.iceberg.CATALOG_SECONDS", 0.05)
            watched.look()
        answering.set()
        assert watched.keys() == ["1", "2", "3"]
        watched.restart(catalog={"uri": uri, "token": "mistyped-token"})
        with pytest.raises(StreamerError, match=r"NotAuthorized: \*\*\*"):
            watched.look()
        server.shutdown()
