"""Run a campaign in pieces, one for each seed, and sum them up. Run it again to go on after an interruption."""

import argparse
import json
import signal
import sys
from collections import Counter
from pathlib import Path
from statistics import median

from streamer.local.process import TetheredProcess
from tests.chaos.avro import REPOSITORY
from tests.chaos.report import FINDINGS


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.pieces", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="where each piece leaves its result and its log")
    add("--pieces", type=int, default=2, metavar="N", help="the seeds are 1 to N; with 0, only sum up (2)")
    add("--faults", type=int, default=540, metavar="N", help="in each piece (540)")
    add("--events", type=int, default=100_000, metavar="N", help="the least number in each piece (100000)")
    add("--at-once", type=int, default=1, metavar="N", help="pieces side by side; recovery is then not judged (1)")
    return parser.parse_args()


def unfinished(folder, pieces):
    """A piece that failed is finished: trying until it passes would prove nothing."""
    return [seed for seed in range(1, pieces + 1) if not (folder / f"seed-{seed}.json").exists()]


def run_pieces(folder, seeds, at_once, options):
    running = []
    while seeds or running:
        if seeds and len(running) < at_once:
            seed = seeds.pop(0)
            result = folder / f"seed-{seed}.json"
            command = [sys.executable, "-m", "tests.chaos", "--seed", str(seed), "--json", result, *options]
            print(f"Seed {seed} begins. Its log is {result.with_suffix('.log')}.", flush=True)
            running.append(TetheredProcess(command, cwd=REPOSITORY, log_path=result.with_suffix(".log")))
        for process in [each for each in running if each.wait(1)]:
            process.kill()
            running.remove(process)


def summary(results):
    """Markdown tables. A fault that missed is not counted."""
    caused, counted = Counter(), Counter()
    for result in results:
        for name, kind in result["faults_by_kind"].items():
            caused[name] += kind["count"]
            counted[name] += kind["count"] if kind["hits"] is None else kind["hits"]
    recoveries = [seconds for result in results for seconds in result["recovery_seconds"]] or [0]
    late = [code for result in results for code in result["late_commits"]]
    losses = Counter(outcome for result in results for outcome in result["data_loss"].values())
    newcomers = sum(result["runs_by_kind"].get("newcomer", 0) for result in results)
    rows = {
        "Commits": ", ".join(sorted({result["commit"] for result in results})),
        "Pieces that passed": f"{sum(result['passed'] for result in results)} of {len(results)}",
        "Faults that hit": f"{counted.total():,} of {caused.total():,}, of {len(+counted)} kinds",
        "Acknowledged events": f"{sum(result['events'] for result in results):,}",
        "Runs required": f"{sum(result['runs'] for result in results):,}",
        "Runs of triggers that were added under load": f"{newcomers:,}",
        "Failed runs that cast a doubt": f"{sum(result['failures'] for result in results):,}",
        "Records of the ledger": f"{sum(result['ledger_records'] for result in results):,}",
        "Upgrades from": ", ".join(result["upgraded_from"] for result in results if result["upgraded_from"]),
        "Jobs that recorded themselves": f"{sum(result['jobs'] for result in results):,}",
        "Jobs that were ended early": f"{sum(result['ended_jobs'] for result in results):,}",
        **{name.replace("_", " ").capitalize(): sum(result[name] for result in results) for name in FINDINGS},
        "Replays from a checkpoint": sum(result["replays"] for result in results),
        "Late `EndTxn` requests that Kafka obeyed": f"{late.count(0)} of {len(late)}",
        "Recovery: median, maximum": f"{median(recoveries):.1f} s, {max(recoveries):.1f} s",
        "Kills that were timed": sum(len(result["recovery_seconds"]) for result in results),
        "Input deleted unread": "; ".join(f"{outcome} ({count})" for outcome, count in losses.items()),
    }
    lines = ["| Measure | Result |", "| --- | --- |", *(f"| {name} | {value} |" for name, value in rows.items())]
    lines += ["", "| Fault | Caused | Hit |", "| --- | --- | --- |"]
    return "\n".join([*lines, *(f"| {name} | {caused[name]} | {counted[name]} |" for name in sorted(caused))])


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = arguments.folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    options = ["--faults", str(arguments.faults), "--events", str(arguments.events)]
    options += ["--busy-machine"] * (arguments.at_once > 1)
    try:
        run_pieces(folder, unfinished(folder, arguments.pieces), arguments.at_once, options)
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on with the unfinished pieces.")
        return 130
    results = [json.loads(path.read_text()) for path in sorted(folder.glob("seed-*.json"))]
    print(summary(results))
    if left := unfinished(folder, arguments.pieces):
        print(f"These seeds ended without a result, and their logs say why: {left}")
    return 0 if results and not left and all(result["passed"] for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
