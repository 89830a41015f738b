"""Posting alerts at least once: a group's offsets move only while nothing is waiting to be posted."""

from __future__ import annotations

import hashlib
import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from streamer import times
from streamer.alerts.batching import AlertBatcher, Summary
from streamer.alerts.bodies import Body
from streamer.alerts.groups import Stamp, inherited_starts, read_stamp, selection_of
from streamer.alerts.receivers import AlertWebhook, NotPosted
from streamer.alerts.stream import AlertFilter
from streamer.errors import Interrupted
from streamer.kafka.connection import Connection
from streamer.kafka.groups import GroupConsumer
from streamer.kafka.names import Partition
from streamer.kafka.reading import Offsets, origin
from streamer.messages.outputs import Notice
from streamer.redact import masked
from streamer.retries import Backoff, retry
from streamer.wording import counted

log = logging.getLogger("streamer.alerts")

_BATCH = 1_000
_STAMP_INTERVAL = times.MINUTE


class Poster:
    """Runs once. A new group starts at `since`, or else now; with `inherits`, where the groups like it stopped."""

    def __init__(
        self,
        connection: Connection,
        wanted: AlertFilter,
        webhook: AlertWebhook,
        body: Callable[[Notice | Summary], Body],
        group: str,
        since: int | None,
        stop: threading.Event,
        inherits: bool = False,
    ) -> None:
        self._connection = connection
        self._wanted = wanted
        self._webhook = webhook
        self._body = body
        self._group = group
        self._since = since
        self._stop = stop
        self._batcher = AlertBatcher()
        self._inherits = inherits and since is None
        self._stamp = Stamp(selection_of(wanted))
        self._read_to: dict[Partition, int] = {}
        self._posted_to: dict[Partition, int] = {}
        self._committed: dict[Partition, int] = {}
        self._backoff = Backoff(1, 60)

    def run(self) -> None:
        with suppress(Interrupted):
            # This comes before joining, which can take seconds in which a run may fail.
            self._starts = self._look_up_starts()
            with GroupConsumer(self._connection, self._group, reads=True) as self._consumer:
                self._consumer.subscribe(self._wanted.topics, self._assigned, self._revoked, self._lost)
                while not self._stop.is_set():
                    self._read()
                    self._post_what_is_due()
                    if not self._batcher:
                        self._posted_to = dict(self._read_to)
                    if self._posted_to != self._committed or times.now() - self._stamp.alive_at > _STAMP_INTERVAL:
                        self._commit()

    def _look_up_starts(self) -> dict[Partition, int]:
        with closing(Offsets(self._connection)) as offsets:
            partitions = offsets.partitions(*self._wanted.topics)
            starts = offsets.ends(partitions) if self._since is None else offsets.since(partitions, self._since)
        if not self._inherits:
            return starts
        inherited = retry(
            partial(inherited_starts, self._connection, self._group, self._stamp.selection, starts), self._stop, log
        )
        if inherited != starts:
            log.info("This webhook is new, so it gets the alerts that an earlier one has not taken.")
        return inherited

    def _assigned(self, partitions: list[Partition]) -> None:
        commits = retry(partial(self._consumer.committed, partitions), self._stop, log)
        new = {each: self._starts.get(each, 0) for each, commit in commits.items() if commit.offset < 0}
        is_heir = self._inherits and len(new) == len(commits)
        self._stamp = self._stamp._replace(
            took_over_at=times.now() if is_heir else read_stamp(commits.values()).took_over_at
        )
        self._read_to = {each: commit.offset for each, commit in commits.items()} | new
        self._posted_to = dict(self._read_to)
        self._consumer.read_from(self._read_to)
        self._commit()
        log.info("Listening for alerts, in the group %s.", self._group)

    def _revoked(self, partitions: list[Partition]) -> None:
        """This also runs when the process stops, so the stamp says until when it ran."""
        self._commit()
        self._lost(partitions)

    def _lost(self, partitions: list[Partition]) -> None:
        self._read_to, self._posted_to, self._committed = {}, {}, {}

    def _read(self) -> None:
        for message in self._consumer.messages(0.2, _BATCH):
            if alert := retry(partial(self._wanted.read, message), self._stop, log):
                self._batcher.add(alert, time.monotonic())
            topic, number, offset = origin(message)
            self._read_to[topic, number] = offset + 1

    def _post_what_is_due(self) -> None:
        while self._backoff.is_due and (due := self._batcher.due(time.monotonic())):
            body = self._body(due)
            key = hashlib.sha256(repr(due).encode()).hexdigest()[:32]
            try:
                self._webhook.post_alert(body, key, self._stop)
            except NotPosted as error:  # Even a refusal is tried again, since somebody may mend the webhook.
                delay = self._backoff.fail(at_least=error.retry_after)
                log.error("Could not post an alert: %s. Trying again in %d s.", masked(str(error)), delay)
                return
            self._backoff.reset()
            self._batcher.posted(due, time.monotonic())
            if isinstance(due, Summary):
                log.info("Posted a summary of %s.", counted(due.counts.total(), "alert"))
            else:
                log.info("Posted: %s %s.", due.trigger, due.kind)

    def _commit(self) -> None:
        self._stamp = self._stamp._replace(alive_at=times.now())
        offsets = {each: (offset, self._stamp.to_text()) for each, offset in self._posted_to.items()}
        if self._consumer.commit(offsets) == offsets.keys():
            self._committed = self._posted_to
