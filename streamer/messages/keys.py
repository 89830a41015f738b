"""The keys of the compacted topics. A key's first word says which format its value has."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from streamer.messages.formats import Format, Record, UnknownFormat

# The definitions topic
REVISION = "revision"
APPLIED_TRIGGER = "applied-trigger"  # /TRIGGER
APPLIED_ASSET = "applied-asset"  # /PROJECT/ASSET

# The assets topic
ROUTE = "route"
ACTIVITY = "asset"  # /ASSET

# The conditions topic
SHARD = "shard"
RECEIPT = "receipt"
DEFINITION = "definition"  # /TRIGGER
STATUS = "status"  # /TRIGGER
ACTIVE = "active"  # /TRIGGER/RUN_ID
PARKED = "parked"  # /TRIGGER/RUN_ID

# The partitions topic; with an empty PARTITION, the conditions topic
READINESS = "readiness"  # /TRIGGER/PARTITION
ARRIVAL = "arrival"  # /TRIGGER/SEQUENCE/PARTITION

FORMATS = {
    REVISION: Format("internal/revision"),
    APPLIED_TRIGGER: Format("internal/applied_trigger"),
    APPLIED_ASSET: Format("internal/applied_asset"),
    ROUTE: Format("internal/route_checkpoint"),
    ACTIVITY: Format("internal/asset_activity"),
    SHARD: Format("internal/shard_checkpoint"),
    RECEIPT: Format("internal/receipt"),
    DEFINITION: Format("internal/trigger_definition"),
    STATUS: Format("internal/trigger_status"),
    ACTIVE: Format("internal/active_run"),
    PARKED: Format("internal/parked_run"),
    READINESS: Format("internal/readiness"),
    ARRIVAL: Format("internal/arrival"),
}

# What fastavro, or code that trusts a record, raises when the record is not what it should be.
_SYMPTOMS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, EOFError, AssertionError)


class CorruptState(UnknownFormat):
    def __init__(self, what: str, cause: Exception) -> None:
        super().__init__(
            f"{what} is damaged ({type(cause).__name__}: {cause!s:.200}). Only workers may write to the state topics. "
            "Put the earlier record back, or apply the definitions under a new --prefix."
        )


@contextmanager
def reading_state() -> Iterator[None]:
    """For code that fits stored records together."""
    try:
        yield
    except _SYMPTOMS as error:
        raise CorruptState("The stored state", error) from error


def format_of(key: str) -> Format:
    try:
        return FORMATS[key.partition("/")[0]]
    except KeyError:
        raise UnknownFormat(
            f"A stored record has the unknown key {key!r:.80}. A newer release of Streamer probably wrote it: "
            "upgrade this one."
        ) from None


def encode(key: str, record: Record | None) -> bytes | None:
    """None, which deletes the key, stays None."""
    return None if record is None else format_of(key).encode(record)


def decode(key: str, value: bytes) -> Record:
    try:
        return format_of(key).decode(value)
    except _SYMPTOMS as error:
        raise CorruptState(f"The stored record {key!r:.300}", error) from None
