"""A preview says what the change then does. Each test has triggers and assets of its own."""

import pytest

from streamer import Steering
from streamer.control.dead_letters import plan_replay
from streamer.control.requests import ChangeRequest
from streamer.control.rerunning import plan_rerun_failed
from streamer.query.dead_letters import list_dead_letters
from tests.support.terminal import with_worker

DAYS = [f"2026-04-0{day}" for day in range(1, 5)]
NAMES = ("paused", "dropped", "fired", "cleared", "filled", "rerun", "failed", "kept", "cancelled", "read")
DAILY = {"partition_by": "start_of_day"}
DEFINITIONS = {
    "assets": {
        **dict.fromkeys([*(f"for_{name}" for name in NAMES), "never", "marked", "made"]),
        "hours": {"remember": False},
    },
    "triggers": {
        **{name: {"when": f"for_{name}", **DAILY} for name in NAMES},
        "cleared": {"when": "for_cleared & never", **DAILY},
        "also_read": {"when": "for_read & never", **DAILY},
        "hourly": {"when": "hours & never", "partition_by": "start_of_hour"},
        "stopped": {"manual": True, **DAILY, "max_active_runs": 1},
        "done": {"manual": True, **DAILY, "outlets": ["made"]},
    },
}
SUBJECT = ("action", "trigger", "asset", "partition_key", "rerun_of", "was")


@pytest.fixture(scope="module")
def place(kafka, tmp_path_factory):
    with with_worker(kafka, tmp_path_factory.mktemp("plans"), DEFINITIONS) as terminal:
        yield terminal.deployment


@pytest.fixture
def client(place):
    return Steering.over(place.connection, wait=60)


@pytest.fixture
def change(place, client):
    """Previews a change, makes it, and checks that the two agree. Returns the preview."""

    def written():
        return [len(place.messages(topic)) for topic in (place.names.control, place.names.events)]

    def change(method, *arguments, **options):
        place.settle()
        before = written()
        preview = getattr(client, method)(*arguments, dry_run=True, **options)
        assert written() == before
        deed = getattr(client, method)(*arguments, **options)
        for field in ("ok", "warnings", "downstream"):
            assert deed[field] == preview[field]
        for expected, outcome in zip(preview["outcomes"], deed["outcomes"], strict=True):
            assert [outcome[field] for field in SUBJECT] == [expected[field] for field in SUBJECT]
            if expected["status"] == "planned":
                assert outcome["status"] == "done"
            else:
                assert (outcome["status"], outcome["message"]) == (expected["status"], expected["message"])
        if deed["affected"]:
            assert deed["affected"] == preview["affected"]
        return preview

    return change


def fire(place, trigger, days):
    for day in days:
        place.publish(f"for_{trigger}", partition_key=day)
    return place.runs_of(trigger)


def listed(rows, field):
    return [row[field] for row in rows]


def standings(client, asset):
    return [(each["standing"], each["from_partition"], each["count"]) for each in client.partitions(asset)["ranges"]]


def test_pause_and_resume(place, change):
    change("pause", "paused")
    assert fire(place, "paused", DAYS[:2]) == []

    assert "its 2 waiting partitions" in change("resume", "paused")["outcomes"][0]["message"]
    assert len(place.runs_of("paused")) == 2


def test_a_resume_that_drops_warns_of_the_requests_that_it_cancels(place, client, change):
    (run,) = fire(place, "dropped", DAYS[:1])
    client.pause("dropped")
    client.rerun(run.run_id)
    assert "is queued already" in change("rerun", run.run_id)["outcomes"][0]["message"]
    Steering.over(place.connection, wait=0).backfill("dropped", DAYS[1])

    backfills, reruns = change("resume", "dropped", drop=True)["warnings"]

    assert "the backfills" in backfills and "1 queued run" in reruns
    assert place.runs_of("dropped") == [run]


def test_fire(place, change):
    preview = change("fire", "fired", DAYS[0], "monday")

    assert listed(preview["outcomes"], "partition_key") == [run.partition_key for run in place.runs_of("fired")]
    assert "never make the key 'monday'" in preview["warnings"][0]


def test_clear(place, client, change):
    fire(place, "cleared", DAYS[:3])

    assert listed(change("clear", "cleared", DAYS[0])["affected"], "partition_key") == DAYS[:1]
    assert not change("clear", "cleared", DAYS[0])["ok"]
    assert listed(change("clear", "cleared")["affected"], "partition_key") == DAYS[1:3]
    place.settle()
    assert client.explain("cleared")["waiting"] == 0


def test_mark_done(client, change):
    assert change("mark_done", "done", *DAYS[:2])["outcomes"][0]["message"].endswith("as done, and publish made.")
    assert standings(client, "made") == [("present", DAYS[0], 2)]


def test_backfill(place, change):
    preview = change("backfill", "filled", from_partition=DAYS[0], to_partition=DAYS[2], newest_first=True)

    assert listed(preview["affected"], "partition_key") == [run.partition_key for run in place.runs_of("filled")]
    assert listed(preview["affected"], "partition_key") == DAYS[2::-1]
    assert listed(change("backfill", "filled", missing=True)["outcomes"], "status") == ["done"]


def test_cancel_backfill(place, client, change):
    id = Steering.over(place.connection, wait=0).backfill("stopped", *DAYS)["outcomes"][0]["request_id"]

    stop, cancel = listed(change("cancel_backfill", id)["outcomes"], "message")

    assert "3 still to fire" in stop and "1 pending run" in cancel
    (progress,) = client.backfills("stopped")
    assert (progress["fired"], progress["cancelled"]) == (1, 1)
    assert not change("cancel_backfill", id)["ok"]


def test_rerun(place, client, change):
    good, bad = fire(place, "rerun", DAYS[:2])
    client.retract("for_rerun", DAYS[1])

    assert listed(change("rerun", good.run_id, bad.run_id)["outcomes"], "status") == ["planned", "refused"]
    assert [run.rerun_of for run in place.runs_of("rerun")[2:]] == [good.run_id]


def test_rerun_failed(place, change):
    runs = fire(place, "failed", DAYS[:3])
    for run, status in zip(runs, ("failed", "succeeded", "failed"), strict=True):
        place.report(run, status)

    planned = listed(change("rerun_failed", "failed")["outcomes"], "rerun_of")

    assert planned == [run.rerun_of for run in place.runs_of("failed")[3:]] == [runs[0].run_id, runs[2].run_id]


def test_a_plan_that_is_kept_does_no_more_than_it_showed(place):
    first, second = fire(place, "kept", DAYS[:2])
    request = ChangeRequest(place.connection, "ann", id="once", wait=60)
    place.report(first, "failed")
    place.settle()
    shown = plan_rerun_failed(request, ["kept"], None)
    assert plan_rerun_failed(request, ["kept"], None) == shown

    place.report(second, "failed")
    place.settle()

    assert plan_rerun_failed(request, ["kept"], None) != shown
    assert shown.carry_out()["ok"]
    assert [run.rerun_of for run in place.runs_of("kept")[2:]] == [first.run_id]


def test_cancel(place, client, change):
    pending, finished = fire(place, "cancelled", DAYS[:2])
    place.report(finished, "succeeded")

    outcomes = change("cancel", pending.run_id, finished.run_id, "nope")["outcomes"]

    assert listed(outcomes, "status") == ["planned", "refused", "refused"]
    assert listed(outcomes, "was") == ["pending", "succeeded", None]
    assert listed(change("cancel", pending.run_id)["outcomes"], "status") == ["done"]
    assert client.explain("cancelled", DAYS[0])["status"] == "cancelled"


def test_mark_and_skip(client, change):
    (mark,) = change("mark", "marked", from_partition=DAYS[0], to_partition=DAYS[1])["outcomes"]
    (skip,) = change("skip", "marked", partition_keys=DAYS[1:3])["outcomes"]

    assert mark["message"] == f"Would mark 2 keys of marked ({DAYS[0]} to {DAYS[1]}) as present."
    assert skip["message"] == f"Would mark marked [{DAYS[2]}] as skipped. {DAYS[1]} is present, and stays so."
    assert standings(client, "marked") == [("present", DAYS[0], 2), ("skipped", DAYS[2], 1)]
    assert listed(change("skip", "marked", partition_keys=DAYS[:1])["outcomes"], "status") == ["done"]


def test_retract(place, client, change):
    used, _ = fire(place, "read", DAYS[:2])

    preview = change("retract", "for_read", DAYS[0])

    assert sorted(listed(preview["outcomes"], "trigger")) == ["also_read", "read"]
    assert listed(preview["affected"], "run_id") == [used.run_id]
    assert standings(client, "for_read") == [("retracted", DAYS[0], 1), ("present", DAYS[1], 1)]
    assert not change("retract", "for_read", DAYS[0])["ok"]
    assert not change("retract", "made", "2001-01-01")["ok"]


def test_a_retraction_of_finer_keys_that_only_a_reader_knows(place, change):
    place.publish("hours", partition_key=f"{DAYS[0]}T05")

    assert change("retract", "hours", DAYS[0])["ok"]
    assert not change("retract", "hours", DAYS[1])["ok"]


def test_a_dead_letter_is_replayed_once_even_by_a_plan_made_before(place, change):
    place.produce(place.names.events, b"junk")
    place.settle()
    (id,) = listed(list_dead_letters(place.connection), "id")
    earlier = plan_replay(ChangeRequest(place.connection, "ann"), [id])

    assert change("replay")["outcomes"] == []
    assert change("replay", id)["affected"] == [{"id": id, "sent": True, "message": f"to {place.names.events}"}]

    assert earlier.carry_out()["affected"] == [{"id": id, "sent": False, "message": "it was replayed already"}]
    assert [each.value() for each in place.messages(place.names.events)].count(b"junk") == 2
    assert not change("replay", id)["ok"]
