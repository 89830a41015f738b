"""The fold of a run's reports."""

from itertools import permutations

import pytest

from streamer.messages.control import new_status
from streamer.messages.records import NoticeRecord
from streamer.messages.statuses import FINAL_STATUSES, RunOutcome, RunStatus, time_out_report


def outcome_of(*statuses: str) -> RunOutcome:
    return RunOutcome.of(new_status("r", "t", status, at, "group", status) for at, status in enumerate(statuses, 1))


def test_a_run_without_reports_is_pending():
    assert outcome_of() == RunOutcome(RunStatus("pending"))


@pytest.mark.parametrize(("first", "second"), list(permutations(FINAL_STATUSES, 2)))
def test_the_first_final_status_counts(first, second):
    assert outcome_of("started", first, "started", second) == RunOutcome(first, "group", first, 1, 2)


@pytest.mark.parametrize("reports", [["started"], ["started", "succeeded"], ["cancelled"]])
def test_a_time_out_gives_one_status_wherever_its_notice_is_read(reports):
    orders = [[*reports[:place], "timed_out", *reports[place:]] for place in range(len(reports) + 1)]
    assert {outcome_of(*order).status for order in orders} == {"timed_out" if reports == ["started"] else reports[-1]}


def test_a_retry_keeps_the_first_start_and_says_why():
    outcome = RunOutcome.of([new_status("r", "t", "started", 1), new_status("r", "t", "started", 2, None, "exit 1")])
    assert outcome == RunOutcome(RunStatus.STARTED, None, "exit 1", 1, None)


def test_only_a_time_out_notice_is_a_report():
    notice = NoticeRecord(kind="timed_out", trigger="t", at=5, partition_key=None, missing=[], message="m", run_id="r")
    assert time_out_report(notice) == new_status("r", "t", "timed_out", 5, None, "m")
    assert time_out_report(notice | {"kind": "late"}) is None
