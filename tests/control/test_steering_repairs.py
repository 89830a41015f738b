"""Reruns, backfills by partition and retractions. Each test has triggers and assets of its own."""

import pytest

from streamer import Steering
from tests.support.terminal import with_worker

DAILY = {"partition_by": "start_of_day"}
NEVER_AGAIN = {"start_date": "2001-01-01", "end_date": "2001-01-01"}
DEFINITIONS = {
    "assets": {**dict.fromkeys([*"abcdefgh", "filled", "unread"]), "files": {"match": "s3://lake/*"}},
    "triggers": {
        "loading": {"when": "files", **DAILY},
        "flaky": {"when": "a", **DAILY, "params": {"size": 3}},
        "whole": {"when": "b"},
        "slow": {"when": "c", **DAILY, "max_active_runs": 1, "run_timeout": "1s"},
        "batched": {"manual": True, **DAILY, "max_partitions": 3},
        "filling": {"when": "d", **DAILY, "outlets": ["filled"]},
        "monthly": {"when": "filled", "partition_by": "start_of_month"},
        "free": {"when": "e", **DAILY},
        "one_by_one": {"when": "e", **DAILY, "max_active_runs": 1},
        "joined": {"when": "f & g", **DAILY},
        "once": {"when": "h", **DAILY},
        "yesterday": {
            "schedule": {"kind": "cron_partition", "cron": "0 0 * * *", "run_offset": -1, "key_format": "%Y-%m-%d"}
            | NEVER_AGAIN
        },
    },
}
APRIL = [f"2026-04-0{day}" for day in range(1, 6)]


@pytest.fixture(scope="module")
def terminal(kafka, tmp_path_factory):
    with with_worker(kafka, tmp_path_factory.mktemp("repairs"), DEFINITIONS) as terminal:
        yield terminal


@pytest.fixture
def place(terminal):
    return terminal.deployment


def span(first, last):
    return "--from-partition", first, "--to-partition", last


def test_failures_are_rerun_with_their_events_and_only_while_they_are_the_latest(terminal, place):
    for day in APRIL[:3]:
        place.publish("a", partition_key=day, extra='{"rows": 7}')
    first = place.runs_of("flaky")
    for run in first:
        place.report(run, "failed", "no space left")
    place.publish("a", partition_key=APRIL[2])
    assert len(place.runs_of("flaky")) == 4

    planned = terminal("runs", "rerun", "--failed", "flaky", "--dry-run").out.splitlines()
    assert planned == [f"Would rerun flaky [{r.partition_key}], {r.run_id} (failed: no space left)." for r in first[:2]]
    assert terminal("runs", "rerun", "--failed", "flaky", "--since", "2999-01-01").out.startswith("No failure is left")
    answers = terminal.json("runs", "rerun", "--failed", "flaky", "--since", "1h", "--reason", "disk grown")

    again = place.runs_of("flaky")[4:]
    assert [(each["status"], each["run_id"]) for each in answers] == [("done", run.run_id) for run in again]
    assert [(run.reason, run.rerun_of, run.events, run.params, run.request_reason) for run in again] == [
        ("rerun", run.run_id, run.events, {"size": 3}, "disk grown") for run in first[:2]
    ]
    assert "@" in again[0].requested_by
    assert terminal.json("runs", "rerun", "--failed", "flaky") == []


def test_any_run_is_rerun_by_its_id_and_an_unknown_id_sends_nothing(terminal, place):
    place.publish("b")
    (run,) = place.runs_of("whole")

    assert "no run 'whole-0-9'" in terminal("runs", "rerun", run.run_id, "whole-0-9", code=2).err
    printed = terminal("runs", "rerun", run.run_id)

    assert "is still pending" in printed.err
    assert [each.rerun_of for each in place.runs_of("whole")] == [None, run.run_id]


def test_a_run_that_timed_out_is_a_failure_and_its_rerun_keeps_to_a_pause(terminal, place):
    place.publish("c", partition_key=APRIL[0])
    place.notices(1)
    terminal("triggers", "pause", "slow", "--reason", "looking into it")

    printed = terminal("runs", "rerun", "--failed", "slow").out

    assert printed.startswith("Queued a rerun of slow-") and "(looking into it)" in printed
    assert "queued already" in terminal("runs", "rerun", "--failed", "slow", code=1).err
    terminal("triggers", "resume", "slow")
    assert [run.reason for run in place.runs_of("slow")] == ["assets", "rerun"]


def test_a_run_of_several_partitions_is_found_by_any_and_rerun_once(terminal, place):
    terminal("triggers", "backfill", "batched", *span(APRIL[0], APRIL[2]))
    (run,) = place.runs_of("batched")
    place.report(run, "failed")
    place.settle()

    assert ", ".join(APRIL[:3]) in terminal("runs", "list", "batched", "--partition", APRIL[1]).out
    assert terminal.json("triggers", "backfills", "batched")[0]["state"] == "failed"
    terminal("runs", "rerun", "--failed", "batched")
    _, again = place.runs_of("batched")
    assert again.partition_keys == tuple(APRIL[:3])
    place.report(again, "succeeded")
    (progress,) = terminal.json("triggers", "backfills", "batched")
    assert (progress["state"], progress["succeeded"], progress["failed"]) == ("succeeded", 3, 0)


def test_a_backfill_by_partition_lists_what_follows(terminal, place):
    command = ("triggers", "backfill", "filling", *span("2026-03-31", "2026-04-01"), "--newest-first", "--downstream")

    *planned, following = terminal.json(*command, "--dry-run")

    assert following == {"type": "downstream", "trigger": "monthly", "partition_keys": ["2026-03", "2026-04"]}
    assert terminal(*command).out.endswith("2 runs.\nIts outlets lead to:\n  monthly [2026-03, 2026-04]\n")
    fired = [run.partition_key for run in place.runs_of("filling")]
    assert fired == [row["partition_key"] for row in planned] == ["2026-04-01", "2026-03-31"]


@pytest.mark.parametrize(("trigger", "state", "cancelled"), [("free", "running", 3), ("one_by_one", "firing", 1)])
def test_a_backfill_shows_its_progress_and_is_cancelled(terminal, place, trigger, state, cancelled):
    terminal("triggers", "backfill", trigger, *span(APRIL[0], APRIL[4]), "--wait", 0, "--reason", "new column")
    runs = place.runs_of(trigger)
    place.report(runs[0], "succeeded")
    for run in runs[1:2]:
        place.report(run, "started")
    place.settle()

    (before,) = terminal.json("triggers", "backfills", trigger)
    assert (before["state"], before["total"], before["succeeded"], before["pending"]) == (state, 5, 1, cancelled)
    assert (before["selection"], before["request_reason"]) == (f"{APRIL[0]} to {APRIL[4]}", "new column")
    assert f"Would cancel {cancelled} pending" in terminal("triggers", "cancel-backfill", before["id"], "--dry-run").out
    assert terminal.json("triggers", "backfills", trigger) == [before]
    assert f"Cancelled {cancelled} pending" in terminal("triggers", "cancel-backfill", before["id"]).out

    for run in runs[1:2]:
        place.report(run, "succeeded")
    place.settle()
    (after,) = terminal.json("triggers", "backfills", trigger)
    assert (after["state"], after["cancelled"], after["fired"]) == ("cancelled", cancelled, before["fired"])
    assert "nothing left" in terminal("triggers", "cancel-backfill", before["id"], code=1).err


def test_ticks_with_a_run_offset_point_to_the_partition_flags(terminal, place):
    printed = terminal("triggers", "backfill", "yesterday", "--from", APRIL[1], "--to", APRIL[2], "--dry-run")
    assert f"partitions {APRIL[0]} to {APRIL[1]}. To select by partition: --from-partition" in printed.err

    fired = terminal("triggers", "fire", "yesterday", "--partition", APRIL[0], "--partition", "monday")

    assert "would never make the key 'monday'" in fired.err and APRIL[0] not in fired.err
    runs = [run for run in place.runs_of("yesterday") if run.reason == "manual"]
    assert [(run.partition_key, run.ds) for run in runs] == [(APRIL[0], APRIL[0]), ("monday", None)]
    assert "has no key" in terminal("triggers", "fire", "yesterday", "--dry-run").err


def test_a_retraction_lists_the_runs_that_had_used_it(terminal, place):
    for asset, day in (("f", APRIL[0]), ("g", APRIL[0]), ("f", APRIL[1]), ("g", APRIL[1])):
        place.publish(asset, partition_key=day)
    used, other = place.runs_of("joined")
    command = ("assets", "retract", "f", "--partition", APRIL[0], "--reason", "cut short")

    planned, listed = terminal.json(*command, "--dry-run")
    assert (planned["status"], listed["run_id"]) == ("planned", used.run_id)
    assert terminal.json("explain", "joined", "--partition", APRIL[0])[0]["missing"] == []
    printed = terminal(*command).out

    assert used.run_id in printed and other.run_id not in printed
    place.settle()
    assert terminal.json("explain", "joined", "--partition", APRIL[0])[0]["missing"] == ["f"]
    assert any("(cut short)" in notice.message for notice in place.notices() if notice.kind == "retracted")
    assert "nor any reader knows unread" in terminal("assets", "retract", "unread", code=1).err


def test_under_match_one_file_is_retracted_or_all(terminal, place):
    for name in ("one", "two"):
        place.publish(f"s3://lake/{name}", partition_key=APRIL[0])
    ids = [run.run_id for run in place.runs_of("loading")]

    def retract(asset):
        done, *listed = terminal.json("assets", "retract", asset, "--partition", APRIL[0])
        return done["status"], [run["run_id"] for run in listed]

    assert retract("s3://lake/two") == ("done", ids[1:])
    # The partition's unfinished runs were cancelled, and one file still stands.
    (again,) = place.runs_of("loading")[2:]
    assert [event.asset for event in again.events] == ["s3://lake/one"]
    assert retract("files") == ("done", [*ids, again.run_id])


def test_a_request_that_is_sent_twice_is_carried_out_once(place):
    client = Steering(place.connection.bootstrap_servers, prefix=place.prefix, by="the nightly script")

    answers = [client.fire("once", *APRIL[:2], request_id="job-7") for _ in range(2)]

    assert [each["ok"] for each in answers] == [True, True]
    assert [(run.partition_key, run.requested_by) for run in place.runs_of("once")] == [
        (day, "the nightly script") for day in APRIL[:2]
    ]


@pytest.mark.parametrize(
    ("command", "code", "said"),
    [
        ("triggers pause whole --dry-run", 0, "Would pause whole."),
        ("triggers resume whole --drop --dry-run", 0, "discard its 0 waiting"),
        ("runs rerun", 2, "or --failed"),
        ("runs rerun x --since 1h", 2, "--since goes with --failed"),
        ("runs rerun --failed flakey", 2, "Did you mean flaky?"),
        ("runs rerun --failed --since soon", 2, "--since must be"),
        ("triggers backfill flaky", 2, "Select in one way"),
        ("triggers backfill flaky --partition 2026-04-01 --from-partition 2026-04-01", 2, "Select in one way"),
        ("triggers backfill flaky --from-partition 2026-04-01", 2, "needs both"),
        ("triggers backfill flaky --from 2026-04-01 --to 2026-04-02", 2, "--from-partition and --to-partition"),
        ("triggers backfill whole --partition k", 2, "not partitioned"),
        ("triggers cancel-backfill 12", 2, "no backfill '12'"),
        ("assets retract fillled", 2, "filled"),
        (f"triggers pause whole --reason {'x' * 501}", 2, "the reason"),
    ],
    ids=lambda each: str(each)[:40],
)
def test_a_mistake_or_a_dry_run_sends_nothing(terminal, place, command, code, said):
    sent = len(place.messages(place.names.control))

    assert said in "".join(terminal(*command.split(), code=code))
    assert len(place.messages(place.names.control)) == sent
