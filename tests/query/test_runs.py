import random
import sqlite3
from contextlib import closing
from itertools import product

import pytest

from streamer import times
from streamer.messages.control import new_command, new_status
from streamer.messages.formats import COMMAND, NOTICE, RUN, RUN_STATUS
from streamer.messages.outputs import run_key
from streamer.messages.statuses import RunStatus
from streamer.query.runs import RunFilter, RunIndex
from tests.support.runs import Stage, backdating, run_record
from tests.support.terminal import Terminal

FATES = [
    *[(("started", "succeeded"), "succeeded")] * 40,
    *[(("started", "failed"), "failed")] * 3,
    *[(("started", "succeeded", "failed"), "succeeded")] * 3,
    (("started", "failed", "failed", "succeeded"), "failed"),
    (("cancelled",), "cancelled"),
    (("cancelled", "failed"), "cancelled"),
    (("started",), "started"),
    ((), "pending"),
]


@pytest.fixture
def index(deployment):
    with RunIndex(deployment.connection) as index:
        yield index


def listed(index, field="run_id", **wanted):
    index.refresh()
    return [row[field] for row in index.latest(RunFilter(**wanted))]


def statuses(index):
    return list(zip(listed(index), listed(index, "status"), strict=True))


def test_a_status_moves_forward_and_the_first_final_one_counts(deployment, index):
    stage = Stage(deployment)
    run_id = stage.fire()
    deployment.produce(stage.names.control, COMMAND.encode(new_command("pause", "t")), b"junk")
    notice = {"kind": "timed_out", "trigger": "t", "at": times.now(), "missing": [], "message": "", "run_id": run_id}

    assert statuses(index) == [(run_id, "pending")]
    stage.report(run_id, "started", group="g")
    assert statuses(index) == [(run_id, "started")]
    deployment.produce(stage.names.notices, NOTICE.encode(notice))
    assert statuses(index) == [(run_id, "timed_out")]
    stage.report(run_id, "failed", group="g", message="no disk")
    stage.report(run_id, "succeeded", group="h")
    stage.report(run_id, "started", group="h")
    assert statuses(index) == [(run_id, "failed")]

    [row] = index.latest(RunFilter())
    assert (row["group"], row["message"]) == ("g", "no disk")
    assert row["fired_at"] < row["started_at"] < row["finished_at"]


def test_a_report_counts_though_it_is_read_before_its_run_and_a_run_counts_once(deployment, index):
    stage = Stage(deployment)
    stage.report("overtaken", "succeeded")
    assert statuses(index) == []
    for key in ("first", "second"):
        stage.fire("t", key, run_id="overtaken", partition=0)
    assert statuses(index) == [("overtaken", "succeeded")]
    stage.fire("t", "third", run_id="overtaken")
    assert listed(index, "partition_key") == ["first"]


def test_every_filter_finds_what_looking_at_each_run_does(deployment, index):
    deployment.create_topics()
    names, encode, rng, now = deployment.names, deployment.connection.wire.encode, random.Random(2), times.now()
    runs, ends, reports = [], {}, [new_status("t-0-0", "t", "failed", now - 10 * times.DAY)]  # Its run has expired.
    for number in range(1, 600):
        at, trigger = now - 25 * times.DAY + number * 50 * times.MINUTE, rng.choice(["t", "failed", "U_2"])
        keys = rng.choice([["a"], ["a"], ["b"], ["A%"], ["b", "a"], []])
        fields = {"run_id": f"{trigger}-0-{number}", "fired_at": at, "request_id": rng.choice([None, "r"])}
        runs.append(run_record(trigger, keys[0] if len(keys) == 1 else None, partition_keys=keys or None, **fields))
        at += rng.choice([0, 0, 0, 3 * times.DAY])
        reported, ends[fields["run_id"]] = rng.choice(FATES)
        for step, status in enumerate(reported):
            reports.append(new_status(fields["run_id"], trigger, status, at + step * times.MINUTE, "g", str(step)))
    with backdating(deployment) as write:
        for run in runs:
            write(names.triggers, encode(names.triggers, RUN, run), run_key(run), run["fired_at"])
        for report in sorted(reports, key=lambda report: report["at"]):
            write(names.control, encode(names.control, RUN_STATUS, report), None, report["at"])
    deployment.produce(names.control, b"failed junk", None)

    for triggers, key, status, request, text in product(
        [[], ["t"], ["failed", "U_2"]], [None, "a"], [None, *RunStatus], [None, "r"], ["", "a", "u_", "%", "t-0-7"]
    ):
        expected = [
            run["run_id"]
            for run in reversed(runs)
            if run["trigger"] in (triggers or [run["trigger"]])
            and key in (None, *(run["partition_keys"] or ()))
            and status in (None, ends[run["run_id"]])
            and request in (None, run["request_id"])
            and (
                text in f"{run['trigger']} {run['partition_key'] or ''}".lower()
                or text in (run["run_id"], *(run["partition_keys"] or ()))
            )
        ]
        wanted = RunFilter(triggers=triggers, partition_key=key, status=status, request_id=request, text=text)
        for limit, offset in ((1_000, 0), (5, 3)):
            rows, total = index.page(wanted, limit, offset)
            assert ([row["run_id"] for row in rows], total) == (expected[offset : offset + limit], len(expected))
    assert len(listed(index, status="failed")) >= 30


def test_runs_that_fired_at_one_instant_are_found_newest_first(deployment, index):
    stage, at = Stage(deployment), times.now() - times.HOUR
    for run_id in ["t-0-9", "t-0-10", "t-0-11"]:  # As text, the oldest sorts last.
        stage.fire("t", "a", run_id=run_id, fired_at=at)
        stage.report(run_id, "failed")
    assert [row["run_id"] for row in index.latest(RunFilter(status="failed"), 2)] == ["t-0-11", "t-0-10"]


def test_no_filter_makes_sqlite_read_the_table_of_runs_or_sort_a_long_list(deployment, index, monkeypatch):
    Stage(deployment).fire("t", "k")
    index.refresh()
    select, plans = index.database.select, []

    def explaining(sql, parameters, convert):
        with closing(sqlite3.connect(index.database.path)) as db:
            plans.append([row[-1] for row in db.execute(f"EXPLAIN QUERY PLAN {sql}", parameters)])
        return select(sql, parameters, convert)

    monkeypatch.setattr(index.database, "select", explaining)
    for triggers, key, status, request in product([[], ["t"], ["t", "u"]], [None, "k"], [None, "failed"], [None, "r"]):
        plans.clear()
        index.latest(RunFilter(triggers=triggers, partition_key=key, status=status, request_id=request), 50)
        assert not [step for plan in plans for step in plan if step in ("SCAN runs", "SCAN run_keys")]
        assert key or request or not [step for plan in plans[:-1] for step in plan if "B-TREE" in step]


def test_past_runs_follow_renames_whether_the_index_was_built_before_or_after(deployment, index):
    def apply(**triggers):
        definitions = {name: {"when": "a", "partition_by": "identity", **more} for name, more in triggers.items()}
        Terminal(deployment).apply({"assets": ["a"], "triggers": definitions})

    apply(first={})
    stage = Stage(deployment)
    oldest = stage.fire("first", "k")
    assert listed(index, "trigger") == ["first"]
    apply(second={"formerly": "first"})
    middle = stage.fire("second", "k")
    assert listed(index, "trigger") == ["second", "second"]
    apply(third={"formerly": "second"})
    apply(third={"formerly": "second"}, first={})
    namesake = stage.fire("first", "k")

    for _ in range(2):
        assert listed(index, triggers=["third"]) == listed(index, triggers=["third"], partition_key="k")
        assert listed(index, triggers=["third"]) == [middle, oldest]
        assert listed(index, triggers=["first", "second"], partition_key="k") == [namesake]
        assert index.find([oldest])[oldest].run["trigger"] == "third"
        index.database.path.unlink()
