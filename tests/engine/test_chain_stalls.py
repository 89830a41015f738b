"""Finding the partitions that wait for a period which will never run."""

import pytest

from streamer.engine import chain_stalls
from streamer.testing import _Simulation, simulate
from tests.support.scenarios import StoringDriver
from tests.support.stories import at, brief, event, told

CHAIN = {"when": "a & b", "partition_by": "start_of_day", "inputs": {"b": {"offsets": -1}}, "outlets": ["b"]}
CHAIN |= {"first_partition": "2026-04-01"}


def test_a_chain_says_so_if_the_day_before_has_its_inputs_marked_and_not_its_output():
    marks = [at("01:00", mark="b", partition_key="2026-04-05"), at("01:00", mark="a", partition_key="2026-04-06")]

    messages = told(CHAIN, *marks, event("02:00", "a", "2026-04-07"), event("03:00", "a", "2026-04-08"))

    assert brief(messages) == ["02:00 overdue 2026-04-07"]
    assert "backfill t --partition 2026-04-06" in messages[0]["message"]


def test_a_chain_says_nothing_of_the_marked_days_before_one_whose_output_is_marked():
    script = [at("01:00", mark="a", from_partition="2026-04-01", to_partition="2026-04-06")]
    script += [at("01:00", mark="b", partition_key="2026-04-06"), event("02:00", "a", "2026-04-08")]

    assert told(CHAIN, *script) == []


@pytest.mark.parametrize(("first", "last", "notices"), [("01", "06", []), ("10", "12", ["02:00 overdue 2026-04-07"])])
def test_a_chain_does_not_ask_for_a_backfill_that_is_queued(first, last, notices):
    script = [at("01:00", mark="a", from_partition="2026-04-01", to_partition="2026-04-06"), at("01:05", pause="t")]
    script += [at("01:10", backfill="t", from_partition=f"2026-04-{first}", to_partition=f"2026-04-{last}")]

    assert brief(told(CHAIN, *script, event("02:00", "a", "2026-04-07"))) == notices


def test_marking_the_input_and_then_the_output_of_the_day_before_gives_no_notice():
    script = [at("01:00", mark="b", partition_key="2026-04-05"), event("02:00", "a", "2026-04-07")]
    script += [at("03:00", mark=asset, partition_key="2026-04-06") for asset in "ab"]

    assert brief(told(CHAIN, *script)) == ["03:00 assets 2026-04-07"]


@pytest.mark.parametrize(
    ("afterwards", "messages"),
    [
        ([], ["03:05 overdue 2026-04-07"]),
        ([at("03:02", mark="a", partition_key="2026-04-06")], ["03:05 overdue 2026-04-07"]),
        ([at("03:04", mark="b", partition_key="2026-04-06")], ["03:04 assets 2026-04-07"]),
        ([at("03:04", backfill="t", partition_keys=["2026-04-06"])], ["03:04 backfill 2026-04-06"]),
    ],
)
def test_a_chain_says_so_soon_if_the_day_before_is_marked_after_the_news(afterwards, messages):
    script = [at("01:00", mark="b", partition_key="2026-04-05"), event("02:00", "a", "2026-04-07")]

    assert brief(told(CHAIN, *script, at("03:00", mark="a", partition_key="2026-04-06"), *afterwards)) == messages


@pytest.mark.parametrize("offsets", [[-2, -1], -2])
def test_a_chain_looks_past_a_day_that_is_made_for_one_that_is_stuck(offsets):
    script = [at("01:00", mark="b", from_partition="2026-04-01", to_partition="2026-04-07")]
    script += [at("01:00", mark="a", partition_key="2026-04-08"), at("01:00", mark="b", partition_key="2026-04-09")]

    (notice,) = told(CHAIN | {"inputs": {"b": {"offsets": offsets}}}, *script, event("02:00", "a", "2026-04-10"))

    assert (notice["partition_key"], "builds on 2026-04-08" in notice["message"]) == ("2026-04-10", True)


@pytest.mark.parametrize(("marked_at", "notice"), [("01:00", "02:00"), ("03:00", "03:05")])
def test_only_a_day_that_builds_on_the_stuck_one_is_told_of_it(marked_at, notice):
    script = [at("01:00", mark="b", partition_key="2026-04-02"), at(marked_at, mark="a", partition_key="2026-04-09")]
    script += [event("02:00", "a", "2026-04-10"), event("02:00", "a", "2026-04-16")]

    messages = told(CHAIN | {"inputs": {"b": {"offsets": -7}}}, *sorted(script, key=lambda step: step["at"]))

    assert brief(messages) == [f"{notice} overdue 2026-04-16"]


def test_a_backfill_of_another_segment_does_not_silence_a_chain():
    chain = CHAIN | {"partition_by": {"kind": "product", "mappers": ["identity", "start_of_day"]}}
    script = [
        at("01:00", mark="b", partition_key="eu|2026-04-05"),
        at("01:00", mark="a", partition_key="eu|2026-04-06"),
    ]
    script += [at("01:05", pause="t")]
    script += [at("01:10", backfill="t", from_partition="us|2026-04-06", to_partition="us|2026-04-06")]

    assert brief(told(chain, *script, event("02:00", "a", "eu|2026-04-07"))) == ["02:00 overdue eu|2026-04-07"]


def test_a_chain_asks_for_a_backfill_once_the_one_that_was_queued_is_cancelled():
    class Cancelling(_Simulation):
        def _take(self, step, at):  # A script has no step that cancels a backfill.
            if "resume" in step:
                (backfill,) = self._driver.shard.triggers["t"].backfills
                self._command(at, "cancel_backfill", "t", target=backfill["id"])
            super()._take(step, at)

    script = [at("01:00", mark="b", partition_key="2026-04-05"), at("01:00", mark="a", partition_key="2026-04-06")]
    script += [at("01:05", pause="t"), at("01:10", backfill="t", partition_keys=["2026-04-06"])]
    script += [event("02:00", "a", "2026-04-07"), at("03:02", resume="t")]
    definitions = {"assets": ["a", "b"], "triggers": {"t": CHAIN}}

    messages = Cancelling(StoringDriver(budget=1)).play(definitions, script, None, at("23:59")["at"])

    assert brief([each.to_dict() for each in messages]) == ["03:05 overdue 2026-04-07"]


def test_a_skip_is_checked_against_its_own_segment_and_not_every_waiting_partition(monkeypatch):
    segments, checked, check = [f"s{number}" for number in range(20)], [], chain_stalls._stuck_before
    monkeypatch.setattr(chain_stalls, "_stuck_before", lambda *both: checked.append(both) or check(*both))
    chain = {
        "when": "(a | c) & b",
        "partition_by": {"kind": "product", "mappers": ["identity", "start_of_day"]},
        "inputs": {"b": {"offsets": -1}},
        "outlets": ["b"],
        "first_partition": "2026-04-01",
    }
    script = [at("01:00", mark="b", partition_key=f"{each}|2026-04-05") for each in segments]
    script += [event("02:00", "a", f"{each}|2026-04-07") for each in segments]
    script += [at("03:00", skip="a", partition_key=f"{each}|2026-04-06") for each in segments]

    notices = simulate({"assets": ["a", "b", "c"], "triggers": {"t": chain}}, script)

    assert [each.partition_key for each in notices] == [f"{each}|2026-04-07" for each in segments]
    assert len(checked) <= 2 * len(segments)
