"""count, max_events, max_partitions, changed, key_from, match, formerly, manual, deadlines on the clock and sla."""

from datetime import date, time, timedelta

import pytest

from streamer import Asset, DefinitionError, Trigger, limits
from streamer.definitions.loading import load_definitions
from streamer.definitions.patterns import Patterns
from streamer.engine.revisions import records_of
from tests.support.stories import at, brief, event, ids, told

DAILY = {"when": "a", "partition_by": "start_of_day"}
HOURS = {"kind": "rollup", "upstream_mapper": "start_of_day", "window": "day", "min_count": 2}
FILES = {"files": {"match": "S3://lake/*.csv"}, "one": "s3://lake/1.csv", "a": None}


def test_a_count_goes_past_what_a_run_can_list(monkeypatch):
    monkeypatch.setattr(limits, "RUN_EVENTS", 2)

    (run,) = told({"when": "a", "inputs": {"a": {"count": 5}}}, *(event(f"0{hour}:00", "a") for hour in range(1, 8)))

    assert (run["fired_at"][11:16], run["event_count"]) == ("05:00", 5)


def test_under_refire_a_count_starts_afresh_but_a_correction_of_another_operand_reruns():
    trigger = DAILY | {"when": "a & b", "inputs": {"a": {"count": 2}}}
    script = [event(f"0{hour}:00", asset, "2026-04-01") for hour, asset in enumerate("aabbaa", 1)]

    assert [each[:5] for each in brief(told(trigger, *script))] == ["03:00", "04:00", "06:00"]


def test_max_events_keeps_every_body_and_the_rest_do_not_wait_for_quiet_again(monkeypatch):
    monkeypatch.setattr(limits, "RUN_EVENTS", 2)
    trigger = {"when": "a | b", "max_events": 2, "debounce": "1h", "max_wait": "30m"}

    runs = told(trigger, *(event(f"01:0{n}", asset, id=str(n)) for n, asset in enumerate("aabaa")))

    assert [(run["fired_at"][11:16], *ids(run)) for run in runs] == [("01:30", *"01"), ("01:30", *"23"), ("01:30", "4")]


def test_too_many_events_under_max_events_are_rejected(monkeypatch):
    monkeypatch.setattr(limits, "UNBATCHED_EVENTS", 2)
    script = [at("00:30", pause="t"), *(event(f"01:0{n}", "a") for n in range(3)), at("02:00", resume="t")]

    assert brief(told({"when": "a", "max_events": 1}, *script)) == ["01:02 rejected", "02:00 assets", "02:00 assets"]


def test_the_partitions_of_one_event_share_runs_that_list_it_once():
    week = {"kind": "fan_out", "upstream_mapper": "start_of_week", "window": "week"}

    runs = told({"when": "a", "partition_by": week, "max_partitions": 3}, event("01:00", "a", "2026-04-01", "x"))

    assert [(len(run["partition_keys"]), ids(run), run["event_count"], run["revision"]) for run in runs] == [
        *[(3, ["x"], 1, None)] * 2,
        (1, ["x"], 1, 1),
    ]


def test_changed_compares_each_member_with_its_own_last_event():
    trigger = DAILY | {"inputs": {"a": {"mapper": HOURS, "changed": "v"}}}
    script = [(1, 0, 1), (2, 1, 1), (3, 0, 1), (4, 1, 2), (5, 1, 2)]

    runs = told(trigger, *(event(f"0{hour}:00", "a", f"2026-04-01T0{member}", v=v) for hour, member, v in script))

    assert [each[:5] for each in brief(runs)] == ["02:00", "04:00"]


def test_changed_looks_at_the_key_too_and_steady_repeats_outlast_retention():
    trigger = DAILY | {"inputs": {"a": {"changed": "v"}}, "retention": "90m"}
    keys = ["T00", "T01", "T01", "T01", "T01"]

    runs = told(trigger, *(event(f"0{hour}:00", "a", f"2026-04-01{key}", v=1) for hour, key in enumerate(keys, 1)))

    assert [each[:5] for each in brief(runs)] == ["01:00", "02:00"]


@pytest.mark.parametrize(
    ("value", "outcome"),
    [(7.0, ["assets 7"]), ("é", ["assets é"]), (True, []), (1.5, []), ("", []), ([1], []), ("x" * 251, ["rejected"])],
)
def test_key_from_takes_text_and_whole_numbers(value, outcome):
    trigger = {"when": "a", "partition_by": "identity", "inputs": {"a": {"key_from": "id"}}}

    assert [each[6:] for each in brief(told(trigger, at("01:00", asset="a", extra={"id": value})))] == outcome


def test_under_match_duplicates_and_retractions_go_by_the_events_own_asset():
    script = [
        *(event("01:00", asset, id="same") for asset in ("s3://lake/2.csv", "one", "s3://lake/1.csv", "files")),
        at("02:00", retract="s3://lake/2.csv"),
        event("03:00", "a"),
    ]

    _, run = told({"when": "files & a"}, *script, assets=FILES)

    assert [each["asset"] for each in run["events"]] == ["one", "files", "a"]


@pytest.mark.parametrize(
    ("pattern", "fits", "misses"),
    [
        ("a*", "a", "ba"),
        ("*z", "z", "za"),
        ("a?c*a", "abca", "aca"),
        ("*[1]*", "x[1]", "x1"),
        ("aba*aba", "abaaba", "ababa"),
    ],
)
def test_patterns_are_found_by_either_end(pattern, fits, misses):
    patterns = Patterns({"it": pattern, "exact": "other"})

    assert (patterns.fitting([fits]), patterns.fitting([misses]), patterns.fitting(["other"])) == (
        ["it"],
        [],
        ["exact"],
    )


def test_a_rename_keeps_ids_members_and_the_latest_event():
    def triggers(a, b):
        return {"t": {"when": f"{a} & {b}", "partition_by": HOURS, "inputs": {b: {"latest": True}}}}

    renamed = {"assets": {"x": {"formerly": "a"}, "y": {"formerly": "b"}}, "triggers": triggers("x", "y")}
    script = [
        *(event("01:00", "a", "2026-04-01T00", "first"), event("01:00", "b", id="table")),
        *(at("02:00", apply=renamed), at("02:30", apply=renamed | {"assets": ["x", "y"]})),
        *(event("03:00", "x", "2026-04-01T00", "first"), event("04:00", "x", "2026-04-01T01", "second")),
    ]

    (run,) = told(triggers("a", "b"), *script)

    assert [(each["asset"], each["id"]) for each in run["events"]] == [("x", "first"), ("y", "table"), ("x", "second")]


@pytest.mark.parametrize(
    ("arrival", "clock", "passes"),
    [
        ("2026-04-23T06:59", "09:00", "2026-04-23T07:00"),
        ("2026-04-23T07:00", "09:00", "2026-04-24T07:00"),
        ("2026-03-28T23:30", "02:30", "2026-03-29T01:30"),
        ("2026-10-24T23:30", "02:30", "2026-10-25T01:30"),
    ],
)
def test_a_deadline_on_the_wall_clock(arrival, clock, passes):
    trigger = {"when": "a & b", "deadline": {"at": clock, "timezone": "Europe/Berlin"}}

    (notice,) = told(trigger, event(arrival, "a"), start="2026-03-01T00", until="2026-12-01T00")

    assert notice["at"].startswith(passes) and f"at {clock} Europe/Berlin" in notice["message"]


def test_the_deadlines_zone_is_the_schedules():
    schedule = {"kind": "cron", "cron": "0 12 * * *", "timezone": "Asia/Tokyo"}

    assert brief(told({"when": "schedule & a", "schedule": schedule, "deadline": {"at": "13:30"}})) == ["04:30 overdue"]


def test_retention_forever_remembers():
    script = [event("01:00", "a", "2026-04-01"), event("2125-01-01T00:00", "a", "2026-04-01")]

    assert [run["revision"] for run in told(DAILY | {"retention": "forever"}, *script, until="2126-01-01T00")] == [1, 2]


def late(messages):
    return [
        (each["at"][8:16], each["partition_key"], each["message"].partition(": ")[2])
        for each in messages
        if "kind" in each
    ]


def test_an_sla_without_periods_is_late_once_until_the_next_success():
    script = [event("04:00", "a"), at("04:30", finish="t"), event("05:00", "a")]

    first, second = late(told({"when": "a", "sla": "2h"}, *script, start="01:00"))

    assert first == ("23T03:00", None, "waiting for a")
    assert second[0] == "23T06:30" and second[2].endswith("-2 has not been taken by any runner")


def test_an_sla_checks_each_declared_segment_and_says_where_it_is_stuck():
    mapper = {"kind": "product", "mappers": [{"kind": "allowed", "allowed_keys": ["ap", "eu", "us"]}, "start_of_day"]}
    script = [event("01:00", "a", "eu|2026-04-23"), at("02:00", finish="t"), at("03:00", pause="t")]

    notices = late(
        told(
            {**DAILY, "partition_by": mapper, "sla": "1h"},
            *script,
            event("04:00", "a", "us|2026-04-23"),
            until="2026-04-24T02",
        )
    )

    assert [each[:2] for each in notices] == [("24T01:00", "ap|2026-04-23"), ("24T01:00", "us|2026-04-23")]
    assert notices[0][2].startswith("waiting for a; paused") and notices[1][2].startswith(
        "ready, but held back: paused"
    )


def test_any_segment_will_do_where_none_is_declared_even_after_retention():
    trigger = {**DAILY, "partition_by": {"kind": "product", "mappers": ["identity", "start_of_day"]}}
    script = [event("01:00", "a", "eu|2026-04-23"), at("02:00", finish="t")]

    notices = late(told(trigger | {"sla": "1h", "retention": "1h"}, *script, until="2026-04-25T02"))

    assert [each[:2] for each in notices] == [("25T01:00", "*|2026-04-24")]


def test_an_sla_expects_no_period_before_the_first_and_none_without_a_tick():
    schedule = {"kind": "cron_partition", "cron": "0 6 * * mon-fri", "key_format": "%Y-%m-%d"}
    trigger = {"schedule": schedule, "partition_by": "start_of_day", "first_partition": "2026-04-24", "sla": "1h"}

    assert [each[1] for each in late(told(trigger, until="2026-04-28T02"))] == ["2026-04-24", "2026-04-27"]


def test_an_sla_expects_nothing_after_the_schedules_end():
    schedule = {"kind": "cron_partition", "cron": "0 0 * * *", "key_format": "%Y-%m-%d", "run_offset": -1}

    notices = late(told({"schedule": schedule | {"end_date": "2026-04-25"}, "sla": "1h"}, until="2026-04-29T00"))

    assert [each[1] for each in notices] == ["2026-04-23", "2026-04-24"]


@pytest.mark.parametrize(
    ("definitions", "said"),
    [
        ({"triggers": {"t": {"when": "a & b", "max_events": 1}}}, "an OR of assets"),
        ({"triggers": {"t": {**DAILY, "partition_by": HOURS, "max_events": 1}}}, "needs every member"),
        ({"triggers": {"t": {"when": "a", "max_partitions": 2}}}, "for partitioned triggers"),
        ({"triggers": {"t": {**DAILY, "partition_by": HOURS, "inputs": {"a": {"count": 2}}}}}, "min_count"),
        ({"triggers": {"t": {"when": "a", "inputs": {"a": {"key_from": "x"}}}}}, "needs a partitioned trigger"),
        ({"triggers": {"t": {"when": "a", "manual": True}}}, "has no `when`"),
        ({"triggers": {"t": {"when": "a", "deadline": {"after": "1h", "at": "09:00"}}}}, "keep one"),
        ({"triggers": {"t": {"when": "a", "deadline": {"at": 9}}}}, "time of day"),
        ({"triggers": {"t": {"when": "a", "produces": ["a"]}}}, "cycle"),
        ({"assets": FILES, "triggers": {"t": {"when": "files", "outlets": ["one"]}}}, "1.csv -> asset files"),
        ({"assets": FILES, "triggers": {"t": {"when": "a", "outlets": ["files"]}}}, "stands for many"),
        ({"assets": {"a": {"match": "x*", "uri": "s3://x"}}}, "has no URI"),
        ({"assets": {"a": None, "b": {"formerly": "a"}}}, "still declared"),
        ({"assets": {"b": {"formerly": "a"}, "c": {"formerly": "a"}}}, "keep one"),
        ({"assets": {"b": {"formerly": "a"}}, "triggers": {"t": {"when": "a"}}}, "it is now 'b'"),
        ({"pools": {"p": 0}}, "at least 1"),
    ],
)
def test_refusals(definitions, said):
    with pytest.raises(DefinitionError, match=said):
        load_definitions({"assets": ["a", "b"], **definitions})


def test_python_gives_what_yaml_does():
    files, table = Asset("files", match="s3://in/*"), Asset("table", formerly="old")
    trigger = Trigger(
        "t",
        when=files & table,
        partition_by="start_of_day",
        first_partition=date(2026, 4, 1),
        inputs={files: {"offsets": range(-6, 1)}, table: {"latest": True}},
        deadline={"at": time(9)},
        sla=timedelta(hours=9),
        produces=[Asset("made")],
        pool="p",
        pools={"p": 2},
    )
    settings = {"when": "files & table", "partition_by": "start_of_day", "first_partition": "2026-04-01"}
    settings |= {"deadline": {"at": "9:00"}, "sla": "9h", "produces": ["made"], "pool": "p"}
    settings["inputs"] = {"files": {"offsets": {"from": -6, "to": 0}}, "table": {"latest": True}}
    assets = {"files": {"match": "s3://in/*"}, "table": {"formerly": "old"}, "made": None}

    written = load_definitions({"assets": assets, "pools": {"p": 2}, "triggers": {"t": settings}})

    assert records_of(load_definitions([trigger])) == records_of(written)
