"""Publishing events. A job that only publishes imports this, so it stays light."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self, TypeVar, cast

from streamer import times
from streamer.definitions.assets import Asset, normalize_uri
from streamer.errors import InputError
from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.kafka.names import check_topic_name
from streamer.kafka.settings import ConfigSource
from streamer.messages.event import FIELDS, Event, check_plausible, event_from_record, record_from_fields
from streamer.messages.formats import EVENT, MARKER
from streamer.messages.markers import Kind, check_past, kind_and_asset, new_marker, read_through
from streamer.messages.records import EventRecord
from streamer.publish.sending import DEFAULT_TIMEOUT, Sender
from streamer.publish.trial import TrialSender
from streamer.redact import without_secrets

Work = TypeVar("Work", bound=Callable[..., Any])


class Publisher(Closing):
    """Says that assets were updated. Safe to share between threads.

    Every call returns once the broker has the events, and raises StreamerError if it has not confirmed them
    after `timeout` seconds. `source` is the default for each event. What is not given comes from the
    `STREAMER_*` variables.
    """

    def __init__(
        self,
        bootstrap_servers: str | None = None,
        *,
        prefix: str | None = None,
        kafka_config: ConfigSource | None = None,
        schema_registry: str | None = None,
        source: str | None = None,
        topic: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        self._set_up(Connection(bootstrap_servers, prefix, kafka_config, schema_registry), source, topic, timeout)

    @classmethod
    def over(
        cls,
        connection: Connection,
        *,
        source: str | None = None,
        topic: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> Self:
        """Only Streamer's own commands use this, since `Connection` is not public."""
        publisher = cls.__new__(cls)
        publisher._set_up(connection, source, topic, timeout)
        return publisher

    def _set_up(self, connection: Connection, source: str | None, topic: str | None, timeout: float) -> None:
        self._source = source
        self._topic = connection.names.events if topic is None else check_topic_name(topic, "The topic")
        self._sender = TrialSender.if_tried() or Sender(connection, timeout)

    def close(self) -> None:
        """Let go of the connection. Nothing is ever left to flush."""
        self._sender.close()

    def publish(
        self,
        asset: Asset | str,
        *,
        partition_key: str | None = None,
        extra: Mapping[str, Any] | None = None,
        id: str | None = None,
        time: datetime | str | None = None,
        source: str | None = None,
    ) -> Event:
        """Publish one event. Give an `id` that follows from the work, and a repeat of it is ignored."""
        fields = {"partition_key": partition_key, "extra": extra, "id": id, "time": time, "source": source}
        return self._send([checked_record({"asset": asset, **fields}, self._source)])[0]

    def publish_many(self, events: Iterable[Event | Mapping[str, Any]]) -> list[Event]:
        """Publish events in order. If one is invalid, none is sent."""
        records = []
        for number, event in enumerate(events, 1):
            try:
                records.append(checked_record(event, self._source))
            except InputError as error:
                raise InputError(f"event {number}: {error}") from None
        return self._send(records)

    def outlets(
        self,
        *assets: Asset | str,
        partition_key: str | None = None,
        extra: Mapping[str, Any] | None = None,
        id: str | None = None,
    ) -> Outlets:
        """A decorator or context manager that publishes an event for each asset if the work raises nothing."""
        return Outlets(self, assets, partition_key, dict(extra or {}), id)

    def complete(self, asset: Asset | str, through: datetime | str) -> None:
        """Say that nothing more is expected for the asset before this time. Without an offset, it is UTC.

        It takes effect after all that was published before it. It is no update, and an earlier time changes nothing.
        """
        instant = read_through(through)
        check_past(instant, times.now())
        self._send_marker("complete", asset, through=instant)

    def mark(self, asset: Asset | str, *, partition_key: str | None = None) -> None:
        """Say that this key exists. That is no update: it starts only the runs whose news waited for it."""
        self._send_marker("mark", asset, partition_key=partition_key)

    def skip(self, asset: Asset | str, *, partition_key: str | None = None) -> None:
        """Say that there is nothing new for this key, so that nothing waits for it."""
        self._send_marker("skip", asset, partition_key=partition_key)

    def _send_marker(self, kind: Kind, asset: Asset | str, **fields: Any) -> None:
        source = self._source and without_secrets(self._source)
        marker = new_marker(kind, _name_of(asset), id=os.urandom(16).hex(), source=source, **fields)
        self._sender.send(self._topic, MARKER, [marker], key=kind_and_asset(marker)[1])

    def _send(self, records: list[EventRecord]) -> list[Event]:
        if records:
            self._sender.send(self._topic, EVENT, records, key=records[0]["asset"])
        return [published_event(record) for record in records]


@dataclass(eq=False, repr=False)
class Outlets:
    """Inside a `with` block, `partition_key`, `extra` and `id` may still be changed."""

    _publisher: Publisher
    _assets: tuple[Asset | str, ...]
    partition_key: str | None
    extra: dict[str, Any]
    id: str | None

    def __post_init__(self) -> None:
        if not self._assets:
            raise InputError("outlets needs at least one asset")
        for event in self._events():
            checked_record(event)  # A mistake shows before the work, not after it.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self._publish()

    def __call__(self, work: Work) -> Work:
        if inspect.isgeneratorfunction(work) or inspect.isasyncgenfunction(work):
            raise InputError("a generator returns before its work is done: use `with outlets(...)` inside it")

        @functools.wraps(work)
        def publish_after(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return work(*arguments, **keywords)

        @functools.wraps(work)
        async def publish_after_awaiting(*arguments: Any, **keywords: Any) -> Any:
            import asyncio

            result = await work(*arguments, **keywords)
            await asyncio.to_thread(self._publish)
            return result

        return cast(Work, publish_after_awaiting if inspect.iscoroutinefunction(work) else publish_after)

    def _publish(self) -> None:
        self._publisher.publish_many(self._events())

    def _events(self) -> list[dict[str, Any]]:
        shared = {"partition_key": self.partition_key, "extra": self.extra, "id": self.id}
        return [{"asset": asset, **shared} for asset in self._assets]


def checked_record(event: Event | Mapping[str, Any], default_source: str | None = None) -> EventRecord:
    """The record that would be sent: valid, with an id, and with no secret in its asset or source."""
    if isinstance(event, Event):
        fields = {name: getattr(event, name) for name in FIELDS}
    elif isinstance(event, Mapping):
        fields = dict(event)
    else:
        raise InputError(f"an event must be an Event or a mapping of its fields, not {type(event).__name__}")
    fields["asset"] = _name_of(fields.get("asset"))
    source = default_source if fields.get("source") is None else fields["source"]
    # A signed URL may be within the limit of length only without its secrets.
    fields["source"] = without_secrets(source) if isinstance(source, str) else source
    if fields.get("id") is None:
        fields["id"] = os.urandom(16).hex()
    if type(time := fields.get("time")) is int:
        check_plausible(time, "time")
    return record_from_fields(fields)


def _name_of(asset: Any) -> Any:
    if isinstance(asset, Asset):
        return asset.name
    return normalize_uri(cleaned) if isinstance(asset, str) and (cleaned := without_secrets(asset)) != asset else asset


def published_event(record: EventRecord) -> Event:
    return event_from_record(record, times.to_datetime)  # These are plain datetimes, as pendulum is slow to import.
