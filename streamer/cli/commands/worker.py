"""`streamer worker`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.context import Replication, Shards, TopicConfig, connect, port_option, stop_on_signals
from streamer.cli.logs import FormatOption, LevelOption, LogFormat, LogLevel, start_logging

app = typer.Typer()

MetricsPort = Annotated[
    int | None,
    port_option("STREAMER_METRICS_PORT", "The port of the worker's endpoints (default: the first free one from 9464)."),
]
MetricsHost = Annotated[
    str, typer.Option(envvar="STREAMER_METRICS_HOST", metavar="HOST", help="The address that they listen on.")
]
TransactionWait = Annotated[
    str | None,
    typer.Option(
        envvar="STREAMER_MAX_TRANSACTION_WAIT",
        metavar="DURATION",
        help="Go on without the events that a producer's open transaction hides for so long (default: wait).",
    ),
]


def read_transaction_wait(text: str | None) -> int | None:
    from streamer.definitions.values import read_duration

    return None if text is None else read_duration(text, "--max-transaction-wait")


@app.command()
def worker(
    context: typer.Context,
    files: Annotated[list[Path] | None, typer.Argument(metavar="DEFS", help="Apply these first.")] = None,
    name: Annotated[
        str | None,
        typer.Option(
            envvar="STREAMER_WORKER_NAME",
            help="Unique among workers, and the same after a restart (default: host and metrics port).",
        ),
    ] = None,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
    accept_data_loss: Annotated[
        bool, typer.Option("--accept-data-loss", help="Go on past input that Kafka deleted before it was read.")
    ] = False,
    max_transaction_wait: TransactionWait = None,
    shards: Shards = None,
    replication_factor: Replication = None,
    topic_config: TopicConfig = None,
    log_format: FormatOption = LogFormat.text,
    log_level: LevelOption = LogLevel.info,
) -> None:
    """Evaluate triggers. Start more to scale out.

    It serves /metrics, /healthz and /readyz, and stops cleanly on SIGTERM.

    \b
    Examples:
      streamer worker pipelines/
      streamer worker --metrics-host 0.0.0.0 --log-format json
    """
    stop = stop_on_signals()
    from streamer.worker.service import run_worker

    wait = read_transaction_wait(max_transaction_wait)
    start_logging(log_format, log_level)
    connection = connect(context)
    if files:
        from streamer.control.applying import Request, apply
        from streamer.definitions.loading import load_definitions
        from streamer.kafka.topic_settings import parse_overrides

        request = Request(
            definitions=load_definitions(*files, needs_jobs=False),
            shards=shards,
            replication=replication_factor,
            topic_config=parse_overrides(topic_config or ()),
        )
        difference, log = apply(connection, request), logging.getLogger("streamer.worker")
        for warning in difference.warnings:
            log.warning("%s", warning)
        log.info("Applied %d changes.", len(difference.changes))
    run_worker(
        connection,
        stop,
        name=name,
        host=metrics_host,
        port=metrics_port,
        accept_data_loss=accept_data_loss,
        max_transaction_wait=wait,
    )
