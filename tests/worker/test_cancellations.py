"""Requests that are cancelled while no worker is up."""

import pytest

from streamer import Steering

DAYS = {"from_partition": "2026-04-01", "to_partition": "2026-04-04"}
DAILY = {"manual": True, "partition_by": "start_of_day"}
DEFINITIONS = {
    "triggers": {
        **dict.fromkeys(("unseen", "rerun", "cleared", "dropped", "kept"), DAILY),
        "begun": {**DAILY, "max_active_runs": 1},
    }
}


@pytest.mark.thorough
def test_a_cancellation_overtakes_what_it_cancels_and_nothing_else(deployment):
    deployment.apply(DEFINITIONS)
    worker = deployment.worker()
    waiting, hasty = (Steering.over(deployment.connection, wait=wait) for wait in (60, 0))

    def backfill(client, trigger):
        return client.backfill(trigger, **DAYS)["outcomes"][0]["request_id"]

    begun = backfill(waiting, "begun")
    original = waiting.fire("rerun", "2026-04-01")["outcomes"][0]["run_id"]
    (first,) = deployment.runs_of("begun")
    worker.terminate()
    worker.wait()

    deployment.report(first, "succeeded")  # This would let its backfill go on.
    unseen = backfill(hasty, "unseen")
    backfill(hasty, "kept")
    hasty.rerun(original)
    for trigger in ("cleared", "dropped"):
        backfill(hasty, trigger)
        hasty.fire(trigger, "2026-03-01")
    answers = [
        hasty.cancel_backfill(begun),
        hasty.cancel_backfill(unseen),
        hasty.cancel_rerun(original),
        hasty.clear("cleared"),
        hasty.resume("dropped", drop=True),
    ]
    hasty.fire("cleared", "2026-03-02")
    deployment.worker()
    deployment.settle()

    assert [[each["status"] for each in answer["outcomes"]] for answer in answers] == [["queued"]] * 5
    assert sorted((run.trigger, run.partition_key) for run in deployment.runs()) == [
        ("begun", "2026-04-01"),
        ("cleared", "2026-03-02"),
        *(("kept", f"2026-04-0{day}") for day in range(1, 5)),
        ("rerun", "2026-04-01"),
    ]
    backfills = {each["id"]: (each["state"], each["dropped"]) for each in waiting.backfills()}
    assert [backfills[begun], backfills[unseen]] == [("cancelled", 3), ("cancelled", 4)]


@pytest.mark.thorough
def test_a_clear_that_is_read_ahead_spares_the_trigger_that_had_its_name_before(deployment):
    hasty = Steering.over(deployment.connection, wait=0)
    deployment.apply({"triggers": {"load": DAILY}})
    hasty.backfill("load", **DAYS)
    deployment.apply({"triggers": {"old_load": {**DAILY, "formerly": "load"}}})
    deployment.apply({"triggers": {"old_load": DAILY, "load": DAILY}})
    hasty.fire("load", "2026-03-01")
    hasty.clear("load")

    deployment.worker()
    deployment.settle()

    assert sorted(run.partition_key for run in deployment.runs()) == [f"2026-04-0{day}" for day in range(1, 5)]
