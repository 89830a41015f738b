"""A script that kills a runner's jobs if the runner dies, so that a run delivered again does not meet itself.

It reads `+GROUP` and `-GROUP` lines as process groups start and end. The end of its input means the runner is gone.
"""

import os
import signal
import sys
from contextlib import suppress


def main() -> None:
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line.startswith("+") else groups.discard)(int(line[1:]))
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    main()
