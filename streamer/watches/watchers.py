"""Every watch of some definitions, in one process."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Self

from streamer.definitions.watches import AssetWatch
from streamer.errors import DefinitionError, InputError
from streamer.kafka.connection import Connection
from streamer.supervisor import Supervisor
from streamer.watches.files import FileSource
from streamer.watches.sources import Source
from streamer.watches.tables.source import TableSource
from streamer.watches.topics import TopicSource
from streamer.watches.watcher import Watcher

_STOP_SECONDS = 5  # A listing cannot be interrupted, and nothing is lost by leaving it behind.


class Watchers:
    """A watcher that fails sets `stop`, and leaving the `with` block then raises its error."""

    def __init__(self, connection: Connection, stop: threading.Event) -> None:
        connection.wire  # noqa: B018  It is made here, before threads can race to make it.
        self._connection = connection
        self._running: dict[str, Watcher] = {}
        self._supervisor = Supervisor(on_failure=stop.set)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.assign({})
        self._supervisor.join(_STOP_SECONDS)
        if exception[0] is None:
            self._supervisor.check()

    def prepare(self, watches: Mapping[str, AssetWatch]) -> dict[str, Watcher]:
        """Raises DefinitionError, with a line for each watch that could never work. Nothing is contacted."""
        watchers, problems = {}, []
        for asset, watch in watches.items():
            try:
                watchers[asset] = Watcher(self._connection, watch, self._source(watch))
            except InputError as error:
                problems.append(f"The watch of {asset}: {error}")
        if problems:
            raise DefinitionError("\n".join(problems))
        return watchers

    def assign(self, watchers: Mapping[str, Watcher]) -> None:
        """From now on, run these and no others. One whose settings are unchanged goes on as it is."""
        for asset, running in list(self._running.items()):
            if asset not in watchers or watchers[asset].watch != running.watch:
                self._running.pop(asset).stop.set()
        for asset in watchers.keys() - self._running.keys():
            self._running[asset] = watchers[asset]
            self._supervisor.start("streamer-watch", watchers[asset].run)

    def _source(self, watch: AssetWatch) -> Source:
        if watch.topic:
            return TopicSource(watch, self._connection)
        return FileSource(watch) if watch.files else TableSource(watch)
