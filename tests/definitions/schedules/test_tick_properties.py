from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from croniter import croniter
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.definitions.schedules import CronDataIntervalTimetable, CronTriggerTimetable, DeltaDataIntervalTimetable
from streamer.times import DAY, HOUR, SECOND, to_instant

seeded = settings(derandomize=True, deadline=None, max_examples=150)

clock_changes = st.sampled_from(
    [
        ("America/New_York", datetime(2026, 3, 8)),
        ("America/New_York", datetime(2026, 11, 1)),
        ("America/Santiago", datetime(2026, 4, 5)),
        ("America/Santiago", datetime(2026, 9, 6)),
        ("America/Havana", datetime(2026, 3, 8)),
        ("America/Havana", datetime(2026, 11, 1)),
        ("America/St_Johns", datetime(2010, 11, 7)),
        ("Antarctica/Troll", datetime(2026, 10, 25)),
        ("Australia/Lord_Howe", datetime(2026, 4, 5)),
        ("Australia/Lord_Howe", datetime(2026, 10, 4)),
        ("Europe/Dublin", datetime(2026, 10, 25)),
        ("Pacific/Apia", datetime(2011, 12, 30)),
        ("Pacific/Chatham", datetime(2026, 9, 27)),
    ]
)
minutes = st.sampled_from(["0", "15", "30", "15,40", "*/20", "59"])
hours = st.sampled_from(["*", "*", "0", "1", "2", "23", "22-2", "2,3", "*/2"])
days = st.sampled_from(["* * *", "* * sun", "* * fri,sat"])
rare_days = st.sampled_from(
    ["L * *", "31 * *", "29 2 *", "1W * *", "31W * *", "13 * fri", "* * L5", "* nov-feb 1#5", "*/9 * *", "? * 7"]
)


def by_the_rules(cron, zone, start, end):
    """Every match on the local clock, each placed in time on its own."""
    matches = croniter(cron, start)
    instants = set()
    while (match := matches.get_next(datetime)) < end:
        before, after = (to_instant(match.replace(tzinfo=ZoneInfo(zone), fold=fold)) for fold in (0, 1))
        instants.add(max(before, after))
        if before < after and cron.split()[1] == "*":
            instants.add(before)
    return sorted(instants)


@seeded
@given(clock_changes, minutes, hours, days)
def test_ticks_follow_the_rules_across_a_clock_change(change, minute, hour, day):
    (zone, date), cron = change, f"{minute} {hour} {day}"
    start, end = to_instant(date) - 2 * DAY, to_instant(date) + 2 * DAY
    expected = by_the_rules(cron, zone, date - timedelta(4), date + timedelta(4))
    schedule = CronTriggerTimetable(cron, timezone=zone)
    assert list(schedule.between(start, end)) == [tick for tick in expected if start <= tick <= end]


@seeded
@given(clock_changes, minutes, hours, days | rare_days, st.integers(-24 * 4, 24 * 4), st.integers(-1, 1))
def test_looking_back_and_forward_agree(change, minute, hour, day, quarters, nudge):
    schedule = CronTriggerTimetable(f"{minute} {hour} {day}", timezone=change[0])
    instant = to_instant(change[1]) + quarters * HOUR // 4 + nudge
    latest, following = schedule.latest_tick(instant), schedule.tick_after(instant)
    assert latest <= instant < following
    assert schedule.tick_after(latest) == following
    assert schedule.latest_tick(following - 1) == latest


@seeded
@given(clock_changes, minutes, hours, days, st.integers(HOUR // SECOND, 2 * DAY // SECOND), st.booleans())
def test_intervals_tile_time(change, minute, hour, day, seconds, by_cron):
    zone, date = change
    schedule = (
        CronDataIntervalTimetable(f"{minute} {hour} {day}", zone)
        if by_cron
        else DeltaDataIntervalTimetable(timedelta(seconds=seconds), timezone=zone, start_date=date)
    )
    ticks = [schedule.tick(at) for at in schedule.between(to_instant(date) - 8 * DAY, to_instant(date) + 8 * DAY)]
    assert len(ticks) > 1
    for earlier, later in pairwise(ticks):
        assert earlier.interval_start < earlier.interval_end == earlier.at == later.interval_start == later.logical_date


@seeded
@given(minutes, hours, rare_days, st.datetimes(datetime(1990, 1, 1), datetime(2090, 1, 1)))
def test_in_utc_ticks_are_croniters(minute, hour, day, moment):
    cron = f"{minute} {hour} {day}"
    expected = croniter(cron, moment.replace(microsecond=0, tzinfo=UTC)).get_next(datetime)
    assert CronTriggerTimetable(cron).tick_after(to_instant(moment)) == to_instant(expected)
