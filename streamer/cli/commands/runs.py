"""`streamer runs`."""

from __future__ import annotations

from typing import Annotated

import typer

from streamer.cli.context import AsJson, connect
from streamer.cli.output import print_rows, warn
from streamer.errors import InputError

app = typer.Typer()
runs = typer.Typer(help="Look at the runs that have fired.", no_args_is_help=True)
app.add_typer(runs, name="runs")

_COLUMNS = ("fired_at", "trigger", "partition_key", "reason", "status", "finished_at", "run_id", "message")
_SEARCHED_RUNS = 100_000


@runs.command("list")
def list_runs(
    context: typer.Context,
    triggers: Annotated[
        list[str] | None, typer.Argument(metavar="TRIGGER", help="Whose runs to show [default: all].")
    ] = None,
    partition: Annotated[str | None, typer.Option(metavar="KEY", help="Only this partition's runs.")] = None,
    status: Annotated[
        str | None,
        typer.Option("--status", metavar="STATUS", help="Only pending, started, succeeded, failed or timed_out."),
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="How many to show.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Show the latest runs and what became of them, newest first.

    \b
    Examples:
      streamer runs list
      streamer runs list daily_report --status failed
      streamer runs list daily_report --partition 2026-04-23 --json
    """
    from streamer.client.history import STATUSES, RunHistory

    if status not in (None, *STATUSES):
        raise InputError(f"--status must be one of {', '.join(STATUSES)}, not {status!r:.80}.")
    searches = partition is not None or status is not None
    capacity = max(limit + 1, _SEARCHED_RUNS if searches else 0)
    with RunHistory(connect(context), triggers or (), capacity=capacity) as history:
        history.refresh()
    rows = history.runs(partition_key=partition, status=status, limit=limit + 1)
    for sentence in history.selection.unknown():
        warn(sentence)
    print_rows(rows[:limit], _COLUMNS, as_json, "No run matches." if searches else "No run has fired yet.")
    if len(rows) > limit:
        warn(f"These are the latest {limit:,}; --limit shows more.")
    elif history.is_full:
        warn(f"Only the latest {capacity:,} runs were searched.")
