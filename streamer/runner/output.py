"""The end of what an attempt printed, with no secret in it."""

from __future__ import annotations

import re
import threading

from streamer import limits
from streamer.redact import Secrets

COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")

_LONGEST_LINE = 64 * limits.KIB
_LINE_END = re.compile(rb"\r?\n|\r")


class Output:
    """Any thread may `add`. A job that has variables of its own sets `secrets` first.

    A job that keeps its standard error apart adds that to `errors` too, which then gives the last line.
    """

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self.errors: Output | None = None
        self.size = 0
        """How many bytes have been added in all."""
        self._tail = bytearray()
        self._lock = threading.RLock()  # A finalizer may print in the middle of an `add`.

    def add(self, chunk: bytes) -> None:
        with self._lock:
            self._tail += chunk
            self.size += len(chunk)
            if len(self._tail) > limits.LOG_BYTES + _LONGEST_LINE:
                del self._tail[: -limits.LOG_BYTES - self.secrets.longest]

    def since(self, position: int) -> Excerpt:
        """What has been added from this position on, as far as it is kept."""
        with self._lock:
            start = max(position, self.size - limits.LOG_BYTES, 0)
            context = max(start - self.secrets.longest, self.size - len(self._tail))
            return Excerpt(bytes(self._tail[len(self._tail) - self.size + context :]), context, start, self.secrets)

    def text(self) -> str:
        """As much as a status holds."""
        if not self.size:
            return ""
        excerpt = self.since(self.size - 2 * limits.OUTPUT_BYTES)
        return excerpt.text(excerpt.start, excerpt.end).encode()[-limits.OUTPUT_BYTES :].decode(errors="ignore")

    def last_line(self) -> str:
        lines = (self.errors or self).text().splitlines()
        return next((line.strip() for line in reversed(lines) if line.strip()), "")


class Excerpt:
    """A copy of the output from `start` to `end`. Positions count from the output's first byte.

    It also holds some bytes before `start`, since a cut may leave the end of a secret, which no mask fits by itself.
    """

    def __init__(self, data: bytes, offset: int, start: int, secrets: Secrets) -> None:
        self.start, self.end = start, offset + len(data)
        self._data, self._offset, self._secrets = data, offset, secrets

    def settled_end(self) -> int:
        """A line waits for its end, since a secret may come in two writes. Only a very long one goes on in parts."""
        end = self._offset + max(self._data.rfind(b"\n"), self._data.rfind(b"\r")) + 1
        if self.end - end > _LONGEST_LINE + self._secrets.longest:
            end = self.end - self._secrets.longest
        return max(end, self.start)

    def cut_near(self, position: int, limit: int) -> int:
        """The first start of a line from `position` on, if one is near and not past `limit`."""
        stop = min(limit, position + _LONGEST_LINE) - self._offset
        line_end = _LINE_END.search(self._data, max(0, position - self._offset - 1), stop)
        return self._offset + line_end.end() if line_end else position

    def text(self, start: int, end: int) -> str:
        first, last, margin = self._character_at(start), self._character_at(end), self._secrets.longest
        # No secret goes past the end of a line.
        before = _plain(self._data[max(0, first - margin) : first].rpartition(b"\n")[2])
        wanted = _plain(self._data[first:last])
        after = "" if wanted.endswith("\n") else _plain(self._data[last : last + margin])
        return self._secrets.masked(before + wanted + after, len(before), len(before) + len(wanted))

    def _character_at(self, position: int) -> int:
        """The index at which it starts. In UTF-8, up to three bytes that start with the bits 10 follow the first."""
        index = position - self._offset
        for _ in range(3):
            index -= 0 < index < len(self._data) and self._data[index] >> 6 == 0b10
        return index


def _plain(data: bytes) -> str:
    return COLOURS.sub("", data.decode(errors="replace"))
