"""The index's file: who can read it, who shares it, and when it is built again."""

import os
import sqlite3
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from streamer import times
from streamer.kafka.topics import own_topics
from streamer.query.index import database, tables
from streamer.query.runs import RunFilter, RunIndex
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.histories import expire, fire_long_ago, record, wait_until_recorded
from tests.support.runs import Stage, run_record
from tests.support.terminal import with_worker


@pytest.fixture
def stage(deployment, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMER_INDEX_DIR", str(tmp_path / "chosen"))
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return Stage(deployment)


def ids(index):
    index.refresh()
    return [row["run_id"] for row in index.latest(RunFilter())]


def ask(stage):
    """The runs, as a new process would list them, and where it keeps the index."""
    with RunIndex(stage.deployment.connection) as index:
        found = ids(index)
        assert index.find(found).keys() == set(found)
        return found, index.database.path


def execute(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(sql).fetchall()


def test_only_its_user_can_read_it_whatever_the_umask(stage, tmp_path, monkeypatch):
    monkeypatch.delenv("STREAMER_INDEX_DIR")
    monkeypatch.setenv("STREAMER_CACHE_DIR", str(tmp_path / "cache"))
    stage.fire()
    umask = os.umask(0)
    try:
        (folder := tmp_path / "cache/index").mkdir(parents=True)
        with RunIndex(stage.deployment.connection) as index:
            index.refresh()
            modes = {each.suffix: stat.S_IMODE(each.stat().st_mode) for each in (folder, *folder.iterdir())}
    finally:
        os.umask(umask)
    assert modes == {"": 0o700, ".sqlite": 0o600, ".sqlite-wal": 0o600, ".sqlite-shm": 0o600}


def test_a_second_process_reads_only_what_is_new(stage, monkeypatch):
    first = stage.fire()
    assert ask(stage)[0] == [first]
    second, added, add_batch = stage.fire(), [], tables.add_batch
    monkeypatch.setattr(tables, "add_batch", lambda db, batch: (added.extend(batch.runs), add_batch(db, batch)))
    assert ask(stage)[0] == [second, first]
    assert [run["run_id"] for _, run in added] == [second]


def test_processes_and_threads_build_it_together(stage):
    fired = stage.fire_all([run_record("t", f"k{number}") for number in range(6_000)])
    stage.report(fired[0], "failed", attempt=1)
    processes = [stage.deployment.spawn("runs", "list", "--limit", 20_000, "--json") for _ in range(2)]
    with RunIndex(stage.deployment.connection) as shared, ThreadPoolExecutor(4) as threads:
        answers = [threads.submit(ids, shared) for _ in range(2)]
        assert [found for found, _ in threads.map(ask, [stage] * 2)] == [fired[::-1]] * 2
        assert [each.result() for each in answers] == [fired[::-1]] * 2
        assert len(shared.find(fired[:1])[fired[0]].reports) == 1
    for process in processes:
        assert process.wait(PATIENCE_SECONDS) == 0
        assert process.log.read_text().count('"run_id"') == len(fired)
    assert list(shared.database.path.parent.glob("*.sqlite")) == [shared.database.path]


def test_a_long_build_shows_its_progress(stage, monkeypatch, caplog):
    stage.fire()
    monkeypatch.setattr(database, "_QUIET_SECONDS", 0)
    ask(stage)
    assert "Indexing the history of runs" in caplog.text


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:20_000]),
    "no database": lambda path: path.write_bytes(b"junk" * 5_000),
    "overwritten in part": lambda path: path.write_bytes(path.read_bytes()[:8_192].ljust(path.stat().st_size, b"?")),
    "a table is gone": lambda path: execute(path, "DROP TABLE reports"),
    "a body is wrong": lambda path: execute(path, "UPDATE bodies SET value = x'ff00'"),
    "the position is gone": lambda path: execute(path, "DELETE FROM progress"),
    "the position is wrong": lambda path: execute(path, "UPDATE progress SET position = 'junk'"),
    "the renames are wrong": lambda path: execute(path, "UPDATE progress SET renames = 'junk'"),
    "another version": lambda path: execute(path, "PRAGMA user_version = 999"),
}


def test_it_is_built_again_after_any_damage(stage):
    fired = [stage.fire()]
    _, path = ask(stage)
    for name, damage in DAMAGE.items():
        damage(path)
        fired.insert(0, stage.fire())
        assert ask(stage) == (fired, path), name
        assert execute(path, "PRAGMA integrity_check") == [("ok",)]
        assert execute(path, "PRAGMA user_version") == [(tables.VERSION,)]


def test_a_process_that_has_it_open_moves_to_the_file_that_replaces_it(stage):
    first = stage.fire()
    with RunIndex(stage.deployment.connection) as index:
        assert ids(index) == [first]
        index.database.path.unlink()
        second = stage.fire()
        assert ask(stage)[0] == [second, first]
        third = stage.fire()
        assert ids(index) == [third, second, first]
        assert execute(index.database.path, "SELECT count(*) FROM runs") == [(3,)]


def test_it_forgets_a_deployment_that_was_deleted_and_made_again(stage):
    deployment, admin = stage.deployment, stage.deployment.connection.admin()
    stage.fire(partition=0)
    with RunIndex(deployment.connection) as index:
        assert len(ids(index)) == 1
        topics = own_topics(deployment.names) & set(admin.list_topics().topics)
        for deleted in admin.delete_topics(list(topics)).values():
            deleted.result()
        wait_for(lambda: topics.isdisjoint(admin.list_topics().topics), "the topics to go")
        again = Stage(deployment)
        fired = [again.fire(partition=0) for _ in range(3)]  # Its offsets pass the stored ones.
        assert ids(index) == fired[::-1]
    assert ask(stage)[0] == fired[::-1]


def test_it_drops_what_retention_has_removed_from_the_history(stage):
    deployment, names = stage.deployment, stage.names
    old = fire_long_ago(stage, 20, key="k")
    stage.report(old, "failed")
    record(deployment)
    expire(deployment, names.triggers, names.control)
    found, path = ask(stage)
    assert found == [old]

    expire(deployment, names.history)
    new = stage.fire("t", "k", fired_at=times.now() - times.SECOND)  # A run is written after it fires.
    record(deployment)
    assert ask(stage) == ([new], path)
    counts = [execute(path, f"SELECT count(*) FROM {each}") for each in ("bodies", "run_keys", "inputs", "reports")]
    assert counts == [[(1,)], [(1,)], [(1,)], [(0,)]]
    path.unlink()
    assert ask(stage)[0] == [new]


def test_questions_about_the_present_build_no_index_and_the_history_answers_the_rest(kafka, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMER_INDEX_DIR", str(folder := tmp_path / "chosen"))
    definitions = {"assets": ["a"], "triggers": {"t": {"when": "a", "partition_by": "identity"}}}
    with with_worker(kafka, tmp_path, definitions) as terminal:
        deployment, names = terminal.deployment, terminal.deployment.names
        deployment.publish("a", partition_key="live")
        terminal("triggers", "backfill", "t", "--partition", "past")
        failed, pending = deployment.runs_of("t")
        deployment.report(failed, "failed")
        deployment.settle()
        assert "failed" in terminal("explain", "t").out
        assert failed.run_id in terminal("runs", "rerun", "--failed", "--dry-run").out
        assert not folder.exists()

        wait_until_recorded(deployment)
        expire(deployment, names.triggers, names.control)
        [retraction] = terminal.json("assets", "retract", "a", "--partition", "live", "--dry-run")[-1:]
        assert failed.run_id in str(retraction)
        assert [each["rerun_of"] for each in terminal.json("runs", "rerun", "--failed")] == [failed.run_id]
        terminal("runs", "cancel", pending.run_id)
        assert [(each["state"], each["cancelled"]) for each in terminal.json("triggers", "backfills")] == [
            ("cancelled", 1)
        ]


def test_without_a_folder_to_write_to_it_goes_to_the_temporary_one_and_then_to_memory(stage, tmp_path, caplog):
    fired = [stage.fire()]
    (tmp_path / "chosen").touch()  # Unlike a folder's permissions, this stops root too.
    found, path = ask(stage)
    assert (found, path.parents[1], stat.S_IMODE(path.parent.stat().st_mode)) == (fired, tmp_path / "tmp", 0o700)
    assert f"Cannot keep the index of runs in {tmp_path}/chosen" in caplog.text

    # A link in a shared folder may be somebody else's.
    path.parent.rename(tmp_path / "elsewhere")
    path.parent.symlink_to(tmp_path / "elsewhere")
    assert ask(stage) == (fired, None)
    assert "Using memory" in caplog.text


def test_a_process_that_is_stuck_while_writing_stops_no_other(stage, monkeypatch, caplog):
    first = stage.fire()
    _, path = ask(stage)
    monkeypatch.setattr(database, "_LOCK_SECONDS", 0.1)
    with closing(sqlite3.connect(path, isolation_level=None)) as stuck:
        stuck.execute("BEGIN IMMEDIATE")
        assert ask(stage) == ([first], path)
        second = stage.fire()
        assert ask(stage)[0] == [second, first]
    assert "database is locked" in caplog.text


def test_a_query_that_fails_for_another_cause_than_damage_leaves_the_file(stage):
    fired, locked = [stage.fire()], sqlite3.OperationalError("database is locked")
    locked.sqlite_errorcode = sqlite3.SQLITE_BUSY
    errors = [locked, MemoryError()]

    def convert(row):
        if errors:
            raise errors.pop()
        return row[0]

    with RunIndex(stage.deployment.connection) as index:
        path = index.database.path
        with pytest.raises(MemoryError):
            index.database.select("SELECT run_id FROM runs", [], convert)
        assert index.database.select("SELECT run_id FROM runs", [], convert) == fired
        assert index.database.path != path
    assert execute(path, "SELECT count(*) FROM runs") == [(1,)]


def test_a_file_that_nobody_uses_is_deleted_when_another_is_made(stage):
    _, path = ask(stage)
    unused, used = (path.rename(path.with_name("unused.sqlite")), path.with_name("used.sqlite"))
    used.touch()
    os.utime(unused, (0, 0))
    ask(stage)
    assert sorted(path.parent.iterdir()) == sorted([path, used])
