"""Each attempt is a process that does what `streamer dbt` does, for the run's partition."""

import json
import sys

from streamer import times
from streamer.definitions.jobs import Job
from streamer.definitions.timelines import Timeline
from streamer.runner.commands import Command, Launcher
from streamer.runner.jobs import Attempt, Work


def build(job: Job, launcher: Launcher) -> Work:
    assert job.dbt
    command = Command(["dbt", *job.dbt], launcher)

    def run_dbt(attempt: Attempt) -> None:
        run = attempt.run
        order = {
            "arguments": command.arguments(attempt)[1:],
            "trigger": run.trigger,
            "run_id": run.run_id,
            "keys": run.partition_keys,
            "periods": [period for key in run.partition_keys if (period := _period(job.timeline, key))],
        }
        wrapper = [sys.executable, "-P", "-m", "streamer.cli.dbt_job"]
        # Only on SIGINT does dbt cancel its queries and write its results.
        launcher.run(wrapper, attempt, "dbt", json.dumps(order).encode(), interrupt_first=True)

    return run_dbt


def _period(timeline: Timeline | None, key: str) -> tuple[int, int] | None:
    if timeline and (start := timeline.start_of(key)) is not None and (end := timeline.end_of(key)) is not None:
        return start * times.SECOND, end * times.SECOND
    return None
