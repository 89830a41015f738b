"""Keys with several dimensions, and calendars, through the engine and across restarts."""

from datetime import datetime, timedelta

import pytest

import streamer
from streamer.definitions.mappers import build_mapper
from tests.engine.test_explain import Story
from tests.support.scenarios import restarting

START = datetime(2026, 11, 1)


def rollup(upstream, window, **more):
    return {"kind": "rollup", "upstream_mapper": upstream, "window": window, **more}


def regions(*names, **more):
    return rollup({"kind": "fixed", "downstream_key": "all"}, {"kind": "segment", "segments": list(names)}, **more)


def product(*parts):
    return {"kind": "product", "mappers": list(parts)}


def defined(mapper, **more):
    return {"assets": ["a"], "triggers": {"t": {"when": "a", "partition_by": mapper, **more}}}


def play(definitions, *steps):
    """A step a minute; text is an event's key. Each output is its step's number, its key, and its reason or kind."""
    script = [
        {"at": START + timedelta(minutes=number)}
        | ({"asset": "a", "partition_key": step} if isinstance(step, str) else step)
        for number, step in enumerate(steps, 1)
    ]
    return [
        (
            (datetime.fromisoformat(each.get("fired_at") or each["at"]).replace(tzinfo=None) - START).seconds // 60,
            each["partition_key"],
            each.get("reason") or each["kind"],
        )
        for each in restarting(definitions, script, START, START + timedelta(hours=12))
    ]


def hours(region, day="2026-03-01", count=24):
    return [f"{region}|{day}T{hour:02}" for hour in range(count)]


def days(first, count):
    return [f"{datetime.fromisoformat(first) + timedelta(number):%Y-%m-%d}" for number in range(count)]


HOURS = rollup("start_of_day", "day")
PARIS = rollup({"kind": "start_of_day", "timezone": "Europe/Paris"}, "day")


def test_each_region_waits_for_its_own_hours_and_a_correction_reruns_it():
    outputs = play(defined(product("identity", HOURS)), *hours("eu", count=23), *hours("us"), "us|2026-03-01T05")
    assert outputs == [(47, "us|2026-03-01", "assets"), (48, "us|2026-03-01", "assets")]


def test_every_combination_is_a_member_also_on_a_day_of_25_hours():
    keys = [
        f"{region}|{datetime(2026, 10, 24, 22) + timedelta(hours=hour):%Y-%m-%dT%H}:00Z"
        for region in ("eu", "us")
        for hour in range(25)
    ]
    assert play(defined(product(regions("eu", "us"), PARIS)), *keys) == [(50, "all|2026-10-25", "assets")]


def test_a_repeated_hour_without_an_offset_counts_for_both_passes_in_its_own_region():
    keys = [*hours("eu", "2026-10-25"), *hours("us", "2026-10-25")]
    assert play(defined(product(regions("eu", "us"), PARIS)), *keys) == [(48, "all|2026-10-25", "assets")]


@pytest.mark.parametrize("year", [1890, 2026, 9998])
def test_two_rollups_over_time(year):
    quarter = rollup({"kind": "start_of_quarter", "timezone": "Asia/Kathmandu"}, "quarter")
    keys = [f"{year}-0{first}|{year}-0{second}" for first in (1, 2, 3) for second in (4, 5, 6)]
    assert play(defined(product(quarter, quarter)), *keys) == [(9, f"{year}-Q1|{year}-Q2", "assets")]


def test_a_key_that_is_wholly_fixed_starts_afresh_after_its_run():
    mapper = product(regions("eu", "us"), {"kind": "fixed", "downstream_key": "ever"})
    assert play(defined(mapper), "eu|1", "us|2", "eu|3", "us|4") == [
        (2, "all|ever", "assets"),
        (4, "all|ever", "assets"),
    ]


def test_removing_a_region_releases_a_day_that_was_stuck_on_it():
    before, after = (defined(product(regions(*names), HOURS)) for names in (["ap", "eu"], ["eu"]))
    assert play(before, *hours("eu"), {"apply": after}) == [(25, "all|2026-03-01", "assets")]


def test_a_pause_holds_each_segment_and_they_fire_sorted():
    mapper = product({"kind": "each", "segments": ["us", "eu"]}, rollup("start_of_quarter", "quarter"))
    outputs = play(defined(mapper), {"pause": "t"}, "2026-01", "2026-02", "2026-03", "eu|2026-03", {"resume": "t"})
    assert outputs == [(5, "eu|2026-03", "rejected"), (6, "eu|2026-Q1", "assets"), (6, "us|2026-Q1", "assets")]


def test_a_deadline_fires_a_region_with_the_hours_that_came():
    definitions = defined(product("identity", HOURS), deadline={"after": "1h", "then": "fire"})
    assert play(definitions, *hours("eu", count=3)) == [(61, "eu|2026-03-01", "deadline")]


def test_explain_says_which_hours_of_which_region_are_missing():
    story = Story(when="a", partition_by=product(HOURS, regions("eu", "us")))
    for hour in range(20):
        story.event(1, "a", f"2026-03-01T{hour:02}|eu")

    assert story.explain(2, "2026-03-01|all")["condition"]["members"] == {
        "skipped": 0,
        "in_doubt": 0,
        **{"present": 20, "needed": 48, "total": 48},
        "missing": ["eu (2026-03-01T20 to 2026-03-01T23)", "us (2026-03-01T00 to 2026-03-01T23)"],
    }
    assert story.explain(2, "2026-03-02|all")["condition"]["members"]["total"] == 48


def test_a_week_starts_on_the_day_given_and_changing_that_keeps_what_waits():
    sunday, saturday = (defined(rollup({"kind": "start_of_week", "week_start": day}, "week")) for day in ("sun", "sat"))
    # The week from Saturday the 7th has that day as history, and the 8th as news.
    assert play(sunday, *days("2026-03-01", 8), {"apply": saturday}, *days("2026-03-09", 5)) == [
        (7, "2026-03-01", "assets"),
        (14, "2026-03-07", "assets"),
    ]


@pytest.mark.parametrize("written", ["%Y-%m-%d", "%G-W%V", "%Y-%U", "%Y-%W"])
@pytest.mark.parametrize("day", ["mon", "wed", "sun"])
def test_the_period_of_a_week_is_known_from_its_key(day, written):
    mapper = build_mapper(rollup({"kind": "start_of_week", "week_start": day, "output_format": written}, "week"))
    for key in days("2026-03-01", 8):
        (target,) = mapper.map(key)
        assert mapper.period_for(target.key) == target.period


def test_a_week_counts_for_each_month_that_it_overlaps():
    mondays = days("2026-02-23", 70)[::7]
    outputs = play(defined(rollup("start_of_month", {"kind": "month", "members": "week"})), *mondays)
    assert outputs == [(6, "2026-03", "assets"), (10, "2026-04", "assets")]


def test_a_year_of_business_days():
    window = {"kind": "year", "members": "day", "weekdays": ["fri"], "exclude": ["2026-12-25"]}
    assert play(defined(rollup("start_of_year", window)), *days("2026-01-02", 364)[::7]) == [(51, "2026", "assets")]


@pytest.mark.parametrize(
    ("window", "key", "first", "last", "count"),
    [
        ({"kind": "week", "members": "hour"}, "2026-03-23", "2026-03-23T00", "2026-03-29T23", 167),
        ({"kind": "year", "members": "quarter"}, "2026", "2026-Q1", "2026-Q4", 4),
        ({"kind": "month", "members": "week"}, "2026-03", "2026-02-23 (W09)", "2026-03-30 (W14)", 6),
        ({"kind": "month", "members": "week", "week_start": "sun"}, "2026-03", "2026-03-01", "2026-03-29", 5),
        (
            {"kind": "month", "members": "week", "direction": "backward"},
            "2026-03",
            "2026-02-02 (W06)",
            "2026-02-23 (W09)",
            4,
        ),
    ],
)
def test_a_fan_out_makes_the_members_given(window, key, first, last, count):
    upstream = {"kind": f"start_of_{window['kind']}", "timezone": "Europe/Paris"}
    keys = build_mapper({"kind": "fan_out", "upstream_mapper": upstream, "window": window}).mapped_keys(key)
    assert (keys[0], keys[-1], len(keys)) == (first, last, count)


@pytest.mark.parametrize(
    ("kind", "members"),
    [(kind, members) for kind in ("month", "quarter", "year") for members in ("day", "week")] + [("month", "hour")],
)
def test_the_stated_number_of_members_is_the_most_that_a_period_has(kind, members):
    mapper = build_mapper(rollup(f"start_of_{kind}", {"kind": kind, "members": members}))
    keys = [f"{year}-{month:02}-15" for year in range(2000, 2029) for month in range(1, 13)]
    assert max(len(mapper.map(key)[0].period.members) for key in keys) == mapper.member_limit


def test_the_first_format_that_reads_a_key_is_used():
    mapper = {"kind": "start_of_day", "input_format": ["%d/%m/%Y", "%m/%d/%Y"]}
    assert play(defined(mapper), "02/03/2026", "03/31/2026", "2026-03-01") == [
        (1, "2026-03-02", "assets"),
        (2, "2026-03-31", "assets"),
        (3, "2026-03-01", "rejected"),
    ]


def test_python_says_the_same_and_defaults_are_not_stored():
    weeks = streamer.StartOfWeekMapper(week_start="Monday", input_format=["%F"])
    in_python = streamer.ProductMapper(
        streamer.EachMapper(["us", "eu"]),
        streamer.RollupMapper(upstream_mapper=weeks, window=streamer.WeekWindow(members="day")),
    )
    assert in_python.document == product(
        {"kind": "each", "segments": ["eu", "us"]},
        rollup({"kind": "start_of_week", "input_format": "%F"}, {"kind": "week"}),
    )


TWO_HOURS = HOURS | {"min_count": 2}


@pytest.mark.parametrize(
    ("mapper", "keys"),
    [
        (product(regions("eu", "us"), TWO_HOURS), [*hours("eu", count=5), *hours("us", count=2)]),
        (product(regions("ap", "eu", "us", min_count=-1), HOURS), [*hours("ap", count=9), *hours("eu"), *hours("us")]),
        (product(regions("ap", "eu", "us", min_count=2), TWO_HOURS), [*hours("eu", count=2), *hours("us", count=2)]),
    ],
)
def test_a_min_count_holds_for_each_member_of_the_other_rollups(mapper, keys):
    assert play(defined(mapper), *keys) == [(len(keys), "all|2026-03-01", "assets")]


def test_it_holds_in_each_period_of_a_window_too():
    definitions = defined(product(regions("eu", "us"), TWO_HOURS), inputs={"a": {"offsets": [-1, 0]}})
    keys = [*hours("eu", "2026-02-28", 5), *hours("eu", count=2), *hours("us", count=2), *hours("us", "2026-02-28", 2)]
    assert play(definitions, *keys) == [(11, "all|2026-03-01", "assets")]


def test_explain_counts_what_each_region_lacks():
    story = Story(when="a", partition_by=product(regions("eu", "us"), TWO_HOURS))
    for key in hours("eu", count=5):
        story.event(1, "a", key)
    assert story.explain(2, "all|2026-03-01")["summary"] == "waiting for 2 more of a"


def test_a_week_in_two_months_counts_for_both_in_a_window_of_months():
    months = rollup("start_of_month", {"kind": "month", "members": "week"})
    definitions = defined(months, inputs={"a": {"offsets": [-1, 0]}})
    assert play(definitions, *days("2026-02-23", 70)[::7]) == [(10, "2026-04", "assets")]
