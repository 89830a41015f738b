"""What a watch stores has no schema. If any of it changed, an upgrade would publish every file again."""

from datetime import UTC, datetime

from streamer.query.watch_reports import WatchReport
from streamer.watches.files import _is_remembered, _state
from streamer.watches.memory import _place
from streamer.watches.stores import _listed


def test_an_assets_memory_stays_in_its_place():
    assert _place("orders") == ("1c168adb00d208e4/", 1)


def test_a_file_is_remembered_as_it_was():
    local = {"size": 3, "mtime": 1_777_000_000.5}
    in_a_bucket = {"size": 0, "LastModified": datetime(2026, 4, 23, tzinfo=UTC), "ETag": '"d41d8c"'}
    assert [_state(_listed(each)) for each in (local, in_a_bucket)] == [
        "3 1777000000500000",
        "0 1776902400000000-d41d8c",
    ]


def test_an_object_on_gcs_is_remembered_by_its_generation():
    written, moved = (datetime(2026, month, 23, tzinfo=UTC) for month in (4, 5))
    as_written = {"size": 3, "ctime": written, "mtime": written, "generation": "77"}
    colder = _listed(as_written | {"mtime": moved})
    assert _state(colder) == _state(_listed(as_written)) == "3 1776902400000000-77"
    assert _is_remembered(colder, "3 1779494400000000-77")  # Release 0.2.0 remembered the `mtime`.
    assert not _is_remembered(_listed(as_written | {"generation": "7"}), _state(colder))


def test_a_report_keeps_its_fields():
    assert WatchReport(1, 2, "down", 1).encode() == b'{"at": 1, "due": 2, "trouble": "down", "since": 1}'
