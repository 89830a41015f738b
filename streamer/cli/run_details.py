"""One run in words, for `streamer runs show`."""

from __future__ import annotations

from streamer import times
from streamer.cli.output import cell, print_rows, say, short_time, warn
from streamer.query.run_answers import RunDetails

_ATTEMPTS = ("attempt", "status", "started_at", "finished_at", "group", "message")
_RERUNS = ("fired_at", "run_id", "status", "requested_by", "request_reason")
_INPUTS = ("arrived_at", "asset", "partition_key", "revision", "id", "source", "extra")


def print_run(run: RunDetails) -> None:
    say(f"{cell(run['run_id'])}: {run['status']}")
    interval = run["data_interval_start"] and f"{run['data_interval_start']} to {run['data_interval_end']}"
    moments = {
        "fired": run["fired_at"],
        "started": run["started_at"],
        "finished": run["finished_at"],
        "logical date": run["logical_date"],
        "data interval": interval,
    }
    facts = {
        "trigger": run["trigger"],
        "partition": run["partition_keys"],
        "revision": run["revision"],
        "reason": run["reason"],
        "rerun of": run["rerun_of"],
        "asked by": run["requested_by"],
        "because": run["request_reason"],
        "request": run["request_id"],
        **{label: moment and short_time(moment) for label, moment in moments.items()},
        "message": run["message"],
        "missing": run["missing"],
        "params": run["params"],
        "outlets": run["outlets"],
    }
    for label, value in facts.items():
        if value:
            say(f"  {label:<13}  {cell(value)}")
    say("\nAttempts")
    print_rows(run["attempts"], _ATTEMPTS, False, "None has been reported.")
    if run["reruns"]:
        say("\nReruns")
        print_rows(run["reruns"], _RERUNS, False, "")
    say("\nInputs")
    print_rows(run["inputs"], _INPUTS, False, "It lists no events.")
    for note in run["notes"]:
        warn(note)


def brief_duration(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return f"{seconds:.1f}s" if seconds < 10 else times.format_duration(round(seconds) * times.SECOND)
