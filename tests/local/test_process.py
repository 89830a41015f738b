import os
import signal
import subprocess
import sys
import time

import pytest

from streamer.local.process import TetheredProcess

# It never stops the broker, so only the watchdog can.
CARELESS_PARENT = """
import pathlib, sys
from streamer.local.broker import LocalKafka

broker = LocalKafka(pathlib.Path(sys.argv[1]))
broker.start()
print(broker.pid, flush=True)
sys.stdin.read()
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def live_members(process_group):
    """Zombies do not count: in a container, nothing may be there to reap an orphan."""
    table = subprocess.check_output(["ps", "-A", "-o", "pgid=", "-o", "stat=", "-o", "comm="], text=True)
    rows = (line.split(maxsplit=2) for line in table.splitlines())
    return [name for group, state, name in rows if int(group) == process_group and not state.startswith("Z")]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_no_jvm_outlives_its_parent(kafka_installed, tmp_path, ending):
    command = [sys.executable, "-c", CARELESS_PARENT, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        jvm = int(parent.stdout.readline())
        assert any(name.endswith("java") for name in live_members(jvm))
        assert os.getsid(jvm) == jvm, "a terminal's Ctrl-C would reach the JVM"
        parent.send_signal(ending)
    wait_until(lambda: not live_members(jvm))


def test_a_command_that_ignores_the_request_to_stop_is_killed(tmp_path):
    stubborn = ["sh", "-c", "trap '' TERM; echo ready; sleep 600"]
    process = TetheredProcess(stubborn, cwd=tmp_path, log_path=tmp_path / "log")
    wait_until(lambda: "ready" in process.output())
    process.stop(grace_seconds=0.1)
    assert process.exit_code == -signal.SIGKILL
    wait_until(lambda: not live_members(process.pid))


def test_a_finished_command_leaves_its_own_output_and_no_watchdog(tmp_path):
    (tmp_path / "log").write_text("an earlier run\n")
    process = TetheredProcess(["sh", "-c", "echo this run; exit 3"], cwd=tmp_path, log_path=tmp_path / "log")
    assert process.wait(60)
    process.kill()
    assert (process.exit_code, process.output()) == (3, "this run\n")
    wait_until(lambda: not live_members(process.pid))
