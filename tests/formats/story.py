"""A deployment that is stopped with something waiting in every way, and the inputs that come after the stop."""

from pathlib import Path

from streamer import times
from streamer.messages.control import NO_TRIGGER, new_command
from streamer.messages.event import record_from_fields
from streamer.messages.formats import COMMAND, EVENT, MARKER, RUN_STATUS
from streamer.messages.markers import new_marker
from streamer.messages.wire import Wire

DEFINITIONS = Path(__file__).with_name("story.yaml")
START = times.parse_instant("2026-03-28T06:00", "start")  # Berlin's clocks go forward the night after.
STOP = START + times.DAY
END = STOP + 4 * times.DAY


def _event(asset, id, key=None, **extra):
    fields = {"asset": asset, "id": id, "partition_key": key, "extra": extra, "source": "job", "time": "2026-03-01"}
    return EVENT.encode(record_from_fields(fields))


def _command(action, trigger, **arguments):
    return COMMAND.encode(new_command(action, trigger, **arguments) | {"id": f"{action}-{trigger}"})


BEFORE = [
    _command("pause", "paused"),
    _command("fire", "each", partition_key="by hand", logical_date=START),
    _command("backfill", "steady", start=START - 9 * times.DAY, end=START - 3 * times.DAY),
    _event("s3://lake/sales", "sales-1", "2026-03-29", rows=5, kind="full"),
    _event("sales", "sales-2", "2026-03-28", rows=0),
    _event("clicks", "clicks-1", "2026-03-29T01:10"),
    _event("clicks", "clicks-2", "2026-03-29T03:10"),
    _event("regions", "regions-1", "south"),
    _event("regions", "regions-2", "west"),
    _event("stock", "stock-1", "north/28.03.2026", rows=2, site="north"),
    _event("sales", "sales-3", "2026-03-29", rows=7, kind="delta"),
    RUN_STATUS.encode(
        {"run_id": "r", "trigger": "each", "status": "failed", "group": "g", "at": START, "message": "m"}
    ),
    _event("purchases", "orders-1", "2026-03-27", order=1, version=1),
    _event("orders", "orders-2", "2026-03-29", order=2, version=1),
    _event("customers", "customers-1"),
    _event("s3://lake/in/1.csv", "files-1"),
    _command("fire", "by_hand", by="ops", reason="a test"),
    _command("mark", NO_TRIGGER, asset="sales", partition_keys=["2026-02-01", "2026-02-02"], by="ops"),
    _command("skip", NO_TRIGGER, asset="orders", partition_keys=["2026-03-30"]),
    _command("retract", NO_TRIGGER, asset="sales", partition_key="2026-02-02"),
    _command("doubt", "running_total", asset="balance", partition_key="2026-03-28"),
    MARKER.encode(new_marker("complete", "orders", through="2026-03-28", source="job")),
]
AFTER = [
    _event("sales", "sales-3", "2026-03-29", rows=7, kind="delta"),  # Only the stored digests show that it is a repeat.
    # Members that have arrived already. Numbered otherwise, they would complete their rollups too soon.
    _event("clicks", "clicks-3", "2026-03-29T03:10"),
    _event("regions", "regions-3", "south"),
    _event("regions", "regions-4", "north"),
    _event("clicks", "clicks-4", "2026-03-29T04:10"),
    _event("clicks", "clicks-5", "2026-03-29T04:11"),
    _event("clicks", "clicks-6", "2026-03-28T04:11"),
    _event("clicks", "clicks-7", "2026-04-01T00:00"),
    _event("stock", "stock-2", "north/29.03.2026", rows=2, site="north"),
    _command("resume", "paused"),
    _event("orders", "orders-3", "2026-03-27", order=3, version=1),  # Its version is stored, too.
    _event("orders", "orders-4", "2026-03-28", order=4),
    _event("s3://lake/in/2.csv", "files-1"),
    _event("stock", "stock-3", "2026-02-01", rows=2, site="north"),
]


def route(router, messages, start, after_each=lambda at: None):
    for number, message in enumerate(messages, 1):
        at = start + number * times.MINUTE
        if EVENT.wrote(message):
            router.event(Wire().read_event(message), at)
        elif MARKER.wrote(message):
            router.marker(Wire().read_input(message), at)
        else:
            router.control(Wire().read_control(message), at)
        after_each(at)
