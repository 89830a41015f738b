"""A DAG that writes down which version of its bundle ran."""

from pathlib import Path

from airflow.sdk import DAG, task

with DAG("versioned", schedule=None):

    @task
    def work(dag_run):
        with Path(dag_run.conf["folder"], "worked").open("a") as worked:
            print(Path(__file__).parent.name, file=worked)

    work()
