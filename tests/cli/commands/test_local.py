import json
import signal
import socket
import sys
from contextlib import closing

import psutil
from typer.main import get_command

from streamer.cli.app import build
from streamer.local.ports import LOOPBACK, free_ports
from tests.deploy.scraping import get, wait_for_total
from tests.support.deployment import Deployment, wait_for
from tests.support.runs import wait_until_it_says
from tests.support.terminal import Terminal


def start(deployment, port, *arguments, env=None):
    dev = deployment.spawn("dev", "--port", port, "--data-dir", deployment.folder / "data", *arguments, env=env)
    wait_for(lambda: dev.poll() is not None or "Kafka is at" in dev.log.read_text(), "Kafka")
    assert dev.poll() is None, dev.log.read_text()
    return dev


def stop(dev, number):
    children = psutil.Process(dev.pid).children(recursive=True)
    (jvm,) = [child for child in children if child.name() == "java"]
    dev.send_signal(number)
    assert dev.wait(90) == 0
    assert not jvm.is_running()
    assert "Traceback" not in dev.log.read_text()


def test_dev_keeps_its_data_and_leaves_no_jvm_on_ctrl_c_or_sigterm(kafka_installed, tmp_path):
    (port,) = free_ports(1)
    with closing(Deployment(f"{LOOPBACK}:{port}", tmp_path)) as deployment:
        terminal = Terminal(deployment)
        dev = start(deployment, port, terminal.file("assets: [a, b]\ntriggers: {t: {when: a & b}}"), "--web-port", 0)
        wait_for(lambda: "Ready." in dev.log.read_text(), "the definitions")
        assert f"export STREAMER_BOOTSTRAP_SERVERS={LOOPBACK}:{port}" in dev.log.read_text()
        terminal("publish", "a")
        wait_for(lambda: terminal.json("explain", "t")[0]["missing"] == ["b"], "the worker", pause=0.5)
        stop(dev, signal.SIGINT)

        dev = start(deployment, port, "--broker-only")
        assert terminal.json("explain", "t")[0]["missing"] == ["b"]
        stop(dev, signal.SIGTERM)


def test_dev_runs_jobs_and_takes_up_changes_to_its_files(kafka_installed, tmp_path):
    (port,) = free_ports(1)
    with closing(Deployment(f"{LOOPBACK}:{port}", tmp_path)) as deployment:
        terminal = Terminal(deployment)

        def save(**jobs):
            triggers = {name: {"when": "a", "job": {"command": command}} for name, command in jobs.items()}
            return terminal.file({"assets": ["a"], "triggers": triggers})

        dev = start(deployment, port, save(t=["echo", "one"], gone=["true"]), "--web-port", 0, "--shards", 1)
        wait_until_it_says(dev, "Ready.")
        save(t=["no-such-program"])
        wait_until_it_says(dev, "The last good definitions stay in effect")
        terminal("publish", "a")
        wait_until_it_says(dev, "t | one")

        save(t=["echo", "two"], new=[sys.executable, "-m", "streamer", "triggers", "list"])
        wait_until_it_says(dev, "with 2 jobs: remove trigger gone, add trigger new.")
        terminal("publish", "a")
        wait_until_it_says(dev, "t | two")
        wait_until_it_says(dev, "Succeeded new")

        (tmp_path / "landed.csv").touch()
        triggers = {"t": {"when": "a", "job": {"command": ["echo", "{{ events[-1].extra.path }}"]}}}
        terminal.file({"assets": {"a": {"watch": {"files": "*.csv", "settle": 0}}}, "triggers": triggers})
        wait_until_it_says(dev, f"t | {tmp_path}/landed.csv")
        stop(dev, signal.SIGINT)


def test_dev_reads_every_variable_of_worker_and_serve_but_a_clusters_topic_settings():
    commands = get_command(build()).commands
    dev, worker, serve = ({each.envvar for each in commands[name].params} for name in ("dev", "worker", "serve"))
    assert (worker | serve) - dev == {"STREAMER_REPLICATION_FACTOR", "STREAMER_TOPIC_CONFIG"}


def test_dev_does_as_those_variables_say(kafka_installed, tmp_path):
    port, metrics_port, web_port = free_ports(3)
    variables = {
        "METRICS_PORT": metrics_port,
        "WEB_PORT": web_port,
        "METRICS_HOST": "localhost",
        "WEB_HOST": "localhost",
    }
    variables |= {"WORKER_NAME": "mine", "SHARDS": 2, "LOG_FORMAT": "json", "REPLICATION_FACTOR": 3}
    with closing(Deployment(f"{LOOPBACK}:{port}", tmp_path)) as deployment:
        dev = start(deployment, port, env={f"STREAMER_{name}": str(value) for name, value in variables.items()})
        wait_for(lambda: "Worker mine joins" in dev.log.read_text(), "the worker")
        wait_for_total(metrics_port, 2, "streamer_owned_shards")
        assert get(web_port, "/healthz")[0] == 200
        stop(dev, signal.SIGTERM)
    messages = [json.loads(line)["message"] for line in dev.log.read_text().splitlines()]
    assert f"The web UI is at http://localhost:{web_port}" in messages
    assert f"Metrics and health are at http://localhost:{metrics_port}/metrics" in messages


def test_dev_shows_its_pages_to_other_machines_only_with_a_token(nowhere, tmp_path):
    env = {"STREAMER_WEB_HOST": "0.0.0.0", "STREAMER_API_TOKEN": ""}
    refusal = Deployment(nowhere, tmp_path).cli("dev", "--data-dir", tmp_path, env=env, code=2)
    assert "Set STREAMER_API_TOKEN" in refusal.stderr


def test_dev_names_a_busy_port(kafka_installed, tmp_path):
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        refusal = Deployment(f"{LOOPBACK}:{port}", tmp_path).cli("dev", "--port", port, "--data-dir", tmp_path, code=1)

    assert refusal.stderr.startswith(f"Error: Port {port} is already in use")
