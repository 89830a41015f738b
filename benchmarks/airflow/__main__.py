"""Measure Apache Airflow on PostgreSQL: scheduler throughput, event-to-run latency and idle memory."""

import argparse
import signal
import sys
from pathlib import Path

from benchmarks.airflow import BenchmarkError, installation


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.airflow", description=__doc__)
    parser.add_argument(
        "--days", type=positive, default=20, metavar="N", help="days of 100 events each (default: %(default)s)"
    )
    parser.add_argument(
        "--samples", type=positive, default=100, metavar="N", help="latency samples (default: %(default)s)"
    )
    parser.add_argument(
        "--json",
        type=Path,
        default=installation.PROJECT / ".bench" / "airflow.json",
        metavar="FILE",
        help="where to write the figures (default: .bench/airflow.json)",
    )
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if sys.platform != "linux":
        raise BenchmarkError("The Airflow benchmark needs Linux.")
    postgres_programs = installation.find_postgres()
    installation.enter_airflow_environment()

    # Imported late because psycopg exists only in Airflow's environment.
    from benchmarks.airflow.measurements import measure

    # The servers have their own sessions, so only an orderly exit stops them.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _frame: sys.exit(128 + number))

    report = measure(postgres_programs, options.days, options.samples)
    print(report.table())
    report.write(options.json)
    print(f"Wrote {options.json}")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
