"""Runs the examples of docs/publishing.md and docs/runners.md."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.support.deployment import PATIENCE_SECONDS
from tests.support.runs import Stage, wait_until_it_says

DOCS = Path(__file__).parents[2] / "docs"
INTERPRETERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}


def blocks(page, start="#", end=None):
    text = (DOCS / page).read_text("utf-8")
    text = text[text.index(start) : end and text.index(end)]
    return re.findall(r"^```(\w+)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def execute(deployment, language, code):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [*INTERPRETERS[language], code],
        env=os.environ | deployment.env | path,
        cwd=deployment.folder,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_publishing(deployment):
    stage = Stage(deployment)
    for language, code in blocks("publishing.md"):
        execute(deployment, language, code)

    assert [event["asset"] for event in stage.events()] == [
        *("sales", "clicks", "clicks", "inventory"),
        *("s3://lake/sales", "stores", "regions", "customers", "addresses", "orders"),
    ]


def test_runners(deployment):
    page = blocks("runners.md", "## Subscribe")
    deployment.apply(dict(page)["yaml"])
    deployment.worker()
    (deployment.folder / "report.sql").write_text(dict(page)["sql"])
    with closing(sqlite3.connect(deployment.folder / "shop.db")) as database:
        database.executescript("create table sales as select '2026-04-23' as day, 42 as amount")

    printed = []
    for language, code in page:
        if language in INTERPRETERS:
            deployment.publish("sales", partition_key="2026-04-23T05")
            printed.append(execute(deployment, language, code))

    assert '"partition_key": "2026-04-23"' in printed[0]
    assert printed[1:3] == ["Reporting on 2026-04-23\n", "[(42,)]\n"]
    assert printed[3].count("succeeded") == 2


def test_jobs(deployment):
    page = dict(blocks("runners.md", end="## Results"))
    (deployment.folder / "reports.py").write_text(
        "import os\ndef daily(run): print(run.partition_key, os.environ['CURRENCY'])"
    )
    (deployment.folder / "pipeline.yaml").write_text(page["yaml"])
    (deployment.folder / "audit.py").write_text(page["python"])
    files = (deployment.folder / "pipeline.yaml", deployment.folder / "audit.py")
    deployment.cli("apply", *files, "--shards", deployment.shards)
    deployment.worker()
    runner = deployment.spawn("run", *files)
    deployment.publish("orders", partition_key="2026-04-23T05")

    for line in ("| enriching 2026-04-23", "report [2026-04-23] | 2026-04-23 EUR", "audit | auditing 2026-04-23"):
        wait_until_it_says(runner, line)


def test_results(deployment):
    page = dict(blocks("runners.md", "## Results", "## Scaling"))
    (deployment.folder / "loading.py").write_text(page["python"])
    jobs = {"python": {"python": "loading:load"}, "shell": {"command": ["sh", "-c", page["sh"]]}}
    triggers = {name: {"when": "a", "outlets": ["b"], "job": job} for name, job in jobs.items()}
    (file := deployment.folder / "results.yaml").write_text(json.dumps({"assets": ["a", "b"], "triggers": triggers}))

    for name in jobs:
        printed = deployment.cli("try", file, name).stdout
        assert "2026-04-23" in printed and "1200" in printed
        assert ("2026-04-22" in printed) == (name == "python")
