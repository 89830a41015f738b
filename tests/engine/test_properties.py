import re
from collections import Counter

import pytest

from streamer import limits
from streamer.definitions.loading import load_definitions
from streamer.engine.driver import Driver
from streamer.engine.operand_changes import operand_changes
from streamer.messages import keys
from streamer.testing import _Simulation, simulate
from tests.support.scenarios import START, TRIGGERS, StoringDriver, scenario

SEEDS = range(60)


def play(seed, driver):
    definitions, script, until = scenario(seed)
    return [message.to_dict() for message in _Simulation(driver).play(definitions, script, START, until)]


@pytest.fixture(params=[1_000, 2], ids=["", "few events listed"])
def listed_events(request, monkeypatch):
    monkeypatch.setattr(limits, "RUN_EVENTS", request.param)


@pytest.mark.parametrize("seed", SEEDS)
def test_restoring_after_every_step_changes_no_output_and_no_state(seed, listed_events):
    definitions, script, until = scenario(seed)
    restarting, steady = StoringDriver(budget=1), StoringDriver(budget=1_000_000, restarts=False)

    expected = [message.to_dict() for message in simulate(definitions, script, start=START, until=until)]

    assert play(seed, restarting) == play(seed, steady) == expected
    for driver in (restarting, steady):
        driver.stored.pop(keys.RECEIPT, None)  # Commands have random ids.
        driver.stored = {key: keys.decode(key, value) for key, value in driver.stored.items()}
        for record in driver.stored.values():
            for backfill in record.get("backfills", ()):
                del backfill["id"]
    assert restarting.stored == steady.stored


def without_remapping(definitions, script):
    """A new mapper takes an event to more partitions or fewer, so the changes of such a script are left out."""
    plans, kept = load_definitions(definitions).plans, []
    for step in script:
        if "apply" in step:
            new = load_definitions(step["apply"]).plans
            if any(operand_changes(plans.get(name), plan, {}).remapped for name, plan in new.items()):
                continue
            plans = new
        elif not set(TRIGGERS).intersection(map(str, step.values())) <= plans.keys() or (
            "backfill" in step and plans[step["backfill"]].schedule is None
        ):
            continue
        kept.append(step)
    return kept


@pytest.mark.parametrize("seed", SEEDS)
def test_every_counted_event_is_consumed_once_or_waits_or_was_dropped_visibly(seed, listed_events):
    driver = StoringDriver(budget=50, restarts=False)
    definitions, script, until = scenario(seed)

    played = _Simulation(driver).play(definitions, without_remapping(definitions, script), START, until)

    messages = [message.to_dict() for message in played]
    runs = [message for message in messages if message["type"] == "run"]
    reports = [message["message"] for message in messages if message.get("kind") == "expired"]
    reports += [receipt["message"] for journal in driver.journals for receipt in journal.receipts]
    dropped = sum(int(number or 1) for text in reports for number in re.findall(r"(\d+) event|^The event", text))
    waiting = sum(each.waiting_events() for trigger in driver.shard.triggers.values() for each in trigger.partitions())
    counted = sum(
        count for each in driver.journals for (_, outcome), count in each.outcomes.items() if outcome == "counted"
    )
    assert counted == sum(run["event_count"] for run in runs) + waiting + dropped


@pytest.mark.parametrize("seed", SEEDS)
def test_no_partition_consumes_an_event_twice_whatever_the_changes(seed, listed_events):
    runs = [message for message in play(seed, Driver()) if message["type"] == "run"]

    listed = Counter(
        (
            run["run_id"].rpartition("-")[0],
            run["partition_key"],
            *map(event.get, ("asset", "id", "partition_key", "arrived_at")),
        )
        for run in runs
        for event in run["events"]
    )
    assert set(listed.values()) <= {1}


def test_the_scenarios_reach_every_reason_and_kind():
    messages = [message for seed in SEEDS for message in play(seed, Driver())]

    assert {message.get("reason") or message["kind"] for message in messages} == {
        *("assets", "schedule", "deadline", "manual", "backfill"),
        *("rejected", "expired", "missed", "overdue", "timed_out"),
    }
