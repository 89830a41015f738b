"""Under `streamer try`, what a job publishes itself goes to a file, for the command to show, and not to Kafka."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from streamer.errors import StreamerError
from streamer.messages.formats import Fields, Format

VARIABLE = "STREAMER_TRY_FILE"


def is_tried() -> bool:
    return bool(os.environ.get(VARIABLE))


class TrialSender:
    """It stands in for a `Sender`."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @classmethod
    def if_tried(cls) -> Self | None:
        return cls(Path(os.environ[VARIABLE])) if is_tried() else None

    def send(self, topic: str, format: Format[Fields], records: Sequence[Fields], key: str) -> None:
        try:
            # It is one write, so the lines of several processes do not mix.
            with self._path.open("ab", buffering=0) as file:
                file.write("".join(f"{json.dumps(record)}\n" for record in records).encode())
        except OSError as error:
            raise StreamerError(f"Cannot write to {self._path}, which {VARIABLE} names: {error.strerror}.") from None

    def close(self) -> None:
        """Nothing is held open."""

    def sent(self) -> list[Any]:
        """A line that a job's end has cut short is left out."""
        return [json.loads(line) for line in self._path.read_bytes().split(b"\n")[:-1]]
