import pytest

from streamer.engine.ledger.entries import Entry, Stamped
from streamer.query.key_ranges import key_ranges, read_span

THEN = Stamped(1, 1, b"")


def listed(keys, missing=False, span=(None, None)):
    entries = {key: Entry(mark=THEN) for key in keys} | {"never-there": Entry(retraction=THEN)}
    rows, _ = key_ranges(entries, read_span(*span), missing)
    return [(row["from_partition"], row["to_partition"], row["count"]) for row in rows]


def test_each_segment_and_grain_has_ranges_of_its_own_and_other_keys_stand_alone():
    keys = ["us|2026-01-02", "eu|2026-01-02", "eu|2026-01-01", "2026-01", "2025-12", "b", "a", ""]

    assert listed(keys) == [
        ("2025-12", "2026-01", 2),
        ("eu|2026-01-01", "eu|2026-01-02", 2),
        ("us|2026-01-02", "us|2026-01-02", 1),
        (None, None, 1),
        ("a", "a", 1),
        ("b", "b", 1),
    ]


@pytest.mark.parametrize(
    ("keys", "gap"),
    [
        (["2026-01", "2026-03"], ("2026-02", "2026-02", 1)),
        (["1999-Q4", "2026-Q1"], ("2000-Q1", "2025-Q4", 104)),
        (["2026-01-01T22", "2026-01-02T02"], ("2026-01-01T23", "2026-01-02T01", 3)),
        (["2025-12-22 (W52)", "2026-01-12 (W03)"], ("2025-12-29 (W01)", "2026-01-05 (W02)", 2)),
        (["0001", "9999"], ("0002", "9998", 9_997)),
        (["0001-01-01T00:00", "9999-12-31T23:59"], ("0001-01-01T00:01", "9999-12-31T23:58", 3_652_059 * 1_440 - 2)),
    ],
)
def test_a_gap_is_counted_in_its_grain(keys, gap):
    assert listed(keys, missing=True) == [gap]


def test_a_range_has_gaps_at_its_ends_in_every_segment():
    keys, span = ["eu|2026-01-02", "us|2025-01-01", "2026-01"], ("2026-01-01", "2026-01-03")

    assert listed(keys, True, span) == [
        ("eu|2026-01-01", "eu|2026-01-01", 1),
        ("eu|2026-01-03", "eu|2026-01-03", 1),
        ("us|2026-01-01", "us|2026-01-03", 3),
    ]
    assert listed(keys, False, span) == [("eu|2026-01-02", "eu|2026-01-02", 1)]
    assert listed([], True, span) == [(*span, 3)]
    assert listed([], True, ("9998", "9999")) == [("9998", "9999", 2)]
