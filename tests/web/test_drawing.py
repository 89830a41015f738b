from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from streamer import times
from streamer.definitions.mappers import build_mapper
from streamer.definitions.timelines import timeline_of
from streamer.web.drawing.charts import KeyShape, Viewpoint, chart
from streamer.web.drawing.labels import COLUMNS, labels
from streamer.web.rendering import relative

URI = "s3://company-data-lake/warehouse/{}/customers/partitioned/by_day/part.parquet"


def drawn(statuses, mapper=None, chosen=None, forgotten=None, **viewpoint):
    shape = KeyShape(mapper and timeline_of(build_mapper(mapper)), forgotten=forgotten)
    return chart(statuses, shape, chosen, Viewpoint(**viewpoint)).grids


def cells(grid):
    return {cell.name: cell.status for _, row in grid.rows for cell in row if cell}


def test_a_year_of_days_is_one_picture_with_its_gaps():
    days = [str(date(2023, 1, 1) + timedelta(number)) for number in range(365)]
    statuses = dict.fromkeys(days, "succeeded") | {"2023-06-01": "failed"}
    del statuses["2023-03-05"], statuses["2023-01-02"]
    forgotten = times.parse_instant("2023-01-02", "a day") // times.SECOND
    [grid] = drawn(statuses, "start_of_day", forgotten=forgotten, until=2023 * 12 + 11)
    assert cells(grid) == statuses | {"2023-03-05": "gap", "2023-01-02": "forgotten"}
    assert [words for words, _ in grid.moves] == ["Later"]


def test_a_day_shows_its_worst_hour_and_opens_into_them():
    statuses = {f"2023-05-0{day}T{hour:02}": "succeeded" for day in (1, 2, 3) for hour in range(24)}
    statuses["2023-05-01T07"] = "failed"
    del statuses["2023-05-02T13"]
    year, day = drawn(statuses, chosen="2023-05-02T00")
    assert list(cells(year).values())[:4] == ["failed", "partial", "succeeded", "gap"]
    assert year.rows[0][1][0].key == "2023-05-01T07"
    assert [name for name, status in cells(day).items() if status == "gap"] == ["2023-05-02T13"]


@pytest.mark.parametrize(("day", "hours"), [("2023-03-26", 23), ("2023-06-01", 24)])
def test_a_clock_change_is_no_gap(day, hours):
    mapper = {"kind": "start_of_hour", "timezone": "Europe/Warsaw", "output_format": "%Y-%m-%dT%H"}
    statuses = {f"{day}T{hour:02}": "succeeded" for hour in range(24) if hours == 24 or hour != 2}
    year, close_up = drawn(statuses, mapper)
    assert (cells(year)[day], cells(close_up)) == ("succeeded", statuses)


def test_months_are_drawn_by_year():
    [grid] = drawn({"2022-11": "succeeded", "2023-01": "late"}, "start_of_month")
    assert list(cells(grid).items())[:3] == [("2022-11", "succeeded"), ("2022-12", "gap"), ("2023-01", "late")]


def test_a_week_stands_under_its_number():
    weeks = [date(2024, 12, 23) + timedelta(weeks=number) for number in range(107)]
    [grid] = drawn({f"{week:%Y-%m-%d (W%V)}": "succeeded" for week in weeks}, "start_of_week")
    places = {
        cell.name: (int(year), int(column))
        for year, row in grid.rows
        for column, cell in zip(grid.columns, row, strict=False)
        if cell
    }
    assert [places[f"{week:%Y-%m-%d (W%V)}"] for week in weeks] == [week.isocalendar()[:2] for week in weeks]


def test_keys_of_another_grain_fill_the_periods_that_they_are_for():
    hours = {f"2023-05-02T{hour:02}": "present" for hour in range(24)} | {"2023-05-02T07": "retracted"}
    days = {"2023-05-01": "present", "2023-05-03": "skipped"}
    expected = ["present", "retracted", "skipped", "gap"]
    [by_day] = drawn(days | hours, "start_of_day")
    assert list(cells(by_day).values())[:4] == expected
    by_day, by_hour = drawn(days | hours, chosen="2023-05-03")
    assert (list(cells(by_day).values())[:4], list(cells(by_hour).values())) == (expected, ["skipped"] * 24)


def test_two_dimensions_are_a_matrix():
    _, by_day = drawn({"eu|2023-05-01": "failed", "eu|2023-05-02": "started", "us|2023-05-02": "succeeded"})
    assert [(name, [cell.status for cell in row]) for name, row in by_day.rows] == [
        ("eu", ["failed", "started"]),
        ("us", ["gap", "succeeded"]),
    ]
    [plain] = drawn({f"shop{number:02}|hats": "waiting" for number in range(45)} | {"shop00|shoes": "held"})
    assert (plain.columns, plain.moves) == (["hats", "shoes"], [("5 more rows", {"row": 40})])


@pytest.mark.parametrize("key", ["0001-01-01", "9999-12-31", "0001-01-01T00", "9999-12-31T23", "9999-12", "0001-01"])
def test_the_ends_of_the_calendar_are_drawn_or_left_out(key):
    picture = chart({key: "waiting"}, KeyShape(), key, Viewpoint())
    assert picture is None or "waiting" in cells(picture.grids[0]).values()


def test_keys_with_no_shape_have_no_picture():
    assert chart({"customer-1": "waiting"}, KeyShape(), None, Viewpoint()) is None


def test_labels_show_where_long_names_differ():
    eu, us = labels([URI.format("eu"), URI.format("us")]).values()
    assert ("/eu/" in eu, "/us/" in us) == (True, True)


@settings(deadline=None, derandomize=True)
@given(st.sets(st.lists(st.sampled_from(["W" * 15, "顧客マスタ" * 3, "a", "/"]), min_size=1).map("".join), max_size=12))
def test_labels_fit_and_differ(names):
    found = labels(names)
    assert len(set(found.values())) == len(names)
    assert all(cell_len(label) <= COLUMNS for label in found.values())


@pytest.mark.parametrize(("hours", "words"), [(46, "in 1 d 22 h"), (48, "in 2 d"), (-1.5, "1 h 30 min ago")])
def test_a_time_is_told_in_two_units(hours, words):
    assert relative(times.iso(times.now() + int(hours * times.HOUR))).replace("\N{NO-BREAK SPACE}", " ") == words
