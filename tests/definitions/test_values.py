from datetime import timedelta

import pendulum
import pytest

from streamer.definitions.problems import Invalid
from streamer.definitions.values import read_duration, read_int, read_mapping, read_text
from streamer.times import DAY, HOUR, MINUTE, SECOND, format_duration


@pytest.mark.parametrize(
    ("written", "duration"),
    [
        ("90s", 90 * SECOND),
        ("1h30m", 90 * MINUTE),
        ("1.5h", 90 * MINUTE),
        ("5ms", 5_000),
        ("2d", 2 * DAY),
        ("P1W", 7 * DAY),
        ("P1DT0.000001S", DAY + 1),
        (0, 0),
        (timedelta(days=1, microseconds=1), DAY + 1),
        (pendulum.duration(weeks=1, hours=2), 7 * DAY + 2 * HOUR),
    ],
)
def test_durations(written, duration):
    assert read_duration(written, "debounce") == duration
    assert read_duration(format_duration(duration), "debounce") == duration


@pytest.mark.parametrize("written", ["", "P", "PT", 5, "5", "5M", "-5m", "P1M", False, "99999d", timedelta(-1), [1]])
def test_what_is_no_duration(written):
    with pytest.raises(Invalid, match="debounce"):
        read_duration(written, "debounce")


def test_an_unknown_key_gets_a_suggestion_and_a_path():
    with pytest.raises(Invalid, match="did you mean 'window'") as refusal:
        read_mapping({"windwo": 1}, "a rollup", ("kind", "window"))
    assert refusal.value.path == ("windwo",)


def test_true_is_no_number():
    with pytest.raises(Invalid, match="whole number"):
        read_int(True, "min_count")


@pytest.mark.parametrize("value", ["", "a\0", "\ud800", None, 7])
def test_what_is_no_text(value):
    with pytest.raises(Invalid, match="topic"):
        read_text(value, "topic")
