"""Making a `kubernetes` job and an attempt of it, with no Kafka."""

import threading
import uuid

import pendulum

from streamer.definitions.jobs import read_job
from streamer.messages.outputs import Run
from streamer.redact import Secrets
from streamer.runner.jobs import Attempt
from streamer.runner.output import Output


def job_of(container=None, *, pod=None, labels=None, **settings):
    spec = {"containers": [{"name": "main", "image": "registry.example.com/jobs:1", **(container or {})}]}
    template = {"metadata": {"labels": labels or {}}, "spec": spec | (pod or {})}
    return read_job({"job": {"kubernetes": {"template": template, **settings}}}, None)


def run_of(partition_key="2024-03-01"):
    unset = ("revision", "logical_date", "data_interval_start", "data_interval_end")
    return Run(
        run_id=f"Daily_Report-{uuid.uuid4().hex[:8]}-7",
        trigger="Daily_Report",
        reason="assets",
        fired_at=pendulum.datetime(2024, 3, 2),
        partition_key=partition_key,
        partition_keys=(partition_key,),
        events=(),
        event_count=0,
        missing=(),
        params={},
        outlets=("report",),
        **dict.fromkeys(unset),
    )


def attempt_of(run, number=1, timeout=None, **more):
    return Attempt(
        run=run, number=number, output=Output(Secrets({})), timeout=timeout, interrupt=threading.Event(), **more
    )
