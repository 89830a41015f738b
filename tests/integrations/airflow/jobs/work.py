"""The DAGs that the job's tests start. `FakeAirflow` does as these do."""

import time
from datetime import UTC, datetime
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, PartitionedAtRuntime, task

report, regions = Asset("report"), Asset("regions")


def wait_while(file):
    for _ in range(1_200):
        if file.exists():
            time.sleep(0.1)


def work(dag_run):
    folder = Path(dag_run.conf["folder"])
    with (folder / "worked").open("a") as worked:
        print(dag_run.run_id, file=worked)
    wait_while(folder / "hold")
    assert not (folder / "fail").exists()


with DAG("plain", schedule=None):
    task(work, outlets=[report])()

with DAG("keyed", schedule=PartitionedAtRuntime()):

    @task(task_id="work", outlets=[regions])
    def by_region(dag_run, outlet_events):
        work(dag_run)
        outlet_events[regions].extra = {"rows": 3}
        outlet_events[regions].add_partitions(["eu", "us"])

    by_region()

with DAG("tidy", schedule=None):

    @task
    def load(dag_run):
        (Path(dag_run.conf["folder"]) / "loaded").touch()

    @task
    def tidy_up(dag_run):
        wait_while(Path(dag_run.conf["folder"]) / "hold-teardown")

    task(work)() >> load() >> tidy_up().as_teardown()

with DAG(
    "retired", schedule=None, start_date=datetime(2000, 1, 1, tzinfo=UTC), end_date=datetime(2001, 1, 1, tzinfo=UTC)
):
    task(work)()

with DAG("follower", schedule=[report]):
    EmptyOperator(task_id="work")
