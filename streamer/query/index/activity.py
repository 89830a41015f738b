"""The index's table of who asked for what. A request may be thousands of commands, which make one row."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable

from confluent_kafka import Message

from streamer import times
from streamer.kafka.reading import appended_at
from streamer.messages.control import DATA_NOTES, DEEDS, NO_TRIGGER, NOTES
from streamer.messages.formats import RUN
from streamer.messages.records import CommandRecord

SCHEMA = """
-- `request` is what the row's commands have in common, and `last_at` the time of the last of them.
CREATE TABLE activity (
    id INTEGER PRIMARY KEY, at INTEGER NOT NULL, last_at INTEGER NOT NULL, request TEXT NOT NULL, action TEXT NOT NULL,
    who TEXT, verified INTEGER NOT NULL, reason TEXT, trigger TEXT, asset TEXT, options TEXT NOT NULL,
    items TEXT NOT NULL, count INTEGER NOT NULL
);
CREATE INDEX activity_by_time ON activity (at, id);
-- Those of the last row. An id that comes again later is listed again, since a worker may have forgotten it by then.
CREATE TABLE last_command_ids (id TEXT PRIMARY KEY) WITHOUT ROWID;
"""

SHOWN_ITEMS = 5
_GAP = 2 * times.SECOND
"""Commands that are alike and follow each other so closely are taken for one request."""
_OPTIONS = ("drop", "only_missing", "newest_first", "skipped")
_LAST_ROW = """SELECT id, request, last_at, trigger, items, count FROM activity WHERE action != 'apply'
    ORDER BY id DESC LIMIT 1"""


def add_commands(db: sqlite3.Connection, commands: Iterable[tuple[Message, CommandRecord]]) -> None:
    for message, command in commands:
        if command["action"] not in (*NOTES, *DATA_NOTES):
            _add(db, command, appended_at(message))


def _add(db: sqlite3.Connection, command: CommandRecord, at: int) -> None:
    action, asset = command["action"], command["asset"]
    trigger = None if command["trigger"] == NO_TRIGGER else command["trigger"]
    who = command["by"], command["verified"], command["reason"]
    options = json.dumps([name for name in _OPTIONS if command.get(name)])
    request, (items, count) = json.dumps([action, *who, asset or trigger, options]), _items(command)
    last = db.execute(_LAST_ROW).fetchone()
    is_alike = action != "apply" and last is not None and last[1] == request
    if is_alike and db.execute("SELECT 1 FROM last_command_ids WHERE id = ?", [command["id"]]).fetchone():
        return
    goes_on = is_alike and at - last[2] <= _GAP
    if action != "apply":  # It comes by another topic, so it may be read in the midst of a request.
        if not goes_on:
            db.execute("DELETE FROM last_command_ids")
        db.execute("INSERT INTO last_command_ids VALUES (?)", [command["id"]])
    if goes_on:
        id, _, _, first_trigger, earlier, so_far = last
        if trigger != first_trigger:  # A retraction tells each of the asset's readers the same.
            items, count = [], 0
        listed = json.dumps([*json.loads(earlier), *items][:SHOWN_ITEMS], ensure_ascii=False)
        sql = "UPDATE activity SET last_at = ?, items = ?, count = ? WHERE id = ?"
        db.execute(sql, [at, listed, so_far + count, id])
    else:
        listed = json.dumps(items[:SHOWN_ITEMS], ensure_ascii=False)
        row = [at, at, request, action, *who, trigger, asset, options, listed, count]
        db.execute(f"INSERT INTO activity VALUES (NULL{', ?' * len(row)})", row)


def _items(command: CommandRecord) -> tuple[list[str], int]:
    """The first of what it names, and how many there are."""
    action, start, end = command["action"], command["start"], command["end"]
    if action in DEEDS:
        return list(command["operands"]), command["total"]
    if action == "rerun":
        items = [RUN.decode(command["run"] or b"")["run_id"]]
    elif action in ("cancel_backfill", "cancel_rerun"):
        items = list(filter(None, [command["target"]]))
    elif end is not None:
        items = [" to ".join(times.iso(each) for each in (start, end) if each is not None)]
    else:
        items = list(dict.fromkeys(filter(None, [command["partition_key"], *command["partition_keys"]])))
    return items, len(items)
