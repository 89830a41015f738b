"""The DAGs, the events sent to them, and the runs that should follow."""

import random
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

CONSUMERS = 50
JOINED_ASSETS = [f"{side}_{number}" for number in range(CONSUMERS) for side in "ab"]
# Names both an asset and the DAG that it alone triggers.
LATENCY_PROBE = "probe"

DAG_FILE = f"""\
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, PartitionedAssetTimetable, StartOfDayMapper


def daily_consumer(dag_id, assets):
    schedule = PartitionedAssetTimetable(assets=assets, default_partition_mapper=StartOfDayMapper())
    with DAG(dag_id, schedule=schedule, max_active_runs=10_000) as dag:
        EmptyOperator(task_id="noop")
    globals()[dag_id] = dag


daily_consumer("{LATENCY_PROBE}", Asset("{LATENCY_PROBE}"))
for number in range({CONSUMERS}):
    daily_consumer(f"join_{{number}}", Asset(f"a_{{number}}") & Asset(f"b_{{number}}"))
"""


class Event(NamedTuple):
    asset: str
    partition_key: str


def first_days(count: int) -> list[str]:
    return [(date(2020, 1, 1) + timedelta(days=offset)).isoformat() for offset in range(count)]


def morning_event(asset: str, day: str) -> Event:
    return Event(asset, f"{day}T06:00:00")


def join_events(days: Sequence[str]) -> list[Event]:
    """One event per asset and day: day after day, in random order within each day."""
    order = random.Random(2)
    return [morning_event(asset, day) for day in days for asset in order.sample(JOINED_ASSETS, len(JOINED_ASSETS))]


def expected_runs(days: Sequence[str]) -> set[tuple[str, str]]:
    """One run per consumer and day, as DAG id and partition key."""
    return {(f"join_{number}", day) for number in range(CONSUMERS) for day in days}
