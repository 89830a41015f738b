"""`streamer try`."""

from __future__ import annotations

import logging
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamer import times
from streamer.cli.context import AsJson, GlobalOptions, TriggerName
from streamer.cli.logs import logged_as_said
from streamer.cli.output import cell, report, short_time, warn
from streamer.errors import InputError, StreamerError

if TYPE_CHECKING:
    from streamer.definitions.model import Definitions
    from streamer.messages.outputs import Run

app = typer.Typer()


@app.command("try")
def try_job(
    context: typer.Context,
    definitions: Annotated[Path, typer.Argument(metavar="DEFS", help="A definitions file, or a folder of them.")],
    trigger: TriggerName,
    partition: Annotated[
        str | None, typer.Option(metavar="KEY", help="The run's key [default: that of the latest tick].")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Do a job once, with no Kafka, and publish nothing.

    It prints what it would publish. The job itself is really done, and its output goes to standard error.

    \b
    Examples:
      streamer try pipeline.yaml report
      streamer try definitions/ enrich --partition 2026-04-23 --json
    """
    from streamer.runner import trying
    from streamer.runner.stopping import Stopping

    loaded = _with_job(definitions, trigger)
    run = trying.trial_run(loaded.plans[trigger], partition, times.now())
    target: GlobalOptions = context.obj
    warn(f"Trying {_described(run)}.")
    stopping, began = Stopping(), time.monotonic()
    with logged_as_said("streamer.runner", logging.INFO), stopping.on_signals():
        trial = trying.try_job(loaded, run, target.variables(), stopping)
    for record in trial.published:
        report(*_shown(record), as_json)
    if trial.was_stopped:
        warn("The job was stopped.")
        raise typer.Exit(130)
    if trial.failure is not None:
        raise StreamerError(f"The job failed: {trial.failure}")
    nothing = "" if trial.published else " It would publish nothing."
    warn(f"The job succeeded in {time.monotonic() - began:.1f} s.{nothing}")


def _with_job(path: Path, name: str) -> Definitions:
    from streamer.definitions.loading import load_definitions
    from streamer.definitions.values import did_you_mean

    loaded = load_definitions(path, needs_jobs=False)  # Other triggers' jobs may need variables that are not set here.
    if name not in loaded.plans:
        raise InputError(f"The files have no trigger {name:.200}{did_you_mean(name, loaded.plans) or '.'}")
    if name not in loaded.jobs:
        load_definitions(path)  # If it was left out for want of a variable, this names that.
        raise InputError(f"The trigger {name} has no job. Give it one, as in job: {{command: [./job.sh]}}.")
    return loaded


def _described(run: Run) -> str:
    row = run.to_dict()
    text = _keyed(run.trigger, run.partition_key)
    if run.data_interval_start:
        return short_time(f"{text} for {row['data_interval_start']} to {row['data_interval_end']}")
    return f"{text} with the logical date {short_time(row['logical_date'])}" if run.logical_date else text


def _shown(record: Any) -> tuple[dict[str, Any], str]:
    """In the JSON form that the event topics take, and as a line."""
    from streamer.messages.markers import is_marker, kind_and_asset
    from streamer.publish.publisher import published_event

    if not is_marker(record):
        event = published_event(record)
        extra = f" with {cell(dict(event.extra))}" if event.extra else ""
        return event.to_dict(), f"Would publish {_keyed(event.asset, event.partition_key)}{extra}"
    kind, asset = kind_and_asset(record)
    if kind == "complete":
        through = times.iso(record["through"])
        return {kind: asset, "through": through}, f"Would complete {cell(asset)} through {short_time(through)}"
    key = record["partition_key"]
    return {kind: asset, "partition_key": key}, f"Would {kind} {_keyed(asset, key)}"


def _keyed(name: str, key: str | None) -> str:
    return cell(name) if key is None else f"{cell(name)} [{cell(key)}]"
