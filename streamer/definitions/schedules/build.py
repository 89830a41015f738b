"""Making a schedule from its document."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta
from weakref import WeakValueDictionary

from streamer.definitions.kinds import build_kind
from streamer.definitions.problems import Invalid
from streamer.definitions.schedules.base import Schedule
from streamer.definitions.schedules.cron import (
    CronDataIntervalTimetable,
    CronTriggerTimetable,
    MultipleCronTriggerTimetable,
)
from streamer.definitions.schedules.cron_partition import CronPartitionTimetable
from streamer.definitions.schedules.interval import DeltaDataIntervalTimetable
from streamer.definitions.schedules.timetable import Timetable

_CLASSES: tuple[type[Timetable], ...] = (
    CronTriggerTimetable,
    CronDataIntervalTimetable,
    DeltaDataIntervalTimetable,
    CronPartitionTimetable,
)
SCHEDULE_CLASSES = {each.kind: each for each in _CLASSES}

_shared: WeakValueDictionary[str, Timetable] = WeakValueDictionary()


def build_schedule(document: object) -> Schedule:
    """From a cron, a mapping or a timetable. Equal documents give the same object. Raises `Invalid`."""
    schedule = _build(document)
    return _shared.setdefault(schedule.canonical, schedule)


def _build(document: object) -> Timetable:
    if isinstance(document, Timetable) and type(document) in (*_CLASSES, MultipleCronTriggerTimetable):
        return document
    if isinstance(document, Schedule):
        raise Invalid(
            f"{type(document).__name__} is not one of Streamer's timetables, and no user code runs in a worker"
        )
    if isinstance(document, timedelta):
        raise Invalid("a duration needs a time to count from; use DeltaDataIntervalTimetable(every, start_date=...)")
    if isinstance(document, list | tuple):
        raise Invalid("a schedule cannot be a list; for several crons, write {kind: cron, cron: [...]}")
    if isinstance(document, str) and document not in SCHEDULE_CLASSES:
        try:
            return CronTriggerTimetable(document)
        except Invalid as problem:
            raise Invalid(str(problem)) from None  # this document has no `cron` key to point at
    if isinstance(document, Mapping) and "kind" not in document and "cron" in document:
        raise Invalid("a schedule needs `kind`; with a `cron`, it is cron, cron_interval or cron_partition")
    return build_kind(document, "schedule", SCHEDULE_CLASSES)
