"""A `Runner` whose function is the recorded job. Usage: python -m tests.support.recorded_function FOLDER LEASE"""

import logging
import sys

from streamer import Runner
from tests.support.recorded_job import record

if __name__ == "__main__":
    folder, lease = sys.argv[1:]
    logging.basicConfig(level=logging.INFO)
    runner = Runner(lease=lease)
    runner.on("t")(lambda run: record(folder, run.run_id, run.trigger, run.partition_key))
    runner.run()
