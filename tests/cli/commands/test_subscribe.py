import base64
import fcntl
import json
import signal
import sys

import pytest
from typer.testing import CliRunner

from streamer.cli.app import build
from streamer.errors import InputError
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.http_server import serving
from tests.support.runs import Stage, run_record, wait_until_it_says

SHOW = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ), json.load(sys.stdin)]))"
# The job and a child of its own hold a lock until they are gone.
HOLD = """
import fcntl, os, signal, sys
lock = open(sys.argv[1], "w")
fcntl.flock(lock, fcntl.LOCK_EX)
if "stubborn" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork():
    print("holding", flush=True)
signal.pause()
"""


@pytest.fixture
def stage(deployment):
    return Stage(deployment)


def is_free(path):
    with path.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@pytest.mark.parametrize("grouped", [False, True])
def test_printing_shows_what_fires_once_it_listens_and_reports_nothing(stage, deployment, grouped):
    stage.fire("t", "before")
    process = deployment.spawn("subscribe", "t", "--count", 1, *(["--group", stage.group("g")] if grouped else []))
    wait_until_it_says(process, "Listening")
    stage.fire_all([run_record("u", "other"), run_record("t", "after", outlets=["a"])])

    assert process.wait(PATIENCE_SECONDS) == 0
    assert process.log.read_text().splitlines()[-1].endswith("  run  t [after]: assets; after a")
    assert (stage.statuses(), stage.events()) == ([], [])


def test_printing_from_the_beginning_is_in_firing_order_and_can_time_out(stage, deployment):
    fired = stage.fire_all([run_record("t", f"k{number}") for number in range(9)])

    assert [run["run_id"] for run in deployment.json("subscribe", "--from-beginning", "--count", 8)] == fired[:8]
    late = deployment.cli("subscribe", "u", "--from-beginning", "--count", 1, "--timeout", 0.2, code=1)
    assert "Timed out after 0.2 s, with 0 of 1 runs." in late.stderr


def test_a_command_gets_the_run_as_text_in_three_ways(stage, deployment):
    key = "a b'; $(echo x) {{ 7 * 7 }}"
    run_id = stage.fire("t", key, params={"size": 3}, outlets=["a"])
    command = [sys.executable, "-c", SHOW, "{{ dag_run.partition_key }}", "--json", "${#n}", "--", "{{ params.size }}"]

    done = deployment.cli(
        *("subscribe", "t", "--count", 1, "--prefix", deployment.prefix, "--", *command), env={"STREAMER_PREFIX": "x"}
    )

    arguments, variables, run = json.loads(done.stdout)
    assert arguments == [key, "--json", "${#n}", "--", "3"]
    assert (run["run_id"], run["events"][0]["asset"]) == (run_id, "a")
    assert [variables[f"STREAMER_{name}"] for name in ("RUN_ID", "PARTITION_KEY", "DS", "PARAMS", "PREFIX")] == [
        *(run_id, key, "", '{"size":3}', deployment.prefix)
    ]
    assert [(event["id"], event["partition_key"]) for event in stage.events()] == [(run_id, key)]


def test_failed_commands_are_reported(stage, deployment):
    stage.fire_all([run_record("t", key, run_id=f"r{n}") for n, key in enumerate(["3", "0; echo owned", None])])
    script = "echo $STREAMER_ATTEMPT; exit {{ partition_key }}"

    done = deployment.cli(
        "subscribe", "--count", 3, "--retries", 1, "--retry-delay", 0, "--", "sh", "-ec", script, code=1
    )

    messages = {status["run_id"]: status["message"] for status in stage.statuses("failed")}
    assert done.stdout == "1\n2\n"
    assert messages["r0"] == "the command exited with 3 (attempt 2)"
    assert "the shell might read '0; echo owned' as code" in messages["r1"]
    assert "has no partition_key" in messages["r2"]
    assert "3 of 3 runs failed" in done.stderr


@pytest.mark.parametrize("logs", [True, False])
def test_output_goes_on_less_its_secrets_and_its_end_goes_with_the_status(stage, deployment, logs):
    stage.fire()
    script = 'echo "no $DB_PASSWORD" >&2; echo rows; exit 3'
    options = ["--count", 1, *([] if logs else ["--no-logs"])]

    done = deployment.cli("subscribe", *options, "--", "sh", "-c", script, env={"DB_PASSWORD": "hunter2"}, code=1)

    (status,) = stage.statuses("failed")
    assert (done.stdout, "no ***\n" in done.stderr) == ("rows\n", logs)
    assert ("hunter2" in done.stderr) != logs
    assert status["message"] == "the command exited with 3" + ": no ***" * logs
    assert sorted((status["output"] or "").splitlines()) == ["no ***", "rows"] * logs


def test_no_report_leaves_no_trace(stage, deployment):
    stage.fire("t", "k", outlets=["a"])
    done = deployment.cli("subscribe", "--no-report", "--from-beginning", "--count", 1, "--", "echo", "{{ trigger }}")

    assert (done.stdout, stage.statuses(), stage.events()) == ("t\n", [], [])
    assert f"in the group {deployment.prefix}.watchers." in done.stderr


def test_a_time_out_ends_the_command_and_its_children(stage, deployment, tmp_path):
    stage.fire()
    command = [sys.executable, "-c", HOLD, tmp_path / "lock", "stubborn"]

    done = deployment.cli("subscribe", "--count", 1, "--job-timeout", "1s", "--", *command, code=1)

    assert done.stdout == "holding\n"
    assert wait_for(lambda: is_free(tmp_path / "lock"))
    assert [status["message"] for status in stage.statuses("failed")] == ["timed out after 1s"]


@pytest.mark.parametrize(
    ("grace", "signals"), [("0", [signal.SIGTERM]), ("1h", [signal.SIGINT, signal.SIGINT]), ("1h", [signal.SIGKILL])]
)
def test_no_job_outlives_its_runner_and_the_run_stays_unfinished(stage, deployment, tmp_path, grace, signals):
    stage.fire(partition=0)
    process = deployment.spawn("subscribe", "t", "--grace", grace, "--", sys.executable, "-c", HOLD, tmp_path / "lock")
    wait_until_it_says(process, "holding")

    for number in signals[:-1]:
        process.send_signal(number)
        wait_until_it_says(process, "Stopping")
    process.send_signal(signals[-1])

    assert process.wait(PATIENCE_SECONDS) == (-signal.SIGKILL if signal.SIGKILL in signals else 0)
    assert wait_for(lambda: is_free(tmp_path / "lock"))
    ends = [] if signal.SIGKILL in signals else [("started", "interrupted: its runner was stopped")]
    assert [(status["status"], status["message"]) for status in stage.statuses()] == [("started", None), *ends]
    assert stage.committed(stage.group("runners.t")) <= 0


def test_a_stop_lets_the_job_finish_and_starts_no_other(stage, deployment, tmp_path):
    first, _ = stage.fire(partition=0), stage.fire(partition=0)
    script = "import fcntl, sys; print('waiting', flush=True); fcntl.flock(open(sys.argv[1]), fcntl.LOCK_EX)"
    with (tmp_path / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = deployment.spawn("subscribe", "t", "--grace", "1h", "--", sys.executable, "-c", script, lock.name)
        wait_until_it_says(process, "waiting")
        process.terminate()
        wait_until_it_says(process, "Stopping")

    assert process.wait(PATIENCE_SECONDS) == 0
    assert [(each["run_id"], each["status"]) for each in stage.statuses()] == [(first, "started"), (first, "succeeded")]
    assert stage.committed(stage.group("runners.t")) == 1


def test_a_webhook_is_retried_with_one_key_and_its_secrets_stay_out_of_logs(stage, deployment):
    retried, redirected = stage.fire("t", "k", outlets=["a"]), stage.fire("t", "k")
    answers = iter([503, 204, 302])

    with serving(lambda request: (next(answers), "")) as server:
        url = server.url.replace("//", "//ann:hunter2@") + "/hunter2?key=hunter2"
        options = ["--header", "X-Key: hunter2", "--retries", 2, "--retry-delay", 0, "--count", 2]
        done = deployment.cli("subscribe", "t", "--webhook", url, *options, code=1)

    first = server.requests[0]
    assert [request.headers["Idempotency-Key"] for request in server.requests] == [retried, retried, redirected]
    assert (first.method, first.path, json.loads(first.body)["run_id"]) == ("POST", "/hunter2?key=hunter2", retried)
    assert first.headers["Authorization"] == f"Basic {base64.b64encode(b'ann:hunter2').decode()}"
    assert first.headers["X-Key"] == "hunter2"
    assert [status["status"] for status in stage.finished(2)] == ["succeeded", "failed"]
    assert "answered 302" in done.stderr
    assert "hunter2" not in done.stderr + str(stage.statuses())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["t", "--"], "Nothing follows"),
        (["t", "--", "no-such-program"], "was not found"),
        (["t", "--", "echo hello"], "No shell is used"),
        (["t", "--", "echo", "{{ partiton_key }}"], "Argument 1 .*did you mean 'partition_key'"),
        (["t", "./job.sh"], "cannot be a trigger's name"),
        (["--webhook", "file:///x"], "must be a URL"),
        (["--webhook", "http://127.0.0.1/", "--header", "A: b\r\nC: d"], "one line of ASCII"),
        (["--webhook", "http://127.0.0.1/", "--", "echo"], "not both"),
        (["--retries", "2"], "need --webhook, or a command"),
        (["--timeout", "soon"], "--timeout must be a duration"),
    ],
)
def test_bad_usage_is_refused_before_kafka_is_contacted(arguments, cause):
    with pytest.raises(InputError, match=cause):
        CliRunner().invoke(build(), ["subscribe", *arguments], catch_exceptions=False)
