"""The mappers that round a time down to the start of its hour, day, week, month, quarter or year."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from streamer.definitions.calendars import SHORT_WEEKDAYS, WEEKDAY
from streamer.definitions.forms import one_or_several
from streamer.definitions.localtime import FIRST_SECOND, LAST_SECOND, TIMEZONE_HELP, ZONE, Zone, wall_of, whole_seconds
from streamer.definitions.mappers import grains
from streamer.definitions.mappers.base import MAPPERS, PartitionMapper
from streamer.definitions.mappers.formatted_keys import FormatReader
from streamer.definitions.mappers.iso_keys import read_iso
from streamer.definitions.mappers.targets import KeyRefused
from streamer.definitions.settings import setting
from streamer.definitions.timeformat import TIME_FORMAT, TimeFormat
from streamer.definitions.values import shown

_FORMATS = one_or_several(TIME_FORMAT, 20, "formats")


class KeyTime(NamedTuple):
    """The time that a key names."""

    second: int
    wall: int
    has_offset: bool


class TemporalMapper(PartitionMapper):
    timezone: Zone = setting(ZONE, TIMEZONE_HELP, "UTC")
    input_format: tuple[TimeFormat, ...] | None = setting(
        _FORMATS, "The strftime format of incoming keys, or a list to try in turn. By default, ISO 8601."
    )
    output_format: TimeFormat = setting(TIME_FORMAT, "The strftime format of mapped keys, which may hold {quarter}.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.output_format = self.output_format or self.grain.default_format
        self._readers = [FormatReader(each) for each in self.input_format or ()]
        self.parse = self._parse_formatted if self._readers else read_iso

    @property
    @abstractmethod
    def grain(self) -> grains.Grain: ...

    @property
    def input_formats_text(self) -> str:
        return " or ".join(repr(each.pattern) for each in self.input_format or ())

    def _parse_formatted(self, key: str) -> datetime:
        for reader in self._readers:
            with suppress(ValueError):
                return reader.read(key)
        raise ValueError(key)

    def _document(self) -> dict[str, Any]:
        usual = ("output_format", self.grain.default_format.pattern)  # A default that each kind has its own of
        return dict(item for item in super()._document().items() if item != usual)

    def read(self, key: str) -> KeyTime:
        try:
            moment = self.parse(key)
        except ValueError:
            if self.input_format:
                raise KeyRefused(f"{shown(key)} is not a time in the format {self.input_formats_text}") from None
            raise KeyRefused(
                f"{shown(key)} is not an ISO 8601 date or time such as 2026-04-23 or 2026-04-23T05; "
                "for keys of another shape, set `input_format`"
            ) from None
        wall = wall_of(moment)
        if moment.tzinfo:
            second = wall - whole_seconds(moment.utcoffset())
        else:
            before, after = self.timezone.readings(wall)
            if before <= after:
                return KeyTime(after, wall, False)
            second = before
        wall = second + self.timezone.offset_at(second)
        if not FIRST_SECOND <= wall <= LAST_SECOND:
            raise OverflowError(key)
        return KeyTime(second, wall, moment.tzinfo is not None)

    def start_of(self, time: KeyTime) -> int:
        """The second at which the hour, day and so on of `time` began."""
        starts, _ = _starts_and_keys(self, self.grain.floor(time.wall))
        return starts[-1] if starts[-1] <= time.second else starts[0]

    def key_at(self, start: int) -> str:
        return self.output_format.write(self.timezone.local(start))

    def mapped_keys(self, key: str) -> tuple[str, ...]:
        time = self.read(key)
        starts, keys = _starts_and_keys(self, self.grain.floor(time.wall))
        return (keys[-1] if starts[-1] <= time.second else keys[0],)

    def floor_at(self, second: int) -> int:
        """The wall that names the hour, day and so on of `second`."""
        return self.grain.floor(second + self.timezone.offset_at(second))

    def starts_of_key(self, mapped_key: str) -> Iterator[int]:
        """The starts that are written as `mapped_key`, as far as the output format can be read back."""
        if self._output_reader.has_year:
            try:
                wall = wall_of(self._output_reader.read(mapped_key))
                if self.grain.name == "week":  # Its number reads back as a Monday or a Sunday, at or before its start.
                    wall = grains.DAY.shift(wall, 6)
                starts, keys = _starts_and_keys(self, self.grain.floor(wall))
            except (ValueError, OverflowError):
                return
            yield from (start for start, key in zip(starts, keys, strict=True) if key == mapped_key)

    @cached_property
    def _output_reader(self) -> FormatReader:
        return FormatReader(self.output_format)

    @property
    def summary(self) -> str:
        return self.kind if self.timezone.name == "UTC" else f"{self.kind} in {self.timezone.name}"


@lru_cache(maxsize=8192)
def _starts_and_keys(mapper: TemporalMapper, wall: int) -> tuple[tuple[int, ...], tuple[str, ...]]:
    starts = mapper.grain.starts(mapper.timezone, wall)
    return starts, tuple(map(mapper.key_at, starts))


@MAPPERS.add
class StartOfHourMapper(TemporalMapper):
    """`2026-04-23T05:30` becomes `2026-04-23T05`."""

    kind = "start_of_hour"
    grain = grains.HOUR


@MAPPERS.add
class StartOfDayMapper(TemporalMapper):
    """`2026-04-23T05:30` becomes `2026-04-23`."""

    kind = "start_of_day"
    grain = grains.DAY


@MAPPERS.add
class StartOfWeekMapper(TemporalMapper):
    """`2026-04-23` becomes its Monday, `2026-04-20 (W17)`."""

    kind = "start_of_week"
    week_start: int = setting(WEEKDAY, "The first day of the week. Any but Monday is written as `%Y-%m-%d`.", "mon")

    @cached_property
    def grain(self) -> grains.Grain:
        return grains.WEEKS[self.week_start]

    @property
    def summary(self) -> str:
        return super().summary + (f" from {SHORT_WEEKDAYS[self.week_start]}" if self.week_start else "")


@MAPPERS.add
class StartOfMonthMapper(TemporalMapper):
    """`2026-04-23` becomes `2026-04`."""

    kind = "start_of_month"
    grain = grains.MONTH


@MAPPERS.add
class StartOfQuarterMapper(TemporalMapper):
    """`2026-04-23` becomes `2026-Q2`."""

    kind = "start_of_quarter"
    grain = grains.QUARTER


@MAPPERS.add
class StartOfYearMapper(TemporalMapper):
    """`2026-04-23` becomes `2026`."""

    kind = "start_of_year"
    grain = grains.YEAR
