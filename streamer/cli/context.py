"""What every command shares."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

if TYPE_CHECKING:
    from streamer.control.steering import Steering
    from streamer.kafka.connection import Connection

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and change nothing.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why. It is kept, with your name.")]
Wait = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for a worker.")]
DEFAULT_WAIT = 10
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="From this time on, or from this long ago, such as 2d.")
]
Grace = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="How long a stop waits for jobs before it ends them [default: no limit]."),
]
LeaseLength = Annotated[
    str,
    typer.Option("--lease", metavar="DURATION", help="Out of touch with Kafka for so long, a runner ends its jobs."),
]
RunnerMetricsPort = Annotated[
    int | None, typer.Option(min=0, max=65535, metavar="N", help="Serve /metrics and /healthz on this port.")
]
RunnerMetricsHost = Annotated[str, typer.Option(metavar="HOST", help="The address that they listen on.")]
TriggerName = Annotated[str, typer.Argument(metavar="TRIGGER", help="The trigger's name.")]
MOST_SHARDS = 1024
Shards = Annotated[
    int | None,
    typer.Option(
        envvar="STREAMER_SHARDS",
        min=1,
        max=MOST_SHARDS,
        metavar="N",
        help="Shards of a new deployment (default: 1).",
    ),
]
Replication = Annotated[
    int | None,
    typer.Option(
        envvar="STREAMER_REPLICATION_FACTOR",
        min=1,
        metavar="N",
        help="Replicas of new topics (default: 3, brokers permitting).",
    ),
]
TopicConfig = Annotated[
    list[str] | None,
    typer.Option(
        envvar="STREAMER_TOPIC_CONFIG", metavar="NAME=VALUE", help="A setting of new topics. NAME= drops one."
    ),
]


class GlobalOptions(NamedTuple):
    """The options that come before any command."""

    bootstrap_servers: str | None
    prefix: str | None
    kafka_config: str | None
    schema_registry: str | None

    def variables(self) -> dict[str, str]:
        """A job gets these, so that a `streamer publish` inside it reaches the same deployment."""
        given = self._replace(kafka_config=self.kafka_config and str(Path(self.kafka_config).absolute()))
        return {f"STREAMER_{name.upper()}": value for name, value in given._asdict().items() if value}


def port_option(variable: str, help: str) -> Any:
    return typer.Option(envvar=variable, min=0, max=65535, metavar="N", help=help)


def connect(context: typer.Context) -> Connection:
    from streamer.kafka.connection import Connection

    return Connection(*context.obj)


def steering(
    context: typer.Context, wait: float = DEFAULT_WAIT, on_progress: Callable[[int, int], None] | None = None
) -> Steering:
    from streamer.control.steering import Steering

    return Steering.over(connect(context), wait=wait, on_progress=on_progress)


def await_stop(stop: threading.Event) -> None:
    """The system may give a signal to any thread, and Python runs its handler only once the main one wakes."""
    while not stop.wait(0.2):
        pass


def stop_on_signals() -> threading.Event:
    """An event that Ctrl-C, SIGTERM and SIGHUP set. A second signal ends the process at once."""
    stop = threading.Event()

    def request_stop(number: int, frame: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):  # nohup ignores it.
            signal.signal(number, request_stop)
    return stop


def exit_on_signals() -> None:
    """Make SIGTERM unwind the stack as Ctrl-C does, so that what was started is stopped and tidied away."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))


def read_since(text: str | None) -> int | None:
    from streamer.definitions.values import read_moment

    return None if text is None else read_moment(text, "--since")
