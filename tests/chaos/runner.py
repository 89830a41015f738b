"""A runner whose jobs take a moment, and say so in a journal. Usage: runner.py SERVERS PREFIX JOURNAL TRIGGER..."""

import logging
import random
import sys
import time
from pathlib import Path

from streamer import Runner

if __name__ == "__main__":
    servers, prefix, path, *triggers = sys.argv[1:]
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    runner = Runner(servers, prefix=prefix, concurrency=4)

    def note(step, run):
        with Path(path).open("a") as journal:
            journal.write(f"{step} {run.run_id}\n")

    @runner.on(*triggers)
    def work(run):
        note("began", run)
        time.sleep(random.uniform(0.1, 0.4))
        note("ended", run)

    runner.run()
