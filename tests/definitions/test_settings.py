import json

import pytest

from streamer.definitions.building import build_plan
from streamer.definitions.loading import load_definitions
from streamer.errors import DefinitionError
from streamer.times import DAY, HOUR, MINUTE

ASSETS = {"a": "s3://lake/a", "b": None, "c": None, "R&D spend": None}
DAILY_PARTITION = {"kind": "cron_partition", "cron": "@daily"}


def plan_of(**settings):
    return load_definitions({"assets": ASSETS, "triggers": {"t": settings}}).plans["t"]


def rollup(segments):
    return {
        "kind": "rollup",
        "upstream_mapper": {"kind": "fixed", "downstream_key": "all"},
        "window": {"kind": "segment", "segments": [str(number) for number in range(segments)]},
    }


def nested(levels):
    return {"x": nested(levels - 1)} if levels else 1


def test_every_setting_reaches_the_plan_and_survives_storage():
    plan = plan_of(
        when=["S3://lake/a/", "schedule | b"],
        schedule=DAILY_PARTITION,
        partition_by="start_of_day",
        inputs={"s3://lake/a": {"mapper": "identity", "where": {"rows": 1}, "expire_after": "1h"}},
        on_repeat="ignore",
        debounce="2m",
        max_wait="3m",
        cooldown="4m",
        deadline={"after": "6h", "then": "fire"},
        max_active_runs=2,
        run_timeout="7h",
        retention="8d",
        outlets=["c", "c"],
        topic="reports",
        params={"mode": "é", "all": [1, None]},
        description="Words",
    )
    for each in (plan, build_plan("t", "default", plan.document)):
        assert str(each.condition) == "a & (schedule | b)"
        kinds = {name: operand.mapper.document["kind"] for name, operand in each.operands.items()}
        assert kinds == {"a": "identity", "schedule": "start_of_day", "b": "start_of_day"}
        assert (str(each.operands["a"].where), each.operands["a"].expire_after) == ("rows is 1", HOUR)
        assert (each.partitioned, each.schedule.partitioned, each.on_repeat) == (True, True, "ignore")
        assert (each.debounce, each.max_wait, each.cooldown) == (2 * MINUTE, 3 * MINUTE, 4 * MINUTE)
        assert (each.deadline.after, each.deadline_fires) == (6 * HOUR, True)
        assert (each.max_active_runs, each.run_timeout, each.retention) == (2, 7 * HOUR, 8 * DAY)
        assert (each.outlets, each.topic, each.description) == (("c",), "reports", "Words")
        assert json.loads(each.params) == {"mode": "é", "all": [1, None]}


def test_defaults():
    plan = plan_of(when="a")
    assert (plan.partitioned, plan.operands["a"].mapper, plan.on_repeat) == (False, None, "rearm")
    assert (plan.run_timeout, plan.retention, plan.params, plan.debounce) == (DAY, None, "{}", None)
    assert plan_of(schedule=DAILY_PARTITION).operands["schedule"].mapper.document["kind"] == "identity"
    assert plan_of(when="a", partition_by="identity").on_repeat == "refire"
    assert plan_of(when="a", partition_by=rollup(2)).on_repeat == "rearm"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"when": "a&b"}, {"when": ["s3://lake/a", "b"], "debounce": "0s", "params": {}}),
        ({"when": "R&D spend"}, {"when": "'R&D spend'"}),
        ({"schedule": "0 6 * * *"}, {"when": "schedule", "schedule": {"kind": "cron", "cron": "0 6 * * *"}}),
        (
            {"when": "a", "partition_by": "start_of_day"},
            {"when": "a", "partition_by": "identity", "inputs": {"a": {"mapper": "start_of_day"}}},
        ),
    ],
)
def test_the_same_meaning_gives_the_same_document(one, other):
    assert plan_of(**one).document == plan_of(**other).document


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "needs `when`, `schedule` or both"),
        ({"when": []}, "when is empty"),
        ({"when": "s3://lake/aa"}, "did you mean 's3://lake/a'"),
        ({"when": "schedule & a"}, "has no `schedule`"),
        ({"when": "a", "schedule": "@daily"}, "what the schedule is for"),
        ({"schedule": "@daily", "partition_by": "identity"}, "cron_partition"),
        ({"when": "schedule & a", "schedule": {"kind": "cron", "cron": "@daily", "catchup": True}}, "catchup cannot"),
        ({"when": "schedule & a", "schedule": "@daily", "deadline": {"after": "25h"}}, "longer than every gap"),
        ({"when": "a", "inputs": {"b": {"expire_after": "1h"}}}, "not in `when`"),
        ({"when": "a", "inputs": {"a": {}, "s3://lake/a": {}}}, "twice"),
        ({"when": "a", "inputs": {"a": {"mapper": "identity"}}}, "add `partition_by: identity`"),
        ({"schedule": "@daily", "inputs": {"schedule": {"where": {"x": 1}}}}, "a tick has none"),
        ({"when": "a", "on_repeat": "ignore"}, "for partitioned triggers"),
        ({"when": "a", "partition_by": "identity", "on_repeat": "refir"}, "did you mean 'refire'"),
        ({"when": "a", "max_wait": "1m"}, "only bounds `debounce`"),
        ({"when": "a", "run_timeout": "1m"}, "max_active_runs"),
        ({"when": "a", "max_active_runs": 0}, "at least 1"),
        ({"when": "a", "retention": "0s"}, "longer than zero"),
        ({"when": "a", "deadline": "6h"}, "{after: 6h"),
        ({"when": "a", "deadline": {"then": "fire"}}, "needs `after`"),
        ({"when": "a", "outlets": ["schedule"]}, "not declared"),
        ({"when": "a", "topic": "my topic"}, "legal Kafka topic"),
        ({"when": "a", "topic": ".."}, "legal Kafka topic"),
        ({"when": "a", "topic": "t" * 250}, "legal Kafka topic"),
        ({"when": "a", "params": {"x": float("inf")}}, "finite"),
        ({"when": "a", "params": {"x": "é" * 33_000}}, "64 KiB"),
        ({"when": "a", "params": nested(33)}, "32 levels"),
        ({"when": "a", "description": "x" * 256 * 1024}, "256 KiB"),
        ({"when": ["a | b"] * 501}, "1,000 operands"),
        ({"when": ["a", "b | a & (" * 32 + "a | b" + ")" * 32]}, "32 levels"),
        ({"when": "a", "partition_by": rollup(10_001)}, "10,000"),
    ],
)
def test_refusals(settings, cause):
    with pytest.raises(DefinitionError, match=r"^trigger t: ") as refusal:
        plan_of(**settings)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    "settings",
    [
        {"when": "schedule | a", "schedule": {"kind": "cron", "cron": "@daily", "catchup": True}},
        {"when": "schedule & a", "schedule": "@daily", "deadline": {"after": "24h"}},
        {"when": "schedule & a", "schedule": "0 6 * * 1-5", "deadline": {"after": "2d"}},
        {"when": "schedule & a", "schedule": {**DAILY_PARTITION, "catchup": True}, "deadline": {"after": "9d"}},
        {"when": "a", "params": nested(32)},
        {"when": "a", "params": {"x": "x" * (64 * 1024 - len('{"x":""}'))}},
    ],
)
def test_near_misses_are_accepted(settings):
    assert str(plan_of(**settings).condition) == settings["when"]


def test_members_are_limited_over_all_rollups():
    names = list("abcdef")
    with pytest.raises(DefinitionError, match="60,000 members together; the limit is 50,000"):
        load_definitions({"assets": names, "triggers": {"t": {"when": names, "partition_by": rollup(10_000)}}})


def test_values_that_contain_or_repeat_themselves_are_refused():
    loop, doubled = [], ["a"]
    loop.append(loop)
    for _ in range(30):
        doubled = [doubled, doubled]
    for value in (loop, doubled):
        for settings in ({"when": value}, {"when": "a", "params": {"x": value}}):
            with pytest.raises(DefinitionError, match="limit"):
                plan_of(**settings)
