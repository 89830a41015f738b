"""The public names of definitions and their modules, as text, so that `import streamer` loads none of them."""

_ASSETS = "streamer.definitions.assets"
_TRIGGERS = "streamer.definitions.triggers"
_MAPPERS = "streamer.definitions.mappers"
_SCHEDULES = "streamer.definitions.schedules"

PUBLIC: dict[str, str] = {
    "Asset": _ASSETS,
    "AssetAll": _ASSETS,
    "AssetAny": _ASSETS,
    "AssetOrTimeSchedule": _TRIGGERS,
    "PartitionedAssetTimetable": _TRIGGERS,
    "Trigger": _TRIGGERS,
    "AllowedKeyMapper": _MAPPERS,
    "ChainMapper": _MAPPERS,
    "DayWindow": _MAPPERS,
    "FanOutMapper": _MAPPERS,
    "FixedKeyMapper": _MAPPERS,
    "HourWindow": _MAPPERS,
    "IdentityMapper": _MAPPERS,
    "MinimumCount": _MAPPERS,
    "MonthWindow": _MAPPERS,
    "PartitionMapper": _MAPPERS,
    "ProductMapper": _MAPPERS,
    "QuarterWindow": _MAPPERS,
    "RollupMapper": _MAPPERS,
    "SegmentWindow": _MAPPERS,
    "StartOfDayMapper": _MAPPERS,
    "StartOfHourMapper": _MAPPERS,
    "StartOfMonthMapper": _MAPPERS,
    "StartOfQuarterMapper": _MAPPERS,
    "StartOfWeekMapper": _MAPPERS,
    "StartOfYearMapper": _MAPPERS,
    "WaitForAll": _MAPPERS,
    "WeekWindow": _MAPPERS,
    "Window": _MAPPERS,
    "YearWindow": _MAPPERS,
    "CronDataIntervalTimetable": _SCHEDULES,
    "CronPartitionTimetable": _SCHEDULES,
    "CronTriggerTimetable": _SCHEDULES,
    "DeltaDataIntervalTimetable": _SCHEDULES,
    "MultipleCronTriggerTimetable": _SCHEDULES,
}
