"""The short form of the harness, and the proof that it can fail."""

import pytest

from tests.chaos.campaign import run_campaign

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("kafka_installed"), pytest.mark.timeout(900)]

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
]


def test_no_run_is_lost_or_doubled(tmp_path):
    report = run_campaign(tmp_path, seed=1, faults=len(SHORT_PLAN), events=20_000, only=SHORT_PLAN)

    assert report.is_correct, str(report)  # How long recovery takes is for `make chaos` to judge, on a quiet machine.
    assert report.runs > 2_000
    assert all(report.faults["kill_in_transaction"] + report.faults["kill_in_restore"])


@pytest.mark.parametrize(
    ("sabotage", "fault"), [("fencing", "freeze_with_only_a_timer_due"), ("restore-order", "freeze_before_commit")]
)
def test_sabotage_is_reported(tmp_path, sabotage, fault):
    report = run_campaign(tmp_path, seed=1, faults=1, events=0, only=[fault], sabotage=sabotage, with_data_loss=False)

    assert report.doubled, str(report)
    assert not report.has_passed
