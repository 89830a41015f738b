import pytest

from streamer import times
from streamer.query.health import TriggerHealth, asset_health

QUIET = {
    **dict.fromkeys(("failing", "overdue", "late", "waiting", "pending"), 0),
    **{"is_late": False, "paused_at": None, "pending_since": None},
}


@pytest.mark.parametrize(
    ("stored", "health", "state", "status"),
    [
        (None, ["new"], "new", "new"),
        ({}, ["idle"], "idle", "idle"),
        ({"waiting": 2}, ["waiting"], "waiting", "waiting"),
        ({"waiting": 1, "overdue": 1}, ["late"], "overdue", "late"),
        ({"waiting": 2, "overdue": 1}, ["late", "waiting"], "overdue", "late"),
        ({"is_late": True}, ["late"], "idle", "late"),
        ({"paused_at": 0, "waiting": 1}, ["paused", "waiting"], "paused", "paused"),
        ({"paused_at": 1, "failing": 1, "waiting": 1, "overdue": 1}, ["failing", "late", "paused"], "paused", "failed"),
        ({"pending": 1, "pending_since": 0}, ["untaken"], "idle", "pending"),
    ],
)
def test_three_fields_select_from_the_same_facts(stored, health, state, status):
    found = TriggerHealth(None if stored is None else QUIET | stored)

    assert (found.health, found.state, found.status) == (health, state, status)


def test_a_run_that_is_recent_or_waits_its_turn_is_not_untaken():
    assert TriggerHealth(QUIET | {"pending": 1, "pending_since": times.now()}).health == ["pending"]
    assert TriggerHealth(QUIET | {"pending": 1, "pending_since": 0}, is_at_work=True).health == ["running"]
    assert TriggerHealth(QUIET | {"pending": 1, "pending_since": 0}, has_busy_runners=True).health == ["queued"]


def test_a_job_is_running_unless_its_runner_is_lost():
    running, lost = TriggerHealth(QUIET, is_at_work=True), TriggerHealth(QUIET, has_lost_runner=True)
    assert (running.state, running.status, lost.status, lost.health) == ("idle", "running", "lost", ["lost"])


def test_an_asset_takes_on_only_the_worst_trouble_of_its_producers():
    assert asset_health(["untaken", "paused", "late"]) == "late"
    assert asset_health(["paused", "waiting"]) is None
