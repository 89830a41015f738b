"""How a job's processes end. No Kafka is needed."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import closing, nullcontext, suppress

import psutil
import pytest

from streamer.errors import Interrupted
from streamer.runner import log_forwarding, processes
from streamer.runner.commands import Launcher
from streamer.runner.jobs import Cancelled, JobFailed, TimedOut
from tests.support.attempts import an_attempt

# Like the dbt job, it starts a child, and has work to do after that child's.
WINDS_UP = """
import pathlib, subprocess, sys, time
child = sys.argv[1:] and subprocess.Popen([sys.executable, __file__])
try:
    child or pathlib.Path("ready").touch()
    time.sleep(60)
except KeyboardInterrupt:
    child.wait() if child else time.sleep(0.3)
    print("wound up", *sys.argv[1:])
"""


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_SECONDS_TO_TERMINATE", 0.1)
    with closing(processes.Processes()) as children:
        yield Launcher(children, {}, log_forwarding.labelled, tmp_path)


class Once:
    """An event, or a time-out, that comes as soon as a file is there."""

    def __init__(self, path):
        self.is_set = path.exists

    def __lt__(self, seconds):
        return self.is_set()

    def __mul__(self, unit):
        return unit


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("inherited", [signal.default_int_handler, signal.SIG_IGN])
@pytest.mark.parametrize("ending", [TimedOut, Cancelled, Interrupted])
def test_a_job_that_is_interrupted_first_has_time_to_wind_up(launcher, tmp_path, ending, inherited):
    (tmp_path / "job.py").write_text(WINDS_UP)
    ready = Once(tmp_path / "ready")
    why = {TimedOut: {"timeout": ready}, Cancelled: {"is_cancelled": ready.is_set}, Interrupted: {"interrupt": ready}}
    attempt = an_attempt(**why[ending])

    before = signal.signal(signal.SIGINT, inherited)
    try:
        with pytest.raises(ending):
            launcher.run([sys.executable, "job.py", "last"], attempt, interrupt_first=True)
    finally:
        signal.signal(signal.SIGINT, before)

    assert attempt.output.text() == "wound up\nwound up last\n"


@pytest.mark.parametrize(("interrupt_first", "heard"), [(True, ["INT", "TERM"]), (False, ["TERM"])])
def test_a_job_that_heeds_no_signal_is_killed(launcher, tmp_path, monkeypatch, interrupt_first, heard):
    monkeypatch.setattr(processes, "_SECONDS_TO_WIND_UP", 0.5)
    monkeypatch.setattr(processes, "_SECONDS_TO_TERMINATE", 0.5)
    script = "trap 'echo INT' INT; trap 'echo TERM' TERM; echo $$; : >ready; while :; do sleep 1 & wait; done"
    attempt = an_attempt(is_cancelled=(tmp_path / "ready").exists)

    with pytest.raises(Cancelled):
        launcher.run(["sh", "-c", script], attempt, interrupt_first=interrupt_first)

    pid, *signals = attempt.output.text().split()
    assert signals == heard
    assert not is_running(int(pid))


@pytest.mark.parametrize("script", ["sleep 60 & echo $!", "trap '' TERM; sleep 60 & echo $!; exit 3"])
def test_what_a_job_leaves_in_the_background_ends_with_the_attempt(launcher, caplog, script):
    attempt, threads = an_attempt(), set(threading.enumerate())

    with pytest.raises(JobFailed, match="exited with 3") if "exit" in script else nullcontext():
        launcher.run(["sh", "-c", script], attempt)

    assert not is_running(int(attempt.output.text()))
    assert set(threading.enumerate()) <= threads
    assert "Ending the processes that the job of t left running" in caplog.text


def test_a_filter_may_finish_the_output_of_a_job_that_has_exited(launcher, caplog):
    launcher.run(["bash", "-c", "exec > >(sleep 0.1; cat); echo done"], attempt := an_attempt())
    assert attempt.output.text() == "done\n"
    assert "left running" not in caplog.text


@pytest.mark.parametrize("echo", [log_forwarding.labelled, log_forwarding.verbatim])
@pytest.mark.parametrize("daemon", [["sleep", "60"], ["sh", "-c", "while echo on; do sleep 0.01; done"]])
def test_a_process_that_leaves_the_group_holds_no_thread(launcher, tmp_path, echo, daemon):
    script = f"import subprocess; print(subprocess.Popen({daemon}, start_new_session=True).pid, file=open('pid', 'w'))"
    threads = set(threading.enumerate())
    try:
        Launcher(launcher.processes, {}, echo, tmp_path).run([sys.executable, "-c", script], an_attempt())
        assert set(threading.enumerate()) <= threads
    finally:
        with suppress(ProcessLookupError):
            os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)


AS_PID_1 = """
import os, psutil
from streamer.runner import commands, log_forwarding, processes
from tests.support.attempts import an_attempt
launcher = commands.Launcher(processes.Processes(), {}, log_forwarding.labelled)
launcher.run(["sh", "-c", "(true &); sleep 60 & sleep 60 &"], an_attempt())
launcher.processes.close()
print(os.getpid(), psutil.pids())
"""


def test_a_runner_that_is_pid_1_reaps_the_orphans_of_its_jobs(pytestconfig):
    alone = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"], capture_output=True).returncode:
        pytest.skip("This system gives no PID namespace.")
    printed = subprocess.check_output([*alone, sys.executable, "-c", AS_PID_1], cwd=pytestconfig.rootpath, text=True)
    assert printed == "1 [1]\n"
