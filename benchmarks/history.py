"""What past runs cost a new runner."""

from collections.abc import Iterator

from streamer import times
from streamer.messages.control import new_status
from streamer.messages.formats import RUN, RUN_STATUS
from streamer.messages.outputs import run_key
from tests.support.deployment import Deployment
from tests.support.runs import backdating, run_record

from .commands import Usage, usage
from .rig import new_deployment

Figures = Iterator[tuple[str, float]]

SIZES = {"small": 1_000, "large": 100_000, "huge": 300_000}
_DAYS = 25
_FAILURES = 25


def history(servers: str, events: int) -> Figures:
    """The sizes are the target's, whatever `events` is."""
    for size, runs in SIZES.items():
        with new_deployment(servers) as deployment:
            for name, used in costs(deployment, runs, _DAYS * times.DAY):
                yield f"{size}_{name}_ms", 1_000 * used.cpu_seconds
                yield f"{size}_{name}_mib", used.mib


def costs(deployment: Deployment, runs: int, period: int) -> Iterator[tuple[str, Usage]]:
    triggers = {"old": {"when": "a", "partition_by": "identity"}}
    deployment.apply({"assets": ["a"], "triggers": triggers})
    _write_history(deployment, runs, period)
    yield "first", _one_run(deployment, "old", runs + 1, "first")
    yield "renamed", _one_run(deployment, "old", runs + 2, "renamed")
    deployment.apply({"assets": ["a"], "triggers": triggers | {"new": triggers["old"]}})
    yield "added", _one_run(deployment, "new", 1, "added")


def _one_run(deployment: Deployment, trigger: str, number: int, group: str) -> Usage:
    """A new group, until it has done the only run that is unfinished."""
    run = run_record(trigger, "latest", run_id=_run_id(trigger, number))
    deployment.produce(deployment.names.triggers, RUN.encode(run), key=run_key(run))
    options = ("--group", f"{deployment.prefix}.runners.{group}", "--count", 1)
    used = usage(deployment, "subscribe", trigger, *options, "--", "echo", "{{ run_id }}")
    assert used.output == [run["run_id"]], "a finished run was repeated"
    return used


def _write_history(deployment: Deployment, runs: int, period: int) -> None:
    """Some of the latest have failed, and as many spread evenly."""
    names, now, template = deployment.names, times.now(), run_record("old")
    failing = {*range(runs, 0, -10)[:_FAILURES], *range(1, runs, runs // _FAILURES)}
    with backdating(deployment) as write:
        for number in range(1, runs + 1):
            at = now - period + period * number // runs
            run = template | {"run_id": _run_id("old", number), "partition_key": f"key-{number}", "fired_at": at}
            write(names.triggers, RUN.encode(run), run_key(run), at)
            for status in ("started", "failed" if number in failing else "succeeded"):
                report = new_status(run["run_id"], "old", status, at, "another-consumer")
                write(names.control, RUN_STATUS.encode(report), None, at)


def _run_id(trigger: str, number: int) -> str:
    return f"{trigger}-0123456789-{number}"
