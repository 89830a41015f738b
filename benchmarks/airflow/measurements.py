"""Idle memory, event-to-run latency and the scheduler's throughput."""

import math
import random
import sys
import tempfile
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks.airflow import BenchmarkError
from benchmarks.airflow.database import running_postgres
from benchmarks.airflow.deployment import Airflow, running_airflow
from benchmarks.airflow.report import Report
from benchmarks.airflow.workload import LATENCY_PROBE, expected_runs, first_days, join_events, morning_event

IDLE_SECONDS = 10
# With no new run for this long, the rest count as missed.
STALL_SECONDS = 60
JOIN_RUNS = f"dag_run where dag_id <> '{LATENCY_PROBE}'"


def measure(postgres_programs: Path, day_count: int, samples: int) -> Report:
    days = first_days(day_count)
    warm_up_day, *sample_days = first_days(1 + samples)
    announce("Starting PostgreSQL and Airflow")
    with (
        tempfile.TemporaryDirectory(prefix="bench-airflow-") as folder,
        running_postgres(postgres_programs, Path(folder)) as database,
        running_airflow(database, Path(folder)) as airflow,
    ):
        seconds_to_run(airflow, warm_up_day)
        announce("Measuring idle memory")
        memory = idle_memory_mib(airflow)
        announce(f"Timing {samples} events, one at a time")
        latencies = latencies_ms(airflow, sample_days)
        announce(f"Timing the scheduler on {day_count} days of events")
        throughput = scheduler_events_per_second(airflow, days)
        return Report(
            version=version("apache-airflow"),
            postgres=database.value("show server_version").split()[0],
            scheduler_events_per_second=round(throughput, 1),
            latency_median_ms=round(percentile(latencies, 50), 1),
            latency_p99_ms=round(percentile(latencies, 99), 1),
            idle_memory_mib=round(memory),
            runs_expected=len(expected_runs(days)),
            runs_created=audit_runs(airflow, days),
        )


def announce(step: str) -> None:
    print(step, file=sys.stderr, flush=True)


def percentile(values: Sequence[float], rank: int) -> float:
    """Nearest rank, so with fewer than 100 values the 99th is the maximum."""
    return sorted(values)[math.ceil(rank * len(values) / 100) - 1]


def idle_memory_mib(airflow: Airflow) -> float:
    airflow.finish_runs()
    time.sleep(IDLE_SECONDS)
    airflow.processes.require_alive()
    return airflow.processes.memory_mib()


def seconds_to_run(airflow: Airflow, day: str) -> float:
    """Time one event from its REST request until its run is committed."""
    query = "select 1 from dag_run where dag_id = %s and partition_key = %s"
    started = time.monotonic()
    airflow.post(morning_event(LATENCY_PROBE, day))
    airflow.processes.wait_for("a run", lambda: airflow.database.rows(query, LATENCY_PROBE, day), interval=0.005)
    return time.monotonic() - started


def latencies_ms(airflow: Airflow, days: Sequence[str]) -> list[float]:
    pauses = random.Random(1)
    latencies = []
    for day in days:
        # Random pauses keep the samples out of step with the scheduler's loop.
        time.sleep(pauses.uniform(0.1, 1.1))
        latencies.append(1000 * seconds_to_run(airflow, day))
    return latencies


def scheduler_events_per_second(airflow: Airflow, days: Sequence[str]) -> float:
    """Time a stored backlog from its first run to its last, which leaves out intake and start-up."""
    events = join_events(days)
    airflow.finish_runs()
    with airflow.scheduler_stopped():
        airflow.register(events)
        # Fresh statistics give the scheduler the query plans of a long-lived database.
        airflow.database.rows("analyze")
    await_runs(airflow, len(expected_runs(days)))
    span = airflow.database.value(f"select max(created_at) - min(created_at) from {JOIN_RUNS}")
    if not span:
        raise BenchmarkError("Airflow created too few runs to time.")
    return float(len(events) / span.total_seconds())


def await_runs(airflow: Airflow, expected: int) -> None:
    seen, last_progress = 0, time.monotonic()
    while seen < expected and time.monotonic() - last_progress < STALL_SECONDS:
        time.sleep(0.1)
        airflow.processes.require_alive()
        if (created := airflow.database.value(f"select count(*) from {JOIN_RUNS}")) > seen:
            seen, last_progress = created, time.monotonic()


def audit_runs(airflow: Airflow, days: Sequence[str]) -> int:
    """Return the number of runs, having checked that there is exactly one per consumer and day."""
    airflow.finish_runs()
    runs = airflow.database.rows(f"select dag_id, partition_key from {JOIN_RUNS}")
    expected, distinct = expected_runs(days), set(runs)
    missed, unexpected, repeated = len(expected - distinct), len(distinct - expected), len(runs) - len(distinct)
    if missed or unexpected or repeated:
        raise BenchmarkError(
            f"No figures, because Airflow's runs were wrong: of {len(expected)}, "
            f"{missed} missed and {repeated} repeated, with {unexpected} unexpected."
        )
    return len(runs)
