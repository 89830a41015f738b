from datetime import datetime

import pytest

from streamer import DefinitionError
from streamer.testing import simulate
from tests.support import cases

CASES = cases.load()


def play(case):
    return simulate(case["definitions"], case["script"], start=case["start"], until=case["until"])


@pytest.mark.parametrize("case", [case for case in CASES if "error" not in case], ids=lambda case: case["name"])
def test_runs_and_notices(case):
    messages = [message.to_dict() for message in play(case)]

    for kind, time in (("run", "fired_at"), ("notice", "at")):
        # Different triggers may fire in any order within one instant.
        def order(message, time=time):
            return datetime.fromisoformat(message[time]), message["trigger"]

        actual = sorted((message for message in messages if message["type"] == kind), key=order)
        expected = sorted(case[f"{kind}s"], key=order)
        assert len(actual) == len(expected)
        for got, wanted in zip(actual, expected, strict=True):
            assert cases.comparable(got, wanted) == cases.comparable(wanted, wanted)
    run_ids = [message["run_id"] for message in messages if message["type"] == "run"]
    assert len(set(run_ids)) == len(run_ids)


@pytest.mark.parametrize("case", [case for case in CASES if "error" in case], ids=lambda case: case["name"])
def test_refusals(case):
    with pytest.raises(DefinitionError) as refusal:
        play(case)
    assert case["error"] in str(refusal.value)
