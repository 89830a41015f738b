"""History, marks, skips, and what a new definition keeps."""

import pytest

from streamer import DefinitionError, InputError, limits
from streamer.engine.ledger.ranges import RangeFold
from tests.support.stories import at, brief, event, ids, told

DAILY = {"when": "a", "partition_by": "start_of_day"}
JOIN = {**DAILY, "when": "a & b"}
MANUAL = {"manual": True}
D1, D2, D3 = "2026-04-01", "2026-04-02", "2026-04-03"


def apply(time, assets=("a", "b", "c", "d"), **triggers):
    return at(time, apply={"assets": assets if isinstance(assets, dict) else list(assets), "triggers": triggers})


def daily(cron, **more):
    return {"schedule": {"kind": "cron_partition", "cron": cron, "key_format": "%Y-%m-%d", **more}}


def test_where_sees_the_latest_event_of_a_key_and_lets_a_mark_pass():
    trigger = {**JOIN, "inputs": {"b": {"where": {"ok": True}}}}
    before = [event("01:00", "b", D1, ok=True), event("01:10", "b", D1, ok=False), event("01:10", "b", D2, ok=True)]
    before += [event("01:20", "b", D3, ok=False), at("01:30", mark="b", partition_key=D3)]

    messages = told(MANUAL, *before, apply("02:00", t=trigger), *(event("03:00", "a", day) for day in (D1, D2, D3)))

    assert brief(messages) == [f"03:00 assets {D2}", f"03:00 assets {D3}"]


def test_history_is_as_old_as_its_event():
    trigger = {**JOIN, "inputs": {"b": {"expire_after": "3h"}}}
    script = [event("01:00", "b", D1), event("03:00", "b", D2), event("03:00", "b", D3), apply("05:00", t=trigger)]

    messages = told(MANUAL, *script, event("05:10", "a", D1), event("05:10", "a", D2), event("06:00", "a", D3))

    assert brief(messages) == [f"05:10 assets {D2}"]


def test_under_rearm_a_round_that_history_completes_is_over():
    script = [event("01:00", "a", D1), event("01:00", "b", D1), event("01:00", "b", D2)]
    script += [apply("02:00", t={**JOIN, "on_repeat": "rearm"}), event("03:00", "a", D1), event("03:00", "a", D2)]

    assert brief(told(MANUAL, *script, event("04:00", "a", D2))) == [f"03:00 assets {D2}"]


def test_an_asset_that_is_not_remembered_gives_no_history():
    assets = {"a": None, "b": {"remember": False}}
    script = [apply("00:30", assets), event("01:00", "b", D1), apply("02:00", assets, t=JOIN), event("03:00", "a", D1)]

    assert told(MANUAL, *script) == []


def test_a_renamed_asset_keeps_its_ledger_after_formerly_is_gone():
    script = [event("01:00", "b", D1), apply("02:00", {"a": None, "e": {"formerly": "b"}}), apply("03:00", "ae")]

    messages = told(MANUAL, *script, apply("04:00", "ae", t={**JOIN, "when": "a & e"}), event("05:00", "a", D1))

    assert brief(messages) == [f"05:00 assets {D1}"]


def test_a_longer_window_gets_waiting_news_but_no_partition_that_consumed_it():
    def window(first):
        return {**DAILY, "inputs": {"a": {"offsets": {"from": first, "to": 0}}}, "first_partition": D1}

    script = [event("01:00", "a", D1, "a1"), event("01:10", "a", D2, "a2"), apply("02:00", t=window(-3))]

    messages = told(window(-1), *script, event("03:00", "a", D3, "a3"))

    assert [(each["partition_key"], ids(each)) for each in messages] == [
        (D1, ["a1"]),
        (D2, ["a1", "a2"]),
        (D3, ["a2", "a3"]),
    ]


def test_news_that_a_new_mapper_refuses_expires_with_a_notice():
    script = event("01:00", "a", "eu"), event("01:00", "a", D1), apply("02:00", t=JOIN), event("03:00", "b", D1)

    assert brief(told({**JOIN, "partition_by": "identity"}, *script)) == ["02:00 expired eu", f"03:00 assets {D1}"]


@pytest.mark.parametrize(
    ("changed_at", "cron", "expected"),
    [
        ("05:30", "0 5 * * *", ["05:30 schedule 2026-04-23", "05:00 schedule 2026-04-24"]),
        ("06:30", "0 7 * * *", ["06:00 schedule 2026-04-23", "07:00 schedule 2026-04-24"]),
        ("04:00", "0 7 * * *", ["07:00 schedule 2026-04-23", "07:00 schedule 2026-04-24"]),
    ],
)
def test_each_period_ticks_once_whichever_way_its_cron_moves(changed_at, cron, expected):
    script = apply(changed_at, t=daily(cron)), apply("06:45", t=daily(cron) | {"description": "again"})

    assert brief(told(daily("0 6 * * *"), *script, until="2026-04-24T12:00")) == expected


def test_a_rename_keeps_the_pause_the_failure_and_the_unfinished_run_and_frees_the_name():
    renamed = {**DAILY, "formerly": "t", "outlets": ["b"]}
    script = [
        event("01:00", "a", D1),
        event("01:00", "a", D2),
        at("01:10", finish="t", failed=True),
        at("01:20", pause="t"),
    ]
    script += [apply("02:00", u=renamed), apply("02:10", u={**DAILY, "outlets": ["b"]}, t={"when": "b"})]
    script += [at("03:00", finish="u"), at("04:00", rerun="u"), at("05:00", resume="u")]

    messages = told({**DAILY, "outlets": ["b"]}, *script)

    assert [(each["trigger"], line) for each, line in zip(messages[2:], brief(messages[2:]), strict=True)] == [
        ("t", "03:00 assets"),
        ("u", f"05:00 rerun {D1}"),
    ]
    assert messages[-1]["rerun_of"] == messages[0]["run_id"]
    assert len({each["run_id"] for each in messages}) == 4


@pytest.mark.parametrize(
    ("triggers", "words"),
    [
        ({"t": DAILY, "v": {**DAILY, "formerly": "t"}}, "still declared"),
        ({"u": {**DAILY, "formerly": "t"}}, "applied already"),
        ({"v": {**DAILY, "formerly": "t"}, "w": {**DAILY, "formerly": "t"}}, "Two triggers"),
    ],
)
def test_a_rename_that_would_lose_state_is_refused(triggers, words):
    with pytest.raises(DefinitionError, match=words):
        told({"t": DAILY, "u": DAILY}, apply("01:00", **triggers))


def test_a_skipped_hour_completes_a_rollup_and_a_present_one_stays_so():
    rollup = {"when": "a", "partition_by": {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day"}}
    skip = at("02:00", skip="a", from_partition=f"{D1}T00", to_partition=f"{D2}T23")

    messages = told(
        {"t": {**rollup, "outlets": ["b"]}, "u": {**JOIN, "when": "b & c"}},
        event("01:00", "a", f"{D1}T05"),
        skip,
        *(event("03:00", "c", day) for day in (D1, D2)),
    )

    assert [(each["trigger"], each["partition_key"]) for each in messages] == [("t", D1), ("u", D2)]


def test_a_partition_that_is_marked_as_skipped_skips_its_outlets():
    triggers = {"t": {**JOIN, "outlets": ["c"]}, "u": {**JOIN, "when": "c & d"}}
    script = (
        event("01:00", "a", D1),
        event("01:00", "d", D1, "d1"),
        at("02:00", done="t", partition_key=D1, skipped=True),
    )

    (run,) = told(triggers, *script)

    assert (run["trigger"], ids(run)) == ("u", ["d1"])


def test_a_mark_meets_a_latest_input():
    trigger = {**JOIN, "inputs": {"b": {"latest": True}}}

    (run,) = told(trigger, event("01:00", "a", D1, "a1"), at("02:00", mark="b"))

    assert (brief([run]), ids(run), run["event_count"]) == ([f"02:00 assets {D1}"], ["a1"], 1)


def test_an_input_with_a_later_first_partition_is_not_waited_for_before_it():
    trigger = {**JOIN, "inputs": {"b": {"first_partition": D2}}}

    assert brief(told(trigger, event("01:00", "a", D1), event("01:00", "a", D2))) == [f"01:00 assets {D1}"]


def test_missing_passes_over_what_has_succeeded_or_is_on_its_way():
    script = [at("01:00", mark="a", from_partition=D1, to_partition="2026-04-05"), event("02:00", "a", D2)]
    script += [at("02:10", finish="t"), event("02:20", "a", D3)]

    messages = told(
        DAILY, *script, at("03:00", backfill="t", missing=True, from_partition=D2, to_partition="2026-04-09")
    )

    assert brief(messages)[2:] == ["03:00 backfill 2026-04-04", "03:00 backfill 2026-04-05"]


def test_missing_fills_the_gaps_of_a_schedule():
    backfill = at("07:00", backfill="t", missing=True, from_partition="2026-04-22", to_partition="2026-04-24")

    assert brief(told(daily("0 6 * * *"), backfill)) == ["06:00 schedule 2026-04-23", "07:00 backfill 2026-04-22"]


@pytest.mark.parametrize(
    ("first", "last", "words"),
    [
        (D1, f"{D2}T00", "one grain"),
        ("1900-01-01T00", "2026-01-01T00", "1,000,000"),
        (f"eu|{D1}", f"us|{D2}", "more than their time"),
        (D2, D1, "ends before"),
        ("eu", "us", "has none"),
    ],
)
def test_a_range_that_makes_no_sense_is_refused(first, last, words):
    with pytest.raises(InputError, match=words):
        told(DAILY, at("01:00", mark="a", from_partition=first, to_partition=last))


@pytest.mark.parametrize("last", ["2024-01-01T01", "2024-03-01T00"], ids=["one command", "two commands"])
def test_a_range_of_marks_counts_for_one_round(last):
    def mark(time, asset):
        return at(time, mark=asset, from_partition="2024-01-01T00", to_partition=last)

    script = [mark("01:00", "a"), mark("01:00", "b"), event("02:00", "a"), mark("03:00", "b"), event("04:00", "a")]

    assert brief(told({"when": "a & b"}, *script)) == ["03:00 assets"]


def test_history_that_does_not_fit_in_the_router_comes_range_by_range(monkeypatch):
    monkeypatch.setattr(limits, "FOLD_BYTES", 5_000)
    held, take = [], RangeFold.take

    def measuring(fold, records):
        take(fold, records)
        held.append(sum(map(len, fold.entries.values())))

    monkeypatch.setattr(RangeFold, "take", measuring)
    keys = [f"order-{number * 37 % 100}" for number in range(100)]
    script = [event("01:00", asset, key) for key in [None, *keys] for asset in "ab"]
    trigger = {"when": "a & b & c", "partition_by": "identity"}
    script += [at("02:00", apply={"assets": ["a", "b", "c"], "triggers": {"t": trigger}})]

    messages = told({"when": "d"}, *script, *(event("03:00", "c", key) for key in keys))

    assert brief(messages) == [f"03:00 assets {key}" for key in keys]
    assert 0 < max(held) < 16
