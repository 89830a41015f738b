"""`streamer triggers`."""

from __future__ import annotations

from typing import Annotated

import typer

from streamer.cli.context import DEFAULT_WAIT, AsJson, DryRun, Reason, TriggerName, Wait, connect, steering
from streamer.cli.output import print_rows, progress_bar, warn
from streamer.cli.repairs import finish, print_downstream, print_outcomes

app = typer.Typer(name="triggers", help="Look at triggers, and steer them.", no_args_is_help=True)


@app.command("list")
def list_triggers(context: typer.Context, as_json: AsJson = False) -> None:
    """List the triggers, with what failed, what waits and the next tick.

    \b
    Example:
      streamer triggers list --json
    """
    from streamer.query.runners import Runners
    from streamer.query.triggers import trigger_health, trigger_summary
    from streamer.query.view import View

    with View(connection := connect(context)) as view, Runners(connection) as runners:
        rows = [
            trigger_summary(view, name, trigger_health(name, view.status(name), runners.workload))
            for name in sorted(view.catalogue.triggers)
        ]
    if warning := view.warning(view.as_of()):
        warn(warning)
    for row in () if as_json else rows:
        row["status"] += ", paused" if row["paused"] and row["status"] != "paused" else ""
    columns = ("name", "when", "status", "waiting", "failing", "pending", "runs", "last_run_at", "next_tick")
    print_rows(rows, columns, as_json, "No triggers yet. Define some, then run `streamer apply`.")


@app.command()
def pause(
    context: typer.Context,
    trigger: TriggerName,
    reason: Reason = None,
    dry_run: DryRun = False,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """Go on counting events, but fire nothing.

    \b
    Example:
      streamer triggers pause daily_report --reason "the warehouse is down"
    """
    finish(print_outcomes(steering(context, wait).pause(trigger, reason=reason, dry_run=dry_run), as_json))


@app.command()
def resume(
    context: typer.Context,
    trigger: TriggerName,
    drop: Annotated[bool, typer.Option("--drop", help="Discard all that waits, rather than fire it.")] = False,
    reason: Reason = None,
    dry_run: DryRun = False,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """End a pause, and fire what is ready.

    \b
    Example:
      streamer triggers resume daily_report --drop
    """
    finish(print_outcomes(steering(context, wait).resume(trigger, drop=drop, reason=reason, dry_run=dry_run), as_json))


@app.command()
def fire(
    context: typer.Context,
    trigger: TriggerName,
    partition: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="The run's partition key. Repeat it for a run each.")
    ] = None,
    logical_date: Annotated[str | None, typer.Option(metavar="TIME", help="The run's logical date.")] = None,
    reason: Reason = None,
    dry_run: DryRun = False,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """Fire a run now, whatever the condition and the holds.

    It has no events. To repeat a run with its events and dates, use `runs rerun`.

    \b
    Example:
      streamer triggers fire daily_report --partition 2026-04-23 --partition 2026-04-24
    """
    answer = steering(context, wait).fire(
        trigger, *partition or (), logical_date=logical_date, reason=reason, dry_run=dry_run
    )
    finish(print_outcomes(answer, as_json))


@app.command()
def mark(
    context: typer.Context,
    trigger: TriggerName,
    partition: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="The partition that is done. Repeat it for more.")
    ] = None,
    skipped: Annotated[bool, typer.Option("--skipped", help="There was nothing to do: skip its outlets.")] = False,
    reason: Reason = None,
    dry_run: DryRun = False,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """Say that a partition was done by hand, and publish its outlets.

    \b
    Example:
      streamer triggers mark enrich --partition 2026-04-23 --reason "loaded from the backup"
    """
    answer = steering(context, wait).mark_done(
        trigger, *partition or (), skipped=skipped, reason=reason, dry_run=dry_run
    )
    finish(print_outcomes(answer, as_json))


@app.command()
def backfill(
    context: typer.Context,
    trigger: TriggerName,
    from_partition: Annotated[str | None, typer.Option(metavar="KEY", help="The first partition, or its date.")] = None,
    to_partition: Annotated[str | None, typer.Option(metavar="KEY", help="The last one.")] = None,
    partition: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Instead, this partition. Repeat it for more.")
    ] = None,
    first: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Instead, the first tick, local to the schedule.")
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="The last one. A bare date includes that whole day.")
    ] = None,
    missing: Annotated[
        bool, typer.Option("--missing", help="Only partitions that have all their inputs and no successful run.")
    ] = False,
    newest_first: Annotated[bool, typer.Option("--newest-first", help="Go backwards in time.")] = False,
    downstream: Annotated[bool, typer.Option("--downstream", help="Also list what its outlets lead to.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until its last run has fired.")] = False,
    reason: Reason = None,
    dry_run: DryRun = False,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """Fire past partitions or ticks, whatever the assets' state.

    It returns once a worker has taken the backfill. `triggers backfills` shows how far that has got.

    \b
    Examples:
      streamer triggers backfill enrich --from-partition 2026-04-01 --to-partition 2026-04-07 --downstream
      streamer triggers backfill load_sales --from 2026-04-01 --to 2026-04-07 --dry-run
      streamer triggers backfill enrich --missing
    """
    with progress_bar(f"Backfilling {trigger}", "runs") as show:
        answer = steering(context, wait, show).backfill(
            trigger,
            *partition or (),
            from_partition=from_partition,
            to_partition=to_partition,
            from_tick=first,
            to_tick=last,
            missing=missing,
            newest_first=newest_first,
            downstream=downstream,
            follow=follow,
            reason=reason,
            dry_run=dry_run,
        )
    if dry_run:
        columns = ("trigger", "logical_date", "partition_key")
        print_rows(
            answer["affected"], columns, as_json, "Nothing is missing." if missing else "That range has no ticks."
        )
    else:
        print_outcomes(answer, as_json)
    if downstream:
        print_downstream(answer["downstream"], as_json)
    finish(answer)


@app.command()
def backfills(
    context: typer.Context,
    triggers: Annotated[list[str] | None, typer.Argument(metavar="TRIGGER", help="Whose [default: all].")] = None,
    as_json: AsJson = False,
) -> None:
    """Show how far each backfill has got, newest first.

    \b
    Example:
      streamer triggers backfills enrich
    """
    counts = ("total", "pending", "started", "succeeded", "failed", "cancelled")
    columns = ("id", "trigger", "selection", "state", *counts, "requested_at", "requested_by")
    rows = steering(context).backfills(*triggers or ())
    for row in () if as_json else rows:
        row["cancelled"] += row["dropped"]
    print_rows(rows, columns, as_json, "No backfills.")
    for row in rows:
        if row["stopped_by"]:
            warn(f"The backfill {row['id']} waits until {row['stopped_by']}, which did not succeed, is repaired.")


@app.command("cancel-backfill")
def cancel_backfill(
    context: typer.Context,
    backfill_id: Annotated[str, typer.Argument(metavar="ID", help="As `triggers backfills` shows it.")],
    reason: Reason = None,
    dry_run: DryRun = False,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """Stop a backfill, and cancel its runs that have not started.

    \b
    Example:
      streamer triggers cancel-backfill 3f9a61c2d07be415 --reason "wrong month"
    """
    answer = steering(context, wait).cancel_backfill(backfill_id, reason=reason, dry_run=dry_run)
    finish(print_outcomes(answer, as_json))


@app.command()
def clear(
    context: typer.Context,
    trigger: TriggerName,
    partition: Annotated[str | None, typer.Option(metavar="KEY", help="Clear only this partition.")] = None,
    reason: Reason = None,
    dry_run: DryRun = False,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """Discard what waits, and what is remembered as fired.

    \b
    Example:
      streamer triggers clear daily_report --partition 2026-04-23 --dry-run
    """
    answer = steering(context, wait).clear(trigger, partition, reason=reason, dry_run=dry_run)
    if dry_run and answer["ok"]:
        columns = ("partition_key", "state", "waiting_events", "revision")
        print_rows(answer["affected"], columns, as_json, "There is nothing to clear.")
    else:
        print_outcomes(answer, as_json)
    finish(answer)
