"""Runs `streamer` as a runner, which can be sabotaged. Usage: runner.py SABOTAGE ARGUMENTS..."""

import os
import sys

from streamer.cli import main

if __name__ == "__main__":
    for variable in [name for name in os.environ if name.startswith("STREAMER_")]:
        del os.environ[variable]
    if sys.argv.pop(1) == "leases":
        from streamer.runner.watchdog import Watchdog

        assert Watchdog.kill_at
        Watchdog.kill_at = lambda self, deadline: None
    main()
