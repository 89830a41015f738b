"""Measure Apache Airflow's asset scheduling on the benchmark's main workload."""


class BenchmarkError(Exception):
    """The measurement cannot go on; the message says why."""
