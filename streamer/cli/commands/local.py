"""`streamer dev` and `streamer demo`."""

import logging
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.commands.worker import MetricsHost, MetricsPort, TransactionWait, read_transaction_wait
from streamer.cli.context import GlobalOptions, Shards, await_stop, exit_on_signals, port_option, stop_on_signals
from streamer.cli.logs import FormatOption, LevelOption, LogFormat, LogLevel, start_logging
from streamer.cli.output import describe, progress_bar, say
from streamer.errors import InputError, StreamerError

app = typer.Typer()

_DOWNLOADING = "Downloading Apache Kafka"
_DEFAULT_PORT = 9092
_GRACE_SECONDS = 5


@app.command()
def dev(
    context: typer.Context,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="DEFS", help="Apply these, with --prune, and run their jobs.")
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", help="Kafka's port.")] = _DEFAULT_PORT,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where Kafka keeps its data (default: your user data folder).")
    ] = None,
    web_port: Annotated[
        int | None, port_option("STREAMER_WEB_PORT", "The web UI's port (the first free from 8080).")
    ] = None,
    web_host: Annotated[
        str, typer.Option(envvar="STREAMER_WEB_HOST", metavar="HOST", help="Its address. Beyond loopback, set a token.")
    ] = "127.0.0.1",
    name: Annotated[str, typer.Option(envvar="STREAMER_WORKER_NAME", help="The worker's name.")] = "dev",
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
    max_transaction_wait: TransactionWait = None,
    shards: Shards = None,
    broker_only: Annotated[bool, typer.Option("--broker-only", help="Run Kafka and nothing else.")] = False,
    log_format: FormatOption = LogFormat.text,
    log_level: LevelOption = LogLevel.info,
) -> None:
    """Run a local Kafka, a worker, the web UI and your jobs.

    The files are applied again when they change. The data is kept between starts. Ctrl-C stops everything.

    \b
    Examples:
      streamer dev shop.yaml
      streamer dev --broker-only --port 19092
    """
    from platformdirs import user_data_path

    from streamer.control.applying import Request, apply
    from streamer.definitions.loading import load_definitions
    from streamer.kafka.connection import Connection
    from streamer.local.broker import LocalKafka
    from streamer.local.reloading import reload_on_change, versions_of
    from streamer.runner.fleet import Fleet
    from streamer.runner.preparing import prepare
    from streamer.runner.stopping import Stopping
    from streamer.watches.watchers import Watchers
    from streamer.web import MISSING_EXTRA, is_installed
    from streamer.web.access import OPERATOR_TOKEN_VARIABLE, TOKEN_VARIABLE, Access, read_token
    from streamer.web.hosts import is_loopback
    from streamer.worker.service import run_worker

    if files and broker_only:
        raise InputError("--broker-only applies nothing, so leave DEFS out.")
    wait = read_transaction_wait(max_transaction_wait)
    versions = versions_of(files or ())
    definitions = load_definitions(*files) if files else None
    token, operator_token = read_token(None), read_token(None, OPERATOR_TOKEN_VARIABLE)
    if not (token or broker_only or is_loopback(web_host)):
        raise InputError(f"Other machines can reach {web_host!r:.80}. Set {TOKEN_VARIABLE}, or --web-host 127.0.0.1.")
    start_logging(log_format, log_level)
    log = logging.getLogger("streamer.dev")
    with progress_bar(_DOWNLOADING, "bytes") as show:
        kafka = LocalKafka(data_dir or user_data_path("streamer") / "kafka", port, progress=show)
        exit_on_signals()
        context.with_resource(kafka)
    stop = stop_on_signals()
    log.info("Kafka is at %s, with its data in %s.", kafka.bootstrap_servers, kafka.data_dir)
    if port != _DEFAULT_PORT:
        log.info("Other commands need to be told: export STREAMER_BOOTSTRAP_SERVERS=%s", kafka.bootstrap_servers)

    def watch_kafka() -> None:
        while kafka.running and not stop.wait(0.5):
            pass
        stop.set()

    threading.Thread(target=watch_kafka, daemon=True).start()
    if broker_only:
        await_stop(stop)
    else:
        target: GlobalOptions = context.obj._replace(bootstrap_servers=kafka.bootstrap_servers, kafka_config=None)
        connection = Connection(kafka.bootstrap_servers, target.prefix, schema_registry=target.schema_registry)
        # A cluster's replication factor and topic settings are left out: they would not suit this one broker.
        apply(connection, Request(definitions=definitions, prune=True, shards=shards))
        if is_installed():
            from streamer.web.server import serving

            access = Access(web_host, token, operator_token=operator_token, trusts_loopback=True)
            context.with_resource(serving(connection, access, web_port))
        else:
            log.info(MISSING_EXTRA)
        with ExitStack() as jobs:
            if files and definitions:
                fleet = jobs.enter_context(Fleet(connection, target.variables(), _GRACE_SECONDS, Stopping(stop)))
                watchers = jobs.enter_context(Watchers(connection, stop))
                assignments, watches = prepare(fleet, definitions.jobs, watchers, definitions.watches)
                fleet.assign(assignments)
                watchers.assign(watches)
                reloading = (files, versions, connection, fleet, watchers, stop)
                reloader = threading.Thread(target=reload_on_change, args=reloading)
                reloader.start()
                jobs.callback(reloader.join)
                jobs.callback(stop.set)
            log.info("Ready. In another terminal: streamer publish ASSET, streamer explain TRIGGER, streamer runs list")
            run_worker(connection, stop, name=name, host=metrics_host, port=metrics_port, max_transaction_wait=wait)
    if not kafka.running:
        raise StreamerError(f"The local Kafka has stopped. Its log: {kafka.log_path}")


@app.command()
def demo() -> None:
    """Show the whole story on a throw-away local Kafka.

    The first time, this downloads Apache Kafka.
    """
    from streamer.local.demo import play, throw_away_kafka

    exit_on_signals()
    with throw_away_kafka(lambda: progress_bar(_DOWNLOADING, "bytes"), say) as bootstrap_servers:
        play(bootstrap_servers, say, describe)
