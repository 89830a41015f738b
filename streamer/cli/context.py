"""What every command shares."""

from __future__ import annotations

import signal
import threading
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

if TYPE_CHECKING:
    from streamer.kafka.connection import Connection

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]


class Target(NamedTuple):
    """The global options."""

    bootstrap_servers: str | None
    prefix: str | None
    kafka_config: str | None
    schema_registry: str | None


def connect(context: typer.Context) -> Connection:
    from streamer.kafka.connection import Connection

    return Connection(*context.obj)


def stop_on_signals() -> threading.Event:
    """An event that Ctrl-C, SIGTERM and SIGHUP set. A second signal ends the process at once."""
    stop = threading.Event()

    def request_stop(number: int, frame: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):  # as under nohup
            signal.signal(number, request_stop)
    return stop
