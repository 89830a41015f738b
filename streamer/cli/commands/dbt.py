"""`streamer dbt`."""

from __future__ import annotations

from typing import Annotated

import typer

from streamer import limits
from streamer.cli.context import connect
from streamer.errors import InputError

app = typer.Typer()


@app.command()
def dbt(
    context: typer.Context,
    arguments: Annotated[list[str] | None, typer.Argument(metavar="-- ARGS", help="What to pass to dbt.")] = None,
    include_failed_tests: Annotated[
        bool, typer.Option("--include-failed-tests", help="Also publish models whose tests failed.")
    ] = False,
    partition: Annotated[
        str | None, typer.Option(metavar="KEY", help="Give dbt this partition, and key the events by it.")
    ] = None,
) -> None:
    """Run dbt, then publish what it built, even if a part failed.

    It exits with dbt's code, or with 1 if dbt succeeded and its work could not be published.

    \b
    Examples:
      streamer dbt -- build
      streamer dbt -- build --project-dir shop --select daily_orders+
      streamer dbt -- retry
      streamer dbt -- source freshness
    """
    from streamer.cli.dbt_building import build_and_publish
    from streamer.integrations.dbt.invocation import Invocation
    from streamer.integrations.dbt.partitions import for_partitions
    from streamer.messages.fields import check_text

    if not arguments:
        raise InputError("Say what dbt should do, as in: streamer dbt -- build")
    keys = [] if partition is None else [partition]
    for key in keys:
        check_text(key, "--partition", limits.KEY_LENGTH)
    invocation = Invocation(*for_partitions(arguments, keys))
    raise typer.Exit(build_and_publish(connect(context), invocation, keys, include_failed_tests=include_failed_tests))
