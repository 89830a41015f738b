"""`streamer assets`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from streamer.cli.context import DEFAULT_WAIT, AsJson, DryRun, Reason, Since, Wait, connect, read_since, steering
from streamer.cli.output import AnyRow, cell, print_json, print_rows, progress_bar, say, warn
from streamer.cli.repairs import finish, print_outcomes

if TYPE_CHECKING:
    from streamer.query.assets import ListedAsset
    from streamer.query.view import View

app = typer.Typer(name="assets", help="Look at assets, say what exists, and take bad data back.", no_args_is_help=True)

AssetName = Annotated[str, typer.Argument(metavar="NAME", help="The asset's name or URI.")]
Keys = Annotated[list[str] | None, typer.Option("--partition", metavar="KEY", help="This key. Repeat it for more.")]
FirstKey = Annotated[str | None, typer.Option(metavar="KEY", help="The first key of a range, such as 2026-04-01.")]
LastKey = Annotated[str | None, typer.Option(metavar="KEY", help="The last one, of the same grain.")]
_EVENT_COLUMNS = ("arrived_at", "partition_key", "id", "source", "extra")


def _read(context: typer.Context) -> View:
    from streamer.query.view import View

    with View(connect(context)) as view:
        if warning := view.warning(view.routed_until()):
            warn(warning)
        return view


def _remark(row: ListedAsset) -> str | None:
    if row["declared"]:
        return None
    return f"undeclared; did you mean {row['did_you_mean']}?" if row["did_you_mean"] else "undeclared"


@app.command("list")
def list_assets(context: typer.Context, as_json: AsJson = False) -> None:
    """List the declared assets, and any others that had events.

    \b
    Example:
      streamer assets list --json
    """
    from streamer.query.assets import Assets

    assets = Assets(_read(context))
    listed = assets.rows(assets.names())
    rows: Sequence[AnyRow] = listed
    columns = ["name", "uri", "updated_at", "event_count", "producers", "consumers"]
    if not as_json and not all(row["declared"] for row in listed):
        rows, columns = [{**row, "note": _remark(row)} for row in listed], [*columns, "note"]
    print_rows(rows, columns, as_json, "No assets yet. Declare some, then run `streamer apply`.")


@app.command()
def details(context: typer.Context, name: AssetName, as_json: AsJson = False) -> None:
    """Show one asset, with its latest events.

    \b
    Example:
      streamer assets details s3://lake/sales
    """
    from streamer.query.assets import Assets

    assets = Assets(_read(context))
    name = assets.find(name)
    (row,), events = assets.rows([name]), assets.recent_events(name)
    if as_json:
        print_json({**row, "recent_events": events})
        return
    always = ("uri", "event_count", "producers", "consumers", "updated_at")
    for field in ("name", "aliases", "uri", "group", "description", "projects", *always[1:]):
        if (value := row.get(field)) or field in always:
            say(f"{field:<13}{cell(value)}")
    if row["complete_through"]:
        by = f", said by {cell(row['completed_by'])}" if row["completed_by"] else ""
        say(f"{'complete':<13}through {cell(row['complete_through'])}{by}")
    if remark := _remark(row):
        say(f"{'note':<13}{remark}")
    say("")
    print_rows(events[-5:], _EVENT_COLUMNS, False, "No events yet.")


@app.command()
def events(
    context: typer.Context,
    name: AssetName,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Show the latest N (default: 20).")] = None,
    since: Since = None,
    as_json: AsJson = False,
) -> None:
    """List an asset's events, oldest first.

    With --since or a large --limit, this reads all that the event topics retain.

    \b
    Examples:
      streamer assets events sales
      streamer assets events sales --since 2d --json
    """
    from streamer.query.assets import Assets

    start, assets = read_since(since), Assets(_read(context))
    name = assets.find(name)
    print_rows(assets.events(connect(context), name, start, limit), _EVENT_COLUMNS, as_json, f"No events for {name}.")


@app.command()
def partitions(
    context: typer.Context,
    name: AssetName,
    missing: Annotated[
        bool, typer.Option("--missing", help="Only the gaps, and the keys that are retracted or in doubt.")
    ] = False,
    from_partition: FirstKey = None,
    to_partition: LastKey = None,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """List an asset's keys: present, skipped, retracted or in doubt.

    \b
    Examples:
      streamer assets partitions sales
      streamer assets partitions sales --missing --from-partition 2026-01-01 --to-partition 2026-04-23
    """
    found = steering(context, wait).partitions(
        name, missing=missing, from_partition=from_partition, to_partition=to_partition
    )
    rows = [{"asset": found["asset"], **row} for row in found["ranges"]]
    for row in () if as_json else rows:
        ends = dict.fromkeys(str(row[end] or "(no key)") for end in ("from_partition", "to_partition"))
        row |= {"partitions": " to ".join(ends), "count": f"{row['count']:,}", "failed_runs": row["run_ids"]}
    columns = ["partitions", "standing", "count", *["failed_runs"] * any(row["run_ids"] for row in rows)]
    what = "gap in" if missing else "such key of" if from_partition else "key of"
    print_rows(rows, columns, as_json, f"The ledger shows no {what} {found['asset']}.")
    for warning in found["warnings"]:
        warn(warning)


@app.command()
def mark(
    context: typer.Context,
    names: Annotated[list[str], typer.Argument(metavar="NAME", help="The assets' names or URIs.")],
    keys: Keys = None,
    from_partition: FirstKey = None,
    to_partition: LastKey = None,
    reason: Reason = None,
    dry_run: DryRun = False,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """Say that data exists already, without running anything for it.

    It counts for every reader, so a partition whose news waited for it fires.

    \b
    Example:
      streamer assets mark sales clicks --from-partition 2024-01-01 --to-partition 2026-04-22
    """
    with progress_bar("Marking", "batches") as show:
        answer = steering(context, wait, show).mark(
            *names,
            partition_keys=keys or (),
            from_partition=from_partition,
            to_partition=to_partition,
            reason=reason,
            dry_run=dry_run,
        )
    finish(print_outcomes(answer, as_json))


@app.command()
def skip(
    context: typer.Context,
    name: AssetName,
    keys: Keys = None,
    from_partition: FirstKey = None,
    to_partition: LastKey = None,
    reason: Reason = None,
    dry_run: DryRun = False,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """Say that there is nothing new for a key, so that nothing waits for it.

    \b
    Example:
      streamer assets skip sales --partition 2026-12-25 --reason "the shops were shut"
    """
    with progress_bar("Skipping", "batches") as show:
        answer = steering(context, wait, show).skip(
            name,
            partition_keys=keys or (),
            from_partition=from_partition,
            to_partition=to_partition,
            reason=reason,
            dry_run=dry_run,
        )
    finish(print_outcomes(answer, as_json))


@app.command()
def complete(
    context: typer.Context,
    name: AssetName,
    through: Annotated[str, typer.Option(metavar="TIME", help="An ISO 8601 time. Without an offset, it is UTC.")],
    reason: Reason = None,
    dry_run: DryRun = False,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """Say that nothing more is expected for an asset before a time.

    Inputs with `complete: true` wait for this. It cannot be moved back.

    \b
    Example:
      streamer assets complete clicks --through 2026-04-23T06:00:00Z
    """
    finish(print_outcomes(steering(context, wait).complete(name, through, reason=reason, dry_run=dry_run), as_json))


@app.command()
def retract(
    context: typer.Context,
    name: AssetName,
    partition: Annotated[
        str | None, typer.Option(metavar="KEY", help="The events' own key [default: those that had none].")
    ] = None,
    downstream: Annotated[bool, typer.Option("--downstream", help="Also take back what was built from it.")] = False,
    reason: Reason = None,
    dry_run: DryRun = False,
    wait: Wait = DEFAULT_WAIT,
    as_json: AsJson = False,
) -> None:
    """Take back what an asset said, and list the runs that had used it.

    A time also takes back the finer keys inside it. Unfinished runs that use the data are cancelled.

    \b
    Example:
      streamer assets retract sales --partition 2026-04-23 --reason "the export was cut short"
    """
    answer = steering(context, wait).retract(name, partition, downstream=downstream, reason=reason, dry_run=dry_run)
    print_outcomes(answer, as_json)
    if answer["affected"] and not as_json:
        say("These runs had used it:")
    rows = [{"type": "run", **row} for row in answer["affected"]]
    if answer["ok"]:
        print_rows(rows, ("fired_at", "trigger", "partition_keys", "run_id", "outlets"), as_json, "No run had used it.")
    finish(answer)
