"""Who asked for what, and why."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from typing_extensions import TypedDict  # pydantic reads the standard library's only from Python 3.12

from streamer import times
from streamer.query.renames import Renames
from streamer.query.runs import RunIndex
from streamer.times import Time

_COLUMNS = "at, action, who, verified, reason, trigger, asset, options, items, count"
_SEARCHED = ("who", "action", "trigger", "asset", "reason", "items")


class Activity(TypedDict):
    """One request, as it concerned one trigger or asset. `verified` says that `by` signed in through the provider.

    `items` are the first few of the `count` keys, runs, dead letters or definitions that it named.
    """

    at: Time
    action: str
    by: str | None
    verified: bool
    reason: str | None
    trigger: str | None
    asset: str | None
    options: list[str]
    items: list[str]
    count: int


def activity_page(runs: RunIndex, text: str, limit: int, offset: int = 0) -> tuple[list[Activity], int]:
    """Newest first, and how many have the text."""
    select, source, parameters = runs.database.select, "activity", []
    if text := text.strip():
        source += " WHERE " + " OR ".join(f"instr(lower({column}), lower(?))" for column in _SEARCHED)
        parameters = [text] * len(_SEARCHED)
    (renames,) = select("SELECT renames FROM progress", [], lambda row: Renames.from_json(row[0]))
    sql = f"SELECT {_COLUMNS} FROM {source} ORDER BY at DESC, id DESC LIMIT ? OFFSET ?"
    rows = select(sql, [*parameters, limit, offset], partial(_activity, renames))
    return rows, select(f"SELECT count(*) FROM {source}", parameters, itemgetter(0))[0]


def _activity(renames: Renames, row: Sequence[Any]) -> Activity:
    at, action, who, verified, reason, trigger, asset, options, items, count = row
    return {
        "at": times.iso(at),
        "action": action,
        "by": who,
        "verified": bool(verified),
        "reason": reason,
        "trigger": renames.current(trigger, at) if trigger and not asset else None,
        "asset": asset,
        "options": json.loads(options),
        "items": json.loads(items),
        "count": count,
    }
