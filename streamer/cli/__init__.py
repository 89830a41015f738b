"""The `streamer` command."""

from __future__ import annotations

import io
import os
import sys


def main() -> None:
    from streamer.cli.app import run

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may hold what the terminal's encoding does not.
    try:
        run(sys.argv[1:])
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
