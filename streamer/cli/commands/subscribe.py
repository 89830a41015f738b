"""`streamer subscribe`."""

from __future__ import annotations

import logging
import math
import os
import time
from collections import Counter
from contextlib import closing
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamer.cli.context import (
    AsJson,
    GlobalOptions,
    Grace,
    LeaseLength,
    RunnerMetricsHost,
    RunnerMetricsPort,
    connect,
)
from streamer.cli.help import PlainHelpCommand
from streamer.cli.logs import logged_as_said
from streamer.cli.output import describe, report
from streamer.errors import InputError, StreamerError

if TYPE_CHECKING:
    from streamer.kafka.connection import Connection
    from streamer.messages.outputs import Run
    from streamer.query.selection import Selection
    from streamer.runner.jobs import Work
    from streamer.runner.processes import Processes
    from streamer.runner.stopping import Stopping

app = typer.Typer()

_COMMAND = "streamer.subscribe.command"


class _WithTrailingCommand(PlainHelpCommand):
    """Keeps what follows `--` apart from the triggers."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            ctx.meta[_COMMAND] = args[args.index("--") + 1 :]
            args = args[: args.index("--")]
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@app.command(cls=_WithTrailingCommand)
def subscribe(
    context: typer.Context,
    triggers: Annotated[
        list[str] | None, typer.Argument(metavar="TRIGGER", help="Whose runs to take [default: all].")
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="NAME", help="Runners of one group share the runs [default: by triggers].")
    ] = None,
    from_beginning: Annotated[
        bool, typer.Option("--from-beginning", help="Start at the oldest run. A new group that reports always does.")
    ] = False,
    count: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after so many runs.")] = None,
    timeout: Annotated[
        str | None, typer.Option(metavar="S", help="Stop after so many seconds; a failure if --count is not reached.")
    ] = None,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="POST each run as JSON [bearer token: STREAMER_WEBHOOK_TOKEN].")
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="A header for the webhook; may be repeated.")
    ] = None,
    concurrency: Annotated[int, typer.Option(metavar="N", help="How many jobs may run at once.")] = 1,
    retries: Annotated[int, typer.Option(metavar="N", help="How often to try a failed job again.")] = 0,
    retry_delay: Annotated[
        str, typer.Option(metavar="DURATION", help="The wait before the first retry; it doubles up to 10m.")
    ] = "10s",
    job_timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Fail an attempt after this [default: none; webhook: 60s].")
    ] = None,
    grace: Grace = None,
    lease: LeaseLength = "2m",
    metrics_port: RunnerMetricsPort = None,
    metrics_host: RunnerMetricsHost = "127.0.0.1",
    no_report: Annotated[bool, typer.Option("--no-report", help="Publish neither statuses nor outlets.")] = False,
    no_logs: Annotated[bool, typer.Option("--no-logs", help="Send none of a command's output to Kafka.")] = False,
    topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read only this topic [default: as the definitions say].")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print runs, or run a command or call a webhook for each.

    A command gets the run as STREAMER_* variables and as JSON on standard input. Each of its arguments is a Jinja
    template, and no shell is used. If it exits with 0, the run has succeeded and its outlets are published.

    \b
    Examples:
      streamer subscribe --from-beginning
      streamer subscribe daily_report -- python report.py --day '{{ partition_key }}'
      streamer subscribe load_sales --concurrency 4 --retries 2 --job-timeout 1h -- ./load.sh
      streamer subscribe full_report --webhook http://127.0.0.1:8000/runs
    """
    from streamer.query.applied_topics import AppliedTopics
    from streamer.query.selection import Selection
    from streamer.runner.dispatcher import Dispatcher
    from streamer.runner.metrics import exporting
    from streamer.runner.options import Options, lease_seconds, optional_seconds, seconds
    from streamer.runner.processes import Processes
    from streamer.runner.stopping import Stopping
    from streamer.runner.subscription import Subscription

    command: list[str] | None = context.meta.get(_COMMAND)
    prints = command is None and webhook is None
    if command == []:
        raise InputError("Nothing follows --. Give the command to run, as in: streamer subscribe T -- ./job.sh")
    if command and webhook is not None:
        raise InputError("Give a command or --webhook, not both.")
    if header and webhook is None:
        raise InputError("--header needs --webhook.")
    if prints and (concurrency != 1 or retries or job_timeout):
        raise InputError("--concurrency, --retries and --job-timeout need --webhook, or a command after --.")
    if as_json and not prints:
        raise InputError("--json is for printing runs. A command gets the run as JSON on standard input anyway.")

    options = Options(
        group=group,
        concurrency=concurrency,
        retries=retries,
        retry_delay=seconds(retry_delay, "--retry-delay"),
        job_timeout=optional_seconds(job_timeout, "--job-timeout"),
        report=not (prints or no_report),
        logs=not (no_logs or no_report),
        from_beginning=from_beginning,
    )
    waits, length = optional_seconds(grace, "--grace"), lease_seconds(lease, "--lease")
    limit = optional_seconds(timeout, "--timeout")
    deadline = time.monotonic() + (math.inf if limit is None else limit)
    connection, stopping = connect(context), Stopping()
    applied = AppliedTopics(connection)
    selection = Selection(connection, triggers or (), topic, applied)

    quiet = "streamer.runner.jobs" if prints else None
    with logged_as_said("streamer.runner", logging.INFO, quiet), stopping.on_signals(), closing(applied):
        if prints and group is None:
            tally = _print_runs(connection, selection, from_beginning, count, deadline, stopping, as_json)
        else:
            with closing(Processes()) as processes, exporting(metrics_host, metrics_port) as metrics:
                work = _work(command, webhook, header or [], context.obj, processes, as_json, options.logs)
                dispatcher = Dispatcher(
                    connection, applied, stopping, processes.watchdog, lease=length, grace=waits, metrics=metrics
                )
                dispatcher.subscribe([subscription := Subscription(selection, work, options)])
                dispatcher.run(count, limit)
            tally = subscription.tally

    timed_out, done = time.monotonic() >= deadline, tally.total()
    if timed_out and count is not None and done < count:
        raise StreamerError(f"Timed out after {limit:g} s, with {done} of {count} runs.")
    if tally["failed"] and (timed_out or done == count):
        raise StreamerError(f"{tally['failed']} of {done} runs failed.")


def _print(run: Run, as_json: bool) -> None:
    report(row := run.to_dict(), describe(row), as_json)


def _print_runs(
    connection: Connection,
    selection: Selection,
    from_beginning: bool,
    count: int | None,
    deadline: float,
    stopping: Stopping,
    as_json: bool,
) -> Counter[str]:
    from streamer.query.tailing import watch_runs

    def stopped() -> bool:
        return stopping.requested.is_set() or time.monotonic() >= deadline

    tally: Counter[str] = Counter()
    with closing(watch_runs(connection, selection, from_beginning, stopped)) as runs:
        for run in islice(runs, count):
            _print(run, as_json)
            tally["succeeded"] += 1
    return tally


def _work(
    command: list[str] | None,
    webhook: str | None,
    headers: list[str],
    target: GlobalOptions,
    processes: Processes,
    as_json: bool,
    logs: bool,
) -> Work:
    if command:
        from streamer.runner import log_forwarding
        from streamer.runner.commands import Command, Launcher

        forwarding = log_forwarding.verbatim if logs else log_forwarding.inherited
        return Command(command, Launcher(processes, target.variables(), forwarding))
    if webhook is not None:
        from streamer.http.webhooks import TOKEN_VARIABLE, Webhook
        from streamer.runner.kinds.webhook import post_run

        return partial(post_run, Webhook(webhook, headers, os.environ.get(TOKEN_VARIABLE)))
    return lambda attempt: _print(attempt.run, as_json)
