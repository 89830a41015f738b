"""The short form of the harness, and the proof that it can fail."""

import pytest

from tests.chaos import operator_faults, runner_faults
from tests.chaos.campaign import run_campaign
from tests.chaos.network import find_toxiproxy
from tests.chaos.plan import FAULTS, needs_network

pytestmark = [pytest.mark.usefixtures("kafka_installed"), pytest.mark.timeout(900)]

SHORT_PLAN = [
    "kill_in_transaction",
    "kill_router_in_transaction",
    "kill_in_restore",
    "freeze_with_only_a_timer_due",
    "freeze_before_commit",
    "kill_transaction_coordinator",
    "abort_a_producers_transaction",
    "apply_in_rebalance",
    "compact_state",
    "kill_runner",
    "freeze_runner_past_its_lease",
]
OPERATIONS = [
    operator_faults.upgrade,
    runner_faults.kill_runner,
    runner_faults.kill_runner_and_watchdog,
    runner_faults.freeze_runner,
    operator_faults.reshard,
    operator_faults.kill_reshard,
]


@pytest.mark.extended
def test_no_run_is_lost_or_doubled(tmp_path):
    report = run_campaign(tmp_path, seed=1, faults=len(SHORT_PLAN), events=20_000, only=SHORT_PLAN)

    assert report.is_correct, str(report)  # How long recovery takes is for `make chaos` to judge, on a quiet machine.
    assert report.runs > 2_000
    assert all(report.faults["kill_in_transaction"] + report.faults["kill_in_restore"])
    assert all(report.faults["kill_runner"] + report.faults["freeze_runner_past_its_lease"])
    assert report.jobs > report.ended_jobs >= 2


@pytest.mark.thorough
def test_no_run_is_lost_or_doubled_by_the_network_or_an_operator(tmp_path):
    if not find_toxiproxy():
        pytest.skip("TOXIPROXY IS NOT INSTALLED, so this test did not run. `make test-thorough` installs it.")
    plan = [name for name, fault in FAULTS.items() if needs_network(fault) or fault in OPERATIONS]

    report = run_campaign(tmp_path, seed=1, faults=len(plan), events=0, only=plan, with_data_loss=False)

    assert report.is_correct, str(report)
    assert all(report.faults["hold_back_end_txn"] + report.faults["upgrade"])
    assert 0 not in report.late_commits


@pytest.mark.parametrize(
    ("sabotage", "fault"),
    [
        pytest.param("fencing", "freeze_with_only_a_timer_due", marks=pytest.mark.extended),
        pytest.param("restore-order", "freeze_before_commit", marks=pytest.mark.thorough),
        pytest.param("replay", "kill_with_state_behind", marks=pytest.mark.thorough),
    ],
)
def test_sabotage_is_reported(tmp_path, sabotage, fault):
    report = run_campaign(tmp_path, seed=1, faults=1, events=0, only=[fault], sabotage=sabotage, with_data_loss=False)

    assert report.doubled, str(report)
    assert not report.has_passed


@pytest.mark.thorough
def test_a_ledger_that_trails_its_events_is_reported(tmp_path):
    # One kill may lose nothing: its commit can land, or a repeat of an event can write the lost record again.
    only = ["kill_router_in_transaction"]
    report = run_campaign(tmp_path, seed=1, faults=4, events=0, only=only, sabotage="ledger", with_data_loss=False)

    assert report.misrecorded, str(report)
    assert not report.has_passed


@pytest.mark.thorough
def test_a_job_that_outlives_its_lease_is_reported(tmp_path):
    only = ["freeze_runner_past_its_lease"]
    report = run_campaign(tmp_path, seed=1, faults=1, events=0, only=only, sabotage="leases", with_data_loss=False)

    assert report.overlapped, str(report)
    assert not report.has_passed
