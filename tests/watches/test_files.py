"""What a watch makes of files, with no Kafka."""

import json
import os
import sys
from itertools import permutations

import pytest

from streamer import Asset, Trigger
from streamer.definitions.loading import load_definitions
from streamer.engine.revisions import records_of
from streamer.errors import DefinitionError, InputError, StreamerError
from streamer.watches.files import FORGET_SECONDS, FileSource
from streamer.watches.sources import FIRST_TRIED
from tests.support.terminal import streamer


class Watched:
    def __init__(self, folder, files, **settings):
        self.folder, self.memory, self.now = folder, {}, 0
        watch = {"files": f"{folder}/{files}", "settle": 0} | settings
        self.source = FileSource(load_definitions({"assets": {"a": {"watch": watch}}}).watches["a"], lambda: self.now)

    def write(self, *names, text=""):
        for name in names:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def events(self, after=30):
        self.now += after
        observations = list(self.source.look(self.memory))
        changed = self.memory | {each.name: each.value for each in observations}
        self.marks = [each.mark for each in observations if each.mark is not None]
        self.memory = {name: value for name, value in changed.items() if value}
        return [each.event | {"extra": json.loads(each.event["extra"])} for each in observations if each.event]

    def paths(self, after=30):
        return sorted(each["extra"]["path"].removeprefix(f"{self.folder}/") for each in self.events(after))


FILES = ["a.csv", "b.txt", ".a.csv", "_SUCCESS", "c.csv.part", "[é] x.csv", "d/e.csv", "d/f/g.csv", "_temporary/h.csv"]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*", ["[é] x.csv", "a.csv", "b.txt"]),
        ("?.csv", ["a.csv"]),
        ("[é]*", ["[é] x.csv"]),
        ("_SUCCESS", ["_SUCCESS"]),
        ("*.part", ["c.csv.part"]),
        ("*/*.csv", ["d/e.csv"]),
        ("*/f/g.csv", ["d/f/g.csv"]),
        ("**/?.csv", ["a.csv", "d/e.csv", "d/f/g.csv"]),
        ("d/**", ["d/e.csv", "d/f/g.csv"]),
        ("d", []),
    ],
)
def test_patterns(tmp_path, pattern, found):
    watched = Watched(tmp_path, pattern)
    watched.write(*FILES)
    (tmp_path / "broken.csv").symlink_to("nowhere")
    if "**" in pattern:
        (tmp_path / "d/up").symlink_to(tmp_path)
    assert watched.paths() == found


@pytest.mark.parametrize("pattern", ["in/*/*.csv", "in/**/*.csv", "in/{key}/a.csv"])
def test_links_are_followed_and_what_they_lead_to_is_the_version(tmp_path, pattern):
    watched = Watched(tmp_path, pattern)
    watched.write("store/a.csv", "in/real/other.txt")
    (tmp_path / "in/linked").symlink_to("../store")
    (tmp_path / "in/real/a.csv").symlink_to("../../store/a.csv")
    assert (watched.paths(), watched.paths()) == (["in/linked/a.csv", "in/real/a.csv"], [])
    os.utime(tmp_path / "store/a.csv", (1000, 1000))
    assert (watched.paths(), watched.source.complaint) == (["in/linked/a.csv", "in/real/a.csv"], None)


@pytest.mark.parametrize(
    ("pattern", "target", "why"),
    [
        ("in/*/*", "nowhere", "it leads nowhere"),
        ("in/*/link", "nowhere", "it leads nowhere"),
        ("in/*/*", "link", "too many levels of symbolic links"),
        ("in/*/link", "link", "too many levels of symbolic links"),
        ("in/**", ".", "it leads back up"),
        ("in/**", "../..", "it leads back up"),
    ],
)
def test_a_link_that_is_not_followed_is_reported_and_stops_no_other(tmp_path, pattern, target, why):
    watched = Watched(tmp_path, pattern)
    watched.write("in/good/link", "outside")
    (tmp_path / "in/bad").mkdir()
    (tmp_path / "in/bad/link").symlink_to(target)
    assert watched.paths() == ["in/good/link"]
    assert watched.source.complaint == f"It does not follow 1 link, such as 'bad/link': {why}."
    (tmp_path / "in/bad/link").unlink()
    assert (watched.paths(), watched.source.complaint) == ([], None)


def test_folders_that_all_link_to_each_other_are_listed_in_good_time(tmp_path):
    watched, names = Watched(tmp_path, "**/*.csv"), "abcdefghijkl"
    watched.write(*(f"{name}/{name}.csv" for name in names))
    for name, other in permutations(names, 2):
        (tmp_path / name / other).symlink_to(tmp_path / other)
    paths = watched.paths()
    assert {f"{name}/{name}.csv" for name in names} <= set(paths)
    assert (len(paths) <= 2 * len(names), watched.paths()) == (True, [])


@pytest.mark.parametrize(("store", "extra"), [("abfss", "azure"), ("az", "azure"), ("gs", "gcs"), ("s3a", "s3")])
def test_a_store_without_its_library_names_the_extra(monkeypatch, store, extra):
    for library in ("adlfs", "gcsfs", "s3fs"):
        monkeypatch.setitem(sys.modules, library, None)
    watch = load_definitions({"assets": {"a": {"watch": {"files": f"{store}://lake/in/*"}}}}).watches["a"]
    with pytest.raises(InputError, match=f"with its `{extra}` extra"):
        FileSource(watch)


def test_a_file_gives_one_event_for_each_version_the_oldest_first(tmp_path):
    watched = Watched(tmp_path, "{key}/hr={key}/_SUCCESS")
    watched.write("eu/hr=05%3A00/_SUCCESS", "us%41/hr=06/_SUCCESS", text="abc")
    os.utime(tmp_path / "us%41/hr=06/_SUCCESS", (1000, 1000))
    old, new = watched.events()
    assert (old["partition_key"], new["partition_key"], old["time"]) == ("us%41|06", "eu|05:00", 10**9)
    assert old["extra"] == {"path": f"{tmp_path}/us%41/hr=06/_SUCCESS", "size": 3, "version": "1000000000"}
    assert watched.events() == []

    watched.write("us%41/hr=06/_SUCCESS", text="abc")
    (again,) = watched.events()
    assert again["id"] != old["id"]


def test_a_file_that_is_still_growing_gives_none(tmp_path):
    watched = Watched(tmp_path, "*", settle=None, every="1h")
    for size in range(3):
        watched.write("a", text="x" * size)
        os.utime(tmp_path / "a", (1000, 1000))  # as a copy that keeps the time does
        assert watched.events() == []
    assert (watched.events(after=29), watched.source.pause) == ([], 30)
    assert [each["extra"]["size"] for each in watched.events(after=1)] == [2]
    assert watched.source.pause == 3600


def test_without_catchup_only_later_files_count_even_if_the_folder_comes_with_them(tmp_path):
    present, absent = (Watched(tmp_path, f"{name}/*", catchup=False) for name in ("in", "later"))
    present.write("in/old")
    assert present.paths() == absent.paths() == []
    assert f"{tmp_path}/later/ does not exist" in absent.source.complaint
    present.write("in/new", "later/first")
    assert (present.paths(), absent.paths(), absent.source.complaint) == (["in/new"], ["later/first"], None)


def test_without_catchup_the_keys_of_the_first_look_are_marked_once_each(tmp_path):
    keyed, plain = (Watched(tmp_path, pattern, catchup=False) for pattern in ("{key}/*", "**"))
    keyed.write("a/1", "a/2", "b/1")
    assert (keyed.paths(), sorted(keyed.marks), plain.paths(), plain.marks) == ([], ["a", "b"], [], [""])
    keyed.write("c/1")
    assert (keyed.paths(), keyed.marks) == (["c/1"], [])


def test_without_catchup_files_that_came_after_a_failed_first_look_are_new(tmp_path):
    watched = Watched(tmp_path, "*", catchup=False)
    watched.memory[FIRST_TRIED] = "2000500000"
    for name, written in (("old", 1999), ("new", 2000)):
        watched.write(name)
        os.utime(tmp_path / name, (written, written))
    assert (watched.paths(), watched.paths()) == (["new"], [])


def test_a_file_is_forgotten_only_after_a_long_absence(tmp_path):
    watched = Watched(tmp_path, "in/*")
    watched.write("in/a")
    assert watched.paths() == ["in/a"]
    for absence, again in ((FORGET_SECONDS - 1, []), (FORGET_SECONDS + 1, ["in/a"])):
        (tmp_path / "in/a").rename(tmp_path / "a")
        assert watched.paths() == watched.paths(after=absence) == []
        (tmp_path / "a").rename(tmp_path / "in/a")
        assert watched.paths() == again


def test_a_file_that_cannot_be_an_event_is_reported_and_stops_no_other(tmp_path):
    watched = Watched(tmp_path, "{key}")
    watched.write("x" * 251, "good")
    assert watched.paths() == ["good"]
    assert "cannot publish 1 file, such as 'xxx" in watched.source.complaint


def test_a_folder_that_cannot_be_read_is_an_error_without_its_secrets(tmp_path, monkeypatch):
    watched = Watched(tmp_path, "*/*", options={"secret": "hunter22"})
    watched.write("in/a")
    scan = os.scandir

    def refuse(path):
        if path.endswith("in"):
            raise PermissionError(13, "Denied to hunter22")
        return scan(path)

    monkeypatch.setattr(os, "scandir", refuse)
    with pytest.raises(StreamerError, match=r"Cannot list .*Denied to \*\*\*"):
        watched.events()


@pytest.mark.parametrize(
    ("watch", "complaint"),
    [
        ("in/*", "must look like"),
        ({}, "exactly one of files, topic, delta and iceberg"),
        ({"files": "a", "topic": "b"}, "exactly one of files, topic, delta and iceberg"),
        ({"file": "a"}, "did you mean 'files'"),
        ({"files": "in/"}, "names a folder"),
        ({"files": "in/{date}/a"}, "not {date}"),
        ({"files": "s3://*/a"}, "no wildcard"),
        ({"files": "s3://lake"}, "and then the files"),
        ({"files": "sftp://me:hunter22@host/a"}, "seems to hold a password"),
        ({"files": "a", "every": 0}, "longer than zero"),
        ({"files": "a", "key": "day"}, "write {key}"),
        ({"files": "a", "options": "hunter22"}, "must be a mapping"),
        ({"topic": "a b"}, "not a legal"),
        ({"topic": ".."}, "not a legal"),
        ({"topic": "a", "every": "1s"}, "for a watch of `files`"),
    ],
)
def test_a_bad_watch_is_named_with_its_line(tmp_path, watch, complaint):
    (path := tmp_path / "defs.yaml").write_text(f"assets:\n  a:\n    watch: {json.dumps(watch)}")
    printed = streamer("validate", path, code=2).err
    assert f"{path}:3: " in printed
    assert complaint in printed
    assert "hunter22" not in printed


@pytest.mark.parametrize(
    ("watch", "complaint"), [({"files": "nosuch://a/b"}, "no store called"), ({"topic": "p.events"}, "own topics")]
)
def test_run_refuses_a_watch_that_could_never_work(tmp_path, nowhere, watch, complaint):
    (path := tmp_path / "defs.yaml").write_text(json.dumps({"assets": {"a": {"watch": watch}}}))
    assert complaint in streamer("--bootstrap-servers", nowhere, "--prefix", "p", "run", path, code=2).err


def test_a_watch_is_never_stored_and_apply_needs_none_of_its_secrets(tmp_path):
    watched = load_definitions(Trigger("t", when=Asset("a", watch={"files": "in/*"})))
    assert watched.watches["a"].files == "in/*"
    assert records_of(watched) == records_of(load_definitions(Trigger("t", when=Asset("a"))))

    (path := tmp_path / "defs.yaml").write_text("assets: {a: {watch: {files: a, options: {key: !env NOT_SET}}}}")
    assert load_definitions(path, needs_jobs=False).watches == {}
    with pytest.raises(DefinitionError, match="NOT_SET is not set"):
        load_definitions(path)


@pytest.mark.parametrize("project", ["default", "other"])
def test_an_asset_has_one_watch(project):
    first, second = ({"assets": {"a": {"watch": {"topic": topic}}}} for topic in "xy")
    assert load_definitions(first, first | {"project": project}).watches["a"].topic == "x"
    with pytest.raises(DefinitionError, match=r"another `?watch"):
        load_definitions(first, second | {"project": project})
