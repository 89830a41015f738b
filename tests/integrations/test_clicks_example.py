import shutil
import sys

import pytest

from tests.integrations.tools import ROOT, code_blocks, completions, published, run
from tests.support.deployment import wait_for
from tests.support.terminal import Terminal

pytestmark = pytest.mark.extended

README = "examples/clicks/README.md"


def test_each_hour_runs_once_it_is_complete_and_dbt_builds_the_day(deployment, dbt_env, start, tmp_path):
    leftovers = shutil.ignore_patterns("inbox", "lake", "target", "logs")
    folder = shutil.copytree(ROOT / "examples/clicks", tmp_path / "clicks", ignore=leftovers)
    deployment.apply((folder / "definitions.yaml").read_text())
    processes = [
        deployment.worker(),
        deployment.spawn("run", folder / "definitions.yaml", env=dbt_env),
        start(code_blocks(README, "sh")[0], folder),
    ]

    def wait(condition, what):
        wait_for(lambda: any(each.poll() is not None for each in processes) or condition(), what, 180, pause=0.3)
        assert [each.poll() for each in processes] == [None] * 3

    def outcomes():
        records = (
            deployment.connection.wire.read_control(m.value()) for m in deployment.messages(deployment.names.control)
        )
        return [each["status"] for each in records if each.get("status") in ("succeeded", "failed")]

    def feed(batch, runs):
        """The runs that come of a file, once they have succeeded."""
        before = len(deployment.runs())
        shutil.copy(folder / f"data/{batch + 1}.csv", folder / "next.csv").rename(folder / f"inbox/{batch}.csv")
        wait((folder / f"lake/checkpoint/commits/{batch}").exists, "Spark's batch")
        wait(lambda: len(outcomes()) >= before + runs or "failed" in outcomes(), "the runs")
        assert outcomes() == ["succeeded"] * (before + runs)
        deployment.settle()
        return [(each.trigger, each.partition_key, each.revision) for each in deployment.runs()[before:]]

    wait((folder / "inbox").exists, "Spark to start")
    assert feed(0, runs=0) == []
    assert [event.partition_key for event in published(deployment)] == ["2025-04-23T21"]
    assert feed(1, runs=1) == [("count_hour", "2025-04-23T21", 1)]
    assert [event.extra["rows"] for event in deployment.runs()[0].events] == [2, 1]
    assert feed(2, runs=2) == [("count_hour", "2025-04-23T23", 1), ("build_day", "2025-04-23", 1)]
    assert run(sys.executable, "show.py", cwd=folder) == "2025-04-23 /home 3\n2025-04-23 /pricing 2\n"
    assert feed(3, runs=2) == [("count_hour", "2025-04-23T21", 2), ("build_day", "2025-04-23", 2)]
    assert run(sys.executable, "show.py", cwd=folder) == code_blocks(README, "text")[0]

    assert [time[11:16] for time in completions(deployment)] == ["21:20", "23:05", "00:10", "00:10"]
    hours = Terminal(deployment).json("assets", "partitions", "hourly_views")
    assert [(row["from_partition"][-2:], row["to_partition"][-2:], row["standing"]) for row in hours] == [
        ("00", "20", "skipped"),
        ("21", "21", "present"),
        ("22", "22", "skipped"),
        ("23", "23", "present"),
    ]
