"""Schedules say when a trigger ticks, and for which dates. A kind is known once it is imported here."""

from streamer.definitions.schedules.base import SCHEDULE_FORM, SCHEDULES, Schedule, Tick, build_schedule
from streamer.definitions.schedules.cron import (
    CronDataIntervalTimetable,
    CronTriggerTimetable,
    MultipleCronTriggerTimetable,
)
from streamer.definitions.schedules.cron_partition import CronPartitionTimetable
from streamer.definitions.schedules.expression import CRON
from streamer.definitions.schedules.interval import DeltaDataIntervalTimetable

JSON_SCHEMA_DEFS = {"schedule": {"anyOf": [CRON.schema, *SCHEDULES.schemas()]}}
