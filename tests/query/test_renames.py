"""`formerly` on a trigger, as `apply`, the runners and the lists show it."""

import threading
from contextlib import ExitStack, contextmanager

import pytest

from streamer import Runner
from streamer.query.view import View
from tests.support.deployment import wait_for
from tests.support.terminal import with_worker
from tests.web.server import Server

KEYED = {"partition_by": "identity"}


@pytest.fixture(scope="module")
def terminal(kafka, tmp_path_factory):
    with with_worker(kafka, tmp_path_factory.mktemp("renaming"), {"assets": ["x"]}) as terminal:
        yield terminal


@pytest.fixture
def place(terminal):
    return terminal.deployment


def project(name, **triggers):
    return {"project": name, "assets": [f"{name}_a", f"{name}_b"], "triggers": triggers}


@contextmanager
def running(place, trigger, handler, **options):
    runner = Runner(place.connection.bootstrap_servers, prefix=place.prefix, **options)
    runner.on(trigger)(handler)
    thread = threading.Thread(target=runner.run)
    thread.start()
    try:
        yield
    finally:
        runner.stop()
        thread.join()


def statuses(terminal, trigger):
    return {row["partition_key"]: row["status"] for row in terminal.json("runs", "list", trigger)}


def test_apply_shows_a_rename_and_a_move_as_one_change_each(terminal, place):
    both = {"when": "shop_a & shop_b", **KEYED}
    terminal.apply(project("shop", sell=both, count=both))
    place.publish("shop_a", partition_key="k")
    place.settle()
    renamed = project("shop", sold=both | {"formerly": "sell"}, count=both)

    (row,) = terminal.json("apply", terminal.file(renamed), "--dry-run", "--prune")
    assert row == {
        **{"action": "rename", "kind": "trigger", "name": "sold", "formerly": "sell", "project": "shop"},
        **{"fields": {}, "dropped_events": 0},
    }
    lossy = project("shop", sold={"when": "shop_b", "formerly": "sell", **KEYED}, count=both)
    assert "would drop 1 waiting event\n" in terminal.apply(lossy, "--dry-run").out
    assert terminal.apply(renamed) == ("~ trigger sell renamed to sold\nApplied 1 change.\n", "")
    assert terminal.apply(renamed, "--prune").out == "Nothing to change.\n"

    theirs = {"project": "books", "assets": renamed["assets"], "triggers": {"sold": both}}
    assert "belongs to the project shop" in terminal.apply(theirs, code=2).err
    files = terminal.file(project("shop", count=both), "shop.yaml"), terminal.file(theirs, "books.yaml")
    moved = terminal("apply", *files, "--prune")
    assert "~ trigger sold\n" in moved.out and "project: shop -> books" in moved.out and "- trigger" not in moved.out
    place.publish("shop_b", partition_key="k")
    assert [run.event_count for run in place.runs_of("sold")] == [2]


def test_past_runs_go_with_the_trigger_and_not_with_its_old_name(terminal, place):
    settings = {"when": "mill_a", "partition_by": {"kind": "allowed", "allowed_keys": list("abcdef")}}
    terminal.apply(project("mill", grind=settings))
    for key in "abcdz":
        place.publish("mill_a", partition_key=key)
        if key == "b":  # The old name's group gets past these, and leaves a bookmark.
            place.settle()
            command = ("sh", "-c", 'echo "ground $STREAMER_PARTITION_KEY"; test "$STREAMER_PARTITION_KEY" = a')
            place.cli("subscribe", "grind", "--count", 2, "--", *command, code=1)
    _, failed, _, unwanted = place.runs_of("grind")
    crush, server = settings | {"formerly": "grind"}, Server(place).wait_until("live")

    with View(place.connection, partitions_of=["grind"]) as view:
        terminal.apply(project("mill", crush=crush))
        terminal.apply(project("mill", crush=crush, grind={"when": "mill_b", **KEYED}))
        place.publish("mill_b", partition_key="new")
        place.settle()
        view.refresh()
        assert list(view.stored["grind"].readiness) == ["new"]
        assert (view.status("crush")["runs"], view.status("grind")["runs"]) == (4, 1)

    assert statuses(terminal, "crush") == {"a": "succeeded", "b": "failed", "c": "pending", "d": "pending"}
    assert [row["run_id"] for row in terminal.json("runs", "list", "crush", "--status", "failed")] == [failed.run_id]
    assert "ground b" in terminal("runs", "logs", failed.run_id).out
    assert [(row["trigger"], row["partition_key"]) for row in terminal.json("notices", "crush")] == [("crush", "z")]
    assert terminal.json("notices", "grind") == []
    wait_for(lambda: server.column("/runs", "partition_key", trigger="grind") == ["new"])
    assert sorted(server.column("/runs", "partition_key", trigger="crush")) == list("abcd")
    assert server.api(f"/runs/{failed.run_id}")["trigger"] == "crush"
    assert server.column("/notices", "partition_key", trigger="crush") == ["z"]
    server.process.terminate()
    terminal("runs", "cancel", unwanted.run_id)
    assert [each["rerun_of"] for each in terminal.json("runs", "rerun", "--failed", "crush")] == [failed.run_id]

    done = []
    with ExitStack() as runners:
        for name in ("grind", "crush"):
            runners.enter_context(running(place, name, lambda run: done.append((run.trigger, run.partition_key))))
        wait_for(lambda: len(done) >= 3)
        place.publish("mill_a", partition_key="e")
        wait_for(lambda: ("crush", "e") in done)
    assert sorted(done) == [("crush", "b"), ("crush", "c"), ("crush", "e"), ("grind", "new")]
    place.settle()
    (explained,) = terminal.json("explain", "crush")
    assert (explained["pending"], explained["failing"]) == (0, 0)
    assert statuses(terminal, "grind") == {"new": "succeeded"}


def test_runners_that_are_up_during_a_rename_do_each_run_once(terminal, place):
    settings, done, may_end = {"when": "farm_a", **KEYED}, [], threading.Event()
    terminal.apply(project("farm", sow=settings))

    def old_job(run):
        done.append(("old", run.partition_key))
        if run.partition_key == "slow":
            may_end.wait()

    with ExitStack() as runners:
        runners.enter_context(running(place, "plant", lambda run: done.append(("new", run.partition_key))))
        runners.enter_context(running(place, "sow", old_job))
        runners.callback(may_end.set)
        for key in ("finished", "slow"):
            place.publish("farm_a", partition_key=key)
            wait_for(lambda key=key: ("old", key) in done)
        place.publish("farm_a", partition_key="pending")
        place.settle()

        terminal.apply(project("farm", plant=settings | {"formerly": "sow"}))
        wait_for(lambda: ("new", "pending") in done)
        may_end.set()
        place.publish("farm_a", partition_key="slow")  # It goes after the one that the old runner had.
        wait_for(lambda: ("new", "slow") in done)

    assert done == [("old", "finished"), ("old", "slow"), ("new", "pending"), ("new", "slow")]
    assert [row["status"] for row in terminal.json("runs", "list", "plant")] == ["succeeded"] * 4
