"""The night of docs/repairing.md, with a worker, two runners, an alerter and the web server, all real."""

import json
import re
import shlex

import httpx

from streamer.local.ports import free_ports
from tests.cli.test_manual import blocks_of
from tests.support.deployment import wait_for
from tests.support.http_server import serving
from tests.support.runs import wait_until_it_says
from tests.support.terminal import Terminal
from tests.web.server import Server

BLOCKS = blocks_of("repairing")
WEEK = [f"2026-04-{day}" for day in range(20, 27)]
FAILED = [WEEK[1], WEEK[2], WEEK[4]]
CLEAN = f"""#!/bin/sh
echo "cleaning $1"
case $1 in {"|".join(FAILED)}) if [ -e disk-full ]; then echo "No space left on device" >&2; exit 3; fi;; esac
"""


def steady(text):
    """Without what differs from one night to the next."""
    return re.sub(r"-[0-9a-f]{10}-|[\d-]+ [\d:]+Z", "_", text)


def test_jobs_fail_an_alert_comes_the_cause_is_found_and_one_command_repairs_all(deployment, tmp_path, monkeypatch):
    terminal, port = Terminal(deployment), free_ports(1)[0]
    (tmp_path / "clean.sh").write_text(CLEAN)
    (tmp_path / "clean.sh").chmod(0o755)
    (tmp_path / "disk-full").touch()
    terminal.apply(dict(BLOCKS)["yaml"].replace("after: 8d", "after: 1s"))
    deployment.worker("--metrics-port", port)
    runners = [deployment.spawn("run", tmp_path / "definitions.yaml") for _ in range(2)]
    server = Server(deployment)
    examples = iter(block for block in BLOCKS if block[0] != "yaml")

    def follow_the_manual(is_shown=True):
        printed = [terminal(*shlex.split(line)[1:]).out for line in next(examples)[1].splitlines()]
        assert not is_shown or steady(printed[-1]) == steady(next(examples)[1])
        return printed

    def statuses():
        return {row["name"]: (row["status"], row["runs"]) for row in terminal.json("triggers", "list")}

    def succeeded():
        return len(terminal.json("runs", "list", "--status", "succeeded"))

    def troubles():
        text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
        return re.findall(r'^streamer_(failing|overdue|pending)_\w+\{trigger="(\w+)"\} ([1-9]\d*)', text, re.MULTILINE)

    with serving(lambda request: (200, "")) as webhook:
        wait_until_it_says(deployment.spawn("alerts", "--webhook", webhook.url), "Listening")
        for runner in runners:
            wait_until_it_says(runner, "Listening")
        for day in WEEK:
            deployment.publish("orders", partition_key=day)
        wait_for(lambda: len(webhook.requests) >= 4 and succeeded() == 12, "the night to pass", pause=0.3)
    alerts = [json.loads(request.body) for request in webhook.requests]
    failures = {each["partition_key"]: each["message"] for each in alerts if each["kind"] == "failed"}
    assert failures == dict.fromkeys(FAILED, "the command exited with 3: No space left on device")
    deployment.settle()
    assert statuses() == {"clean": ("failed", 7), "enrich": ("idle", 4), "total": ("idle", 4), "report": ("late", 0)}
    assert sorted(troubles()) == [("failing", "clean", "3"), ("overdue", "report", "1")]
    wait_for(lambda: server.column("/triggers/clean/partitions", "status").count("failed") == 3)

    listed, _ = follow_the_manual()
    assert re.search(r"^clean +orders +failed +0 +3 ", listed, re.MULTILINE)
    follow_the_manual()
    (tmp_path / "disk-full").unlink()
    follow_the_manual()

    wait_for(lambda: succeeded() == 22, "everything downstream to complete", pause=0.3)
    deployment.settle()
    assert statuses() == {"clean": ("idle", 10), "enrich": ("idle", 7), "total": ("idle", 7), "report": ("idle", 1)}
    assert troubles() == []
    assert not any(re.search("failed|late", terminal("explain", name).out) for name in statuses())
    assert terminal("explain", "report", "--partition", WEEK[0], "--upstream").out.count("Nothing is missing.") == 1
    assert terminal("runs", "rerun", "--failed").out == "No failure is left to repair.\n"
    wait_for(lambda: set(server.column("/triggers", "status")) == {"idle"})
    assert set(server.column("/triggers/clean/partitions", "status")) == {"succeeded"}

    planned, _, progress = follow_the_manual(is_shown=False)
    assert "report [2026-04-13 (W16)]" in planned and "2026-03-02, 2026-03-09" in progress
    assert "These runs had used it" in follow_the_manual(is_shown=False)[0]
    for name, value in deployment.env.items():
        monkeypatch.setenv(name, value)
    exec(next(examples)[1], {})
    assert next(examples, None) is None
