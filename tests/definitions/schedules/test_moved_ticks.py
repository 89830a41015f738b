"""`on_excluded` and `LW`, against a calendar that is worked out day by day."""

import random
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from streamer import CronTriggerTimetable
from streamer.definitions.problems import Invalid
from streamer.definitions.schedules import build_schedule
from streamer.times import DAY, to_instant


def is_last_weekday(day):
    rest = (day + timedelta(ahead) for ahead in range(1, 4))
    return day.weekday() < 5 and not any(each.month == day.month and each.weekday() < 5 for each in rest)


DAYS = {
    "* * *": lambda day: True,
    "* * mon-fri": lambda day: day.weekday() < 5,
    "* * sun": lambda day: day.weekday() == 6,
    "* * mon,fri": lambda day: day.weekday() in (0, 4),
    "1,15 * *": lambda day: day.day in (1, 15),
    "LW * *": is_last_weekday,
    "10,LW * *": lambda day: day.day == 10 or is_last_weekday(day),
    "L,lw * *": lambda day: (day + timedelta(1)).day == 1 or is_last_weekday(day),
    "1W,LW * *": lambda day: (
        day.weekday() < 5 and (day.day == 1 or (day.day < 4 and day.weekday() == 0) or is_last_weekday(day))
    ),
    "LW * tue": lambda day: day.weekday() == 1 or is_last_weekday(day),
}
TIMES = [time(0, 0), time(1, 30), time(2, 30), time(6, 0), time(23, 30)]
ZONES = ["UTC", "America/New_York", "America/Havana", "Africa/Cairo", "Australia/Lord_Howe", "Asia/Tokyo"]
AROUND = [date(2026, 1, 1), date(2026, 3, 8), date(2026, 4, 24), date(2026, 10, 4), date(2026, 11, 1)]


def by_the_calendar(crons, zone, excluded, step, days):
    ticks = set()
    for at, pattern in crons:
        for day in filter(DAYS[pattern], days):
            if day in excluded:
                while day in excluded or day.weekday() > 4:
                    day += timedelta(step)
            ticks.add(max(to_instant(datetime.combine(day, at.replace(fold=fold), zone)) for fold in (0, 1)))
    return sorted(ticks)


@pytest.mark.parametrize("seed", range(4))
def test_moved_ticks_are_those_of_the_calendar(seed):
    rng = random.Random(seed)
    for _ in range(40):
        middle, zone, step = rng.choice(AROUND), ZoneInfo(rng.choice(ZONES)), rng.choice([1, -1])
        density, offset = rng.choice([0.1, 0.4, 0.9]), rng.randint(-2, 2)
        excluded = {middle + timedelta(days) for days in range(-20, 21) if rng.random() < density} | {middle}
        crons = [(rng.choice(TIMES), rng.choice(list(DAYS))) for _ in range(rng.randint(1, 3))]
        schedule = build_schedule(
            {
                "kind": "cron_partition",
                "cron": [f"{at.minute} {at.hour} {pattern}" for at, pattern in crons],
                "timezone": zone.key,
                "exclude": excluded,
                "on_excluded": "next" if step > 0 else "previous",
                "run_offset": offset,
            }
        )
        every = by_the_calendar(crons, zone, excluded, step, [middle + timedelta(days) for days in range(-150, 150)])
        start, end = (to_instant(datetime.combine(middle, time())) + days * DAY for days in (-35, 35))
        expected = [tick for tick in every if start <= tick <= end]

        assert list(schedule.between(start, end)) == expected, schedule
        assert list(schedule.backwards(start, end)) == expected[::-1], schedule
        for tick in rng.sample(expected, min(len(expected), 10)):
            about = every[every.index(tick) + offset]
            key = datetime.fromtimestamp(about / 1e6, zone).strftime("%Y-%m-%dT%H:%M:%S")
            assert schedule.tick(tick) == (tick, about, None, None, key), schedule
            assert schedule.firing_tick(about) == tick, schedule


@pytest.mark.parametrize("days", [each for each in DAYS if "lw" in each.lower()])
def test_the_last_weekday_of_every_shape_of_month(days):
    calendar = [date(2024, 1, 1) + timedelta(number) for number in range(28 * 366)]
    expected = [to_instant(datetime.combine(day, time())) for day in filter(DAYS[days], calendar)]
    assert list(CronTriggerTimetable(f"0 0 {days}").between(expected[0], expected[-1])) == expected


@pytest.mark.parametrize(
    ("cron", "move", "holiday", "tick"),
    [
        ("0 0 31 12 * 0 2026", "next", "2026-12-31", datetime(2027, 1, 1)),
        ("0 0 1 1 * 0 2027", "previous", "2027-01-01", datetime(2026, 12, 31)),
    ],
)
def test_a_tick_moves_out_of_the_years_of_its_cron(cron, move, holiday, tick):
    schedule = CronTriggerTimetable(cron, exclude=[holiday, "0001-01-01", "9999-12-31"], on_excluded=move)
    dates = to_instant(datetime(2020, 1, 1)), to_instant(datetime(2030, 1, 1))
    assert list(schedule.between(*dates)) == list(schedule.backwards(*dates)) == [to_instant(tick)]


def test_what_is_stored():
    schedule = CronTriggerTimetable("0 6 LW * *", exclude=[date(2026, 8, 31)], on_excluded="previous")
    assert schedule.document == {
        "kind": "cron",
        "cron": "0 6 LW * *",
        "exclude": ["2026-08-31"],
        "on_excluded": "previous",
    }
    assert schedule.summary.endswith("except on 1 date, when it moves to the previous business day")
    assert CronTriggerTimetable("@daily", exclude=[], on_excluded="next") == CronTriggerTimetable("@daily")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"on_excluded": "next"}, "the dates in `exclude`; add that"),
        ({"on_excluded": "prev", "exclude": ["2026-01-01"]}, "one of next, previous"),
        ({"cron": "0 6 LW-2 * *"}, "not valid"),
        ({"cron": "0 6 LW, * *"}, "not valid"),
        ({"cron": "0 6 * * LW"}, "not valid"),
    ],
)
def test_refusals(settings, said):
    with pytest.raises(Invalid, match=said):
        build_schedule({"kind": "cron", "cron": "@daily"} | settings)
