"""An asset's keys and their standings, as ranges where the keys are times."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer import times
from streamer.definitions.time_keys import TimeKey, read_time_key
from streamer.engine.asset_commands import selected_keys
from streamer.engine.ledger.entries import Entries, Entry
from streamer.times import Time
from streamer.wording import counted

Span = tuple[TimeKey, TimeKey]
_Series = list[tuple[TimeKey, str]]
_CALENDAR_CYCLE = 4_800  # Leap years repeat after so many months.


class KeyRange(TypedDict):
    """Keys in a row that have one `standing`: present, skipped, retracted, in_doubt, or for a gap, missing.

    Both ends are None for the events that had no key. `run_ids` are the failed runs that put the keys in doubt.
    """

    standing: str
    from_partition: str | None
    to_partition: str | None
    count: int
    updated_at: Time | None
    run_ids: list[str]


class AssetPartitions(TypedDict):
    asset: str
    ranges: list[KeyRange]
    warnings: list[str]


def read_span(first: str | None, last: str | None) -> Span | None:
    """It refuses what `assets mark` would."""
    selected_keys([], first, last)
    start, end = (key and read_time_key(key) for key in (first, last))
    return (start, end) if start and end else None


def key_ranges(entries: Entries, span: Span | None, only_missing: bool) -> tuple[list[KeyRange], str | None]:
    """It also returns a warning if some keys' gaps cannot be told. A span without segments is for every segment."""
    series, others = defaultdict[tuple[str, str, str], _Series](list), []
    for key, time in _with_times(sorted(key for key, entry in entries.items() if entry.standing)):
        if time:
            series[time.series].append((time, key))
        else:
            others.append(key)
    if span:
        asked = span[0].series
        chosen = {each: keys for each, keys in series.items() if asked in (each, ("", "", each[2]))}
        lines = [_ranges(entries, keys, span) for _, keys in sorted(chosen.items())] or [_ranges(entries, [], span)]
    else:
        lines = [_ranges(entries, keys, None) for _, keys in sorted(series.items())]
        lines.append(_range(entries, [key]) for key in others)
    left_out = ("present", "skipped") if only_missing else ("missing",)
    rows = [row for line in lines for row in line if row["standing"] not in left_out]
    if only_missing and not span and (keyed := list(filter(None, others))):
        return (
            rows,
            f"Gaps show only between keys that are periods: not for {counted(len(keyed), 'key')} like {min(keyed)}.",
        )
    return rows, None


def _with_times(keys: Iterable[str]) -> Iterator[tuple[str, TimeKey | None]]:
    """A key that is no period gets None. Most follow the one before, which is quicker to check than to read them."""
    time = None
    for key in keys:
        try:
            is_next = time is not None and time.at(end := time.end) == key
        except OverflowError:
            is_next = False
        if time and is_next:
            time = time._replace(wall=end)
        elif not ((time := read_time_key(key)) and time.grain and time.at(time.wall) == key):
            time = None
        yield key, time


def _ranges(entries: Entries, keys: _Series, span: Span | None) -> Iterator[KeyRange]:
    keys.sort(key=lambda each: each[0].wall)
    like = keys[0][0] if keys or not span else span[0]
    first, last = (span[0].wall, span[1].wall) if span else (like.wall, keys[-1][0].wall)
    assert like.grain is not None
    alike, shared = list[str](), None
    for time, key in keys:
        if not first <= time.wall <= last:
            continue
        entry = entries[key]
        own = entry.standing, list(entry.doubts) if entry.failures else []
        if alike and (own != shared or first < time.wall):
            yield _range(entries, alike)
            alike = []
        if first < time.wall:
            yield _gap(like, first, like.grain.shift(time.wall, -1))
        alike.append(key)
        first, shared = time.end, own
    if alike:
        yield _range(entries, alike)
    if first <= last:
        yield _gap(like, first, last)


def _range(entries: Entries, keys: Sequence[str]) -> KeyRange:
    """They have one standing, and the same doubts."""
    entry = entries[keys[0]]
    return {
        "standing": entry.standing or "missing",
        "from_partition": keys[0] or None,
        "to_partition": keys[-1] or None,
        "count": len(keys),
        "updated_at": times.iso(max(_changed_at(entries[key]) for key in keys)),
        "run_ids": list(entry.doubts),
    }


def _changed_at(entry: Entry) -> int:
    return max(entry.event, entry.mark, entry.skip, entry.retraction, *(entry.failures or {}).values()).at


def _gap(like: TimeKey, first: int, last: int) -> KeyRange:
    assert like.grain is not None
    # Months differ in length, but by too little to move the rounded count.
    mean_length = like.grain.shift(0, _CALENDAR_CYCLE) / _CALENDAR_CYCLE
    return {
        "standing": "missing",
        "from_partition": like.at(first),
        "to_partition": like.at(last),
        "count": round((last - first) / mean_length) + 1,
        "updated_at": None,
        "run_ids": [],
    }
