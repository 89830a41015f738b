import pytest

from streamer.definitions.mappers import (
    ChainMapper,
    DayWindow,
    FanOutMapper,
    HourWindow,
    IdentityMapper,
    KeyRefused,
    MonthWindow,
    SegmentWindow,
    StartOfDayMapper,
    StartOfHourMapper,
    WeekWindow,
    Window,
)

NEW_YORK = "America/New_York"


def keys(mapper, key):
    return [target.key for target in mapper.map(key)]


@pytest.mark.parametrize(
    ("upstream", "window", "count", "first", "last"),
    [
        ("start_of_hour", "hour", 60, "2026-03-31T05:00", "2026-03-31T05:59"),
        ("start_of_week", "week", 7, "2026-03-30", "2026-04-05"),
        ("start_of_year", "year", 12, "2026-01", "2026-12"),
        ("start_of_day", DayWindow(direction=Window.Direction.BACKWARD), 24, "2026-03-30T01", "2026-03-31T00"),
        ("start_of_day", WeekWindow(direction="backward"), 7, "2026-03-25", "2026-03-31"),
        ("start_of_day", MonthWindow(direction="backward"), 31, "2026-03-01", "2026-03-31"),
        ("start_of_month", MonthWindow(weekdays=["mon"], exclude=["2026-03-02"]), 4, "2026-03-09", "2026-03-30"),
    ],
)
def test_members_come_oldest_first(upstream, window, count, first, last):
    made = keys(FanOutMapper(upstream_mapper=upstream, window=window), "2026-03-31T05:30")
    assert (len(made), made[0], made[-1]) == (count, first, last)
    assert made == sorted(made)


def test_a_repeated_hour_gives_two_keys_only_if_they_differ():
    day = StartOfDayMapper(timezone=NEW_YORK)
    assert len(keys(FanOutMapper(upstream_mapper=day, window="day"), "2026-11-01")) == 24
    with_offset = FanOutMapper(
        upstream_mapper=day, window="day", downstream_mapper=StartOfHourMapper(output_format="%H%z")
    )
    assert keys(with_offset, "2026-11-01")[:4] == ["00-0400", "01-0400", "01-0500", "02-0500"]


def test_identity_writes_the_whole_time():
    mapper = FanOutMapper(upstream_mapper="start_of_hour", window=HourWindow(), downstream_mapper=IdentityMapper())
    assert keys(mapper, "2026-04-23T05")[1] == "2026-04-23T05:01:00"


def test_segments_come_sorted_once_the_key_is_accepted():
    mapper = FanOutMapper(upstream_mapper="start_of_day", window=SegmentWindow({"us", "eu"}))
    assert keys(mapper, "2026-04-23") == ["eu", "us"]
    with pytest.raises(KeyRefused):
        mapper.map("soon")


def test_a_chain_maps_each_key_and_merges_equal_ones():
    week = FanOutMapper(upstream_mapper="start_of_week", window="week")
    assert keys(ChainMapper(week, "start_of_month"), "2026-03-31") == ["2026-03", "2026-04"]
    assert len(keys(ChainMapper(week, FanOutMapper(upstream_mapper="start_of_day", window="day")), "2026-03-31")) == 168


def test_max_downstream_keys_refuses_a_larger_fan_out():
    mapper = FanOutMapper(upstream_mapper="start_of_month", window="month", max_downstream_keys=30)
    assert len(mapper.map("2026-04")) == 30
    with pytest.raises(KeyRefused, match="31 keys"):
        mapper.map("2026-05")
