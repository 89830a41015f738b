"""Schedules with excluded dates, through the engine and across restarts."""

from datetime import date, timedelta

import pytest

from streamer import CronDataIntervalTimetable, DefinitionError, times
from streamer.definitions.loading import load_definitions
from streamer.definitions.schedules import build_schedule
from tests.engine.test_explain import Story
from tests.support.scenarios import restarting


def defined(*excluded, kind="cron", settings=None, **trigger):
    schedule = {"kind": kind, "cron": "0 6 * * *", "exclude": [f"2026-03-{day:02}" for day in excluded]}
    return {"assets": ["a"], "triggers": {"t": {"schedule": schedule | (settings or {}), **trigger}}}


def on(day, **step):
    return {"at": f"2026-03-{day:02}T12:00", **step}


def play(definitions, *script):
    """From noon on the 1st to noon on the 6th: the day that each run fires and the day that it is about."""
    return [
        (int(each["fired_at"][8:10]), int(each["logical_date"][8:10])) if each["type"] == "run" else each["kind"]
        for each in restarting(definitions, script, "2026-03-01T12:00", "2026-03-06T12:00")
    ]


def test_an_interval_covers_the_excluded_dates():
    assert play(defined(4, 5, kind="cron_interval")) == [(3, 2), (6, 3)]


@pytest.mark.parametrize(("offset", "runs"), [(-2, [(2, 28), (5, 1), (6, 2)]), (1, [(2, 5), (5, 6), (6, 7)])])
def test_run_offset_steps_over_them(offset, runs):
    assert play(defined(3, 4, kind="cron_partition", settings={"run_offset": offset})) == runs


@pytest.mark.parametrize(
    ("kind", "before", "day", "after", "runs"),
    [
        ("cron", (), 2, (3, 4), [(2, 2), (5, 5), (6, 6)]),
        ("cron", (3, 4, 5), 3, (5,), [(2, 2), (4, 4), (6, 6)]),
        ("cron_interval", (4, 5), 3, (5,), [(3, 2), (4, 3), (6, 4)]),
        ("cron_interval", (), 1, (2, 5), [(4, 3), (6, 4)]),
        ("cron_interval", (2, 3, 5, 6), 1, (5, 6), [(3, 2), (4, 3)]),
    ],
)
def test_the_next_tick_follows_a_change(kind, before, day, after, runs):
    change = {"at": f"2026-03-{day:02}T13:00", "apply": defined(*after, kind=kind)}
    assert play(defined(*before, kind=kind), change) == runs


def test_a_tick_that_waits_outlasts_a_change_that_excludes_its_date():
    before, after = (defined(*days, when="schedule & a") for days in [(), (2, 3, 4, 5, 6)])
    assert play(before, on(2, apply=after), on(4, asset="a")) == [(4, 2)]


def test_ticks_that_a_pause_held_are_caught_up_but_for_those_excluded_meanwhile():
    before, after = (defined(*days, settings={"catchup": True}) for days in [(), (2, 4, 6)])
    assert play(before, on(1, pause="t"), on(4, apply=after), on(5, resume="t")) == [(5, 3), (5, 5)]


def test_a_backfill_leaves_them_out():
    backfill = on(1, backfill="t", **{"from": "2026-03-10", "to": "2026-03-12"})
    assert play(defined(2, 3, 4, 5, 6, 11), backfill) == [(1, 10), (1, 12)]


def test_a_deadline_that_only_a_holiday_leaves_room_for_is_allowed():
    late = {"when": "schedule & a", "deadline": {"after": "30h", "then": "fire"}}
    assert play(defined(3, **late))[0] == (3, 2)
    with pytest.raises(DefinitionError, match="longer than every gap"):
        load_definitions(defined(**late))


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        *[("America/Havana", "2026-03-08"), ("America/Havana", "2026-11-01"), ("America/Santiago", "2026-04-05")],
        *[("America/Nuuk", "2026-03-29"), ("Pacific/Apia", "2011-12-30"), ("Asia/Tokyo", "2026-01-01")],
    ],
)
@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_just_the_ticks_of_that_local_date_go_also_when_the_clock_changes_at_midnight(zone, change, shift):
    day = date.fromisoformat(change) + timedelta(shift)
    written = {"kind": "cron", "cron": "0,30 * * * *", "timezone": zone}
    whole, gapped = build_schedule(written), build_schedule(written | {"exclude": [day]})
    start, end = (times.parse_instant(str(day + timedelta(days)), "") for days in (-2, 3))

    kept = [tick for tick in whole.between(start, end) if whole.timezone.local(tick // times.SECOND).date() != day]

    assert list(gapped.between(start, end)) == kept
    assert [gapped.latest_tick(tick - 1) for tick in kept[1:]] == kept[:-1]


def test_python_says_the_same_and_explain_shows_it():
    schedule = CronDataIntervalTimetable("@daily", exclude={date(2026, 4, 25)})
    assert schedule.document == {"kind": "cron_interval", "cron": "@daily", "exclude": ["2026-04-25"]}
    explanation = Story(schedule=schedule).explain(1)
    assert explanation["schedule"] == "cron_interval @daily, except on 1 date"
    assert explanation["next_tick"].startswith("2026-04-26")


@pytest.mark.parametrize(("before", "after", "about"), [((), (1,), "2026-03-01"), ((1,), (), "2026-02-28")])
def test_a_waiting_tick_keeps_the_logical_date_of_its_key(before, after, about):
    settings = {"run_offset": -1, "key_format": "%F"}
    old, new = (
        defined(*days, kind="cron_partition", settings=settings, when="schedule & a") for days in (before, after)
    )
    assert play(old, on(2, apply=new), on(3, asset="a", partition_key=about)) == [(3, int(about[-2:]))]


NEXT, PREVIOUS = {"on_excluded": "next"}, {"on_excluded": "previous"}
TUESDAYS = {"cron": "0 6 * * tue"}


@pytest.mark.parametrize(
    ("definitions", "runs"),
    [
        (defined(3, 4, settings=TUESDAYS | NEXT), [(5, 5)]),
        (defined(9, 10, settings={"cron": "0 6 10 * *"} | PREVIOUS), [(6, 6)]),
        (defined(3, 4, settings=NEXT), [(2, 2), (5, 5), (6, 6)]),
        (defined(3, kind="cron_interval", settings={"cron": "0 6 * * mon,tue"} | NEXT), [(4, 2)]),
        (
            defined(3, kind="cron_partition", settings={"cron": "0 6 * * tue,fri", "run_offset": -1} | NEXT),
            [(4, 27), (6, 4)],
        ),
    ],
)
def test_a_tick_moves_off_an_excluded_date(definitions, runs):
    assert play(definitions) == runs


def test_a_backfill_has_the_moved_ticks():
    backfill = on(1, backfill="t", **{"from": "2026-03-09", "to": "2026-03-18"})
    assert play(defined(13, settings={"cron": "0 6 13 * *"} | NEXT), backfill) == [(1, 16)]


def test_adding_on_excluded_drops_no_waiting_tick():
    before, after = (defined(4, settings={"cron": "0 6 2,4 * *"} | more, when="schedule & a") for more in ({}, NEXT))
    assert play(before, on(2, apply=after), on(3, asset="a"), on(4, asset="a")) == [(3, 2), (5, 5)]


def test_a_waiting_tick_keeps_the_logical_date_of_a_tick_that_had_moved():
    settings = {"cron": "0 6 * * mon,thu", "run_offset": -1, "key_format": "%F"}
    old = defined(2, kind="cron_partition", settings=settings | NEXT, when="schedule & a")
    new = defined(kind="cron_partition", settings=settings, when="schedule & a")
    assert play(old, on(5, apply=new), on(5, asset="a", partition_key="2026-03-03")) == [(5, 3)]


@pytest.mark.parametrize(
    ("cron", "holiday", "move", "days"),
    [
        ("0 6 1 * *", "2026-04-01", PREVIOUS, ["03-01", "03-31", "05-01"]),
        ("0 6 LW * *", "2026-04-30", NEXT, ["03-31", "05-01", "05-29"]),
    ],
)
def test_a_tick_that_moves_out_of_its_month_keeps_that_as_its_key(cron, holiday, move, days):
    schedule = {"kind": "cron_partition", "cron": cron, "key_format": "%Y-%m", "exclude": [holiday], **move}
    trigger = {"when": "schedule & b", "schedule": schedule, "first_partition": "2026-03", "outlets": ["b"]}
    definitions = {"assets": ["b"], "triggers": {"t": trigger | {"inputs": {"b": {"offsets": -1}}}}}
    script = [{"at": f"2026-{day}T07:00", "finish": "t"} for day in days]

    runs = restarting(definitions, script, "2026-02-28T00:00", "2026-05-31T00:00")

    assert [each["partition_key"] for each in runs] == ["2026-03", "2026-04", "2026-05"]
    assert [each["fired_at"][5:10] for each in runs] == days
