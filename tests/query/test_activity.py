"""What the activity says of a request's commands."""

import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

from streamer.engine.asset_commands import marking_commands
from streamer.messages.control import new_command, new_note
from streamer.query.index import activity


def rows_of(commands):
    message = SimpleNamespace(timestamp=lambda: (0, 1_000))
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(activity.SCHEMA)
        activity.add_commands(db, ((message, each) for each in commands))
        rows = db.execute("SELECT options, items, count FROM activity").fetchall()
    return [(json.loads(options), json.loads(items), count) for options, items, count in rows]


def test_a_mark_of_many_keys_lists_only_those_keys():
    keys = [f"key-{number}" for number in range(1_001)]
    commands = (new_command(**each) for each in marking_commands("mark", "orders", keys))
    assert rows_of(commands) == [([], keys[:5], 1_001)]


def test_a_rerun_of_a_failure_is_not_taken_for_one_of_all_that_failed(monkeypatch):
    monkeypatch.setattr(activity, "RUN", SimpleNamespace(decode=lambda run: {"run_id": run.decode()}))
    commands = [new_note("rerun", "t", id=id, run=id.encode(), only_failed=id == "failed") for id in ("failed", "good")]
    assert rows_of(commands) == [([], ["failed", "good"], 2)]
