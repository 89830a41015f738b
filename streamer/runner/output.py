"""The end of what an attempt printed, with no secret in it."""

from __future__ import annotations

import re

from streamer import limits
from streamer.redact import Secrets

COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Output:
    """Any thread may `add`. A job that has variables of its own sets `secrets` first.

    A job that keeps its standard error apart adds that to `errors` too, which then gives the last line.
    """

    def __init__(self, secrets: Secrets) -> None:
        self.secrets = secrets
        self.errors: Output | None = None
        self._tail = bytearray()
        self._is_cut = False

    def add(self, chunk: bytes) -> None:
        self._tail += chunk
        if (excess := len(self._tail) - 2 * limits.OUTPUT_BYTES - self.secrets.longest) > 0:
            self._is_cut = True
            del self._tail[:excess]

    def text(self) -> str:
        data = bytes(self._tail)
        # The cut may have left the end of a secret, which no mask fits.
        unsafe = _plain(data[: self.secrets.longest]) if self._is_cut else ""
        text = self.secrets.masked(_plain(data), len(unsafe))
        return text.encode()[-limits.OUTPUT_BYTES :].decode(errors="ignore")

    def last_line(self) -> str:
        lines = (self.errors or self).text().splitlines()
        return next((line.strip() for line in reversed(lines) if line.strip()), "")


def _plain(data: bytes) -> str:
    return COLOURS.sub("", data.decode(errors="replace"))
