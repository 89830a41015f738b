"""What holds for a watch of a table in either format, with no Kafka."""

import json
import shutil
import sys

import pytest

from streamer import times
from streamer.errors import InputError, StreamerError
from streamer.watches.failures import cause_of, secrets_in
from streamer.watches.sources import FIRST_TRIED
from streamer.watches.tables.commits import NULL
from tests.support.terminal import streamer
from tests.support.watched_tables import Delta, Iceberg, Watched

extended = pytest.mark.extended


@pytest.fixture(params=["delta", "iceberg"])
def lake(request, tmp_path):
    return Delta(tmp_path / "sales") if request.param == "delta" else Iceberg(tmp_path)


def drop(lake):
    shutil.rmtree(lake.location) if isinstance(lake, Delta) else lake.catalog.drop_table("shop.sales")


@extended
def test_the_first_look_gives_the_present_partitions_and_each_commit_those_that_it_changed(lake):
    lake.append("1", "2", "2", "gone")
    lake.append("1")
    lake.delete("gone")
    watched = Watched(**lake.watch)
    assert watched.changes() == [("1", "existing", 2), ("2", "existing", 2)]
    assert watched.look() == []
    lake.append("3", "2", "3")
    lake.append("3")
    lake.delete("1")
    watched.restart()
    assert [(each["key"], each["rows"]) for each in watched.look()] == [("2", 1), ("3", 2), ("3", 1), ("1", 0)]
    assert (watched.look(), watched.source.complaint) == ([], None)
    assert watched.agrees_with_a_first_look()


@extended
def test_without_a_key_a_commit_gives_one_event_and_a_new_key_only_marks(lake):
    lake.append("1", "2")
    watched = Watched(**lake.watch | {"key": None})
    assert watched.changes() == [(None, "existing", 2)]
    lake.append("1", "2", "3")
    assert [(each["key"], each["rows"]) for each in watched.look()] == [(None, 3)]
    lake.append("4")
    watched.restart(key="day")
    assert (watched.keys(), watched.marks[:3], watched.source.complaint) == (["4"], ["1", "2", "3"], None)
    assert (watched.keys(), watched.marks) == ([], [])
    assert watched.agrees_with_a_first_look()


@extended
def test_without_catchup_what_was_there_is_marked_even_if_the_first_look_is_cut_short(lake):
    lake.append("1", "2", "3")
    watched = Watched(**lake.watch, catchup=False)
    assert (watched.keys(cut_after=2), watched.marks) == ([], ["1"])
    lake.append("1")
    watched.memory[FIRST_TRIED] = str(int(watched.memory[FIRST_TRIED]) + times.MINUTE)
    assert (watched.keys(), watched.marks) == (["1"], ["2", "3"])


@extended
def test_a_missing_table_is_named_and_without_catchup_it_is_new_when_it_comes(lake):
    watched = Watched(**lake.watch, catchup=False)
    with pytest.raises(StreamerError, match=r"no Delta table at /.*sales|The catalog lake has no table shop.sales"):
        watched.look()
    watched.memory[FIRST_TRIED] = str(times.now())
    lake.append("1")
    assert (watched.keys(), watched.marks) == (["1"], [])


@extended
def test_a_runner_that_dies_anywhere_repeats_nothing_and_misses_nothing(lake):
    lake.append("1", "2")
    watched = Watched(**lake.watch)
    assert watched.keys(cut_after=1) + watched.keys() == ["1", "2"]
    lake.append("1", "2", "3")
    lake.append("1", "3")
    before = watched.memory
    for cut in range(1, 8):
        watched.memory = before
        assert watched.keys(cut_after=cut) + watched.keys() == ["1", "2", "3", "1", "3"]
    assert watched.agrees_with_a_first_look()


@extended
def test_a_table_that_is_dropped_and_made_again_gives_its_old_and_new_keys(lake):
    lake.append("1", "2")
    watched = Watched(**lake.watch)
    watched.look()
    drop(lake)
    with pytest.raises(StreamerError, match=r"no (Delta )?table"):
        watched.look()
    lake.append("2")
    lake.append("3")
    assert watched.changes() == [("1", "recreated", 0), ("2", "recreated", 1), ("3", "recreated", 1)]
    watched.restart()
    assert watched.look() == []
    assert "not the one that it watched before, so it published the 3 keys" in watched.source.complaint
    lake.append("4")
    assert watched.keys() == ["4"]


@extended
def test_a_watch_that_moves_to_the_other_format_begins_anew(tmp_path):
    iceberg, delta = Iceberg(tmp_path), Delta(tmp_path / "sales")
    iceberg.append("1")
    (watched := Watched(**iceberg.watch, catchup=False)).look()
    delta.append("1", "2")
    watched.restart(iceberg=None, catalog=None, **delta.watch)
    assert (watched.keys(), watched.marks) == ([], ["1", "2"])


@extended
def test_odd_values_give_the_same_keys_at_the_first_look_and_later(lake):
    days, keys = (None, "a b/c%3A=é|"), [NULL, "a b/c%3A=é|"]
    lake.append(*days)
    watched = Watched(**lake.watch)
    assert watched.keys() == keys
    lake.append(*days, "")
    assert [(each["key"], each["rows"]) for each in watched.look()] == [(NULL, 2), (keys[1], 1)]
    assert watched.agrees_with_a_first_look()


@extended
def test_a_key_that_is_no_partition_column_is_named_and_nothing_is_lost(lake):
    lake.append("1")
    watched = Watched(**lake.watch)
    watched.look()
    lake.append("2")
    for wrong in (Watched(**lake.watch), watched):
        wrong.restart(key=["day", "value"])
        with pytest.raises(StreamerError, match=r"names 'value', which is not a partition column.*partitioned by day"):
            wrong.look()
    watched.restart(key="day")
    assert watched.keys() == ["2"]


@pytest.mark.parametrize(
    ("watch", "complaint"),
    [
        ({"delta": "a", "iceberg": "a.b"}, "exactly one of"),
        ({"delta": "s3://me:hunter22@lake/a"}, "put credentials in `options`"),
        ({"delta": "https://a.blob.core.windows.net/b?sig=hunter22"}, "put credentials in `options`"),
        ({"delta": "a", "catalog": {}}, "catalog is for a watch of `iceberg`"),
        ({"delta": "a", "settle": "1s"}, "settle is for a watch of `files`"),
        ({"delta": "a", "key": []}, "from 1 to 16 columns"),
        ({"iceberg": "sales"}, "NAMESPACE.TABLE"),
        ({"iceberg": "s3://lake/a.b"}, "NAMESPACE.TABLE"),
        ({"iceberg": "a.b", "options": {}}, "put them in `catalog`"),
        ({"iceberg": "a.b", "catalog": "hunter22"}, "must be a mapping"),
        ({"iceberg": "a.b", "time": "at"}, "time is for a watch of `topic`"),
        ({"topic": "a", "key": ["b", "c"]}, "only a table takes a list"),
        ({"topic": "a", "lateness": "1m"}, "needs `time`"),
    ],
)
def test_a_bad_watch_is_named_with_its_line(tmp_path, watch, complaint):
    (path := tmp_path / "defs.yaml").write_text(f"assets:\n  a:\n    watch: {json.dumps(watch)}")
    printed = streamer("validate", path, code=2).err
    assert f"{path}:3: " in printed
    assert complaint in printed
    assert "hunter22" not in printed


@pytest.mark.parametrize(("kind", "library"), [("delta", "pyarrow"), ("iceberg", "pyiceberg.catalog")])
def test_a_missing_extra_is_named(monkeypatch, kind, library):
    monkeypatch.delitem(sys.modules, f"streamer.watches.tables.{kind}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=f"Install Streamer with its `{kind}` extra"):
        Watched(**{kind: "shop.sales"})


@pytest.mark.parametrize(
    "options",
    [
        {"s3.secret-access-key": "hunter22"},
        {"adls.account-key": "hunter22"},
        {"adls.connection-string": "hunter22"},
        {"azure_storage_sas_key": "hunter22"},
        {"google_service_account_key": "hunter22"},
        {"credential": "me:hunter22"},
        {"header.Authorization": "hunter22"},
        {"auth": {"basic": {"password": "hunter22"}}, "other": {"password": "another"}},
    ],
)
def test_a_librarys_error_loses_its_secrets_and_colours(options):
    error = OSError("Refused\n   \x1b[31m↳\x1b[0m hunter22.")
    assert cause_of(error, secrets_in(options)) == "OSError: Refused ↳ ***"
