"""A script that kills a runner's jobs when their lease ends or the runner dies. It goes on while the runner is frozen.

It reads lines: `+JOB GROUP` and `-JOB` as jobs start and end, `=TIME` when the lease is renewed, and `!JSON` with the
record to write if the runner dies. The end of its input means that the runner is gone.
"""

import math
import os
import select
import signal
import sys
import time
from contextlib import suppress

_LOOK_SECONDS = 0.5  # A wait does not count the time for which the machine sleeps.
_SECONDS_TO_DIE = 5


def now() -> float:
    """All processes share this clock. Unlike the monotonic one, it goes on while a Linux machine is suspended."""
    if sys.platform == "win32":
        return time.monotonic()
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def has_members(group: int) -> bool:
    if sys.platform == "win32":
        return False
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    # Zombies answer a signal too, and a container's PID 1 may never reap them. Only Linux tells them apart.
    return _states_in(group) != {b"Z"}


def _states_in(group: int) -> set[bytes]:
    from pathlib import Path  # The script starts with every runner, and seldom needs this.

    states = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):  # It has ended meanwhile.
            state, _, its_group, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            if int(its_group) == group:
                states.add(state)
    return states


def _kill(groups: dict[bytes, int]) -> None:
    for group in groups.values():
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


def _watch(groups: dict[bytes, int]) -> bytes:
    """Returns the last `!` line once the runner is gone."""
    deadline, unread, report = math.inf, b"", b""
    while True:
        wait = max(0, min(_LOOK_SECONDS, deadline - now())) if groups else None
        if not select.select([0], [], [], wait)[0]:  # A renewal that is waiting to be read goes first.
            if now() >= deadline:
                _kill(groups)
                time.sleep(_LOOK_SECONDS)
            continue
        if not (chunk := os.read(0, 65_536)):
            return report
        *lines, unread = (unread + chunk).split(b"\n")
        for line in lines:
            kind, rest = line[:1], line[1:]
            if kind == b"=":
                deadline = float(rest)
            elif kind == b"!":
                report = rest
            elif kind == b"+":
                job, group = rest.split()
                groups[job] = int(group)
            else:
                groups.pop(rest, None)


def _report_death(text: bytes) -> None:
    import json

    report = json.loads(text)
    sys.path[:] = report["path"]
    from streamer.kafka.connection import Connection
    from streamer.publish.sending import Sender

    connection = Connection(*report["connection"])
    Sender(connection).write(connection.names.leases, [(bytes.fromhex(report["value"]), report["key"])])


def main() -> None:
    groups: dict[bytes, int] = {}
    report = _watch(groups)
    _kill(groups)
    deadline = now() + _SECONDS_TO_DIE
    while any(map(has_members, groups.values())):
        if now() > deadline:
            return  # The runs must wait for the lease to end, since their jobs are not known to be dead.
        time.sleep(0.02)
    if report:
        _report_death(report)


if __name__ == "__main__":
    main()
