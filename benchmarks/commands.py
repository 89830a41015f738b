"""What one command costs, from its start to its exit."""

import os
import statistics
import subprocess
import sys
from typing import NamedTuple

from tests.support.deployment import STREAMER, Deployment

# A child's peak size starts at that of its parent, so a small process stands in between.
_METER = """
import resource, subprocess, sys, time
started = time.monotonic()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.monotonic() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float
    output: list[str]


def usage(deployment: Deployment, *arguments: object) -> Usage:
    command = [sys.executable, "-c", _METER, *STREAMER, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | deployment.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    *output, figures = done.stdout.splitlines()
    return Usage(*map(float, figures.split()), output)


def median_usage(deployment: Deployment, *arguments: object) -> Usage:
    *figures, outputs = zip(*(usage(deployment, *arguments) for _ in range(3)), strict=True)
    return Usage(*map(statistics.median, figures), outputs[-1])
