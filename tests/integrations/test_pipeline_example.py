import shutil

import pytest

from tests.integrations.tools import ROOT, code_blocks, published, updates
from tests.support.deployment import wait_for

pytestmark = pytest.mark.extended

README = "examples/pipeline/README.md"


def test_a_tick_goes_through_spark_and_dbt_to_that_days_report(deployment, start, tmp_path):
    leftovers = shutil.ignore_patterns("lake", "reports", "shop.duckdb*", "target", "logs")
    folder = shutil.copytree(ROOT / "examples/pipeline", tmp_path / "pipeline", ignore=leftovers)
    deployment.apply((folder / "definitions.yaml").read_text())
    processes = [deployment.worker(), *(start(line, folder) for line in code_blocks(README, "sh"))]

    def finished():
        assert all(process.poll() is None for process in processes)
        inputs = [
            deployment.connection.wire.read_control(m.value()) for m in deployment.messages(deployment.names.control)
        ]
        assert not [status for status in inputs if status.get("status") == "failed"]
        return sum(status.get("status") == "succeeded" for status in inputs) == 3

    wait_for(finished, "three runs to succeed", seconds=240)
    reports = {path.name: path.read_text() for path in (folder / "reports").iterdir()}
    assert reports == {"2025-04-23.csv": code_blocks(README, "csv")[0]}
    assert updates(published(deployment)) == ["raw_orders [2025-04-23]", "shop.analytics.daily_sales [2025-04-23]"]
    assert [(run.trigger, run.partition_key) for run in deployment.runs()] == [
        (trigger, "2025-04-23") for trigger in ("load_orders", "build_models", "daily_report")
    ]
