"""The behaviour cases in tests/cases: definitions, a script, and the runs and notices that must come out."""

import json
from datetime import datetime
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "cases"
_TIMES = {"fired_at", "at", "logical_date", "data_interval_start", "data_interval_end"}


def load(pattern="*"):
    paths = sorted(FOLDER.glob(f"{pattern}.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_text("utf-8").splitlines()]


def comparable(message, fields):
    """The fields that a case gives, from the case itself or from a run's or notice's `to_dict()`."""
    if "events" in message:
        message = message | {f"event_{name}s": [event[name] for event in message["events"]] for name in ("id", "extra")}
    return {
        name: datetime.fromisoformat(message[name]) if name in _TIMES and message[name] else message[name]
        for name in fields
    }
