"""`streamer runs`."""

from __future__ import annotations

from contextlib import closing
from typing import Annotated

import typer

from streamer import limits
from streamer.cli.context import DEFAULT_WAIT, AsJson, DryRun, Reason, Since, Wait, connect, steering
from streamer.cli.output import print_json, print_rows, progress_bar, say, short_time, warn
from streamer.cli.repairs import finish, print_cancellations, print_outcomes
from streamer.errors import InputError
from streamer.wording import shortened

app = typer.Typer()
runs = typer.Typer(help="Look at runs, repeat them and cancel them.", no_args_is_help=True)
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
    from streamer.query.history import STATUSES, RunHistory
    from streamer.query.run_search import RARE_STATUSES, search_runs
    from streamer.query.selection import Selection

    if status not in (None, *STATUSES):
        raise InputError(f"--status must be one of {', '.join(STATUSES)}, not {status!r:.80}.")
    searches = partition is not None or status is not None
    capacity = max(limit + 1, _SEARCHED_RUNS if searches else 0)
    connection = connect(context)
    if status and status in RARE_STATUSES:
        with closing(Selection(connection, triggers or ())) as selection:
            rows, is_partial = search_runs(connection, selection, status, partition, limit + 1), False
    else:
        with RunHistory(connection, triggers or (), capacity=capacity) as history:
            history.refresh()
        rows = history.runs(partition_key=partition, status=status, limit=limit + 1)
        selection, is_partial = history.selection, history.is_full
    for sentence in selection.unknown():
        warn(sentence)
    for row in () if as_json else rows:
        row["partition_key"] = shortened(", ".join(row["partition_keys"]), limits.KEY_LENGTH) or None
    print_rows(rows[:limit], _COLUMNS, as_json, "No run matches." if searches else "No run has fired yet.")
    if len(rows) > limit:
        warn(f"These are the latest {limit:,}; --limit shows more.")
    elif is_partial:
        warn(f"Only the latest {capacity:,} runs were searched.")


@runs.command()
def logs(
    context: typer.Context,
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID", help="As `runs list` shows it.")],
    as_json: AsJson = False,
) -> None:
    """Show the end of what each of a run's attempts printed.

    \b
    Example:
      streamer runs logs enrich-3f9a61c2d0-17
    """
    from streamer.query.run_reports import find_runs, no_such_run

    found = find_runs(connect(context), [run_id]).get(run_id)
    if found is None:
        raise InputError(no_such_run(run_id))
    for attempt in found.attempts():
        if as_json:
            print_json(attempt)
            continue
        period = short_time(f"{attempt['started_at']} to {attempt['finished_at']}")
        say(f"--- attempt {attempt['attempt']}, {period}: {attempt['message'] or attempt['status']}")
        if attempt["output"] is None:
            warn("Its runner sends no logs.")
        for line in (attempt["output"] or "").splitlines():
            say(line.expandtabs())
    if found.status == "pending":
        warn("No runner has taken this run yet.")
    elif found.final is None:
        warn("The run is not finished. An attempt's output comes when the attempt ends.")
    elif not found.attempts():
        warn(f"No attempt was reported: {found.final['message'] or found.status}.")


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
