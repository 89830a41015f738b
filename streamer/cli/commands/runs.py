"""`streamer runs`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from streamer import limits
from streamer.cli.context import DEFAULT_WAIT, AsJson, DryRun, Reason, Since, Wait, connect, steering
from streamer.cli.output import AnyRow, print_json, print_rows, progress_bar, say, warn
from streamer.cli.repairs import finish, print_cancellations, print_outcomes
from streamer.errors import InputError
from streamer.wording import shortened

if TYPE_CHECKING:
    from streamer.query.runs import RunIndex

app = typer.Typer()
runs = typer.Typer(help="Look at runs, repeat them and cancel them.", no_args_is_help=True)
app.add_typer(runs, name="runs")

_COLUMNS = ("fired_at", "trigger", "partition_key", "reason", "status", "finished_at", "run_id", "message")
_COUNTS = ("runs", "pending", "started", "succeeded", "failed", "timed_out", "cancelled")
_TIMES = ("queued_median", "queued_p95", "running_median", "running_p95")

RunId = Annotated[str, typer.Argument(metavar="RUN_ID", help="As `runs list` shows it.")]


@contextmanager
def _index(context: typer.Context, triggers: Collection[str] = ()) -> Iterator[RunIndex]:
    """It first warns of any of these triggers that is not applied."""
    from streamer.query.runs import RunIndex
    from streamer.query.selection import Selection

    connection = connect(context)
    if triggers:
        with closing(Selection(connection, triggers)) as selection:
            selection.topics()
        for sentence in selection.unknown():
            warn(sentence)
    with RunIndex(connection) as index:
        yield index


@runs.command("list")
def list_runs(
    context: typer.Context,
    triggers: Annotated[
        list[str] | None, typer.Argument(metavar="TRIGGER", help="Whose runs to show [default: all].")
    ] = None,
    partition: Annotated[str | None, typer.Option(metavar="KEY", help="Only this partition's runs.")] = None,
    status: Annotated[
        str | None,
        typer.Option("--status", metavar="STATUS", help="pending, started, succeeded, failed, timed_out or cancelled."),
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
    from streamer.messages.statuses import RunStatus
    from streamer.query.runs import RunFilter

    if status not in (None, *RunStatus):
        raise InputError(f"--status must be one of {', '.join(RunStatus)}, not {status!r:.80}.")
    wanted = RunFilter(triggers=triggers or (), partition_key=partition, status=RunStatus(status) if status else None)
    with _index(context, wanted.triggers) as index:
        rows = index.latest(wanted, limit + 1)
    for row in () if as_json else rows:
        row["partition_key"] = shortened(", ".join(row["partition_keys"]), limits.KEY_LENGTH) or None
    searches = partition is not None or status is not None
    print_rows(rows[:limit], _COLUMNS, as_json, "No run matches." if searches else "No run has fired yet.")
    if len(rows) > limit:
        warn(f"These are the latest {limit:,}; --limit shows more.")


@runs.command()
def show(context: typer.Context, run_id: RunId, as_json: AsJson = False) -> None:
    """Show who asked for a run and why, its attempts, its reruns and all of its inputs.

    \b
    Example:
      streamer runs show enrich-3f9a61c2d0-17
    """
    from streamer.cli.run_details import print_run
    from streamer.query.run_details import run_details

    with _index(context) as index:
        details = run_details(index, run_id)
    (print_json if as_json else print_run)(details)


@runs.command()
def stats(
    context: typer.Context,
    triggers: Annotated[list[str] | None, typer.Argument(metavar="TRIGGER", help="Whose [default: all].")] = None,
    period: Annotated[str, typer.Option(metavar="DURATION", help="How long each of the two periods is.")] = "7d",
    as_json: AsJson = False,
) -> None:
    """Count runs, and show how long they queued and ran, in the latest period and the one before.

    \b
    Examples:
      streamer runs stats
      streamer runs stats daily_report --period 30d --json
    """
    from streamer.cli.run_details import brief_duration
    from streamer.query.run_stats import read_period, run_stats

    length = read_period(period, "--period")
    with _index(context, triggers or ()) as index:
        rows: list[AnyRow] = [*run_stats(index, triggers or (), length)]
    if not as_json:
        rows = [{**row, **{name: brief_duration(row[f"{name}_seconds"]) for name in _TIMES}} for row in rows]
    print_rows(rows, ("trigger", "period", *_COUNTS, *_TIMES), as_json, "No run fired in either period.")


@runs.command()
def logs(
    context: typer.Context,
    run_id: RunId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the run has ended.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what each of a run's attempts has printed so far.

    \b
    Examples:
      streamer runs logs enrich-3f9a61c2d0-17
      streamer runs logs enrich-3f9a61c2d0-17 --follow
    """
    from streamer.cli.run_logs import print_log
    from streamer.query.run_logs import RunLogs

    with _index(context) as index, RunLogs(connect(context), index) as run_logs:
        print_log(run_logs, run_id, follow, as_json)


@runs.command()
def rerun(
    context: typer.Context,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN_ID", help="As `runs list` shows them. With --failed, triggers [default: all]."),
    ] = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="Each partition whose latest run failed or timed out.")
    ] = False,
    since: Since = None,
    reason: Reason = None,
    dry_run: DryRun = False,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """Run again, with the same key, dates, events and params.

    \b
    Examples:
      streamer runs rerun --failed --dry-run
      streamer runs rerun --failed enrich --since 12h --reason "the disk was full"
      streamer runs rerun enrich-3f9a61c2d0-17
    """
    if not (failed or names):
        raise InputError("Give the ids of the runs, or --failed.")
    if since is not None and not failed:
        raise InputError("--since goes with --failed.")
    with progress_bar("Rerunning", "runs") as show:
        client = steering(context, wait, show)
        if failed:
            answer = client.rerun_failed(*names or (), since=since, reason=reason, dry_run=dry_run)
        else:
            answer = client.rerun(*names or (), reason=reason, dry_run=dry_run)
    if not (answer["outcomes"] or as_json):
        say("Nothing was rerun." if answer["warnings"] else "No failure is left to repair.")
    finish(print_outcomes(answer, as_json))


@runs.command("cancel-rerun")
def cancel_rerun(
    context: typer.Context,
    run_ids: Annotated[list[str], typer.Argument(metavar="RUN_ID", help="The runs that were to be repeated.")],
    reason: Reason = None,
    dry_run: DryRun = False,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """Take back reruns that are queued, as `explain` lists them.

    \b
    Example:
      streamer runs cancel-rerun enrich-3f9a61c2d0-17
    """
    finish(print_outcomes(steering(context, wait).cancel_rerun(*run_ids, reason=reason, dry_run=dry_run), as_json))


@runs.command()
def cancel(
    context: typer.Context,
    run_ids: Annotated[list[str], typer.Argument(metavar="RUN_ID", help="As `runs list` shows them.")],
    reason: Reason = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Cancel runs: a pending one is never started, and a running one is ended.

    \b
    Examples:
      streamer runs cancel enrich-3f9a61c2d0-17 --reason "bad input"
      streamer runs cancel $(streamer runs list enrich --status pending --json | jq -r .run_id)
    """
    print_cancellations(steering(context).cancel(*run_ids, reason=reason, dry_run=dry_run), as_json)
