"""What a watch remembers, in `state.watches`. It is written in one transaction with what the watch publishes."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator, Sequence

from streamer import times
from streamer.definitions.watches import AssetWatch
from streamer.engine.asset_commands import marking_commands
from streamer.kafka.connection import Connection
from streamer.kafka.restoring import read_state
from streamer.kafka.topics import WATCH_PARTITIONS
from streamer.kafka.transactions import BY_KEY, Outgoing, Transactor
from streamer.messages.control import NO_TRIGGER, new_command
from streamer.messages.formats import COMMAND, EVENT, MARKER
from streamer.messages.markers import new_marker
from streamer.query.watch_reports import REPORTS_PARTITION, WatchReport
from streamer.watches.sources import Observation

BATCH = 2_000  # Routing waits for an open transaction, so each is kept short.


def watch_id(asset: str) -> str:
    """An asset's name may be long, and hold what the name of a group may not."""
    return hashlib.sha256(asset.encode()).hexdigest()[:16]


def group_name(connection: Connection, asset: str) -> str:
    """The name of the watch's consumer group, which is also its transactional id."""
    return f"{connection.names.prefix}.watches.{watch_id(asset)}"


class WatchMemory:
    """After any error from `open` or `commit`, call `close`: only Kafka knows what was committed."""

    def __init__(self, connection: Connection, watch: AssetWatch) -> None:
        self._connection, self._watch = connection, watch
        self._transactor = Transactor(connection, group_name(connection, watch.asset))
        self._prefix, self._partition = _place(watch.asset)
        self.entries: dict[str, str] = {}
        self.is_open = False

    def open(self) -> None:
        """The last writer is fenced before the memory is read, so no two can publish one update."""
        names = self._connection.names
        self._transactor.open()
        self._transactor.prepare(names.watches, names.events)
        self.entries, self.is_open = self._read(self._watch.asset), True
        if self._watch.formerly:
            inherited = self._read(self._watch.formerly).items()
            self.commit([Observation(name, value) for name, value in inherited if name not in self.entries])

    def close(self) -> None:
        self._transactor.close()
        self.entries, self.is_open = {}, False

    def commit(self, observations: Sequence[Observation]) -> None:
        names, encode = self._connection.names, self._connection.wire.encode
        for start in range(0, len(observations), BATCH):
            batch = observations[start : start + BATCH]
            changes = {each.name: each.value for each in batch}
            events = (encode(names.events, EVENT, each.event) for each in batch if each.event)
            records: list[Outgoing] = [(names.events, event, self._watch.asset, BY_KEY) for event in events]
            records += self._marks(dict.fromkeys(each.mark for each in batch if each.mark is not None))
            if through := max(each.complete_through or 0 for each in batch):
                # Under the events' own Kafka key, it is routed after them.
                marker = new_marker("complete", self._watch.asset, through=min(through, times.now()), source="watch")
                records.append((names.events, encode(names.events, MARKER, marker), self._watch.asset, BY_KEY))
            for name, value in changes.items():
                records.append((names.watches, value.encode() if value else None, self._prefix + name, self._partition))
            self._transactor.commit(records)
            for name, value in changes.items():
                if value is None:
                    self.entries.pop(name, None)
                else:
                    self.entries[name] = value

    def report(self, report: WatchReport) -> None:
        topic = self._connection.names.watches
        self._transactor.commit([(topic, report.encode(), self._watch.asset, REPORTS_PARTITION)])

    def _marks(self, keys: Collection[str]) -> Iterator[Outgoing]:
        topic, encode = self._connection.names.control, self._connection.wire.encode
        if keys:
            self._transactor.prepare(topic)
        for arguments in marking_commands("mark", self._watch.asset, keys):
            command = new_command(**arguments, by="watch", reason="it was there when the watch began")
            yield topic, encode(topic, COMMAND, command), NO_TRIGGER, BY_KEY

    def _read(self, asset: str) -> dict[str, str]:
        prefix, number = _place(asset)
        state = read_state(self._connection, [(self._connection.names.watches, number)], lambda remaining: None)
        own = ((key, value) for key, value in state[number].items() if key.startswith(prefix))
        return {key.removeprefix(prefix): value.decode(errors="replace") for key, value in own}


def _place(asset: str) -> tuple[str, int]:
    """The start of its keys, and their partition. The first is kept for reports, so that `explain` reads little."""
    return f"{watch_id(asset)}/", 1 + int(watch_id(asset), 16) % (WATCH_PARTITIONS - 1)
