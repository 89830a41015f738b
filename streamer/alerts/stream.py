"""Notices and final failures as one stream. A failure is a notice of the kind `failed`."""

from __future__ import annotations

import os
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from confluent_kafka import Message

from streamer import times
from streamer.errors import InputError
from streamer.kafka.closing import Closing
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader, appended_at, origin
from streamer.messages.outputs import Notice
from streamer.query.applied_topics import AppliedTopics
from streamer.query.retained import read_notice
from streamer.redact import Secrets

FAILED = "failed"
_REMEMBERED = 10_000


def masked_notice(notice: Notice, secrets: Secrets) -> Notice:
    """Not every program that reports a run masks its message."""
    key = notice.partition_key and secrets.masked(notice.partition_key)
    missing = tuple(map(secrets.masked, notice.missing))
    return replace(notice, message=secrets.masked(notice.message), partition_key=key, missing=missing)


class AlertFilter(Closing):
    """No `triggers` or `kinds` means all. It follows a trigger through a rename, and gives its new name."""

    def __init__(self, connection: Connection, triggers: Collection[str], kinds: Collection[str]) -> None:
        self.topics = [connection.names.notices, connection.names.control]
        self.triggers, self.kinds = sorted(set(triggers)), sorted(set(kinds))
        self._connection = connection
        self._applied = AppliedTopics(connection)
        self._secrets = Secrets(os.environ)
        self._seen: OrderedDict[object, None] = OrderedDict()

    def close(self) -> None:
        self._applied.close()

    def read(self, message: Message) -> Notice | None:
        """What it tells, if that is wanted and new. A Schema Registry's outage raises."""
        is_notice = message.topic() == self._connection.names.notices
        alert = read_notice(self._connection, message) if is_notice else self._failure(message)
        if not (alert and (alert := self._if_selected(alert, appended_at(message)))):
            return None
        identity = origin(message) if is_notice else alert.run_id  # A run may be reported more than once.
        if (self.kinds and alert.kind not in self.kinds) or identity in self._seen:
            return None
        self._seen[identity] = None
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        return masked_notice(alert, self._secrets)

    def _if_selected(self, alert: Notice, written_at: int) -> Notice | None:
        # A name that is not known yet may be the new one of a selected trigger.
        self._applied.refresh_if_allowed(wait=bool(self.triggers) and alert.trigger not in self._applied)
        renames = self._applied.renames
        name = renames.current(alert.trigger, min(times.to_instant(alert.at), written_at))
        if self.triggers and name not in (renames.current(each, times.now()) for each in self.triggers):
            return None
        return replace(alert, trigger=name)

    def _failure(self, message: Message) -> Notice | None:
        with suppress(InputError):  # The worker dead-letters it.
            report = self._connection.wire.read_control(message.value(), message)
            if "status" in report and report["status"] == FAILED:
                return Notice(
                    kind=FAILED,
                    trigger=report["trigger"],
                    at=times.to_pendulum(report["at"]),
                    partition_key=report["partition_key"],
                    missing=(),
                    message=report["message"] or "the run failed",
                    run_id=report["run_id"],
                )
        return None


def follow_alerts(
    connection: Connection, wanted: AlertFilter, since: int | None, limit: int | None, stopped: Callable[[], bool]
) -> Iterator[Notice]:
    """The latest `limit` that Kafka holds, oldest first, and then each new one. It joins no group."""
    with Reader(connection) as reader:
        partitions = reader.offsets.partitions(*wanted.topics)
        reader.add(reader.offsets.starts(partitions) if since is None else reader.offsets.since(partitions, since))
        retained = filter(None, map(wanted.read, reader.catch_up()))
        yield from deque(sorted(retained, key=lambda alert: alert.at), maxlen=limit)
        while not stopped():
            yield from filter(None, map(wanted.read, reader.poll(0.2)))
