import signal
import socket
from contextlib import closing

import psutil

from streamer.local.ports import LOOPBACK, free_ports
from tests.cli.terminal import Terminal
from tests.support.deployment import Deployment, wait_for


def start(deployment, port, *arguments):
    dev = deployment.spawn("dev", "--port", port, "--data-dir", deployment.folder / "data", *arguments)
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


def test_dev_names_a_busy_port(kafka_installed, tmp_path):
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = taken.getsockname()[1]
        refusal = Deployment(f"{LOOPBACK}:{port}", tmp_path).cli("dev", "--port", port, "--data-dir", tmp_path, code=1)

    assert refusal.stderr.startswith(f"Error: Port {port} is already in use")
