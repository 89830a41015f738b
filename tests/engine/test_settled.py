"""What a trigger remembers, over months and years."""

from datetime import UTC, datetime, timedelta

import pytest

from streamer import limits
from streamer.engine.explain import explain_partition
from streamer.engine.partition.waking import wake
from streamer.testing import _Simulation, simulate
from tests.support.scenarios import StoringDriver
from tests.support.stories import at, brief, event, ids, told

JOIN = {"when": "a & b", "partition_by": "start_of_day"}
HOURS = {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day"}
LATER = "2029-01-01T00:00"


def played(trigger, script, until, budget=1_000):
    driver = StoringDriver(budget=budget)
    definitions = {"assets": ["a", "b"], "triggers": {"t": trigger}}
    messages = [each.to_dict() for each in _Simulation(driver).play(definitions, script, at("00:00")["at"], until)]
    return driver, messages


def test_a_settled_rollup_is_corrected_years_later_by_one_hour():
    hours = [event("01:00", "a", f"2026-04-{day}T{hour:02}") for day in (20, 21) for hour in range(24)]
    script = [*hours, at("02:00", finish="t"), event(LATER, "a", "2026-04-21T07", "fix")]

    driver, messages = played({"when": "a", "partition_by": HOURS}, script, LATER)

    assert (messages[-1]["partition_key"], messages[-1]["revision"], ids(messages[-1])) == ("2026-04-21", 2, ["fix"])
    assert list(driver.shard.triggers["t"].settled) == ["2026-04-20"]


# A run that nobody has reported on also keeps its number.
@pytest.mark.parametrize(("is_reported", "bytes_each"), [(True, 20), (False, 30)])
def test_many_settled_days_share_a_few_records_and_each_is_found_again(is_reported, bytes_each):
    keys = [f"{datetime(2024, 1, 1) + timedelta(hours=7 * step):%Y-%m-%dT%H}" for step in range(1_000)]
    script = [event("01:00", asset, key) for key in reversed(keys) for asset in "ab"]
    script += [at("02:00", finish="t")] * len(keys) * is_reported

    driver, _ = played({**JOIN, "partition_by": "start_of_hour"}, script, LATER)

    trigger = driver.shard.triggers["t"]
    assert not trigger.idle and not trigger.runs.pending
    size = sum(len(value) for key, value in driver.stored.items() if key.startswith("settled/"))
    assert size < bytes_each * len(keys)
    assert not [key for key in driver.stored if key.startswith("readiness/")]
    assert {(each.revision, each.consumed) for each in (wake(trigger, key) for key in keys)} == {(1, ("a", "b"))}
    assert not trigger.settled


def test_a_settled_partition_keeps_its_logical_date_and_what_changed_compares_with():
    schedule = {"kind": "cron_partition", "cron": "0 6 * * *", "key_format": "%Y-%m-%d", "end_date": "2026-04-24"}
    trigger = {"when": "schedule & a", "schedule": schedule, "inputs": {"a": {"changed": "sum"}}}
    day = "2026-04-23"

    first, second = told(
        trigger,
        event("01:00", "a", day, sum=1),
        event(LATER, "a", day, sum=1),
        event(LATER, "a", day, sum=2),
        until=LATER,
    )

    assert (second["logical_date"], second["events"][0]["extra"]) == (first["logical_date"], {"sum": 2})


def test_a_failure_is_never_settled_nor_dropped_by_retention():
    script = [
        event("01:00", "a", "2026-04-01"),
        event("01:00", "b", "2026-04-01"),
        at("02:00", finish="t", failed=True),
    ]

    for trigger in (JOIN, {**JOIN, "retention": "1d"}):
        driver, messages = played(trigger, [*script, at(LATER, rerun="t")], LATER)

        assert [each["reason"] for each in messages] == ["assets", "rerun"]
        assert explain_partition(driver.shard.triggers["t"], "2026-04-01")["revision"] == 1


def test_retention_keeps_the_history_that_an_unfired_partition_needs():
    script = at("01:00", mark="b", partition_key="2026-04-01"), event(LATER, "a", "2026-04-01")

    assert brief(told({**JOIN, "retention": "1d"}, *script, until=LATER)) == ["00:00 assets 2026-04-01"]


def test_retention_warns_of_a_reopened_date_under_identity():
    trigger = {"when": "a & b", "partition_by": "identity", "retention": "1h"}
    script = event("01:00", "a", "2026-04-01"), event("01:00", "b", "2026-04-01"), at("01:10", finish="t")

    assert brief(told(trigger, *script, event("09:00", "a", "2026-04-01")))[-1] == "09:00 reopened 2026-04-01"


def test_only_the_oldest_keys_that_are_no_times_are_forgotten_and_that_is_said_once(monkeypatch):
    monkeypatch.setattr(limits, "SETTLED_KEYS", 3)
    keys = ["order-z", "2026-04-01", "order-y", "order-x", "order-w", "order-v"]
    script = [event(f"0{hour}:00", asset, key) for hour, key in enumerate(keys, 1) for asset in "ab"]

    messages = told(
        {**JOIN, "partition_by": "identity"}, *script, *(event(LATER, "a", key) for key in keys), until=LATER
    )

    assert [each["partition_key"] for each in messages if each.get("kind") == "forgetting"] == ["order-z"]
    assert [each["partition_key"] for each in messages if each.get("revision") == 2] == ["2026-04-01", *keys[3:]]


@pytest.mark.parametrize("partition_by", [None, "start_of_month"])
def test_a_batch_of_ten_thousand_that_is_sent_again_fires_nothing(partition_by):
    trigger = {"when": "a", "partition_by": partition_by, "debounce": "1m"}

    def batch(time, numbers):
        return [event(time, "a", f"2026-04-{number % 28 + 1:02}", f"e{number // 28}") for number in numbers]

    script = [*batch("01:00", range(12_000)), at("02:00", finish="t"), *batch("2026-05-22T00:00", range(2_000, 12_000))]
    driver, messages = played(trigger, script, "2026-05-22T01:00", budget=50_000)

    assert [each["event_count"] for each in messages] == [12_000]
    assert sum(key.startswith("ids/") for key in driver.stored) == 40
    assert max(map(len, driver.stored.values())) < 4_000


def test_a_settled_window_follows_a_cron_that_moves():
    def trigger(cron):
        schedule = {"kind": "cron_partition", "cron": cron, "key_format": "%Y-%m-%d", "end_date": "2026-04-25"}
        return {"when": "schedule & a", "schedule": schedule, "inputs": {"a": {"offsets": [-1, 0]}}}

    def definitions(cron):
        return {"assets": {"a": {"remember": False}}, "triggers": {"t": trigger(cron)}}

    script = [event("01:00", "a", "2026-04-22"), event("01:00", "a", "2026-04-23")]
    script += [at("2027-01-01T00:00", apply=definitions("0 7 * * *")), event(LATER, "a", "2026-04-23")]

    runs = simulate(definitions("0 6 * * *"), script, start=datetime(2026, 4, 23, tzinfo=UTC))

    assert [(each.partition_key, each.revision) for each in runs] == [("2026-04-23", 1), ("2026-04-23", 2)]
