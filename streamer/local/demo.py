"""The demo: real commands, a real worker and a real broker, with what happens printed as it happens."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from streamer.errors import StreamerError
from streamer.kafka.connection import Connection
from streamer.kafka.names import Names
from streamer.kafka.reading import Reader
from streamer.kafka.topics import own_topics
from streamer.local.broker import LocalKafka
from streamer.local.errors import KafkaUnavailable
from streamer.local.jars import Progress
from streamer.local.memory import InMemoryKafka
from streamer.messages.formats import NOTICE, RUN, SCHEMAS
from streamer.messages.outputs import notice_from_record, run_from_record
from streamer.query.assets import Assets
from streamer.query.view import View
from streamer.worker.metrics import Metrics
from streamer.worker.worker import Worker

Say = Callable[[str], None]
Describe = Callable[[Mapping[str, Any]], str]

_EXAMPLES = SCHEMAS.parent / "examples"
_PATIENCE_SECONDS = 60
_PREFIX = "demo"

# What is said, the command, and how many runs and notices it leads to.
_STORY = (
    ("Sales arrive. `sales | inventory` fires, while `sales & inventory` waits.", "publish sales", 1),
    ("A job misspells an asset.", "publish postgres://db/shop/inventry", 0),
    ("Why has the full report not run?", "explain full_report", 0),
    ("Inventory arrives, and now it fires.", "publish inventory", 2),
    ("A day of sales arrives. The run is for that day.", "publish daily_sales --partition 2026-04-23T00:00:00", 1),
    ("An event without a key fires nothing.", "publish daily_sales", 0),
    ("A region outside the allowed list is rejected.", "publish regional_sales --partition mars", 1),
    ("Nothing is ignored in silence.", "explain daily_report", 0),
    ("Where everything stands.", "triggers list", 0),
)


@contextmanager
def throw_away_kafka(progress: Callable[[], AbstractContextManager[Progress]], say: Say) -> Iterator[str]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="streamer-demo-")))
        say("Starting a throw-away Apache Kafka...")
        try:
            with progress() as show:
                servers = stack.enter_context(LocalKafka(folder, progress=show)).bootstrap_servers
        except KafkaUnavailable as error:
            say(
                f"Apache Kafka cannot be started here. {error}\n"
                "The demo goes on with librdkafka's in-memory cluster. That has no fencing, isolation or compaction, "
                "so nothing below is guaranteed to happen exactly once, or to survive a restart."
            )
            in_memory = stack.enter_context(InMemoryKafka())
            in_memory.create_topics(*own_topics(Names(_PREFIX)))
            servers = in_memory.bootstrap_servers
        yield servers


def play(bootstrap_servers: str, say: Say, describe: Describe) -> None:
    # Settings for some real cluster must not reach this one.
    for name in [name for name in os.environ if name.startswith("STREAMER_")]:
        del os.environ[name]
    os.environ.update(STREAMER_BOOTSTRAP_SERVERS=bootstrap_servers, STREAMER_PREFIX=_PREFIX, STREAMER_SHARDS="4")
    connection, stop = Connection(), threading.Event()
    say(f"\n# The definitions, in shop.yaml.\n{(_EXAMPLES / 'shop.yaml').read_text('utf-8').partition(chr(10))[2]}")
    _run("apply shop.yaml", say)
    with ThreadPoolExecutor() as threads, Reader(connection) as reader, View(connection) as view:
        worker = threads.submit(Worker(connection, "demo", stop, Metrics()).run)
        try:
            reader.add_topics(connection.names.triggers, connection.names.notices)
            published = 0
            for words, command, expected in _STORY:
                say(f"\n# {words}")
                _run(command, say)
                published += command.startswith("publish")
                deadline, lines = time.monotonic() + _PATIENCE_SECONDS, list[str]()
                # An event that fires nothing must be seen too, before the next step asks about it.
                while len(lines) < expected or _events_seen(view) < published:
                    if worker.done() or time.monotonic() > deadline:
                        raise StreamerError(f"The demo's worker did not answer: {worker.done() and worker.exception()}")
                    lines += map(describe, _outputs(connection, reader))
                for line in sorted(lines):
                    say(f"=> {line}")
        finally:
            stop.set()
    say("\nThat was the demo. To try your own definitions: streamer dev my.yaml")


def _run(command: str, say: Say) -> None:
    say(f"$ streamer {command}")
    if subprocess.run([sys.executable, "-m", "streamer", *shlex.split(command)], cwd=_EXAMPLES).returncode:
        raise StreamerError(f"The demo's `streamer {command}` failed.")


def _events_seen(view: View) -> int:
    view.refresh()
    assets = Assets(view)
    return sum(row["event_count"] for row in assets.rows(assets.names()))


def _outputs(connection: Connection, reader: Reader) -> Iterator[Mapping[str, Any]]:
    for message in reader.poll(0.1):
        if message.topic() == connection.names.notices:
            yield notice_from_record(connection.wire.read_output(NOTICE, message.value())).to_dict()
        else:
            yield run_from_record(connection.wire.read_output(RUN, message.value())).to_dict()
