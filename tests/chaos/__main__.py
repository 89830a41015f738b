"""Break workers, runners and brokers under load, then check every run."""

import argparse
import json
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.chaos.campaign import run_campaign
from tests.chaos.plan import FAULTS

SABOTAGES = ["none", "fencing", "restore-order", "replay", "leases", "ledger"]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=1, metavar="N", help="chooses the faults and the events (1)")
    add("--faults", type=int, default=200, metavar="N", help="how many faults to cause (200)")
    add("--events", type=int, default=1_000_000, metavar="N", help="the least number of events (1000000)")
    add("--json", type=Path, metavar="FILE", help="write the report here too")
    add("--only", nargs="+", default=(), choices=FAULTS, metavar="FAULT", help=f"from {', '.join(FAULTS)}")
    add("--sabotage", default="none", choices=SABOTAGES, help="break this on purpose")
    add("--no-data-loss", action="store_true", help="leave out the last scenarios, which delete unread input")
    add("--busy-machine", action="store_true", help="report how long recovery takes, but do not fail on it")
    add("--keep", action="store_true", help="keep the logs and the brokers' data even if the run passes")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="streamer-chaos-"))
    say = partial(print, flush=True)
    say(f"Logs are in {folder}. They are removed if the run passes.")
    try:
        report = run_campaign(
            folder,
            arguments.seed,
            arguments.faults,
            arguments.events,
            only=arguments.only,
            sabotage=arguments.sabotage,
            with_data_loss=not arguments.no_data_loss,
            say=say,
        )
    except KeyboardInterrupt:
        say("Interrupted.")
        return 130
    report.judges_recovery = not arguments.busy_machine
    say(report)
    if arguments.json:
        draft = arguments.json.with_suffix(".draft")  # A campaign takes the file as a sign that this has finished.
        draft.write_text(json.dumps(report.to_dict(), indent=2) + "\n")
        draft.rename(arguments.json)
    if report.has_passed and not arguments.keep:
        shutil.rmtree(folder)
    return 0 if report.has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
