"""A watch of many local files."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from streamer.definitions.loading import load_definitions
from streamer.watches.files import FileSource
from streamer.watches.memory import WatchMemory
from tests.support.deployment import Deployment

FOLDERS, FILES_A_FOLDER = 100, 1_000


def watching(servers: str, events: int) -> Iterator[tuple[str, float]]:
    with tempfile.TemporaryDirectory() as name, closing(Deployment(servers, Path(name))) as deployment:
        deployment.create_topics()
        for day in range(FOLDERS):
            (folder := Path(name, "in", f"dt={day}")).mkdir(parents=True)
            for number in range(FILES_A_FOLDER):
                (folder / f"part-{number}.csv").touch()
        settings = {"files": f"{name}/in/dt={{key}}/*.csv", "settle": 0}
        watch = load_definitions({"assets": {"a": {"watch": settings}}}).watches["a"]
        source, memory = FileSource(watch), WatchMemory(deployment.connection, watch)
        memory.open()

        started = time.monotonic()
        memory.commit(list(source.look(memory.entries)))
        yield "first_seconds", time.monotonic() - started
        assert len(deployment.messages(deployment.names.events)) == FOLDERS * FILES_A_FOLDER

        memory.close()
        started = time.monotonic()
        memory.open()
        yield "restore_seconds", time.monotonic() - started

        started = time.monotonic()
        assert list(source.look(memory.entries)) == []
        yield "poll_seconds", time.monotonic() - started

        started = time.monotonic()
        for folder in os.scandir(Path(name, "in")):
            for entry in os.scandir(folder):
                entry.stat()
        yield "bare_seconds", time.monotonic() - started
        memory.close()
