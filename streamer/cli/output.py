"""Printing. Users' text stays text: it is never read as markup, and cannot steer the terminal."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

AnyRow = Mapping[str, Any]

STATUS_STYLES = {
    **dict.fromkeys(("failed", "timed_out", "late", "overdue", "lost"), "red"),
    **dict.fromkeys(("waiting", "idle", "pending", "cancelled", "retracted"), "yellow"),
    **dict.fromkeys(("held", "started", "running"), "cyan"),
    **dict.fromkeys(("fired", "succeeded"), "green"),
    "skipped": "dim",
}

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UTC_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(\.\d+)?\+00:00")


def plain(text: object) -> str:
    return _CONTROLS.sub(lambda control: control[0].encode("unicode_escape").decode(), str(text))


def console() -> Console:
    from rich.console import Console

    # Nothing is wrapped or cut on its way into a pipe.
    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 100_000)


def say(text: str) -> None:
    print(plain(text), flush=True)


def warn(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def print_json(row: AnyRow) -> None:
    print(json.dumps(row), flush=True)


def report(row: AnyRow, text: str, as_json: bool) -> None:
    """One result, for a program or for a person."""
    print(json.dumps(row) if as_json else plain(text), flush=True)


def short_time(iso: str) -> str:
    return _UTC_TIME.sub(r"\1 \2Z", iso)


def cell(value: object) -> str:
    if value is None or value in ([], {}):
        return "-"
    if isinstance(value, list | tuple):
        return ", ".join(map(cell, value))
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value)
    return plain(text).replace("\n", "\\n")


def print_rows(rows: Iterable[AnyRow], columns: Sequence[str], as_json: bool, empty: str) -> None:
    """Every field as JSON, or a table of `columns`. `empty` says what it means that there are no rows."""
    if as_json:
        for row in rows:
            print_json(row)
        return
    table = [[_table_cell(column, row[column]) for column in columns] for row in rows]
    if not table:
        say(empty)
        return
    table.insert(0, [column.replace("_", " ").upper() for column in columns])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(text.ljust(min(width, 60)) for text, width in zip(line, widths, strict=True)).rstrip())


def _table_cell(column: str, value: object) -> str:
    is_time = column in ("at", "time", "next_tick", "logical_date") or column.endswith("_at")
    return short_time(cell(value)) if is_time else cell(value)


def describe(message: AnyRow) -> str:
    """A run or a notice, from its `to_dict()`, on one line."""
    key = "" if message["partition_key"] is None else f" [{cell(message['partition_key'])}]"
    if message["type"] == "notice":
        return f"{short_time(message['at'])}  {message['kind']}  {message['trigger']}{key}: {cell(message['message'])}"
    if len(several := message.get("partition_keys") or []) > 1:
        key = f" [{cell(several[0])} and {len(several) - 1:,} more]"
    details = [message["reason"]]
    if assets := list(dict.fromkeys(event["asset"] for event in message["events"])):
        details.append(f"after {cell(assets)}")
    if (message["revision"] or 0) > 1:
        details.append(f"revision {message['revision']}")
    if message["logical_date"]:
        details.append(f"logical date {short_time(message['logical_date'])}")
    if message["missing"]:
        details.append(f"without {'enough of ' * bool({*assets} & {*message['missing']})}{cell(message['missing'])}")
    return f"{short_time(message['fired_at'])}  run  {message['trigger']}{key}: {'; '.join(details)}"


@contextmanager
def progress_bar(title: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of what is done and the total. Nothing shows until it is called; a log gets a line a tenth."""
    from rich.console import Console
    from rich.progress import DownloadColumn, MofNCompleteColumn, Progress

    terminal = Console(stderr=True)
    count = DownloadColumn() if unit == "bytes" else MofNCompleteColumn()
    bar = Progress(*Progress.get_default_columns(), count, console=terminal, transient=True)
    task, logged = bar.add_task(title), -1

    def show(done: int, total: int) -> None:
        nonlocal logged
        if terminal.is_terminal:
            bar.update(task, completed=done, total=total)
            (bar.start if done < total else bar.stop)()
        elif (tenth := 10 * done // max(1, total)) > logged:
            logged = tenth
            warn(f"{title}: {done:,} of {total:,} {unit}")

    try:
        yield show
    finally:
        if terminal.is_terminal:
            bar.stop()
