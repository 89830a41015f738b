from datetime import UTC, date, datetime, timedelta

import pytest

from streamer.definitions.mappers import KeyRefused, build_mapper

REGIONS = {"kind": "segment", "segments": ["us", "eu", "apac"]}
ALL = {"kind": "fixed", "downstream_key": "all"}


def rollup(grain, min_count=None, window=None, **mapper):
    return build_mapper(
        {
            "kind": "rollup",
            "upstream_mapper": {"kind": f"start_of_{grain}", **mapper},
            "window": {"kind": grain, **(window or {})},
            "min_count": min_count,
        }
    )


@pytest.mark.parametrize(
    ("grain", "zone", "key", "size"),
    [
        ("hour", "UTC", "2026-04-23T05:30", 60),
        ("hour", "America/New_York", "2026-11-01T01:30", 120),
        ("hour", "Australia/Lord_Howe", "2026-10-04T02:45", 30),
        ("day", "America/New_York", "2026-03-08", 23),
        ("day", "America/New_York", "2026-11-01", 25),
        ("day", "America/Havana", "2026-11-01", 25),
        ("day", "Australia/Lord_Howe", "2026-04-05", 24),
        ("week", "Pacific/Apia", "2011-12-28", 6),
        ("month", "UTC", "2024-02-10", 29),
        ("quarter", "UTC", "2026-05", 3),
        ("year", "Asia/Kolkata", "2026-05", 12),
    ],
)
def test_members_are_those_on_the_local_clock(grain, zone, key, size):
    mapper = rollup(grain, timezone=zone)
    (target,) = mapper.map(key)
    assert len(target.period.members) == target.period.needed == size <= mapper.member_limit
    assert mapper.period_at(target.period.anchor).members == target.period.members
    assert mapper.period_for(target.key).members == target.period.members


@pytest.mark.parametrize("grain", ["hour", "day"])
@pytest.mark.parametrize("output_format", [None, "%Y-%m-%dT%H%z"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Australia/Lord_Howe", "2026-04-04"),
        ("Australia/Lord_Howe", "2026-10-03"),
        ("Pacific/Chatham", "2026-04-04"),
        ("Pacific/Chatham", "2026-09-26"),
        ("America/Santiago", "2026-04-05"),
        ("America/Havana", "2026-11-01"),
        ("America/St_Johns", "2010-11-07"),
        ("Pacific/Apia", "2011-12-30"),
    ],
)
def test_every_minute_completes_every_period_around_a_clock_change(zone, day, output_format, grain):
    mapper = rollup(grain, timezone=zone, output_format=output_format)
    start = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(days=1)
    arrived, periods = {}, {}
    for minute in range(3 * 1440):
        (target,) = mapper.map((start + timedelta(minutes=minute)).isoformat())
        arrived.setdefault(target.key, set()).update(target.members)
        assert periods.setdefault(target.key, target.period).anchor == target.period.anchor
    whole = list(periods)[1:-1]
    assert whole
    assert [key for key in whole if arrived[key] != periods[key].members] == []


def test_a_repeated_hour_without_an_offset_counts_for_both_passes():
    mapper = rollup("day", timezone="America/New_York")
    first, second, both = (mapper.map(f"2026-11-01T01:15{offset}")[0].members for offset in ("-04:00", "-05:00", ""))
    assert first != second
    assert both == first + second


def test_passes_with_their_own_keys_are_separate_periods():
    mapper = rollup("hour", timezone="America/New_York", output_format="%Y-%m-%dT%H%z")
    targets = mapper.map("2026-11-01T01:15")
    assert [(t.key, t.period.needed) for t in targets] == [("2026-11-01T01-0400", 60), ("2026-11-01T01-0500", 60)]
    assert [mapper.period_for(t.key).anchor for t in targets] == [t.period.anchor for t in targets]


def test_stored_numbering_of_members():
    (hour,) = rollup("day").map("1970-01-02T01:30")
    assert (hour.period.anchor, hour.members) == (86_400, (90_000,))
    (segment,) = build_mapper({"kind": "rollup", "upstream_mapper": ALL, "window": REGIONS}).map("eu")
    assert (segment.period.anchor, segment.members) == (0, (0xBD4C4466667D,))


def test_a_business_calendar_ignores_other_days():
    mapper = rollup("week", window={"weekdays": ["mon", "Tuesday", "WED"], "exclude": [date(2026, 3, 3)]})
    assert mapper.map("2026-03-03") == mapper.map("2026-03-05") == ()
    (target,) = mapper.map("2026-03-04")
    assert target.period.needed == 2
    assert target.period.describe(target.members) == ["2026-03-04"]


@pytest.mark.parametrize(("min_count", "needed"), [(None, 28), (5, 5), (30, 28), (-3, 25), (-30, 1)])
def test_min_count_fits_a_short_period(min_count, needed):
    assert rollup("month", min_count).map("2026-02-01")[0].period.needed == needed


def test_members_are_described_as_ranges():
    period = rollup("day", timezone="America/New_York").period_for("2026-11-01")
    hours = sorted(period.members)
    assert period.describe({hours[1], *hours[4:9]}) == ["2026-11-01T01-04:00", "2026-11-01T03 to 2026-11-01T07"]


def test_a_long_description_is_cut_short():
    period = rollup("hour").period_for("2026-04-23T05")
    assert period.describe(sorted(period.members)[::2])[-2:] == ["2026-04-23T05:38", "and 10 more"]


@pytest.mark.parametrize(("output_format", "key"), [(None, "eu"), (None, "2026-4-3"), ("%d", "23")])
def test_no_period_for_a_key_that_does_not_tell(output_format, key):
    assert rollup("day", output_format=output_format).period_for(key) is None


def test_segments():
    mapper = build_mapper({"kind": "rollup", "upstream_mapper": ALL, "window": REGIONS, "min_count": -1})
    (target,) = mapper.map("eu")
    assert (target.key, target.period.needed, mapper.member_limit) == ("all", 2, 3)
    assert target.period.describe(target.period.members - set(target.members)) == ["apac", "us"]
    assert mapper.period_for("all") is mapper.period_at(0) is target.period
    assert mapper.period_for("eu") is None
    assert mapper.recurs and not rollup("day").recurs
    with pytest.raises(KeyRefused, match="segments: apac, eu, us"):
        mapper.map("mea")
