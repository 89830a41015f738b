"""`streamer reshard`."""

from typing import Annotated

import typer

from streamer.cli.context import MOST_SHARDS, connect, exit_on_signals
from streamer.cli.logs import LogFormat, LogLevel, start_logging
from streamer.cli.output import warn
from streamer.wording import counted

app = typer.Typer()


@app.command()
def reshard(
    context: typer.Context,
    shards: Annotated[int, typer.Option(min=1, max=MOST_SHARDS, metavar="N", help="How many there are to be.")],
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for the workers to stop.")
    ] = 10,
) -> None:
    """Change the number of shards.

    Stop the workers first, and give it their Kafka and Schema Registry settings: it writes the runs that they had left
    to write. If it is interrupted, run it again.

    \b
    Examples:
      streamer reshard --shards 6
    """
    exit_on_signals()
    from streamer.worker.resharding import procedure

    start_logging(LogFormat.text, LogLevel.warning)
    done = procedure.reshard(connect(context), shards, wait, warn)
    if done == (shards, shards, 0):
        print(f"The deployment has {counted(shards, 'shard')}.")
    else:
        print(f"The deployment had {counted(done.before, 'shard')}, and now has {shards}. Start the workers.")
