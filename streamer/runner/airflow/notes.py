"""Streamer's line in a DAG run's note. It is how a later attempt, on any runner, learns what an earlier one did."""

from __future__ import annotations

import re
from typing import NamedTuple

ADOPTED, CLEARED, ENDED = "Adopted by", "Cleared for", "Ended by"
_LINE = re.compile(rf"^({ADOPTED}|{CLEARED}|{ENDED}) Streamer's run (.+)\.\r?$\n?", re.MULTILINE)
_LONGEST_NOTE = 1_000


class Mark(NamedTuple):
    action: str
    run_id: str

    def added_to(self, note: str | None) -> str:
        """It takes the place of an earlier mark, and keeps what people wrote."""
        return f"{self.action} Streamer's run {self.run_id}.\n{_LINE.sub('', note or '')}"[:_LONGEST_NOTE].rstrip()


def mark_in(note: str | None) -> Mark | None:
    found = _LINE.search(note or "")
    return Mark(*found.groups()) if found else None
