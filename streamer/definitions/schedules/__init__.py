"""Schedules say when a trigger ticks, and which dates a tick stands for."""

from streamer.definitions.schedules.base import Schedule, Tick
from streamer.definitions.schedules.build import build_schedule
from streamer.definitions.schedules.cron import (
    CronDataIntervalTimetable,
    CronTriggerTimetable,
    MultipleCronTriggerTimetable,
)
from streamer.definitions.schedules.cron_partition import CronPartitionTimetable
from streamer.definitions.schedules.interval import DeltaDataIntervalTimetable
from streamer.definitions.schedules.json_schema import JSON_SCHEMA_DEFS

__all__ = [
    "JSON_SCHEMA_DEFS",
    "PUBLIC",
    "CronDataIntervalTimetable",
    "CronPartitionTimetable",
    "CronTriggerTimetable",
    "DeltaDataIntervalTimetable",
    "MultipleCronTriggerTimetable",
    "Schedule",
    "Tick",
    "build_schedule",
]

PUBLIC: tuple[str, ...] = tuple(name for name in __all__ if name.endswith("Timetable"))
