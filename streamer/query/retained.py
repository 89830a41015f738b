"""Reading what the event and notice topics still hold."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, suppress

from confluent_kafka import Message

from streamer.errors import InputError
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Offsets, Reader, appended_at, origin
from streamer.messages.event import positional_id
from streamer.messages.fields import NO_EXTRA
from streamer.messages.formats import NOTICE
from streamer.messages.outputs import Notice, notice_from_record
from streamer.messages.records import MarkerRecord, RoutedEvent


def retained_messages(connection: Connection, topics: Collection[str], since: int | None = None) -> Iterator[Message]:
    """In the order they were appended, up to the end as it is now."""
    with ExitStack() as stack:
        offsets = stack.enter_context(closing(Offsets(connection)))
        partitions = offsets.partitions(*topics)
        starts = offsets.starts(partitions) if since is None else offsets.since(partitions, since)
        streams = []
        for partition, end in offsets.ends(partitions).items():
            if starts[partition] < end:
                # A reader each, so that the merge holds little however uneven they are.
                reader = stack.enter_context(Reader(connection))
                reader.add({partition: starts[partition]})
                streams.append(reader.catch_up({partition: end}))
        yield from heapq.merge(*streams, key=appended_at)


def retained_events(connection: Connection, event_topics: Collection[str], since: int | None) -> Iterator[RoutedEvent]:
    """What cannot be read is left out, as the router leaves it."""
    for message in retained_messages(connection, [connection.names.events, *event_topics], since):
        if event := read_event(connection, message):
            yield event


def retained_inputs(
    connection: Connection, event_topics: Collection[str], since: int | None
) -> Iterator[tuple[int, RoutedEvent | MarkerRecord]]:
    """The events and the markers, each with its time of arrival."""
    for message in retained_messages(connection, [connection.names.events, *event_topics], since):
        if record := _read_input(connection, message):
            yield appended_at(message), record


def read_event(connection: Connection, message: Message) -> RoutedEvent | None:
    record = _read_input(connection, message)
    return record if record and "asset" in record else None


def _read_input(connection: Connection, message: Message) -> RoutedEvent | MarkerRecord | None:
    with suppress(InputError):
        event, at = connection.wire.read_input(message.value(), message), appended_at(message)
        if "asset" not in event:
            return event
        return {
            **event,
            "id": event["id"] or positional_id(*origin(message), at),
            "time": at if event["time"] is None else event["time"],
            "extra": event["extra"] or NO_EXTRA,
            "arrived_at": at,
        }
    return None


def read_notice(connection: Connection, message: Message) -> Notice | None:
    with suppress(InputError, OverflowError, ValueError):  # Somebody else wrote to the topic.
        return notice_from_record(connection.wire.read_output(NOTICE, message.value()))
    return None
