import pytest

from streamer.definitions.time_keys import is_within, key_range


@pytest.mark.parametrize(
    "keys",
    [
        ["2024-02-28", "2024-02-29", "2024-03-01"],
        ["eu|2024-12-31T23", "eu|2025-01-01T00"],
        ["2024-11|1999", "2024-12|1999", "2025-01|1999"],
        ["2024-Q4", "2025-Q1", "2025-Q2"],
        ["2024-12-23 (W52)", "2024-12-30 (W01)", "2025-01-06 (W02)"],
        ["20241231", "20250101", "20250102"],
        ["9998", "9999"],
        ["2024-01-01T05:59"],
    ],
)
def test_a_range_steps_by_the_grain_of_its_ends(keys):
    assert list(key_range(keys[0], keys[-1])) == keys


@pytest.mark.parametrize(
    ("key", "outer", "expected"),
    [
        ("2024-03-01T23", "2024-03-01", True),
        ("2024-03-01T05:30:10Z", "2024-03", True),
        ("eu|2024-03-01T05", "eu|2024-03-01", True),
        ("us|2024-03-01T05", "eu|2024-03-01", False),
        ("2024-03-02T00", "2024-03-01", False),
        ("2024-03-01", "2024-03-01T00", False),
        ("2024-02-26 (W09)", "2024-02", False),
        ("eu", "eu", True),
        (None, "2024", False),
        ("2024", None, False),
    ],
)
def test_which_keys_are_inside_another(key, outer, expected):
    assert is_within(key, outer) == expected
