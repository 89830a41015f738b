"""Every watch of some definitions, in one process."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from typing import Self

from streamer.definitions.watches import AssetWatch
from streamer.errors import DefinitionError, InputError
from streamer.kafka.connection import Connection
from streamer.watches.files import FileLookout
from streamer.watches.topics import TopicLookout
from streamer.watches.watcher import Watcher

_STOP_SECONDS = 5  # A listing cannot be interrupted, and nothing is lost by leaving it behind.


class Watchers:
    """A watcher that fails sets `stop`, and leaving the `with` block then raises its error."""

    def __init__(self, connection: Connection, stop: threading.Event) -> None:
        connection.wire  # noqa: B018  Made once, before threads race for it.
        self._connection, self._stop = connection, stop
        self._running: dict[str, Watcher] = {}
        self._threads: list[threading.Thread] = []
        self._errors: list[BaseException] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.assign({})
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        if self._errors and exception[0] is None:
            raise self._errors[0]

    def prepare(self, watches: Mapping[str, AssetWatch]) -> dict[str, Watcher]:
        """Raises DefinitionError, with a line for each watch that could never work. Nothing is contacted."""
        watchers, problems = {}, []
        for asset, watch in watches.items():
            try:
                lookout = FileLookout(watch) if watch.files else TopicLookout(watch, self._connection)
                watchers[asset] = Watcher(self._connection, watch, lookout)
            except InputError as error:
                problems.append(f"The watch of {asset}: {error}")
        if problems:
            raise DefinitionError("\n".join(problems))
        return watchers

    def assign(self, watchers: Mapping[str, Watcher]) -> None:
        """From now on, these and no others. One whose settings are unchanged goes on as it is."""
        for asset, running in list(self._running.items()):
            if asset not in watchers or watchers[asset].watch != running.watch:
                self._running.pop(asset).stop.set()
        for asset in watchers.keys() - self._running.keys():
            self._running[asset] = watchers[asset]
            thread = threading.Thread(target=self._run, args=(watchers[asset],), name="streamer-watch", daemon=True)
            self._threads.append(thread)
            thread.start()

    def _run(self, watcher: Watcher) -> None:
        try:
            watcher.run()
        except BaseException as error:  # A process that went on would seem healthy while a watch is dead.
            self._errors.append(error)
            self._stop.set()
