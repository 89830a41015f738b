from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pendulum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.definitions.mappers import KeyRefused, StartOfDayMapper, build_mapper
from streamer.definitions.mappers.formatted_keys import FormatReader
from streamer.definitions.timeformat import TimeFormat

GRAINS = ["hour", "day", "week", "month", "quarter", "year"]
WITH_OFFSET = "%Y-%m-%dT%H:%M%z"
seeded = settings(derandomize=True, deadline=None, max_examples=200)


def mapped(key, grain, **arguments):
    (target,) = build_mapper({"kind": f"start_of_{grain}", **arguments}).map(key)
    return target.key


def test_default_outputs():
    assert [mapped("2026-04-23T05:30:00", grain) for grain in GRAINS] == [
        "2026-04-23T05",
        "2026-04-23",
        "2026-04-20 (W17)",
        "2026-04",
        "2026-Q2",
        "2026",
    ]


@pytest.mark.parametrize(
    ("key", "hour"),
    [
        ("2026", "2026-01-01T00"),
        ("2026-04", "2026-04-01T00"),
        ("2026-Q3", "2026-07-01T00"),
        ("2026-04-20 (W17)", "2026-04-20T00"),
        ("20260423", "2026-04-23T00"),
        ("20260423T0530", "2026-04-23T05"),
        ("2026-04-23T05", "2026-04-23T05"),
        ("2026-04-23 05:30", "2026-04-23T05"),
        ("2026-04-23T05:59:59,999999999", "2026-04-23T05"),
        ("2026-04-23t05:30:00z", "2026-04-23T05"),
        ("2026-04-23T05:00+05:30", "2026-04-22T23"),
        ("2026-04-23T05-0400", "2026-04-23T09"),
        ("2026-04-23T24:00", "2026-04-24T00"),
        ("2016-12-31T23:59:60Z", "2016-12-31T23"),
        ("0033-04-03", "0033-04-03T00"),
    ],
)
def test_iso_keys(key, hour):
    assert mapped(key, "hour") == hour


@pytest.mark.parametrize(
    "key",
    [
        *("", "eu", "0000", "2026-13", "2026-02-29", "2026-Q5", "2026-04-20 (W18)", "2026-04-23T24:01"),
        *("2026-04-23+05:00", "2026-04-23x05", "2026-04-23\n", " 2026-04-23", "٢٠٢٦", "2026-04-23T05+99"),
    ],
)
def test_other_keys_are_refused_with_advice(key):
    with pytest.raises(KeyRefused, match="input_format"):
        mapped(key, "day")


@pytest.mark.parametrize("key", ["0001-01-01T00:00+05:00", "9999-12-31T23:00-05:00"])
def test_keys_beyond_the_calendar_are_refused(key):
    with pytest.raises(KeyRefused, match="year 1 or year 9999"):
        mapped(key, "day")


@pytest.mark.parametrize(
    ("zone", "grain", "key", "start"),
    [
        ("America/New_York", "hour", "2026-03-08T02:30", "2026-03-08T03:00-0400"),
        ("America/New_York", "hour", "2026-11-01T01:30", "2026-11-01T01:00-0500"),
        ("America/New_York", "hour", "2026-11-01T05:30Z", "2026-11-01T01:00-0400"),
        ("America/Santiago", "day", "2026-09-06T12:00", "2026-09-06T01:00-0300"),
        ("America/Havana", "day", "2026-11-01T12:00", "2026-11-01T00:00-0400"),
        ("Pacific/Apia", "day", "2011-12-30", "2011-12-31T00:00+1400"),
        ("Pacific/Chatham", "hour", "2026-09-27T03:50", "2026-09-27T03:45+1345"),
    ],
)
def test_clock_changes(zone, grain, key, start):
    assert mapped(key, grain, timezone=zone, output_format=WITH_OFFSET) == start


@pytest.mark.parametrize(
    ("pattern", "key", "hour"),
    [
        ("%d %b %y %I%p", "23 apr 26 5PM", "2026-04-23T17"),
        ("%G-W%V", "2020-W53", "2020-12-28T00"),
        ("%Y-%j", "2024-366", "2024-12-31T00"),
        ("Q{quarter}/%Y", "Q4/2026", "2026-10-01T00"),
        ("%s", "86400", "1970-01-02T00"),
        ("year=%Y/date=%F", "year=2026/date=2026-04-23", "2026-04-23T00"),
    ],
)
def test_input_formats(pattern, key, hour):
    assert mapped(key, "hour", input_format=pattern) == hour


@pytest.mark.parametrize(("pattern", "key"), [("%Y%m%d", "2026-04-23"), ("%Y-%j", "2026-366"), ("%Y", "٢٠٢٦")])
def test_a_key_in_another_format_is_refused(pattern, key):
    with pytest.raises(KeyRefused, match=pattern):
        mapped(key, "day", input_format=pattern)


@pytest.mark.parametrize(
    ("zone", "name"),
    [
        (ZoneInfo("Europe/Paris"), "Europe/Paris"),
        (pendulum.timezone("Europe/Paris"), "Europe/Paris"),
        (pendulum.fixed_timezone(-12_600), "-03:30"),
        (timezone(timedelta(hours=5, minutes=30)), "+05:30"),
        ("+0530", "+05:30"),
        ("Japan", "Japan"),
        (pendulum.UTC, None),
        (UTC, None),
    ],
)
def test_zones_are_stored_by_name(zone, name):
    assert StartOfDayMapper(timezone=zone).document.get("timezone") == name


moments = st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)).map(lambda moment: moment.replace(microsecond=0))


@seeded
@given(moments, st.integers(-1439, 1439))
def test_formats_are_written_as_strftime_does(moment, minutes):
    pattern = "%Y %y %G %V %U %W %j %m %b %B %d %a %A %u %w %H %I %p %M %S %f %z %% {x}"
    aware = moment.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert TimeFormat(pattern, "format").write(aware) == aware.strftime(pattern)


@seeded
@given(moments, st.sampled_from(["%Y%m%d%H%M%S", "%c", "%G %V %u %T", "%Y %U %a %T", "%Y %W %w %T", "%-d.%-m.%y %X"]))
def test_what_a_format_writes_it_reads(moment, pattern):
    time_format = TimeFormat(pattern, "format")
    assert FormatReader(time_format).read(time_format.write(moment)) == moment


@seeded
@given(moments, st.sampled_from(GRAINS), st.sampled_from(["UTC", "America/Santiago", "Australia/Lord_Howe"]))
def test_a_mapper_keeps_its_own_output(moment, grain, zone):
    key = mapped(moment.isoformat(), grain, timezone=zone)
    assert mapped(key, grain, timezone=zone) == key
