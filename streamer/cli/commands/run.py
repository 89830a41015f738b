"""`streamer run`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamer.cli.context import (
    GlobalOptions,
    Grace,
    LeaseLength,
    RunnerMetricsHost,
    RunnerMetricsPort,
    await_stop,
    connect,
)
from streamer.cli.logs import FormatOption, LevelOption, LogFormat, LogLevel, start_logging
from streamer.errors import InputError

if TYPE_CHECKING:
    from streamer.definitions.jobs import Job
    from streamer.definitions.model import Definitions
    from streamer.definitions.watches import AssetWatch

app = typer.Typer()


@app.command()
def run(
    context: typer.Context,
    definitions: Annotated[Path, typer.Argument(metavar="DEFS", help="A definitions file, or a folder of them.")],
    triggers: Annotated[
        list[str] | None, typer.Argument(metavar="TRIGGER", help="Whose jobs to run [default: all]; or more DEFS.")
    ] = None,
    grace: Grace = None,
    lease: LeaseLength = "2m",
    metrics_port: RunnerMetricsPort = None,
    metrics_host: RunnerMetricsHost = "127.0.0.1",
    log_format: FormatOption = LogFormat.text,
    log_level: LevelOption = LogLevel.info,
) -> None:
    """Run triggers' jobs and assets' watches.

    Start more processes to scale out. It applies nothing: `streamer apply` does.

    \b
    Examples:
      streamer run pipeline.yaml
      streamer run definitions/ enrich report
    """
    from streamer.definitions.loading import load_definitions
    from streamer.query.selection import log
    from streamer.runner.fleet import Fleet
    from streamer.runner.metrics import exporting
    from streamer.runner.options import lease_seconds, optional_seconds
    from streamer.runner.preparing import prepare
    from streamer.runner.stopping import Stopping
    from streamer.watches.watchers import Watchers

    files = [Path(word) for word in triggers or () if _is_path(word)]
    names = [word for word in triggers or () if not _is_path(word)]
    loaded = load_definitions(definitions, *files)
    jobs = _chosen_jobs(loaded, names)
    target: GlobalOptions = context.obj
    connection, stopping = connect(context), Stopping()
    waits, length = optional_seconds(grace, "--grace"), lease_seconds(lease, "--lease")
    start_logging(log_format, log_level)
    with (
        stopping.on_signals(),
        exporting(metrics_host, metrics_port) as metrics,
        Fleet(connection, target.variables(), waits, stopping, length, metrics) as fleet,
        Watchers(connection, stopping.requested) as watchers,
    ):
        assignments, watches = prepare(fleet, jobs, watchers, _chosen_watches(loaded, names))
        if not names and (jobless := [name for name in loaded.plans if name not in jobs]):
            log.info("These have no job, so their runs are left to other runners: %s.", ", ".join(jobless))
        fleet.assign(assignments)
        watchers.assign(watches)
        await_stop(stopping.requested)


def _is_path(word: str) -> bool:
    """A shell may have made several of `*.yaml`."""
    from streamer.definitions.files import SUFFIXES

    return "/" in word or (word.lower().endswith(SUFFIXES) and Path(word).exists())


def _chosen_watches(definitions: Definitions, names: list[str]) -> dict[str, AssetWatch]:
    awaited = {operand for name in names for operand in definitions.plans[name].operands}
    return {asset: watch for asset, watch in definitions.watches.items() if not names or asset in awaited}


def _chosen_jobs(definitions: Definitions, names: list[str]) -> dict[str, Job]:
    from streamer.definitions.values import did_you_mean

    example = "as in job: {command: [./job.sh]}"
    for name in names:
        if name not in definitions.plans:
            raise InputError(f"The files have no trigger {name:.200}{did_you_mean(name, definitions.plans) or '.'}")
        if name not in definitions.jobs:
            raise InputError(f"The trigger {name} has no job. Give it one, {example}.")
    if not (definitions.jobs or definitions.watches):
        raise InputError(f"No trigger in the files has a job, and no asset a watch. Give one a job, {example}.")
    return {name: definitions.jobs[name] for name in names or definitions.jobs}
