"""What is in a run's way, for leases that a real runner would take minutes to bring about."""

import json
from types import SimpleNamespace

import pytest

from streamer import times
from streamer.definitions.building import build_plan
from streamer.engine.admission import applied_trigger
from streamer.engine.catalogue import Catalogue
from streamer.messages import leases
from streamer.query import runners
from streamer.query.queues import obstacle_to, pool_obstacle

TRIGGERS = {"capped": {"max_active_runs": 1}, "pooled": {"pool": "db"}, "mate": {"pool": "db"}, "free": {}}


@pytest.fixture
def view():
    records = {"applied-pool/db": {"name": "db", "project": "p", "slots": 1}}
    for name, settings in TRIGGERS.items():
        document = json.dumps({"when": "a", "partition_by": "identity", **settings})
        records[f"applied-trigger/{name}"] = applied_trigger(build_plan(name, "p", document))
    catalogue = Catalogue()
    catalogue.revise(records, None)
    return SimpleNamespace(catalogue=catalogue, status=lambda name: None)


@pytest.fixture
def with_runners(monkeypatch):
    """Each runner is a name, and what differs from one that works, has two slots and holds the run `held`."""

    def read(**by_name):
        table, now = leases.LeaseTable(), times.now()
        for name, given in by_name.items():
            given = {"state": "working", "slots": 2, "reports": True, "silence": 0, "held": None, "locks": []} | given
            offer = {"group": "g", "triggers": [], "slots": given["slots"], "reports": given["reports"]}
            beat = {"runner": name, "name": name, "started_at": 0, "state": given["state"], "offers": [offer]}
            claim = {"run_id": "held", "trigger": given["held"], "partition_key": "other", "since": now, "pool": None}
            claims = [claim | {"reports": given["reports"], "locks": given["locks"]}] if given["held"] else []
            listed = {"lease": leases.DEFAULT_LEASE, "claims": claims, "done": []}
            for format, record in ((leases.HEARTBEAT, beat), (leases.CLAIMS, listed)):
                value, key = leases.entry(format, record, name, 1)
                table.take(key.encode(), value, now - given["silence"] * times.SECOND)
        monkeypatch.setattr(runners, "LeaseReader", lambda connection: SimpleNamespace(catch_up=lambda: table))
        return runners.Runners(None)

    return read


@pytest.mark.parametrize(
    ("trigger", "up", "kind", "words", "holders"),
    [
        ("capped", {"one": {"held": "capped"}}, "queued", "max_active_runs allows 1 job at once", ["one"]),
        ("pooled", {"one": {"held": "mate"}}, "queued", "the pool db allows 1 job at once", ["one"]),
        ("free", {"one": {"held": "mate"}}, "queued", "the runner on one has room", []),
        ("free", {"one": {"held": "mate", "slots": 1}, "two": {}}, "queued", "the runner on two has room", []),
        ("free", {"one": {"held": "free", "locks": [leases.lock("g", "free", "k")]}}, "queued", "earlier run", ["one"]),
        ("capped", {"one": {"held": "capped", "reports": False}, "two": {}}, "queued", "two has room", []),
        ("pooled", {"one": {"held": "mate", "silence": 60}, "two": {}}, "runner_lost", "under the pool db", ["one"]),
        ("pooled", {"one": {"held": "mate", "silence": 200}, "two": {}}, "queued", "two has room", []),
    ],
)
def test_a_pending_run_is_told_what_a_runner_would_find(view, with_runners, trigger, up, kind, words, holders):
    found = obstacle_to(view, with_runners(**up), trigger, "k", "pending")

    assert (found.kind, [each["runner"] for each in found.holders]) == (kind, holders)
    assert words in found.message


@pytest.mark.parametrize("runner", [{"reports": False}, {"state": "stopping"}, {"state": "stopped"}, {"silence": 60}])
def test_one_that_takes_no_runs_is_no_runner(view, with_runners, runner):
    assert obstacle_to(view, with_runners(one=runner), "free", "k", "pending") is None


def test_a_pool_with_a_free_slot_names_the_busy_runner(view, with_runners):
    pool = {"name": "db", "slots": 2, "holders": [], "queued": {"pooled": 3}}

    found = pool_obstacle(view, with_runners(one={"held": "mate", "slots": 1}), "pooled", pool)

    assert found.message.endswith("0 of 2 slots taken, 3 runs queued; it gets one once a runner has room")
    assert [each["run_id"] for each in found.holders] == ["held"]
