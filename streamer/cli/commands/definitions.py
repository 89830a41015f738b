"""`streamer validate`, `apply` and `simulate`."""

from __future__ import annotations

import gc
import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamer import times
from streamer.cli.context import AsJson, DryRun, Replication, Shards, Since, TopicConfig, connect, read_since
from streamer.cli.logs import logged_as_said
from streamer.cli.output import cell, describe, print_json, report, say, short_time, warn
from streamer.errors import InputError
from streamer.wording import counted

if TYPE_CHECKING:
    from streamer.definitions.model import Definitions

app = typer.Typer()

_DEFS_HELP = "A .yaml or .py file, or a folder of them."
Files = Annotated[list[Path], typer.Argument(metavar="DEFS", help=_DEFS_HELP)]
_SIGNS = {"add": "+", "added": "+", "change": "~", "rename": "~", "moved": "~", "remove": "-", "lost": "-"}


@app.command()
def validate(
    context: typer.Context,
    files: Files,
    jobs: Annotated[
        bool, typer.Option("--jobs", help="Also check, as `run` does, that jobs and watches could start here.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check definitions, with no broker.

    \b
    Examples:
      streamer validate pipelines/
      streamer validate pipelines/ --jobs
    """
    gc.disable()  # Nearly all that is made is kept to the end, so looking for garbage in it would only take time.
    try:
        _validate(context, files, jobs, as_json)
    finally:
        gc.freeze()  # or it would all be looked through now, and again at exit
        gc.enable()


def _validate(context: typer.Context, files: list[Path], jobs: bool, as_json: bool) -> None:
    from streamer.definitions.loading import load_definitions
    from streamer.engine.stalls import stall_warnings

    definitions = load_definitions(*files, needs_jobs=jobs, check_command=_check_templates)
    if jobs:
        _check_as_run_does(context, definitions)
    assets = len({name for declared in definitions.assets.values() for name in declared})
    totals = {"projects": list(definitions.projects), "assets": assets, "triggers": len(definitions.plans)}
    report(totals, f"Valid: {counted(assets, 'asset')} and {counted(len(definitions.plans), 'trigger')}.", as_json)
    for warning in (*_pool_warnings(definitions), *stall_warnings(definitions)):
        warn(warning)


def _check_as_run_does(context: typer.Context, definitions: Definitions) -> None:
    from streamer.runner.fleet import Fleet
    from streamer.runner.preparing import prepare
    from streamer.runner.stopping import Stopping
    from streamer.watches.watchers import Watchers

    connection, stopping = connect(context), Stopping()
    with (
        Fleet(connection, context.obj.variables(), 0, stopping) as fleet,
        Watchers(connection, stopping.requested) as watchers,
    ):
        prepare(fleet, definitions.jobs, watchers, definitions.watches)


def _check_templates(command: Sequence[str]) -> None:
    if any("{" in word for word in command):
        from streamer.templates.commands import CommandTemplate  # Jinja is slow to import.

        CommandTemplate(command)


def _pool_warnings(definitions: Definitions) -> Iterator[str]:
    """Not errors, since another project may have applied the pool."""
    from streamer.definitions.values import did_you_mean

    for name, plan in definitions.plans.items():
        if plan.pool and plan.pool not in definitions.pools:
            yield (
                f"trigger {name}: none of these files declares its pool {plan.pool}, so `apply` will refuse it "
                f"unless another project declares it{did_you_mean(plan.pool, definitions.pools)}"
            )


@app.command()
def apply(
    context: typer.Context,
    files: Files,
    dry_run: DryRun = False,
    prune: Annotated[bool, typer.Option("--prune", help="Remove what these projects no longer define.")] = False,
    shards: Shards = None,
    replication_factor: Replication = None,
    topic_config: TopicConfig = None,
    event_topic: Annotated[list[str] | None, typer.Option(metavar="TOPIC", help="Read events from here too.")] = None,
    drop_event_topic: Annotated[list[str] | None, typer.Option(metavar="TOPIC", help="Stop reading it.")] = None,
    keep_runs: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long the history keeps runs (at first 400d).")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Create missing topics, and store definitions.

    The change is atomic. Events that are published after this returns see the new definitions.

    \b
    Examples:
      streamer apply pipelines/ --dry-run
      streamer apply pipelines/ --prune
    """
    from streamer.control import applying
    from streamer.definitions.loading import load_definitions
    from streamer.kafka.topic_settings import parse_keep_runs, parse_overrides

    request = applying.Request(
        definitions=load_definitions(*files, needs_jobs=False),
        prune=prune,
        shards=shards,
        replication=replication_factor,
        topic_config=parse_overrides(topic_config or ()),
        add_event_topics=event_topic or (),
        drop_event_topics=drop_event_topic or (),
        keep_runs=None if keep_runs is None else parse_keep_runs(keep_runs),
    )
    difference = (applying.preview if dry_run else applying.apply)(connect(context), request)
    rows = difference.rows()
    if as_json:
        for row in rows:
            print_json(row)
    else:
        if difference.new_topics:
            say(f"+ topics {', '.join(difference.new_topics)}")
        for row in rows[len(difference.new_topics) :]:
            name = f"{row['formerly']} renamed to {row['name']}" if "formerly" in row else row["name"]
            say(f"{_SIGNS[row['action']]} {row['kind'].replace('_', ' ')} {cell(name)}")
            for name, change in row["fields"].items():
                for line in _changed_settings(name, change["from"], change["to"]):
                    say(f"    {line}")
            if row.get("dropped_events"):
                say(f"    would drop {counted(row['dropped_events'], 'waiting event')}")
        changes = counted(len(rows) - len(difference.new_topics), "change")
        if difference.new_topics:
            changes += f" and {counted(len(difference.new_topics), 'new topic')}"
        say("Nothing to change." if not rows else f"Would apply {changes}." if dry_run else f"Applied {changes}.")
    for warning in difference.warnings:
        warn(warning)
    if difference.left_over:
        warn(f"Still applied, but not in these files (--prune removes them): {cell(difference.left_over):.1000}")
    if unread := sorted(set(request.drop_event_topics) - set(difference.catalogue.event_topics)):
        warn(f"Not an event topic, so not dropped: {cell(unread)}")


def _changed_settings(name: str, old: object, new: object) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _changed_settings(f"{name}.{cell(key)}", old.get(key), new.get(key))
    elif json.dumps(old) != json.dumps(new):  # Python takes 1 and true for equal.
        before, after = ("(not set)" if each is None else cell(each) for each in (old, new))
        yield f"{name}: {before:.200} -> {after:.200}"


@app.command()
def simulate(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="DEFS", help=_DEFS_HELP)],
    script: Annotated[Path | None, typer.Argument(metavar="SCRIPT", help="JSON Lines, a step on each.")] = None,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="When DEFS is applied (default: at the first step).")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="When the clock stops (default: at the last step, or now).")
    ] = None,
    replay: Annotated[bool, typer.Option("--replay", help="Use Kafka's events, and compare the runs.")] = False,
    since: Since = None,
    as_json: AsJson = False,
) -> None:
    """Run definitions on a virtual clock.

    With a script it needs no broker. With --replay it shows which runs the events that Kafka retains would add, lose or
    move, compared with the applied definitions, and writes nothing.

    \b
    Examples:
      streamer simulate shop.yaml day.jsonl --until 2026-04-24
      streamer simulate shop.yaml --replay --since 7d
    """
    from streamer import testing

    end = None if until is None else times.parse_instant(until, "--until")
    if start is not None:
        times.parse_instant(start, "--start")  # So that the error names the option.
    if replay and not (script or start):
        _replay(context, file, read_since(since), end, as_json)
        return
    if replay or since or not (script or start):
        raise InputError("Give a SCRIPT, with --start and --until if you like; or --replay, with --since and --until.")
    with logged_as_said("streamer.simulate", logging.WARNING):
        messages = testing.simulate(file, script or [], start=start, until=until)
    for row in (message.to_dict() for message in messages):
        report(row, describe(row), as_json)
    if not messages and not as_json:
        say("Nothing fired." if until else "Nothing fired by the last step. --until lets the clock run on.")


def _replay(context: typer.Context, file: Path, since: int | None, until: int | None, as_json: bool) -> None:
    from streamer.control.replay import replay
    from streamer.definitions.loading import load_definitions

    comparison = replay(connect(context), load_definitions(file, needs_jobs=False), since, until)
    for run in comparison.differences:
        was = f" (was at {short_time(run['was_fired_at'])})" if run["change"] == "moved" else ""
        report(run, f"{_SIGNS[run['change']]} {describe(run)}{was}", as_json)
    changes = Counter(run["change"] for run in comparison.differences)
    (warn if as_json else say)(
        f"Over {counted(comparison.events, 'event')} since {short_time(times.iso(comparison.since))}: "
        f"{counted(changes['added'], 'run')} added, {changes['lost']:,} lost, {changes['moved']:,} moved, "
        f"{comparison.unchanged:,} unchanged."
    )
