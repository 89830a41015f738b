"""OpenLineage's own clients, with the settings that the manual gives."""

import re
import sys

import pytest

from streamer.integrations.openlineage import read_file
from tests.integrations.downloads import OPENLINEAGE_JAVA, OPENLINEAGE_SPARK
from tests.integrations.tools import ROOT, code_blocks, maven_classpath, published, run, updates
from tests.web.server import TOKEN, Server

pytestmark = pytest.mark.extended

PAGE = "docs/openlineage.md"
_, JAVA_FILE, HTTP = code_blocks(PAGE, "sh")
RUNNING = dict(re.findall(r"^\| (\w+) \| `(OPENLINEAGE\S+)` \|$", (ROOT / PAGE).read_text(), re.MULTILINE))
RUNS = ["sales:START,COMPLETE", "broken:START,FAIL,COMPLETE", "clicks:START,RUNNING,RUNNING"]

PYTHON_JOB = """
import sys
from datetime import UTC, datetime
from uuid import uuid4
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import Job, OutputDataset, Run, RunEvent, RunState

client, job = OpenLineageClient(), Job("jobs", "load")
assert client.transport.kind == "http" and client.transport.compression
for name, states in (argument.split(":") for argument in sys.argv[1:]):
    run = Run(str(uuid4()))
    for state in states.split(","):
        now, outputs = datetime.now(UTC).isoformat(), [OutputDataset("s3://lake", name)] if state == "START" else []
        client.emit(RunEvent(eventType=RunState[state], eventTime=now, run=run, job=job, outputs=outputs))
"""

SPARK_JOB = """
import sys
from contextlib import suppress
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

settings = {
    "spark.master": "local[1]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraClassPath": sys.argv[1],
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.ui.enabled": "false",
    "spark.extraListeners": "io.openlineage.spark.agent.OpenLineageSparkListener",
}
with SparkSession.builder.config(map=settings).getOrCreate() as spark:
    with suppress(PySparkException):
        spark.range(3).where("assert_true(id < 2) is null").write.parquet("broken")
    spark.range(3).write.parquet("sales/2026-04-23")
    spark.range(3).write.saveAsTable("orders")
"""


@pytest.fixture(scope="module")
def java_job(tmp_path_factory):
    classpath = maven_classpath(tmp_path_factory.mktemp("maven"), OPENLINEAGE_JAVA)
    return ["java", "-XX:TieredStopAtLevel=1", "-cp", classpath, ROOT / "tests/integrations/java/Lineage.java"]


def emit(job, settings, cwd):
    run("sh", "-ec", f'{settings}"$@"', "sh", *job, *RUNS, env={"STREAMER_API_TOKEN": TOKEN, "no_proxy": "*"}, cwd=cwd)


@pytest.mark.parametrize("client", ["Python", "Java"])
def test_a_client_posts_its_runs_and_fires_a_trigger(deployment, request, client):
    job = request.getfixturevalue("java_job") if client == "Java" else [sys.executable, "-c", PYTHON_JOB]
    deployment.apply({"assets": {"sales": "s3://lake/sales"}, "triggers": {"report": {"when": "sales"}}})
    deployment.worker()
    settings = HTTP.replace("http://127.0.0.1:8080", Server(deployment, token=TOKEN).url)

    emit(job, f"{settings}export {RUNNING[client]}\n", deployment.folder)

    assert updates(published(deployment)) == ["s3://lake/clicks", "s3://lake/clicks", "s3://lake/sales"]
    [fired] = deployment.runs(1)
    assert (fired.trigger, fired.events[0].asset, fired.events[0].source) == ("report", "sales", "openlineage:load")


def test_sparks_listener_names_tables_and_days_and_its_failed_write_is_left_out(deployment, tmp_path):
    classpath = maven_classpath(tmp_path, OPENLINEAGE_SPARK)
    deployment.create_topics()
    settings = HTTP.replace("http://127.0.0.1:8080", Server(deployment, token=TOKEN).url)

    emit([sys.executable, "-c", SPARK_JOB, classpath], settings, tmp_path)

    folder = tmp_path.as_uri()
    expected = {"default.orders", f"{folder}/spark-warehouse/orders", f"{folder}/sales [2026-04-23]"}
    assert set(updates(published(deployment))) == expected
    assert b"it reported FAIL" in [message.value() for message in deployment.messages(deployment.names.lineage)]


def test_the_java_client_writes_a_file(java_job, tmp_path):
    emit(java_job, JAVA_FILE, tmp_path)
    assert updates(read_file(tmp_path / "lineage.jsonl").events) == ["s3://lake/sales"]
