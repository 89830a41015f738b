"""The mappers that round a time down to the start of its hour, day, week, month, quarter or year."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import tzinfo
from functools import cached_property, lru_cache
from typing import Any, ClassVar, NamedTuple

from streamer.definitions.kinds import read_argument
from streamer.definitions.localtime import FIRST_SECOND, LAST_SECOND, read_zone, wall_of, whole_seconds
from streamer.definitions.mappers import grains
from streamer.definitions.mappers.base import KeyRefused
from streamer.definitions.mappers.declared import PartitionMapper
from streamer.definitions.mappers.formatted_keys import FormatReader
from streamer.definitions.mappers.iso_keys import read_iso
from streamer.definitions.problems import inside
from streamer.definitions.timeformat import TimeFormat
from streamer.definitions.values import shown


class KeyTime(NamedTuple):
    """The time that a key names."""

    second: int
    wall: int
    has_offset: bool


class TemporalMapper(PartitionMapper):
    keys = ("timezone", "input_format", "output_format", *PartitionMapper.keys)
    grain: ClassVar[grains.Grain]

    def __init__(
        self,
        *,
        timezone: str | tzinfo = "UTC",
        input_format: str | None = None,
        output_format: str | None = None,
        max_downstream_keys: int | None = None,
    ) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        with inside("timezone"):
            self.zone = read_zone(timezone)
        self.input_format = None if input_format is None else read_argument("input_format", TimeFormat, input_format)
        self.output_format = self.grain.default_format
        if output_format is not None:
            self.output_format = read_argument("output_format", TimeFormat, output_format)
        self.parse = FormatReader(self.input_format).read if self.input_format else read_iso

    def read(self, key: str) -> KeyTime:
        try:
            moment = self.parse(key)
        except ValueError:
            if self.input_format:
                raise KeyRefused(f"{shown(key)} is not a time in the format {self.input_format.pattern!r}") from None
            raise KeyRefused(
                f"{shown(key)} is not an ISO 8601 date or time such as 2026-04-23 or 2026-04-23T05; "
                "for keys of another shape, set `input_format`"
            ) from None
        wall = wall_of(moment)
        if moment.tzinfo:
            second = wall - whole_seconds(moment.utcoffset())
        else:
            before, after = self.zone.readings(wall)
            if before <= after:
                return KeyTime(after, wall, False)
            second = before
        wall = second + self.zone.offset_at(second)
        if not FIRST_SECOND <= wall <= LAST_SECOND:
            raise OverflowError(key)
        return KeyTime(second, wall, moment.tzinfo is not None)

    def start_of(self, time: KeyTime) -> int:
        """The second at which the hour, day and so on of `time` began."""
        starts, _ = _starts_and_keys(self, self.grain.floor(time.wall))
        return starts[-1] if starts[-1] <= time.second else starts[0]

    def key_at(self, start: int) -> str:
        return self.output_format.write(self.zone.local(start))

    def mapped_keys(self, key: str) -> tuple[str, ...]:
        time = self.read(key)
        starts, keys = _starts_and_keys(self, self.grain.floor(time.wall))
        return (keys[-1] if starts[-1] <= time.second else keys[0],)

    def floor_at(self, second: int) -> int:
        """The wall that names the hour, day and so on of `second`."""
        return self.grain.floor(second + self.zone.offset_at(second))

    def starts_of_key(self, mapped_key: str) -> Iterator[int]:
        """The starts that are written as `mapped_key`, as far as the output format can be read back."""
        if self._output_reader.has_year:
            try:
                starts, keys = _starts_and_keys(self, self.grain.floor(wall_of(self._output_reader.read(mapped_key))))
            except (ValueError, OverflowError):
                return
            yield from (start for start, key in zip(starts, keys, strict=True) if key == mapped_key)

    @cached_property
    def _output_reader(self) -> FormatReader:
        return FormatReader(self.output_format)

    def _arguments(self) -> dict[str, Any]:
        output = self.output_format.pattern
        return {
            "timezone": None if self.zone.name == "UTC" else self.zone.name,
            "input_format": self.input_format.pattern if self.input_format else None,
            "output_format": None if output == self.grain.default_format.pattern else output,
        }

    @property
    def summary(self) -> str:
        return self.kind if self.zone.name == "UTC" else f"{self.kind} in {self.zone.name}"


@lru_cache(maxsize=8192)
def _starts_and_keys(mapper: TemporalMapper, wall: int) -> tuple[tuple[int, ...], tuple[str, ...]]:
    starts = mapper.grain.starts(mapper.zone, wall)
    return starts, tuple(map(mapper.key_at, starts))


class StartOfHourMapper(TemporalMapper):
    """`2026-04-23T05:30` becomes `2026-04-23T05`."""

    kind = "start_of_hour"
    grain = grains.HOUR


class StartOfDayMapper(TemporalMapper):
    """`2026-04-23T05:30` becomes `2026-04-23`."""

    kind = "start_of_day"
    grain = grains.DAY


class StartOfWeekMapper(TemporalMapper):
    """`2026-04-23` becomes its Monday, `2026-04-20 (W17)`."""

    kind = "start_of_week"
    grain = grains.WEEK


class StartOfMonthMapper(TemporalMapper):
    """`2026-04-23` becomes `2026-04`."""

    kind = "start_of_month"
    grain = grains.MONTH


class StartOfQuarterMapper(TemporalMapper):
    """`2026-04-23` becomes `2026-Q2`."""

    kind = "start_of_quarter"
    grain = grains.QUARTER


class StartOfYearMapper(TemporalMapper):
    """`2026-04-23` becomes `2026`."""

    kind = "start_of_year"
    grain = grains.YEAR
