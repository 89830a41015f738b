"""`streamer publish`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamer.cli.context import AsJson, connect
from streamer.cli.output import cell, print_json, say, warn
from streamer.errors import InputError

if TYPE_CHECKING:
    from streamer.messages.event import Event
    from streamer.messages.records import EventRecord

app = typer.Typer()

_MOST_LISTED = 50


@app.command()
def publish(
    context: typer.Context,
    asset: Annotated[str | None, typer.Argument(metavar="ASSET", help="The asset's name or URI.")] = None,
    partition: Annotated[str | None, typer.Option(metavar="KEY", help="The partition that was updated.")] = None,
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="A repeat of this id is ignored [default: random].")
    ] = None,
    extra: Annotated[
        list[str] | None,
        typer.Option(metavar="K=V", help="A field of `extra`; may be repeated. V is JSON if it can be, else text."),
    ] = None,
    source: Annotated[str | None, typer.Option(metavar="NAME", help="Who updated it.")] = None,
    file: Annotated[
        str | None, typer.Option("--file", metavar="FILE", help="Events as JSON Lines; - is standard input.")
    ] = None,
    dbt: Annotated[
        Path | None, typer.Option(metavar="TARGET_DIR", help="Publish what dbt built, from its artifacts.")
    ] = None,
    include_failed_tests: Annotated[
        bool, typer.Option("--include-failed-tests", help="With --dbt, also publish models whose tests failed.")
    ] = False,
    openlineage: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Publish the outputs of completed OpenLineage runs.")
    ] = None,
    include_running: Annotated[
        bool, typer.Option("--include-running", help="With --openlineage, also publish at each RUNNING event.")
    ] = False,
    topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="Another event topic that the workers read.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and show the events; send nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say that an asset was updated.

    It exits with 0 only once the broker has the events. If one event is invalid, none is published.

    \b
    Examples:
      streamer publish sales
      streamer publish clicks --partition 2026-04-23T05 --extra rows=1200
      streamer publish --file events.jsonl
      streamer publish --dbt target/ --dry-run
    """
    from streamer.publish.publisher import Publisher, checked_record, published_event
    from streamer.publish.trial import is_tried

    if sum(given is not None for given in (asset, file, dbt, openlineage)) != 1:
        raise InputError("Give exactly one of ASSET, --file, --dbt and --openlineage, as in: streamer publish sales")
    if asset is None and (id is not None or extra):
        raise InputError("--id and --extra describe one event, so they need an ASSET.")
    if asset is None and dbt is None and partition is not None:
        raise InputError("These events have keys of their own: to give --partition, you need an ASSET or --dbt.")
    if include_failed_tests and dbt is None:
        raise InputError("--include-failed-tests needs --dbt.")
    if include_running and openlineage is None:
        raise InputError("--include-running needs --openlineage.")

    if asset is not None:
        fields = {"asset": asset, "partition_key": partition, "id": id, "extra": _read_extra(extra or [])}
        records = [checked_record(fields, source)]
    elif file is not None:
        records = _read_file(file, source)
    else:
        built = _read_built(dbt, include_failed_tests, openlineage, include_running)
        if partition is not None:
            from streamer.integrations.dbt.keying import keyed

            built = list(keyed(built, [partition]))
        records = [checked_record(event, source) for event in built]

    if dry_run:
        events = [published_event(record) for record in records]
    else:
        with Publisher.over(connect(context), topic=topic) as publisher:
            events = publisher.publish_many(records)
    _show(events, dry_run or is_tried(), as_json)


def _read_extra(pairs: list[str]) -> dict[str, Any]:
    extra: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals) or name.startswith("{"):
            raise InputError(f"Write --extra as NAME=VALUE, such as rows=1200, not {pair!r:.80}.")
        if name in extra:
            raise InputError(f"--extra gives {name!r:.80} twice.")
        extra[name] = _read_value(text)
    return extra


def _read_value(text: str) -> Any:
    from streamer.messages.fields import parse_json

    try:
        members = parse_json(f'{{"": [{text}]}}', "the value")
    except InputError:
        return text
    return members[""][0] if len(members) == len(members[""]) == 1 else text


def _read_file(path: str, source: str | None) -> list[EventRecord]:
    from streamer.messages.json_lines import place, read_json_lines
    from streamer.publish.publisher import checked_record

    records = []
    for number, fields in read_json_lines(path):
        try:
            records.append(checked_record(fields, source))
        except InputError as error:
            raise InputError(f"{place(path, number)}: {error}") from None
    return records


def _read_built(
    dbt: Path | None, include_failed_tests: bool, openlineage: Path | None, include_running: bool
) -> list[Event]:
    if dbt is not None:
        from streamer.integrations.dbt import read_artifacts

        found = read_artifacts(dbt, include_failed_tests=include_failed_tests)
    else:
        from streamer.integrations.openlineage import read_file

        assert openlineage is not None
        found = read_file(openlineage, include_running=include_running)
    for note in found.notes:
        warn(note)
    return found.events


def _show(events: list[Event], dry_run: bool, as_json: bool) -> None:
    if not events:
        warn("There is nothing to publish.")
    elif as_json:
        for event in events:
            print_json(event.to_dict())
    elif len(events) > _MOST_LISTED and not dry_run:
        say(f"Published {len(events):,} events.")
    else:
        for event in events:
            key = "" if event.partition_key is None else f" [{cell(event.partition_key)}]"
            say(f"{'Would publish' if dry_run else 'Published'} {cell(event.asset)}{key} (id {cell(event.id)})")
