import argparse
import contextlib
import io
import json
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import psutil

from streamer.local.broker import LocalKafka

from .measures import MEASURES, beside, empty_jobs
from .report import table

AIRFLOW_RESULTS = Path(".bench/airflow.json")
# The local Kafka is tuned to start quickly. A broker in production has the optimising compiler and more heap.
SERVER_JVM = ("-XX:TieredStopAtLevel=4", "-Xms1g", "-Xmx1g")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description="Measure Streamer beside the Kafka floor.")
    parser.add_argument("--only", nargs="+", choices=[*MEASURES, "beside"], help="the measures to take")
    parser.add_argument("--beside", type=Path, metavar="FOLDER", help="another checkout, for `beside` and `empty_jobs`")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each measure; the median is reported")
    parser.add_argument("--events", type=int, default=200_000, help="a multiple of 20,000; five times as many wait")
    options = parser.parse_args()
    if options.repeats < 1 or options.events < 1 or options.events % 20_000:
        parser.error("--repeats must be at least 1, and --events a multiple of 20,000")
    if options.beside and not (options.beside / "benchmarks/rig.py").exists():
        parser.error(f"{options.beside} is not a checkout of Streamer")
    if "beside" in (options.only or ()) and not options.beside:
        parser.error("the measure `beside` needs --beside")
    measures = dict(MEASURES)
    if options.beside:
        measures |= {"beside": partial(beside, options.beside), "empty_jobs": partial(empty_jobs, other=options.beside)}

    results = {}
    with tempfile.TemporaryDirectory() as folder, LocalKafka(Path(folder), java_options=SERVER_JVM) as kafka:
        os.environ["STREAMER_INDEX_DIR"] = folder
        for name in options.only or measures:
            samples = defaultdict(list)
            for repeat in range(1, options.repeats + 1):
                psutil.cpu_times_percent()
                with contextlib.redirect_stdout(io.StringIO()):  # A deployment prints its workers' logs as it closes.
                    figures = list(measures[name](kafka.bootstrap_servers, options.events))
                heading = f"{name} {repeat} (the host took {psutil.cpu_times_percent().steal:.0f}% of the CPU):"
                print(heading, *(f"{key}={value:.1f}" for key, value in figures), file=sys.stderr)
                for key, value in figures:
                    samples[key].append(value)
            results[name] = {key: statistics.median(values) for key, values in samples.items()}
    airflow = json.loads(AIRFLOW_RESULTS.read_text()) if AIRFLOW_RESULTS.exists() else None
    print(table(results, airflow))
    if airflow is None:
        print("\nTo compare with Airflow, run `make bench-airflow` first.")
    if not options.beside:
        print("\nTo compare with another release, give its checkout as --beside.")


main()
