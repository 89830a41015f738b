"""Mappers turn the partition key of an event into the keys of a trigger."""

from streamer.definitions.mappers.allowed import AllowedKeyMapper
from streamer.definitions.mappers.base import KeyRefused, Mapper, Period, Target
from streamer.definitions.mappers.build import build_mapper
from streamer.definitions.mappers.chain import ChainMapper
from streamer.definitions.mappers.declared import PartitionMapper
from streamer.definitions.mappers.fan_out import FanOutMapper
from streamer.definitions.mappers.fixed import FixedKeyMapper
from streamer.definitions.mappers.identity import IdentityMapper
from streamer.definitions.mappers.json_schema import JSON_SCHEMA_DEFS
from streamer.definitions.mappers.product import ProductMapper
from streamer.definitions.mappers.rollup import RollupMapper
from streamer.definitions.mappers.temporal import (
    StartOfDayMapper,
    StartOfHourMapper,
    StartOfMonthMapper,
    StartOfQuarterMapper,
    StartOfWeekMapper,
    StartOfYearMapper,
)
from streamer.definitions.mappers.wait_policies import MinimumCount, WaitForAll
from streamer.definitions.mappers.windows import (
    DayWindow,
    HourWindow,
    MonthWindow,
    QuarterWindow,
    SegmentWindow,
    WeekWindow,
    Window,
    YearWindow,
)

__all__ = [
    "JSON_SCHEMA_DEFS",
    "PUBLIC",
    "AllowedKeyMapper",
    "ChainMapper",
    "DayWindow",
    "FanOutMapper",
    "FixedKeyMapper",
    "HourWindow",
    "IdentityMapper",
    "KeyRefused",
    "Mapper",
    "MinimumCount",
    "MonthWindow",
    "PartitionMapper",
    "Period",
    "ProductMapper",
    "QuarterWindow",
    "RollupMapper",
    "SegmentWindow",
    "StartOfDayMapper",
    "StartOfHourMapper",
    "StartOfMonthMapper",
    "StartOfQuarterMapper",
    "StartOfWeekMapper",
    "StartOfYearMapper",
    "Target",
    "WaitForAll",
    "WeekWindow",
    "Window",
    "YearWindow",
    "build_mapper",
]

_INTERNAL = {"JSON_SCHEMA_DEFS", "PUBLIC", "KeyRefused", "Mapper", "Period", "Target", "build_mapper"}
PUBLIC: tuple[str, ...] = tuple(name for name in __all__ if name not in _INTERNAL)
