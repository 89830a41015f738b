"""For `streamer dev`: applying definitions and running their jobs, again whenever the files change."""

from __future__ import annotations

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from streamer.control.applying import Request, apply
from streamer.definitions.files import definition_files
from streamer.definitions.loading import load_definitions
from streamer.errors import StreamerError
from streamer.kafka.connection import Connection
from streamer.runner.fleet import Fleet
from streamer.watches.watchers import Watchers
from streamer.wording import counted

log = logging.getLogger("streamer.dev")

_LOOK_SECONDS = 0.3

Versions = dict[Path, tuple[int, int]]


def versions_of(paths: Sequence[Path]) -> Versions:
    versions: Versions = {}
    for path in paths:
        with suppress(OSError, StreamerError):  # An editor may save by removing and renaming.
            versions |= {file: (file.stat().st_mtime_ns, file.stat().st_size) for file in definition_files(path)}
    return versions


def reload_on_change(
    paths: Sequence[Path],
    loaded: Versions,
    connection: Connection,
    fleet: Fleet,
    watchers: Watchers,
    stop: threading.Event,
) -> None:
    """Runs until `stop` is set. `loaded` is as the files were before they were last read."""
    seen = loaded
    while not stop.wait(_LOOK_SECONDS):
        before, seen = seen, versions_of(paths)
        if seen == before != loaded:  # Half of a file would have the rest of its triggers pruned.
            loaded = seen
            try:
                _reload(paths, connection, fleet, watchers)
            except StreamerError as error:
                log.error("%s\nThe last good definitions stay in effect. Save a file to try again.", error)


def _reload(paths: Sequence[Path], connection: Connection, fleet: Fleet, watchers: Watchers) -> None:
    definitions = load_definitions(*paths)
    assignments, watches = fleet.prepare(definitions.jobs), watchers.prepare(definitions.watches)
    difference = apply(connection, Request(definitions=definitions, prune=True))
    fleet.assign(assignments)
    watchers.assign(watches)
    changes = ", ".join(f"{row['action']} {row['kind']} {row['name']}" for row in difference.rows())
    log.info("Applied the files again, with %s: %s.", counted(len(assignments), "job"), changes or "nothing to store")
