"""Stopping dbt in the middle of a build, and a dbt that has no batches."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from streamer.integrations.dbt import read_artifacts, supervision
from tests.integrations.dbt_project import PROJECT, write_files
from tests.integrations.tools import published, updates
from tests.support.deployment import STREAMER, wait_for
from tests.support.terminal import Terminal

# `done` has no test. `untested` is built, and then its test runs until it is cancelled.
ENDLESS = {
    "dbt_project.yml": PROJECT["dbt_project.yml"],
    "profiles.yml": PROJECT["profiles.yml"],
    "models/done.sql": "select 1 as id",
    "models/untested.sql": "from {{ ref('done') }}",
    "tests/endless.sql": "from {{ ref('untested') }}, range(1000000000000000) where hash(range + id) = 0",
}
DEAF = """
import os, signal, time
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
print(f"pid {os.getpid()}.", flush=True)
time.sleep(600)
"""
# As dbt 1.8 does, it refuses the options for event times, and builds a microbatch model whole.
OLD = """
import json, os, sys
assert not any("event-time" in each for each in sys.argv)
os.mkdir("target")
metadata = {"invocation_id": "one", "dbt_version": "1.8.9"}
configs = {"plain": {}, "daily": {"materialized": "incremental", "incremental_strategy": "microbatch"}}
nodes = {f"model.p.{name}": {"alias": name, "config": config} for name, config in configs.items()}
results = [{"unique_id": node_id, "status": "success"} for node_id in nodes]
json.dump({"metadata": metadata, "nodes": nodes}, open("target/manifest.json", "w"))
json.dump({"metadata": metadata, "args": {"which": "run"}, "results": results}, open("target/run_results.json", "w"))
"""


@pytest.fixture(autouse=True)
def project(deployment, monkeypatch):
    write_files(deployment.folder, ENDLESS)
    monkeypatch.chdir(deployment.folder)
    deployment.create_topics()


def standing_in(script):
    Path("dbt").write_text(f"#!{sys.executable}\n{script}")
    Path("dbt").chmod(0o755)
    return {"PATH": f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}"}


def shown(log, text):
    return wait_for(lambda: text in log.read_text() and log.read_text(), text)


def wait_for_the_endless_query():
    log = Path("logs/dbt.log")
    wait_for(lambda: log.exists() and "range(1000" in log.read_text(), "the query", pause=1)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize(
    "how",
    [pytest.param("cancel", marks=pytest.mark.extended), pytest.param("stop the runner", marks=pytest.mark.thorough)],
)
def test_a_stopped_job_publishes_the_models_that_are_built_and_tested(deployment, dbt_env, how):
    terminal = Terminal(deployment)
    terminal.apply({"triggers": {"t": {"manual": True, "job": {"dbt": ["build"]}}}})
    deployment.worker()
    runner = deployment.spawn("run", "definitions.yaml", "--grace", "0s", env=dbt_env)
    terminal("triggers", "fire", "t")
    wait_for_the_endless_query()
    if how == "cancel":
        terminal("runs", "cancel", deployment.runs(1)[0].run_id)
    else:
        runner.terminate()

    log = shown(runner.log, "Published shop.analytics.done")
    assert "CANCEL query test.shop.endless" in log
    assert "dbt_job.py" not in log  # dbt prints a traceback of its own.
    assert updates(published(deployment)) == ["shop.analytics.done"]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGTERM, os.killpg)]
)
def test_a_stopped_command_publishes_the_models_that_are_built_and_tested(deployment, dbt_env, number, send):
    log, env = Path("command.log"), os.environ | deployment.env | dbt_env | {"PYTHONUNBUFFERED": "1"}
    with log.open("w") as output:
        command = subprocess.Popen(
            [*STREAMER, "dbt", "--", "build"], env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        wait_for_the_endless_query()
        send(command.pid, number)
        assert command.wait(60) > 0, log.read_text()
    finally:
        command.kill()
    assert "CANCEL query test.shop.endless" in log.read_text()
    assert "Held back shop.analytics.untested: dbt stopped before it ran test.shop.endless" in log.read_text()
    assert updates(published(deployment)) == updates(read_artifacts(Path("target")).events) == ["shop.analytics.done"]


@pytest.mark.parametrize("last", [signal.SIGTERM, signal.SIGKILL])
def test_a_dbt_that_ignores_the_interrupt_does_not_outlive_the_command(deployment, last):
    command = deployment.spawn("dbt", "--", "build", env=standing_in(DEAF))
    pid = shown(command.log, "pid ").partition("pid ")[2].partition(".")[0]
    command.terminate()
    shown(command.log, "interrupted")
    wait_for(lambda: command.send_signal(last) or not is_running(pid), "dbt's end")
    assert command.wait(60)
    assert command.log.read_text().count("interrupted") == 1


def test_a_dbt_that_takes_too_long_to_wind_up_is_killed(monkeypatch):
    monkeypatch.setattr(supervision, "_SECONDS_TO_WIND_UP", 0)
    with supervision.Supervisor() as supervisor:
        code = supervisor.run(["sh", "-c", "trap '' INT; sleep 0.2; kill $PPID; sleep 600"], {})
    assert (code, supervisor.was_asked_to_stop) == (128 + signal.SIGKILL, True)


def test_a_partition_on_dbt_1_8_is_built_unless_it_takes_batches(deployment):
    done = deployment.cli("dbt", "--partition", "2026-04-23", "--", "run", code=1, env=standing_in(OLD))
    assert "model.p.daily: dbt 1.8 has no batches" in done.stderr
    assert updates(published(deployment)) == ["plain [2026-04-23]"]
