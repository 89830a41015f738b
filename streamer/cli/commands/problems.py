"""`streamer notices`, `streamer alerts` and `streamer dead-letters`."""

import os
from collections import deque
from collections.abc import Sequence
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from streamer.cli.context import AsJson, DryRun, Since, connect, read_since, steering, stop_on_signals
from streamer.cli.logs import FormatOption, LevelOption, LogFormat, LogLevel, start_logging
from streamer.cli.output import AnyRow, describe, print_rows, report, say, warn
from streamer.errors import InputError
from streamer.messages.records import NOTICE_KINDS

if TYPE_CHECKING:
    from streamer.kafka.connection import Connection

app = typer.Typer()
dead_letters = typer.Typer(
    name="dead-letters", help="List and replay messages that could not be processed.", no_args_is_help=True
)
app.add_typer(dead_letters)

Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="Show only the latest N.")]
_ALERT_KINDS = (*NOTICE_KINDS, "failed")
Triggers = Annotated[list[str] | None, typer.Argument(metavar="TRIGGER", help="Only these triggers' (default: all).")]


class AlertFormat(StrEnum):
    json = "json"
    slack = "slack"


@app.command()
def notices(
    context: typer.Context,
    triggers: Triggers = None,
    kind: Annotated[
        str | None, typer.Option("--kind", metavar="KIND", help=f"Only one of: {', '.join(NOTICE_KINDS)}.")
    ] = None,
    since: Since = None,
    limit: Limit = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until Ctrl-C, and show failed runs too.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List what did not go to plan, oldest first.

    \b
    Examples:
      streamer notices
      streamer notices daily_report --kind overdue --since 1d
      streamer notices --follow --since 1h
    """
    from streamer.alerts.stream import AlertFilter, follow_alerts
    from streamer.query.retained import retained_messages

    kinds = _checked_kinds([] if kind is None else [kind], _ALERT_KINDS if follow else NOTICE_KINDS)
    start, connection = read_since(since), connect(context)
    _warn_of_unknown(connection, triggers or [])
    with AlertFilter(connection, triggers or (), kinds) as wanted:
        if follow:
            for alert in follow_alerts(connection, wanted, start, limit, stop_on_signals().is_set):
                report(alert.to_dict(), describe(alert.to_dict()), as_json)
            return
        found = filter(None, map(wanted.read, retained_messages(connection, [connection.names.notices], start)))
        rows = (each.to_dict() for each in (deque(found, maxlen=limit) if limit else found))
        print_rows(rows, ("at", "kind", "trigger", "partition_key", "message"), as_json, "No notices.")


@app.command()
def alerts(
    context: typer.Context,
    webhook: Annotated[
        str,
        typer.Option(
            metavar="URL",
            envvar="STREAMER_ALERTS_WEBHOOK",
            help="Where to POST [bearer token: STREAMER_WEBHOOK_TOKEN].",
        ),
    ],
    triggers: Triggers = None,
    format: Annotated[AlertFormat, typer.Option(help="What the webhook expects.")] = AlertFormat.json,
    kind: Annotated[
        list[str] | None,
        typer.Option("--kind", metavar="KIND", help=f"Only these; may be repeated: {', '.join(_ALERT_KINDS)}."),
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="A header for the webhook; may be repeated.")
    ] = None,
    web_url: Annotated[
        str, typer.Option(metavar="URL", envvar="STREAMER_WEB_URL", help="The web UI's address, for links.")
    ] = "http://127.0.0.1:8080",
    group: Annotated[
        str | None, typer.Option(metavar="NAME", help="Keeps its place [default: by webhook, kinds and triggers].")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Where a new group starts, such as 2h or 0s.")
    ] = None,
    log_format: FormatOption = LogFormat.text,
    log_level: LevelOption = LogLevel.info,
) -> None:
    """Post notices and failed runs to a webhook.

    Each is posted at least once, also across restarts, and a storm becomes a summary. It reports no status.

    \b
    Examples:
      streamer alerts --webhook "$SLACK_URL" --format slack --web-url https://streamer.example.com
      streamer alerts daily_report --webhook http://127.0.0.1:8000/page --kind failed --kind overdue
    """
    from streamer import limits
    from streamer.alerts import bodies
    from streamer.alerts.groups import default_group
    from streamer.alerts.posting import Poster
    from streamer.alerts.receivers import AlertWebhook
    from streamer.alerts.stream import AlertFilter
    from streamer.definitions.jobs import URL
    from streamer.http.webhooks import TOKEN_VARIABLE
    from streamer.messages.fields import check_text

    kinds = _checked_kinds([each for given in kind or () for each in given.split(",")], _ALERT_KINDS)
    if misplaced := [name for name in triggers or () if kinds and name in _ALERT_KINDS]:
        raise InputError(f"Give --kind for each kind, as in --kind {kinds[0]} --kind {misplaced[0]}.")
    if group is not None:
        check_text(group, "--group", limits.KEY_LENGTH)
    writer = bodies.slack_body if format is AlertFormat.slack else bodies.json_body
    body = partial(writer, web_url=URL.read(web_url, "--web-url"))
    receiver = AlertWebhook(webhook, header or [], os.environ.get(TOKEN_VARIABLE))
    start, connection = read_since(since), connect(context)
    _warn_of_unknown(connection, triggers or [])
    start_logging(log_format, log_level)
    with AlertFilter(connection, triggers or (), kinds) as wanted:
        name = group or default_group(connection, webhook, wanted)
        Poster(connection, wanted, receiver, body, name, start, stop_on_signals(), inherits=group is None).run()


def _checked_kinds(kinds: list[str], known: tuple[str, ...]) -> list[str]:
    for kind in kinds:
        if kind not in known:
            raise InputError(f"--kind must be one of {', '.join(known)}, not {kind!r:.80}")
    return kinds


def _warn_of_unknown(connection: "Connection", triggers: list[str]) -> None:
    from streamer.kafka.applied import read_catalogue

    if triggers:
        catalogue = read_catalogue(connection)
        for name in triggers:
            try:
                catalogue.trigger(name)
            except InputError as error:  # A trigger that was removed leaves its notices behind, so this only warns.
                warn(str(error))


@dead_letters.command("list")
def list_letters(context: typer.Context, since: Since = None, limit: Limit = None, as_json: AsJson = False) -> None:
    """List dead letters, oldest first, each with its reason and origin.

    \b
    Example:
      streamer dead-letters list --json
    """
    from streamer.query.dead_letters import list_dead_letters

    letters = list_dead_letters(connect(context), read_since(since))[-(limit or 0) :]
    rows = [
        {
            **each,
            "origin": f"{each['topic']} [{each['partition']}] at {each['offset']}"
            if each["topic"]
            else each["trigger"],
            "replayed": "yes" if each["replayed"] else "no",
            "preview": each["preview"][:40],
        }
        for each in letters
    ]
    columns = ("id", "at", "origin", "replayed", "preview", "reason")
    print_rows(letters if as_json else rows, columns, as_json, "No dead letters.")


@dead_letters.command()
def replay(
    context: typer.Context,
    ids: Annotated[list[int] | None, typer.Argument(metavar="ID", help="Their ids, as `list` shows them.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Send all that have not been replayed.")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Send dead letters again, once, after the cause is mended.

    \b
    Examples:
      streamer dead-letters replay 4 7
      streamer dead-letters replay --all --dry-run
    """
    if bool(ids) == everything:
        raise InputError("Give the ids of the dead letters to replay, or --all.")
    answer = steering(context).replay(*ids or (), everything=everything, dry_run=dry_run)
    letters: Sequence[AnyRow] = answer["affected"]
    for letter in letters:
        verb = "not sent:" if not letter["sent"] else "would be sent" if dry_run else "sent"
        report(letter, f"{letter['id']}: {verb} {letter['message']}", as_json)
    if not letters and not as_json:
        say("There is nothing to replay.")
    if ids and not answer["ok"]:
        raise typer.Exit(1)
