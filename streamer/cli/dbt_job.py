"""The process of one attempt at a `dbt` job. `streamer.runner.kinds.dbt` writes its standard input."""

from __future__ import annotations

import itertools
import json
import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from streamer.cli.dbt_building import build_and_publish
from streamer.cli.output import warn
from streamer.errors import StreamerError
from streamer.integrations.dbt.invocation import Invocation
from streamer.integrations.dbt.partitions import for_partitions
from streamer.kafka.connection import Connection
from streamer.local.locks import lock_file


def main() -> int:
    order = json.load(sys.stdin)
    arguments, event_times = for_partitions(order["arguments"], order["keys"], order["periods"])
    invocation = Invocation(arguments, event_times)
    with ExitStack() as held:
        if invocation.may_move_target:
            folder = _free_folder(invocation.target_dir.absolute() / "streamer" / order["trigger"], held)
            invocation = Invocation([*arguments, "--target-path", str(folder)], event_times)
        code = build_and_publish(Connection(), invocation, order["keys"], run_id=order["run_id"])
        if code and (failure := invocation.failure()):
            warn(failure)  # The last line goes into the run's status.
        return code


def _free_folder(parent: Path, held: ExitStack) -> Path:
    """Attempts that overlap would overwrite each other's results. A folder is used again, for dbt's partial parsing."""
    if sys.platform == "win32":
        return parent / str(os.getpid())
    for number in itertools.count(1):
        try:
            parent.mkdir(parents=True, exist_ok=True)
            with suppress(BlockingIOError):
                held.enter_context(lock_file(parent / f"{number}.lock", wait=False))
                break
        except OSError as error:
            raise StreamerError(f"Cannot write to {parent}: {error.strerror}.") from None
    return parent / str(number)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except StreamerError as error:
        warn(f"Error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:  # The runner ended the attempt while dbt was not running.
        sys.exit(130)
