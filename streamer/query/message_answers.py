"""Events and notices as JSON. The commands, the API and the alerts give them in these shapes."""

from typing import cast

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer import times
from streamer.messages import outputs
from streamer.messages.event import as_json
from streamer.messages.fields import NO_EXTRA, parse_json
from streamer.messages.records import JsonObject, RoutedEvent
from streamer.times import Time


class Event(TypedDict):
    asset: str
    id: str
    time: Time
    partition_key: str | None
    source: str | None
    extra: JsonObject
    arrived_at: Time


class Notice(TypedDict):
    kind: str
    trigger: str
    at: Time
    partition_key: str | None
    missing: list[str]
    message: str
    run_id: str | None


def event_answer(record: RoutedEvent) -> Event:
    """It raises for a time after the year 9999, which `times.iso` would pass off as that year's end."""
    return {
        "asset": record["asset"],
        "id": record["id"],
        "time": times.to_datetime(record["time"]).isoformat(),
        "partition_key": record["partition_key"],
        "source": record["source"],
        "extra": parse_json(record["extra"] or NO_EXTRA, "extra"),
        "arrived_at": times.to_datetime(record["arrived_at"]).isoformat(),
    }


def notice_answer(notice: outputs.Notice) -> Notice:
    return cast(Notice, as_json(notice))
